"""Sources that are a table or a query in a database."""

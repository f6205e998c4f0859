"""A pipeline worked out from files or a database, with the readers and casts that will run it."""

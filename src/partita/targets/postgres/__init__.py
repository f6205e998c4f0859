"""Real tables in PostgreSQL, loaded by COPY in one transaction."""

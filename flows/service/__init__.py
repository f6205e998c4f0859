"""`partita serve`: its scheduler, its workers and its Prefect server."""

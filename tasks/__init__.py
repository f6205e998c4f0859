"""The Prefect tasks, with their retry policies."""

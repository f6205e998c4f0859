"""Batch ETL that knows which code and which inputs wrote every partition."""

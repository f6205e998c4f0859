"""Whole commands of partita, SQLMesh, dbt and bare DuckDB on one workload. `docs/performance.md` has the method."""

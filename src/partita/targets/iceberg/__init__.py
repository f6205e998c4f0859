"""The Iceberg target: a table in a catalog for each table of the pipeline."""

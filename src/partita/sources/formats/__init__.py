"""CSV, JSON, Excel and Parquet, read into batches of rows."""

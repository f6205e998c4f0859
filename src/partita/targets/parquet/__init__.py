"""A folder of Parquet files, one a partition, each with its manifest."""

"""Sources that are files, on disk or S3."""

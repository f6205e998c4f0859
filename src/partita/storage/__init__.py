"""Raw deliveries and builds, on disk or S3."""

"""Sources that are an HTTP API."""

"""Looking after a pipeline: gc, verify, overrides and adopt."""

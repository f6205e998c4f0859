"""Reads and validates a pipeline folder into frozen values."""

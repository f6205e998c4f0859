"""Sources that a run has to ask: databases, HTTP APIs and Python functions."""

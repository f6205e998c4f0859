"""Pure: a pipeline, a registry snapshot and a request give states and the next work."""

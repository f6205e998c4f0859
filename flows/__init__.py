"""The Prefect flows, and the service that serves them."""

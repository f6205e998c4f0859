"""The Prefect flows, and the ways of running and serving them."""

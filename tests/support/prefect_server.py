"""A Prefect server shared by the tests."""

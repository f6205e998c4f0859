"""The Prefect flows, and the ways of running and serving them."""

import partita.tasks  # noqa: F401  (turns telemetry off before Prefect is imported)

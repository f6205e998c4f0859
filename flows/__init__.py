"""The Prefect flows, and the ways of running and serving them."""

import logging
import os

import partita.tasks  # noqa: F401  (turns telemetry off before Prefect is imported)


def quieten_prefect() -> None:
    """Commands print their own account; Prefect's log still reaches the server. Call before importing Prefect."""
    os.environ.setdefault("PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL", "CRITICAL")
    os.environ.setdefault("PREFECT_LOGGING_INTERNAL_LEVEL", "CRITICAL")
    logging.raiseExceptions = False  # Or each batch of lines that cannot be sent prints a complaint.

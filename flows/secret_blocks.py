"""Reads Prefect's Secret blocks for the settings that name one. Prefect is imported only then."""

import json
from pathlib import Path

from partita.core.errors import TransientError, UsageError
from partita.core.network import network_variables_explained
from partita.flows.environment import has_server, prefect_imported


def read_secret_block(name: str, folder: Path) -> str:
    """From the server in Prefect's settings, whatever the pipeline's folder."""
    # With none, Prefect would start a temporary one of its own.
    if not has_server():
        raise UsageError(
            f"the Secret block {name} cannot be read, as there is no Prefect server",
            "Set PREFECT_API_URL to the server that holds it, or start `partita serve`.",
            "pipeline.yaml",
        )
    with prefect_imported():
        value = _read(name)
    return value if isinstance(value, str) else json.dumps(value)


def _read(name: str) -> object:
    import httpx
    from prefect import get_client
    from prefect.exceptions import ObjectNotFound

    with network_variables_explained():
        client = get_client(sync_client=True)
    try:
        with client:
            value = client.read_block_document_by_name(name, "secret").data.get("value")
    except ObjectNotFound:
        value = None
    # Prefect's check of the server's version raises the last.
    except (httpx.HTTPError, ValueError, RuntimeError) as error:
        reason = str(error).partition("\n")[0]
        raise TransientError(
            f"the Secret block {name} cannot be read from the Prefect server at {client.api_url}: {reason}",
            "Check that the server runs, PREFECT_API_URL, and its password in PREFECT_API_AUTH_STRING.",
        ) from None
    if value is None:
        raise UsageError(
            f"the Prefect server at {client.api_url} has no Secret block {name}",
            "Add it under Blocks in Prefect's UI, or correct its name.",
            "pipeline.yaml",
        )
    return value

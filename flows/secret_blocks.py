"""Reads Prefect's Secret blocks for the settings that name one. Prefect is imported only then."""

import json
from contextlib import nullcontext
from pathlib import Path

from partita.core.errors import PartitaError, TransientError, UsageError
from partita.flows.environment import may_have_server, prefect_imported
from partita.flows.service import handoff


def read_secret_block(name: str, folder: Path) -> str:
    """From the server in Prefect's settings, or else that of this pipeline's `partita serve`."""
    served = None if _has_server() else handoff.ask_for_server(folder)
    if not (served or _has_server()):
        raise UsageError(
            f"the Secret block {name} cannot be read, as there is no Prefect server",
            "Set PREFECT_API_URL to the server that holds it, or start `partita serve`.",
            "pipeline.yaml",
        )
    with prefect_imported():
        from partita.flows.service.server import using_server

        with using_server(served) if served else nullcontext():
            value = _read(name)
    return value if isinstance(value, str) else json.dumps(value)


def _has_server() -> bool:
    """With none, Prefect would start a temporary one of its own."""
    if not may_have_server():
        return False
    with prefect_imported():
        from prefect.settings import get_current_settings

        return bool(get_current_settings().api.url)


def _read(name: str) -> object:
    import httpx
    from prefect import get_client
    from prefect.exceptions import ObjectNotFound
    from prefect.settings import get_current_settings

    from partita.flows.service.server import check_server

    try:
        check_server()
        with get_client(sync_client=True) as client:
            value = client.read_block_document_by_name(name, "secret").data.get("value")
    except UsageError:
        raise
    except ObjectNotFound:
        value = None
    except PartitaError as error:
        raise TransientError(f"the Secret block {name} cannot be read: {error.cause}", error.remedy) from None
    except httpx.HTTPError as error:
        cause = f"the Secret block {name} cannot be read: {error}".partition("\n")[0]
        raise TransientError(cause, "Check the Prefect server, and PREFECT_API_AUTH_STRING.") from None
    if value is None:
        raise UsageError(
            f"the Prefect server at {get_current_settings().api.url} has no Secret block {name}",
            "Add it under Blocks in Prefect's UI, or correct its name.",
            "pipeline.yaml",
        )
    return value

"""Finds out whether Prefect is needed without importing it, and imports it without changing the caller's process."""

import logging
import os
import sys
import tomllib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path

from partita.tasks import TELEMETRY_OFF

_CONSOLE_LEVEL = "PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL"
_SETTINGS_FILES = {".env": b"prefect_", "prefect.toml": b"url", "pyproject.toml": b"tool.prefect"}
"""The files in the current folder that Prefect reads, each with text that it holds if it names a server."""


def may_have_server() -> bool:
    """False only if none of the places that Prefect reads its settings from names a server."""
    variables = {name.upper(): value for name, value in os.environ.items()}
    if "prefect" in sys.modules or variables.get("PREFECT_API_URL"):
        return True
    if any(text in _contents(Path(name)).lower() for name, text in _SETTINGS_FILES.items()):
        return True
    home = Path(variables.get("PREFECT_HOME") or "~/.prefect")
    try:
        saved = tomllib.loads(
            _contents(Path(variables.get("PREFECT_PROFILES_PATH") or home / "profiles.toml")).decode()
        )
    except ValueError:
        return True
    profiles, active = saved.get("profiles", {}), variables.get("PREFECT_PROFILE") or saved.get("active")
    return bool(profiles.get(active, {}).get("PREFECT_API_URL"))


def has_server() -> bool:
    if not may_have_server():
        return False
    with prefect_imported():
        from prefect.settings import get_current_settings

        return bool(get_current_settings().api.url)


def is_inside_flow() -> bool:
    context = sys.modules.get("prefect.context")
    return bool(context and (context.FlowRunContext.get() or context.TaskRunContext.get()))


@contextmanager
def prefect_imported() -> Iterator[None]:
    """Prefect takes its telemetry switch from the environment alone, so that is set within the block."""
    with _default_variables(TELEMETRY_OFF):
        if "prefect.main" not in sys.modules:
            _import_keeping_logging()
        yield


@contextmanager
def own_process(variables: Mapping[str, str]) -> Iterator[None]:
    """For the commands, which print their own summary. Prefect's log still reaches the server."""
    logging.raiseExceptions = False  # Or each batch of lines that cannot be sent prints a complaint.
    quiet = {_CONSOLE_LEVEL: "CRITICAL", "PREFECT_LOGGING_INTERNAL_LEVEL": "CRITICAL"}
    with _default_variables({**TELEMETRY_OFF, **quiet, **variables}):
        yield


def _import_keeping_logging() -> None:
    """Prefect's import calls `dictConfig`, which closes every handler of the process and replaces the root logger's."""
    from unittest import mock

    root = logging.getLogger()
    level, handlers = root.level, root.handlers[:]
    with mock.patch("logging.config._clearExistingHandlers"):
        import_module("prefect.main")
    # Whoever sets the level of Prefect's console handler wants that handler.
    if _CONSOLE_LEVEL not in os.environ:
        root.setLevel(level)
        root.handlers[:] = handlers


@contextmanager
def _default_variables(variables: Mapping[str, str]) -> Iterator[None]:
    added = {name: value for name, value in variables.items() if name not in os.environ}
    os.environ.update(added)
    try:
        yield
    finally:
        for name in added:
            os.environ.pop(name, None)


def _contents(path: Path) -> bytes:
    """A `.env` that is a pipe can be read once only, so it is left to Prefect."""
    path = path.expanduser()
    try:
        return b"prefect_" if path.is_fifo() else path.read_bytes()
    except OSError:
        return b""

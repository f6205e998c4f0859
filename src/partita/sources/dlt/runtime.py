"""dlt's settings for the length of a fetch: the pipeline's folder, no telemetry, and no log."""

import logging
import os
import threading
import tomllib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from partita.core.errors import UsageError
from partita.core.extras import requiring_extra
from partita.core.redaction import remember

_TELEMETRY = "RUNTIME__DLTHUB_TELEMETRY"
# Both log whole URLs. What dlt only warns of, `replies` makes an error.
_LOGGERS = ("dlt", "urllib3.connectionpool")
_SHORTEST_SECRET = 8
# dlt's context, like the patches of `replies`, is one for the whole process.
_ONE_AT_A_TIME = threading.Lock()


@contextmanager
def dlt_running_in(folder: Path, needed_by: str) -> Iterator[None]:
    with _ONE_AT_A_TIME, _without_telemetry(), ExitStack() as stack:
        with requiring_extra("dlt", needed_by):
            from dlt.common.runtime.run_context import RunContext, switched_run_context
        for logger in map(logging.getLogger, _LOGGERS):
            logger.addFilter(_drop)
            stack.callback(logger.removeFilter, _drop)
        _remember_secrets(_read_toml(folder / ".dlt" / "secrets.toml"))
        # dlt would look for `.dlt` in the current folder, which on a worker is a temporary one.
        with switched_run_context(RunContext(str(folder))):
            yield


@contextmanager
def _without_telemetry() -> Iterator[None]:
    """The variable outranks dlt's files. It is read on import, and again whenever the context changes."""
    before = os.environ.get(_TELEMETRY)
    os.environ[_TELEMETRY] = "false"
    try:
        yield
    finally:
        del os.environ[_TELEMETRY]
        os.environ.update({} if before is None else {_TELEMETRY: before})


def _drop(record: logging.LogRecord) -> bool:
    return False


def _read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8"))
    except FileNotFoundError:
        return {}
    except ValueError as error:
        raise UsageError(f"is not valid TOML: {error}", "Correct it.", ".dlt/secrets.toml") from None


def _remember_secrets(table: dict[str, Any]) -> None:
    """A short value, such as a port or a user, counts only if it is named like a secret."""
    for name, value in table.items():
        if isinstance(value, dict):
            _remember_secrets(value)
        elif isinstance(value, str):
            remember({"secret" if len(value) >= _SHORTEST_SECRET else name: value})

"""The refusal of a Python model that reads a data file or the network itself, as a change there makes nothing stale."""

import os
import site
import sys
import traceback
import zoneinfo
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cache
from pathlib import PurePath
from typing import Any

from partita.core.errors import PartitaError
from partita.pipeline.python_loader import load_function, own_line
from partita.pipeline.spec import PythonCode

_INSTALLED = (*site.getsitepackages(), site.getusersitepackages(), *zoneinfo.TZPATH, "/proc", "/sys")


@dataclass
class _Opened:
    files: dict[str, bool] = field(default_factory=dict)
    """By path, whether the model wrote the file before it read it."""
    connection: str | None = None
    """The file and line that first connected to a server."""


_opened: ContextVar[_Opened | None] = ContextVar("opened", default=None)


class OutsideReadError(PartitaError):
    pass


@contextmanager
def load_model(code: PythonCode) -> Iterator[Callable[..., Any]]:
    """The model's function. Once it has read outside, every call fails, as it may have kept what it read."""
    opened = _Opened()
    with ExitStack() as stack:
        with _noting(opened):
            function = stack.enter_context(load_function(code))

        def call(*arguments: object, **named: object) -> Any:
            with _noting(opened):
                result = function(*arguments, **named)
            # Afterwards, so that the model's own `except` cannot hide it.
            _refuse_data_files(opened.files, code)
            _refuse_connection(opened.connection)
            return result

        yield call


@contextmanager
def _noting(opened: _Opened) -> Iterator[None]:
    _add_hook()
    token = _opened.set(opened)
    try:
        yield
    finally:
        _opened.reset(token)


def _refuse_data_files(opened: dict[str, bool], code: PythonCode) -> None:
    for path, is_own in opened.items():
        is_installed = any(path.startswith(f"{folder}/") for folder in _INSTALLED)
        if not (is_own or is_installed) and _is_named(path, code) and os.path.isfile(path):
            raise OutsideReadError(
                f"the model reads {path} itself, so a change to that file would go unnoticed",
                "Declare the file as a source and read its table. If it holds no table, ship it in a package.",
                code.modules[code.module].file,
            )


def _refuse_connection(where: str | None) -> None:
    if where:
        raise OutsideReadError(
            "the model connects to a server itself, so a rebuilt partition may not equal the first build",
            "Fetch the data with a source, which keeps what it got, and read its table. Send messages from a flow.",
            where,
        )


def _is_named(path: str, code: PythonCode) -> bool:
    """Libraries open files too, such as their settings. One that the model opens has its ending in the code."""
    file = PurePath(path)
    ends = [f"{file.suffix or file.name}{quote}" for quote in "'\""]
    return any(end in module.text for module in code.modules.values() for end in ends)


def _note(event: str, arguments: tuple[Any, ...]) -> None:
    if event not in ("open", "socket.connect") or (opened := _opened.get()) is None:
        return
    if event == "open" and not isinstance(arguments[0], int):
        opened.files.setdefault(os.fsdecode(arguments[0]), bool(arguments[2] & (os.O_WRONLY | os.O_CREAT)))
    elif event == "socket.connect" and isinstance(arguments[1], tuple) and not _is_logging():
        # A library's background thread may inherit the context, but has no line of the model's.
        opened.connection = opened.connection or own_line()


def _is_logging() -> bool:
    """A handler may send the model's log to a server."""
    return any(frame.f_globals.get("__name__") == "logging" for frame, _ in traceback.walk_stack(sys._getframe()))


@cache
def _add_hook() -> None:
    sys.addaudithook(_note)

"""The refusal of a Python model that reads a data file itself, as a change to the file would make nothing stale."""

import os
import site
import sys
import zoneinfo
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from functools import cache
from pathlib import PurePath
from typing import Any

from partita.core.errors import PartitaError
from partita.pipeline.python_loader import load_function
from partita.pipeline.spec import PythonCode

_INSTALLED = (*site.getsitepackages(), site.getusersitepackages(), *zoneinfo.TZPATH, "/proc", "/sys")
_opened: ContextVar[dict[str, bool] | None] = ContextVar("opened", default=None)
"""By path, whether the model wrote the file before it read it."""


class DataFileError(PartitaError):
    pass


@contextmanager
def load_model(code: PythonCode) -> Iterator[Callable[..., Any]]:
    """The model's function. Once it has read a file every call fails, as it may have kept what it read."""
    opened: dict[str, bool] = {}
    with ExitStack() as stack:
        with _noting(opened):
            function = stack.enter_context(load_function(code))

        def call(*arguments: object, **named: object) -> Any:
            with _noting(opened):
                result = function(*arguments, **named)
            # Afterwards, so that the model's own `except` cannot hide it.
            _refuse_data_files(opened, code)
            return result

        yield call


@contextmanager
def _noting(opened: dict[str, bool]) -> Iterator[None]:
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
            raise DataFileError(
                f"the model reads {path} itself, so a change to that file would go unnoticed",
                "Declare the file as a source and read its table. If it holds no table, ship it in a package.",
                code.modules[code.module].file,
            )


def _is_named(path: str, code: PythonCode) -> bool:
    """Libraries open files too, such as their settings. One that the model opens has its ending in the code."""
    file = PurePath(path)
    ends = [f"{file.suffix or file.name}{quote}" for quote in "'\""]
    return any(end in module.text for module in code.modules.values() for end in ends)


def _note(event: str, arguments: tuple[Any, ...]) -> None:
    if event == "open" and (opened := _opened.get()) is not None and not isinstance(arguments[0], int):
        opened.setdefault(os.fsdecode(arguments[0]), bool(arguments[2] & (os.O_WRONLY | os.O_CREAT)))


@cache
def _add_hook() -> None:
    sys.addaudithook(_note)

"""Everything that a command prints goes through here, so no secret shows and users' text never acts on the terminal."""

import json
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, redirect_stdout
from typing import TextIO, TypeVar

import typer

from partita.core.errors import PartitaError
from partita.core.redaction import redact
from partita.reports.text import printable

T = TypeVar("T")

_COLOURS = {
    r"^Error:|^Failed:|^Problem:|\bFAILED\b|(?<=  )(failed|crashed)(?=  |$)|^    -.*": "red",
    r"^Warning:|^Unusual:|\bWARNED\b|(?<=  )(stale|held|waiting|missing|unchecked)(?=  | \(|$)": "yellow",
    r"(?<=  )(current|completed)(?=  |$)|^    \+.*": "green",
    r"`partita [^`]+`": "cyan",
}


def answer(as_json: bool, value: object, lines: Iterable[str], failed: bool = False) -> None:
    """`lines` is for people, and is not read if JSON is asked for."""
    if as_json:
        say_json(value)
    else:
        say(lines)
    if failed:
        raise typer.Exit(1)


def result_of(call: Callable[[], T]) -> T:
    """The result of a `Pipeline` method, also if part of its work failed. A refusal is still raised."""
    try:
        return call()
    except PartitaError as error:
        if error.result is None:
            raise
        result: T = error.result
        return result


def say(lines: Iterable[str]) -> None:
    _show(sys.stdout, lines)


def complain(lines: Iterable[str]) -> None:
    _show(sys.stderr, lines)


def say_json(value: object) -> None:
    _write(sys.stdout, json.dumps(redact(value)) + "\n")


def stream(chunks: Iterable[str]) -> None:
    """Data, exactly as it is unless a terminal shows it. Stops when its reader does."""
    for chunk in chunks:
        if not _write(sys.stdout, printable(chunk) if sys.stdout.isatty() else chunk):
            return


@contextmanager
def stdout_reserved(reserved: bool) -> Iterator[None]:
    """What a user's code prints, even from C or a child process, goes to standard error meanwhile."""
    if not reserved:
        yield
        return
    own, saved = sys.stdout, os.dup(1)
    os.dup2(2, 1)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        own.flush()
        os.dup2(saved, 1)
        os.close(saved)


def _show(file: TextIO, lines: Iterable[str]) -> None:
    text = printable(redact("".join(f"{line}\n" for line in lines)))
    _write(file, _coloured(text, file) if text and file.isatty() else text)


def _coloured(text: str, file: TextIO) -> str:
    from rich.console import Console
    from rich.text import Text

    console, styled = Console(file=file), Text(text)
    for pattern, style in _COLOURS.items():
        styled.highlight_regex(f"(?m){pattern}", style)
    with console.capture() as captured:
        console.print(styled, soft_wrap=True, end="")
    return captured.get()


def _write(file: TextIO, text: str) -> bool:
    """False once nobody reads it. That changes no exit status: the work was done."""
    try:
        file.write(text)
        file.flush()
    except OSError as error:
        # Or Python would try the buffer again at exit, and print that it failed.
        with open(os.devnull, "w") as nowhere:
            os.dup2(nowhere.fileno(), file.fileno())
        if isinstance(error, BrokenPipeError) or file is sys.stderr:
            return False
        remedy = "Check that its disk has space. What was written is incomplete."
        raise PartitaError(error.strerror or str(error), remedy, "standard output") from None
    return True

"""Writes a report to the file that `--output` names."""

import shutil
import uuid
from collections.abc import Callable, Sequence
from pathlib import Path

from partita.core.errors import PartitaError, UsageError
from partita.storage.durable import move_into_place

_SIGNATURE_WITHIN_BYTES = 1024


def write_output(output: Path, render: Callable[[], str], signature: str, suffixes: Sequence[str]) -> None:
    """A reader of `output` sees the old report or the new one, never part of one.

    A file is replaced only if it is empty, has one of the `suffixes`, or has the `signature` near its start.
    """
    try:
        _check_output(output, signature, suffixes)
        _replace(output.resolve(), render().encode())
    except OSError as error:
        remedy = "Check that the folder is writable and its disk has space, or choose another --output."
        raise PartitaError(f"the report cannot be written: {error.strerror}", remedy, str(output)) from error


def _check_output(output: Path, signature: str, suffixes: Sequence[str]) -> None:
    example = f"such as --output report{suffixes[0]}"
    if output.is_dir():
        raise UsageError("it is a folder", f"Name a file, {example}.", str(output))
    if not output.parent.is_dir():
        raise UsageError(f"there is no folder {output.parent}", "Create it, or choose another --output.", str(output))
    if (output.exists() or output.is_symlink()) and not _may_be_replaced(output, signature, suffixes):
        raise UsageError("it exists and is not a report, so it is left alone", f"Name another, {example}.", str(output))


def _may_be_replaced(path: Path, signature: str, suffixes: Sequence[str]) -> bool:
    """A slip of the hand must not cost a model, a delivery or the registry."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        start = file.read(_SIGNATURE_WITHIN_BYTES)
    return path.resolve().suffix.lower() in suffixes or not start or signature.encode() in start


def _replace(path: Path, content: bytes) -> None:
    temporary = path.with_name(f".report-{uuid.uuid4().hex}.tmp")
    try:
        temporary.write_bytes(content)
        if path.exists():
            shutil.copymode(path, temporary)
        move_into_place(temporary, path)
    finally:
        temporary.unlink(missing_ok=True)

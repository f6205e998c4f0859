"""Collects a definition's errors, so that one command reports them all.

with Errors() as errors:  # At its end, raises all that it has collected.
    for file in files:
        with errors.caught():  # An error ends this block alone.
            read(file)
"""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Self

from partita.core.errors import UsageError

_SHOWN = 100
_WHERE = re.compile(r"(.*?)(?:(?::|, rendered line )(\d+)| \(|$)")


class FollowOnError(UsageError):
    """Probably the result of another error, and so reported only if there is no other."""


class DefinitionErrors(UsageError):
    """Its message starts as the first error's own would."""

    def __init__(self, errors: Sequence[UsageError]) -> None:
        first, *others = self.errors = list(errors)
        count = f"{len(errors):,} errors in the pipeline's definition"
        count += f"; the first {_SHOWN} are shown." if len(errors) > _SHOWN else "."
        lines = [str(UsageError(first.cause, first.remedy)), *map(str, others[: _SHOWN - 1]), count]
        super().__init__("\n".join(lines), "", first.where)
        self.args = (self.errors,)


class Errors:
    def __init__(self) -> None:
        self._found: dict[tuple[str, str], UsageError] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, UsageError):
            self.add(error)
        elif error:
            return
        found = sorted(self._found.values(), key=_position)
        if found := [each for each in found if not isinstance(each, FollowOnError)] or found:
            raise (found[0] if len(found) == 1 else DefinitionErrors(found)) from None

    def add(self, error: UsageError) -> None:
        for each in error.errors if isinstance(error, DefinitionErrors) else [error]:
            # An error in a macro is met once for each model that uses it.
            self._found.setdefault((each.where.partition(" (used by ")[0], each.cause), each)

    @contextmanager
    def caught(self) -> Iterator[None]:
        try:
            yield
        except UsageError as error:
            self.add(error)


def _position(error: UsageError) -> tuple[bool, str, int]:
    """The files at the top of the folder come first."""
    match = _WHERE.match(error.where)
    file, line = match.groups("0") if match else ("", "0")
    return "/" in file, file, int(line)

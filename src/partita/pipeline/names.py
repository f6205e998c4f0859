"""What a table may be called, and finding a name whatever its case, as DuckDB does."""

import re
from collections.abc import Callable, Iterable

from partita.core import limits
from partita.core.errors import UsageError, suggest
from partita.pipeline.errors import Errors, FollowOnError

RESERVED_COLUMNS = ("_partition", "_version", "_run_id", "_file")


class Names:
    def __init__(self, noun: str, names: Iterable[str], is_in_doubt: Callable[[str], bool] | None = None) -> None:
        """`is_in_doubt` tells of an unknown name, in lower case, whether another error may have hidden it."""
        self._noun = noun
        self._is_in_doubt = is_in_doubt
        self._by_folded = {name.lower(): name for name in names}

    def get(self, name: str) -> str | None:
        return self._by_folded.get(name.lower())

    def find(self, name: str, where: str, context: str = "") -> str:
        """The name as it was declared."""
        if (found := self.get(name)) is None:
            cause = f"{context}there is no {self._noun} named {name}"
            kind = FollowOnError if self._is_in_doubt and self._is_in_doubt(name.lower()) else UsageError
            raise kind(cause, suggest(name.lower(), self._by_folded.values()), where)
        return found

    def find_all(self, names: Iterable[str], where: str, context: str = "") -> tuple[str, ...]:
        found = []
        with Errors() as errors:
            for name in names:
                with errors.caught():
                    found.append(self.find(name, where, context))
        return tuple(found)


def tidy_name(name: str) -> str:
    return re.sub(r"\W+", "_", name).strip("_") or "orders"


def check_table_name(name: str, where: str) -> None:
    if not (name[:1].isalnum() and f"_{name}".isidentifier()):
        remedy = f"Use letters, digits and _, with no _ at the start: {tidy_name(name)}."
        raise UsageError(f"{name!r} cannot be the name of a table", remedy, where)
    if len(name.encode()) > limits.NAME_BYTES:
        raise UsageError(f"the name {name} is longer than the limit of {limits.NAME_BYTES} bytes", "Shorten it.", where)

"""The rows that a source's builds rejected, summed up by reason."""

from collections.abc import Collection
from typing import NamedTuple

from partita.core.build import BuildFile
from partita.core.errors import PartitaError
from partita.storage.relations import scan
from partita.storage.session import ExecutionContext, open_reader

_REASONS = 8
_EXAMPLES = 3
_LINES = 40
# Two reasons are the same if they differ only in the value that they quote.
_BY_REASON = rf"""
    SELECT filename, file, count(*) AS rows, min(line, {_EXAMPLES + _LINES}), arg_min(reason, line, {_EXAMPLES})
    FROM {{}}
    GROUP BY filename, file, regexp_replace(reason, '"(?:[^"\\]|\\.)*"', '', 'g')
    QUALIFY row_number() OVER (PARTITION BY filename ORDER BY rows DESC, file, min(line)) <= {_REASONS}
    ORDER BY rows DESC, file, min(line)
"""


class Rejection(NamedTuple):
    """The rows of one delivered file that were rejected for one reason."""

    file: str
    rows: int
    lines: tuple[int, ...]
    """The first of them."""
    reasons: tuple[str, ...]
    """Those of the first lines, each with its value."""


def read_rejections(context: ExecutionContext, files: Collection[BuildFile]) -> dict[str, list[Rejection]]:
    """By the file's key, the commonest reasons first. A file that cannot be read is left out."""
    try:
        keys = {context.store.local(key): key for key in context.store.intact({file.key for file in files})}
    except PartitaError:
        return {}
    found: dict[str, list[Rejection]] = {}
    if keys:
        with open_reader(context) as session:
            groups = session.db.sql(_BY_REASON.format(scan(*keys, options=", filename = true"))).fetchall()
        for path, file, rows, lines, reasons in groups:
            found.setdefault(keys[path], []).append(Rejection(file, rows, tuple(lines), tuple(reasons)))
    return found

"""Finds a period that lacks one of the files that its source usually delivers, such as one shop's."""

import re
from bisect import bisect_left
from collections.abc import Iterable
from functools import cache

from partita.core.partition import describe_partitions
from partita.core.period import PartitionKey, Period
from partita.core.snapshot import TableSnapshot
from partita.pipeline.date_fields import replace_fields
from partita.pipeline.spec import Table

_PERIODS_COMPARED = 7
"""For days, the oldest of them is the same day of the week."""
_LEAST_PERIODS = 2
_FILES_NAMED = 5
_BREAK = re.compile(r"[*?/]+")
_DATE = re.compile(r"(19|20)\d\d([-_./]?)[01]\d\2[0-3]\d|[0-3]\d([-_.])[0-3]\d\3(19|20)\d\d")
_PIECE = re.compile(r"(?i)(?<![a-z])(part|page|chunk|batch|shard|data)[-_. ]?\d|(^|/)[-_]?0{4,}\d")
"""An export is cut into as many of these as its size takes."""


def describe_absent_files(table: Table, snapshot: TableSnapshot, periods: Iterable[PartitionKey], zone: str) -> str:
    """Empty if these periods are published with all of them. A shop may be shut, so this is no failure."""
    path = table.source.path if table.source else None
    if not (path and "*" in path and (wanted := sorted(filter(None, periods)))):
        return ""
    published = {period: build for period, build in snapshot.published().items() if period}
    ordered = sorted(period for period in published if period.grain is table.grain)

    @cache
    def files(period: Period) -> dict[str, str]:
        """Locations, by what tells a file from the period's others."""
        delivery = snapshot.deliveries.behind(published[period])
        pattern = replace_fields(path, lambda field: "".join(field.render([period], zone)))
        return {_sender(part.location, pattern): part.location for part in (delivery.parts if delivery else ())}

    lacking, examples = [], dict[str, str]()
    for period in filter(published.__contains__, wanted):
        place = bisect_left(ordered, period)
        before = [files(each) for each in ordered[max(0, place - _PERIODS_COMPARED) : place]]
        # As many files as before are the same ones under other names.
        if len(before) < _LEAST_PERIODS or not 0 < len(files(period)) < len(before[0]):
            continue
        absent = {
            sender: location
            for sender, location in before[0].items()
            if sender not in files(period)
            and not _PIECE.search(sender)
            and 2 * sum(sender in each for each in before) > len(before)
        }
        if absent:
            lacking.append(period)
            examples = absent | examples
    if not lacking:
        return ""
    names = sorted(examples.values())
    more = f" and {len(names) - _FILES_NAMED:,} more" * (len(names) > _FILES_NAMED)
    return (
        f"{describe_partitions(table.name, lacking)}: may be incomplete, as a file that earlier {table.grain}s have "
        f"is absent, like {', '.join(names[:_FILES_NAMED])}{more}."
    )


def _sender(location: str, pattern: str) -> str:
    for fixed in _BREAK.split(pattern):
        location = location.replace(fixed, "", 1)
    return _DATE.sub("", location)

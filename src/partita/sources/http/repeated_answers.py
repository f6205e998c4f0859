"""Records that an API gives for several periods, as it includes the end of a range or ignores the date.

Equal answers prove nothing, as two days may have the same figures. So the API is asked what has only one right
answer: for an empty range, or for a period long ago."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from datetime import timedelta
from decimal import Decimal
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from partita.core.errors import PartitaError
from partita.core.grain import Grain
from partita.core.period import PartitionKey, Period
from partita.pipeline.date_fields import fields_of
from partita.pipeline.settings import SourceSettings
from partita.sources.http import stamps
from partita.sources.http.overlaps import Hashes, shortened
from partita.sources.http.pages import Page
from partita.sources.shared_rows import NEARLY_ALL

_ALIKE_PERIODS = 7
"""Rates and prices may stand still over a long weekend."""
_RECENTLY = 10
"""Periods back: no whole number of weeks, days or years."""
_LONG_AGO = timedelta(3650)
_MOST_SUSPECTS = 3
_MOST_SUMMED_RECORDS = 10_000
_NUMBER = re.compile(r"-?\d{1,18}(\.\d{1,18})?")
_DAY = re.compile(r"\d{4}-\d\d-\d\d")
_LOWER_BOUND = re.compile(
    r"(?i)(?:since|after|from|start|begin|newer|(?<![a-z])(?:min|gte?|ge)(?![a-z])|>|%3E)[^&?/,{}]{0,16}\{(?:date|utc)"
)
_START_REMEDY = (
    "Ask for an end too, such as `to={next_date}`, or name a `date_column`. "
    "If each period is meant to hold all later records, set `allow_duplicates: true`."
)
_END_REMEDY = (
    "Name a `date_column`, or ask with a parameter that leaves out the end. "
    "If a record does belong to several periods, set `allow_duplicates: true`."
)
_DATE_REMEDY = (
    "Check the name and format of the date in the request. "
    "If the records do stay the same, set `allow_duplicates: true`."
)

Ask = Callable[[Period, Period], Iterator[Page]]
"""Gives the pages from the start of one period up to that of another."""


class _Answer(NamedTuple):
    records: Counter[int]
    sums: Counter[str]
    """Of each numeric field. Empty for a long answer, which is no summary."""


class RepeatedAnswers:
    def __init__(self, source: SourceSettings, timezone: str, ask: Ask, is_only_period: bool) -> None:
        kinds = {field.is_next for field in fields_of(source.request)}
        self._applies = not (source.date_column or source.capture or source.allow_duplicates)
        self._is_range, self._timezone, self._ask = len(kinds) == 2, timezone, ask
        self._has_only_a_start = len(list(fields_of(source.request))) == 1 and bool(
            _LOWER_BOUND.search(source.request or "")
        )
        self._has_day_ends = True in kinds and source.every is not Grain.HOUR
        # An API does not know a wrong path, but passes over a wrong parameter.
        self._may_be_ignored = not fields_of((source.url or "").partition("?")[0])
        self._is_harmless = self._is_only_period = is_only_period
        """A sandbox gives any date the same answer. In one period, only records of other days make that wrong."""
        self._pages: dict[Period, list[Hashes]] = {}
        self._blank: set[Period] = set()
        self._naming: dict[tuple[Period, Period], set[int]] = {}
        """By the period asked for and the one whose first day they name, the hashes of records."""
        self._firsts: dict[Period, list[Any]] = {}
        """The records of the first page, for the last two periods and those that test the API."""
        self._range = cache(self._read_range)

    def add(self, period: PartitionKey, page: Page) -> None:
        if not self._applies or period is None:
            return
        if period not in self._pages:
            self._firsts = {key: self._firsts[key] for key in list(self._firsts)[-1:]} | {period: page.records}
            self._blank.update([period] if _is_blank(page.records) else [])
        self._pages.setdefault(period, []).append(shortened(page.hashes))
        self._is_harmless = self._is_harmless and not any(_is_of_other_days(each, period) for each in page.records)
        if not self._has_day_ends:
            return
        texts = list(map(repr, page.records))
        for named in (period, self._shift(period, 1)):
            day = str(named.first_day)
            found = (each for each, text in zip(page.hashes, texts, strict=True) if day in text)
            self._naming.setdefault((period, named), set()).update(found)

    def forget(self, period: PartitionKey) -> None:
        """One whose later pages failed."""
        if period:
            self._pages.pop(period, None)

    def fault(self) -> PartitaError | None:
        """If there is one, every period has it."""
        answers = {period: np.sort(np.concatenate(pages)) for period, pages in self._pages.items()}
        return (
            self._ignored_date(answers)
            or self._ignored_date_under_stamps(answers)
            or self._named_end()
            or self._included_end(answers)
            or self._open_end(answers)
        )

    def _ignored_date(self, answers: dict[Period, Hashes]) -> PartitaError | None:
        if not answers or self._is_harmless:
            return None
        periods = list(answers)
        last = answers[periods[-1]]
        alike = [np.array_equal(each, last) for each in answers.values()]
        if len(answers) >= _ALIKE_PERIODS and all(alike) and len(last) > 1:
            cause = f"all {len(answers):,} periods that were asked for have the same {len(last):,} records"
            return PartitaError(f"{cause}, so the API seems to ignore the date", _DATE_REMEDY)
        # Only the last two, as a record may have come in since the first was asked for.
        if not (self._may_be_ignored and len(last) and all(alike[-2:])) or periods[-1] in self._blank:
            return None
        period = periods[-1]
        long_ago = self._long_ago(period)
        # Both, as some APIs give their newest records for a date that they no longer have.
        if self._gives(self._shift(period, -_RECENTLY), last) and self._gives(long_ago, last):
            cause = f"the answer for {period} is also that for {long_ago}, so the API seems to ignore the date"
            return PartitaError(cause, _DATE_REMEDY)
        return None

    def _ignored_date_under_stamps(self, answers: dict[Period, Hashes]) -> PartitaError | None:
        periods = list(answers)[-2:]
        if not periods or self._is_harmless or not (self._may_be_ignored or len(answers) >= _ALIKE_PERIODS):
            return None
        period = periods[-1]
        if not len(answers[period]) or len(answers[period]) != len(answers[periods[0]]) or period in self._blank:
            return None
        others = self._shift(period, -_RECENTLY), self._long_ago(period)
        try:
            if not (stamped := self._stamped_fields(period, [periods[0], *others])):
                return None
            rest = stamps.unstamped(self._firsts[period], stamped)
            is_harmless = self._is_only_period and not any(_is_of_other_days(each, period) for each in rest)
            if is_harmless or not any(rest) or _is_blank(rest):
                return None
            pages = self._ask(period, self._shift(period, 1))
            own = np.concatenate([shortened([]), *(stamps.unstamped_hashes(page.records, stamped) for page in pages)])
        except PartitaError:
            return None
        if not all(self._gives(each, own, stamped) for each in others):
            return None
        cause = f"but for its stamps, the answer for {period} is also that for {others[-1]}"
        return PartitaError(f"{cause}, so the API seems to ignore the date", _DATE_REMEDY)

    def _stamped_fields(self, period: Period, others: Sequence[Period]) -> set[str]:
        """Empty unless the others' first pages differ only in what looks like stamps. The last is long ago, so a
        stamp is what changes when it is asked for twice, or a time that is far too late for it."""
        own = old = stamps.fields_of_records(self._first_page(period))
        for other in others:
            old = stamps.fields_of_records(self._first_page(other))
            if not stamps.may_differ_only_in_stamps(own, old):
                return set()
        del self._firsts[others[-1]]
        again = stamps.fields_of_records(self._first_page(others[-1]))
        return stamps.differing(old, again) | stamps.times_since(old, period.first_day - timedelta(1))

    def _first_page(self, period: Period) -> list[Any]:
        if period not in self._firsts:
            page = next(self._ask(period, self._shift(period, 1)), None)
            self._firsts[period] = page.records if page else []
        return self._firsts[period]

    def _long_ago(self, period: Period) -> Period:
        return Period.at(period.bounds(self._timezone)[0] - _LONG_AGO, period.grain, self._timezone)

    def _gives(self, period: Period, hashes: Hashes, stamped: Collection[str] = ()) -> bool:
        """It stops at the first page that differs."""
        count, self._firsts[period] = 0, []
        try:
            for page in self._ask(period, self._shift(period, 1)):
                self._firsts[period] = self._firsts[period] or page.records
                found = stamps.unstamped_hashes(page.records, stamped) if stamped else shortened(page.hashes)
                if not np.isin(found, hashes).all():
                    return False
                count += len(page.records)
        except PartitaError:
            return False
        return count == len(hashes)

    def _open_end(self, answers: dict[Period, Hashes]) -> PartitaError | None:
        """`since={date}` gives a day's records again for every day before it. A list as of a day may do so rightly,
        so the parameter must be named like a start."""
        period = max((key for key, own in answers.items() if len(own) and key not in self._blank), default=None)
        if not (self._has_only_a_start and period):
            return None
        own, before = answers[period], self._shift(period, -1)
        if before in answers and np.isin(own, answers[before]).mean() < NEARLY_ALL:
            return None
        earlier = self._shift(period, -_RECENTLY)
        if not ((before in answers or self._holds(before, own, len(own))) and self._holds(earlier, own, len(own) + 1)):
            return None
        cause = f"the records of {period} are also in the answer for {earlier}, so the request seems to have no end"
        return PartitaError(cause, _START_REMEDY)

    def _holds(self, period: Period, hashes: Hashes, least_records: int) -> bool:
        """Nearly all of them, as some may have been edited since."""
        is_found, count = np.zeros(len(hashes), bool), 0
        with suppress(PartitaError):
            for page in self._ask(period, self._shift(period, 1)):
                is_found |= np.isin(hashes, shortened(page.hashes))
                count += len(page.records)
                if is_found.mean() >= NEARLY_ALL and count >= least_records:
                    return True
        return False

    def _named_end(self) -> PartitaError | None:
        """A record that names the later period's first day needs no further question."""
        for (asked, named), hashes in self._naming.items():
            if asked != named and not hashes.isdisjoint(self._naming.get((named, named), ())):
                return PartitaError(
                    f"a record of {named.first_day} is in the answers for both {asked} and {named}, "
                    "so the API seems to include the end of a range",
                    _END_REMEDY,
                )
        return None

    def _included_end(self, answers: dict[Period, Hashes]) -> PartitaError | None:
        """Asks about each period whose next was not read, and about those that share the most with their next.
        Nothing may have happened after the last, so the period before it is asked about too."""
        if not self._is_range:
            return None
        nexts = {period: answers.get(self._shift(period, 1)) for period, own in answers.items() if len(own)}
        shared = Counter(
            {key: int(np.isin(answers[key], each).sum()) for key, each in nexts.items() if each is not None}
        )
        suspects = [period for period, _ in (+shared).most_common(_MOST_SUSPECTS)]
        ends = [key for key, each in nexts.items() if each is None or not len(each)]
        inner = sorted(nexts.keys() - ends, key=lambda key: (self._shift(key, 1) not in self._blank, key))[-1:]
        for period in dict.fromkeys((*suspects, *ends, *inner)):
            try:
                if self._reaches_past_end(period, Counter(answers[period].tolist())):
                    return PartitaError(
                        f"the answer for {period} includes what the API gives for the start of "
                        f"{self._shift(period, 1)}, so it seems to include the end of a range, or to ignore one end",
                        _END_REMEDY,
                    )
            except PartitaError:
                continue  # An API may well refuse an empty range.
        return None

    def _reaches_past_end(self, period: Period, own: Counter[int]) -> bool:
        after = self._shift(period, 1)
        if not (at_end := self._range(after, after).records):
            return False
        at_start = self._range(period, period).records
        if at_start == own:
            # Either the API takes an empty range for one period, or the end has no effect.
            return at_end < own and self._range(period, self._shift(period, 2)).records == own
        if at_start <= own and (own - at_start) & at_end:
            return True
        return at_start != at_end and self._sums_overlap(period)

    def _sums_overlap(self, period: Period) -> bool:
        """For totals: whether two periods exceed their joint range by just what the empty range between them has."""
        before, after = self._shift(period, -1), self._shift(period, 1)
        if not any((between := self._range(period, period).sums).values()):
            return False
        first, second, both = (self._range(*ends).sums for ends in ((before, period), (period, after), (before, after)))
        # A balance or a maximum is that of one of the two.
        return any(
            amount and both[key] not in (first[key], second[key]) and first[key] + second[key] - both[key] == amount
            for key, amount in between.items()
        )

    def _read_range(self, start: Period, end: Period) -> _Answer:
        records, sums = Counter[int](), Counter[str]()
        for page in self._ask(start, end):
            records.update(shortened(page.hashes).tolist())
            if records.total() > _MOST_SUMMED_RECORDS:
                sums.clear()
                continue
            for record in page.records:
                sums.update(dict(_numbers(record)))
        return _Answer(records, sums)

    def _shift(self, period: Period, count: int) -> Period:
        return period.shift(count, self._timezone)


def _numbers(node: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    if isinstance(node, dict | list):
        for key, value in node.items() if isinstance(node, dict) else enumerate(node):
            yield from _numbers(value, f"{path}.{key}")
    elif _NUMBER.fullmatch(str(node)):
        yield path, Decimal(str(node))


def _is_of_other_days(record: Any, period: Period) -> bool:
    days = _DAY.findall(repr(record))
    return bool(days) and not any(str(period.first_day) <= day <= str(period.last_day) for day in days)


def _is_blank(records: Sequence[Any]) -> bool:
    """Whether they may say that nothing happened, which is the same for any date: zeros, beside at most a number
    that names a shop or the like."""
    fields, filled = set[str](), set[str]()
    for record in records:
        for path, number in _numbers(record):
            fields.add(path)
            filled.update([path] if number else [])
        if len(filled) > 1:
            return False
    has_only_nulls = any(all(each.get(key) is None for each in records) for key in _shared_keys(records))
    return bool(fields - filled) or (has_only_nulls and not filled)


def _shared_keys(records: Sequence[Any]) -> list[str]:
    return list(records[0]) if records and all(isinstance(record, dict) for record in records) else []

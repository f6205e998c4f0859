"""The refusal of a model whose joins, merges or windows read the rows of later periods.

Trial runs put a copy of one of its partitions after the period, so they work from a table's first period on.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import cache, partial
from itertools import chain
from typing import TYPE_CHECKING

from partita.core.build import Build, Input
from partita.core.errors import PartitaError
from partita.core.grain import Grain
from partita.core.period import Period
from partita.core.schema import Columns, is_numeric
from partita.core.sql import identifier, literal
from partita.pipeline.column_use import column_use
from partita.pipeline.spec import Table
from partita.storage.periods import is_in
from partita.transforms.columns import is_date_type
from partita.transforms.input_dates import find_strays, named_dates, named_times
from partita.transforms.next_rows import compares_times, has_forward_asof, may_take_next_event
from partita.transforms.open_windows import frame_windows_read, holds_without_ties, sql_windows_read
from partita.transforms.stored_times import as_time, stored_as
from partita.transforms.trials import CYCLE_DAYS, Rows, Trials, text_of, with_rows

if TYPE_CHECKING:
    from partita.transforms.windows_ahead import WindowsAhead

_TOLERANCE = re.compile(r"\btolerance\s*=")
_AHEAD = re.compile(r"\bcenter\s*=\s*True|\.(shift|diff|pct_change)\((periods=)?-")
_ABOVE = re.compile(r"\.(shift|diff|pct_change|rolling)\((?!(periods=)?-)")
_NEWEST_FIRST = (
    r"(?i)::-1\]|\.sort_index\([^)]*ascending\s*=[^)]*False"
    r"|\.sort_values\((?=[^)]*({}|_partition|date|day|time|hour|week|month))[^)]*ascending\s*=[^)]*False"
)
_STEPS_DOWN = re.compile(r"\.iloc\[[1-9]|\.rolling\(.*\.shift\(-|\.(dropna|notna)\(.*(\.iloc\[0|\.head\()")
_STEPS_BACK = re.compile(r"\.iloc\[-(?!1\])[^:\]]*\]|\[\d*:-\d|\.tail\((?!1\))\w+\)\.(iloc\[0\]|head\()")
_LAST_FULL = re.compile(r"(?s)(?!.*min_periods)(?=.*\.(dropna|notna)\().*(\.iloc\[-|\.tail\()")


def may_pair_by_time(table: Table) -> bool:
    """Whether Python may join rows that lie within a length of each other. A gap to the row before is a session's."""
    text = text_of(table) if table.python else ""
    has_length = "timedelta" in text.lower() and not re.search(r"\.(diff|shift)\(", text)
    return "merge" in text and (has_length or bool(_TOLERANCE.search(text)))


def _may_look_ahead(table: Table) -> bool:
    """A model that picks a row before its last may report an earlier period's, whose later rows it does see."""
    text = text_of(table) if table.python and table.model.lookback else ""
    return bool(_AHEAD.search(text)) and not (_STEPS_BACK.search(text) or _LAST_FULL.match(text))


def _may_look_up_at_newer(table: Table, inputs: Iterable[Input]) -> bool:
    """With the newest rows first, a window over the rows above reads later ones."""
    text = text_of(table) if table.python and table.model.lookback else ""
    if not _ABOVE.search(text) or _STEPS_DOWN.search(text):
        return False
    dates = (re.escape(name) for seen in inputs for name, _ in named_dates(table, seen))
    return bool(re.search(_NEWEST_FIRST.format("|".join(dates) or "date"), text))


def _joins_with_no_end(trials: Trials) -> bool:
    if has_forward_asof(trials.table):
        # Its left side dates the rows, whichever date they show.
        later = _NextEvents(trials, pairs=False)
        return any(later.count_and_earlier_do_not(frozenset([name])) for name in later.dates)
    times = (each for seen in trials.spec.inputs if seen.grain for each in named_times(trials.table, seen))
    if not compares_times(trials.table, times):
        return False
    later = _NextEvents(trials, pairs=True)
    is_dated = compares_times(trials.table, chain(*later.dates.values()))
    return is_dated and later.count_and_earlier_do_not(frozenset(later.dates))


def _takes_next_event(trials: Trials) -> bool:
    """The copy is of another partition, so only groups that last over midnight count: users, but not most visits."""
    if not may_take_next_event(trials.table, trials.spec.inputs):
        return False
    last = {each.table: each.builds[0] for each in trials.spec.samples}
    samples = {name: build for name, build in last.items() if trials.session.store.is_intact(*build.file.keys)}
    later = _NextEvents(trials, pairs=False, samples=samples)
    tables = frozenset(samples).intersection(later.dates)
    return bool(tables) and later.count_and_earlier_do_not(tables, or_in_windows=True)


def refuse_later_rows(trials: Trials) -> None:
    if _joins_with_no_end(trials) or holds_without_ties(trials, _takes_next_event):
        raise _refusal(trials)
    pairs, looks_ahead = may_pair_by_time(trials.table), _may_look_ahead(trials.table)
    looks_up = _may_look_up_at_newer(trials.table, trials.spec.inputs)
    if not (pairs or looks_ahead or looks_up) or not (later := _LaterRows(trials, pairs)).dates:
        return
    if (pairs and later.are_paired()) or (looks_ahead and later.are_in_windows()):
        raise _refusal(trials)
    if looks_up and later.are_above_in_windows():
        raise trials.refusal(
            f"the model reads rows of later {trials.own.grain}s, which a partitioned model never sees",
            "It runs `diff`, `shift`, `pct_change` or `rolling` over rows that are sorted newest first. "
            "Sort them oldest first, or make it a model of kind full.",
        )


def _refusal(trials: Trials) -> PartitaError:
    unit = trials.own.grain
    bound = "<= date" if unit is Grain.DAY else "< end"
    return trials.refusal(
        f"the model reads rows of later {unit}s, which a partitioned model never sees",
        f"Look back from the later {unit} instead, join or group on the {unit}, or make it a model of kind full. "
        f"If it is meant to end with its own {unit}, filter its input to `{bound}`.",
    )


def pairing_dates(table: Table, seen: Input) -> Columns:
    """A merge renames the columns that both sides have, so its code need not name them."""
    every = tuple(each for each in seen.columns if is_date_type(each.type))
    return every if may_pair_by_time(table) else named_dates(table, seen)


def merged_dates(dates: dict[str, Columns]) -> Columns:
    return tuple(each._replace(name=each.name + end) for some in dates.values() for each in some for end in ("", "_x"))


class _LaterRows:
    def __init__(self, trials: Trials, pairs: bool) -> None:
        self._trials, self._rows = trials, cache(self._attempt)
        self.dates = {seen.table: found for seen in trials.spec.inputs if (found := self._dates_of(seen))}
        self._output_dates = merged_dates(self.dates) if pairs else ()

    def _dates_of(self, seen: Input) -> Columns:
        trials = self._trials
        if not (seen.grain and trials.can_move(seen)):
            return ()
        strays = {
            each: find_strays(seen, each.name, seen.grain, trials.session) for each in pairing_dates(trials.table, seen)
        }
        return tuple(each for each, found in strays.items() if found.periods and not found.rows)

    def are_paired(self) -> bool:
        """Whether the next period's rows change the result, and much later ones do not, also a cycle of years on."""
        trials = self._trials
        times = (0, trials.periods(CYCLE_DAYS))
        found = ([self._rows(ahead, at) for at in (0, 1, trials.far)] for ahead in times)
        return all(far and trials.exceeds(rows, near) and not trials.exceeds(rows, far) for rows, near, far in found)

    def are_in_windows(self) -> bool:
        """Whether the next period's rows would join a window's group, and change this period's rows."""
        (rows, windows), is_changed = self._with_windows(-1, 0), False
        for changed in ("", *self._numbers()):
            longer, longer_windows = self._with_windows(-1, 1, changed)
            if windows.are_clear_of(longer_windows):
                return False
            is_changed |= not windows.are_ranking_like(longer_windows) and self._trials.exceeds(rows, longer)
        return is_changed

    def are_above_in_windows(self) -> bool:
        """The same for windows over the rows above. Most are right, so the values must show that one is not."""
        rows, windows = self._with_windows(1, 0)
        for changed in ("", *self._numbers()):
            longer, longer_windows = self._with_windows(1, 1, changed)
            if (are_read := windows.read_rows_of(longer_windows)) is False:
                return False
            if are_read and self._trials.exceeds(rows, longer):
                return True
        return False

    def _numbers(self) -> Iterator[str]:
        """A copy may leave a mean as it is, unless its numbers are changed."""
        named = column_use(self._trials.table).names
        for seen in self._trials.spec.inputs:
            if seen.table in self.dates:
                yield from (name for name, type_ in seen.columns if is_numeric(type_) and name.lower() in named)

    def _with_windows(self, step: int, later: int, changed: str = "") -> tuple[Rows, "WindowsAhead"]:
        # It loads pandas, which reading commands do without.
        from partita.transforms.windows_ahead import noting_windows_ahead

        with noting_windows_ahead(step) as windows:
            return self._attempt(0, later, changed), windows

    def _attempt(self, ahead: int, later: int, changed: str = "") -> Rows:
        """All is moved that many periods `ahead`. The copy, if any, lies `later` periods after the model's."""
        return self._trials.rows(partial(self._with_copy, ahead, later, changed), self._output_dates, ahead)

    def _with_copy(self, ahead: int, later: int, changed: str, seen: Input) -> Input:
        if not (dates := self.dates.get(seen.table)):
            return seen
        terms = self._trials.shifted(self._trials.with_label(seen, dates), ahead)
        moved = replace(seen, replaced=terms) if ahead else seen
        if not later:
            return moved
        copy = self._copy(seen, dates, ahead + later)
        if later < 0:
            return replace(moved, earlier=(copy,))
        name = identifier(changed)
        more = (f"TRY_CAST({name} + 1 AS {type_}) AS {name}" for each, type_ in seen.columns if each == changed)
        return replace(copy, replaced=(*copy.replaced, *more), earlier=(moved,))

    def _copy(self, seen: Input, dates: Columns, later: int) -> Input:
        return self._trials.copies(seen, dates, with_rows(seen)[0], [-later])


class _NextEvents(_LaterRows):
    """A search with no end is cut also where some events come late, or an input's periods are longer."""

    def __init__(self, trials: Trials, pairs: bool, samples: dict[str, Build] | None = None) -> None:
        super().__init__(trials, pairs)
        self._samples = samples or {}

    def count_and_earlier_do_not(self, tables: frozenset[str], or_in_windows: bool = False) -> bool:
        """Whether those tables' next period takes or adds rows, as much earlier rows of theirs would not.

        Any rows change a total. With `or_in_windows`, it then decides whether the model's windows take those in.
        """

        def change(later: int, seen: Input) -> Input:
            return self._with_copy(0, later, "", seen) if seen.table in tables else seen

        def with_copy(later: int) -> Rows:
            return self._trials.rows(partial(change, later), self._output_dates)

        exceeds, rows, near = self._trials.exceeds, self._rows(0, 0), with_copy(1)
        loses, gains = exceeds(rows, near), exceeds(near, rows)
        if not (early := (loses or gains) and with_copy(-self._trials.far)):
            return False
        if (loses and not exceeds(rows, early)) or (gains and not exceeds(early, rows)):
            return True
        return or_in_windows and loses and self._windows_read(partial(change, 1), tables)

    def _windows_read(self, change: Callable[[Input], Input], tables: frozenset[str]) -> bool:
        trials, zone = self._trials, self._trials.session.timezone
        times = tuple(each for table in tables for each in self.dates[table])
        if trials.table.python:
            return frame_windows_read(trials, 1, lambda _: change, times, is_in_order=True)
        last = (seen.builds[-1].period for seen in trials.spec.inputs if seen.table in tables)
        end = max(each.bounds(zone)[1] for each in (trials.own, *last) if each)
        return sql_windows_read(trials, 1, lambda _: change, times, lambda time: f"{time} >= {literal(end)}")

    def _dates_of(self, seen: Input) -> Columns:
        trials, rows = self._trials, sum(each.file.rows for each in seen.builds)
        if not (seen.grain and rows) or seen.table == trials.table.name:
            return ()
        dates = (*pairing_dates(trials.table, seen), *named_times(trials.table, seen))
        strays = {each: find_strays(seen, each.name, seen.grain, trials.session) for each in dates}
        counts = {each: found.rows for each, found in strays.items() if found.periods}
        fewest = min((count for each, count in counts.items() if each.type != "DATE" and count < rows / 2), default=0)
        return tuple(each for each, count in counts.items() if not count or (count == fewest and each.type != "DATE"))

    def _copy(self, seen: Input, dates: Columns, later: int) -> Input:
        """Its late events move to its start, so that none falls into the model's period."""
        build = self._samples.get(seen.table) or with_rows(seen)[0]
        assert seen.grain is not None and build.period is not None
        own, zone = self._trials.own, self._trials.session.timezone
        unit = seen.grain if own.grain.is_finer_than(seen.grain) else own.grain

        def at(period: Period, grain: Grain) -> Period:
            return Period.at(period.bounds(zone)[0], grain, zone)

        origin = at(build.period, unit)
        target = at(own, unit).shift(later, zone) if later > 0 else at(own.shift(later, zone), unit)
        steps = f"to_{unit}s(date_diff('{unit}', {literal(origin)}, {literal(target)})::INT)"
        terms = tuple(
            stored_as(each, f"if({time} IS NULL OR {is_in(time, origin)}, {time}, {literal(origin)}) + {steps}")
            for each, time in zip(dates, map(as_time, dates), strict=True)
        )
        return replace(seen, builds=(build._replace(period=at(target, seen.grain)),), replaced=terms)

"""The refusal of a model that reaches past `lookback`, however its code spells the length.

Earlier rows change its result, but so they do if it takes `lookback` as its window. Such a model counts rows of any
age, and one with a length of its own does not. So trial runs move the rows of one earlier partition about in time.
A count of rows pays no heed to their age, so for that they make up a history that is as long as the count.
"""

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from functools import cache, cached_property, lru_cache, partial
from itertools import groupby
from operator import itemgetter

from sqlglot import exp

from partita.core.build import Input
from partita.core.grain import Grain
from partita.core.schema import Columns
from partita.core.sql import identifier, literal
from partita.pipeline.spec import PARAMETERS, Table
from partita.pipeline.sql_parser import parse
from partita.storage.periods import period_start
from partita.storage.relations import select_input
from partita.transforms.columns import is_date_type
from partita.transforms.input_dates import dates_its_rows, names_partition
from partita.transforms.named_counts import SHORT_COUNT, counted_distances
from partita.transforms.next_period import may_pair_by_time, merged_dates, pairing_dates
from partita.transforms.trials import CYCLE_DAYS, MOST_MADE_UP_ROWS, Rows, Trials, text_of, with_rows

_MOST_LENGTHS = 3
_CALENDAR_STEPS = (7, -7, 35, -35, 364, -364)
"""Days to the same weekday of another week, month or year, which a calendar table is likely to have too."""
_LENGTH = re.compile(r"(?:[-+]|interval|delta\(|(?:days|weeks)=|shift\()\s*'?(\d{1,3})\b(?!\.)", re.IGNORECASE)
_WEEKS = re.compile(r"(\d{1,2})'?\s*weeks?\b|weeks=(\d{1,2})\b", re.IGNORECASE)
_DATE_ARITHMETIC = re.compile(
    r"(?i:timedelta)|[oO]ffset|_range|to_period|freq=|\.(year|quarter|month|week|days|resample)\b"
)
_CALENDAR = re.compile(
    r"\b(week|yearweek|month|quarter|year|strftime|last_day|time_bucket|generate_series)\b|\brange\s*\(", re.IGNORECASE
)
_WINDOW = re.compile(r"\.(rolling|shift|diff|pct_change)\(")
_TIMED_WINDOW = re.compile(r"""\.rolling\((window=)?f?['"]""")
_GROUP_TOTAL = re.compile(
    r"\.(cum(sum|count|max|min)|expanding|transform|rank)\(|(?s:^(?=.*\.groupby\().*\.(merge|map|join)\()"
)
_CALENDAR_KEY = re.compile(r"""\.(year|quarter|month|week)\b|(to_period\(|freq=)['"][WMQY]|%[mUVW]['"]""")
_AT_MOST = re.compile(r"""\b(\w+)['"\]\s]*[<>]=\s*(?:\w+[.\['"]+)?(\w+)""")
_PLAIN_USES = (exp.Alias, exp.Select, exp.Group, exp.Predicate)


def may_compute_reach(table: Table) -> bool:
    """Trials cost as much as the build, so they are for code that computes with dates."""
    if not table.is_partitioned:
        return False
    if table.sql:
        return _computes_with_dates(table.sql.text, bool(table.model.lookback))
    if table.model.lookback and len(_WINDOW.findall(text_of(table))) > 1 and _TIMED_WINDOW.search(text_of(table)):
        return True
    has_period = table.model.lookback or (table.python and set(PARAMETERS).intersection(table.python.parameters))
    return bool(has_period and _DATE_ARITHMETIC.search(text_of(table))) or _may_match_other_periods(table)


def _may_match_other_periods(table: Table) -> bool:
    """Whether Python may pair rows by time, or give each a total of its month or the like."""
    text = text_of(table) if table.python and not (table.model.lookback or table.reads_itself) else ""
    return may_pair_by_time(table) or bool(_GROUP_TOTAL.search(text) and _CALENDAR_KEY.search(text))


@lru_cache(maxsize=1024)
def _computes_with_dates(text: str, has_lookback: bool) -> bool:
    if not (tree := parse(text).tree):
        return False
    if any(map(_is_range_of_numbers, tree.find_all(exp.WindowSpec))):
        return True
    parameters = list(tree.find_all(exp.Placeholder))
    if not has_lookback:
        return any(not isinstance(each.parent, _PLAIN_USES) for each in parameters)
    # A window over another's result reaches as far as both together.
    if len({id(each.parent_select) for each in tree.find_all(exp.Window) if each.args.get("spec")}) > 1:
        return True
    reads = Counter(each.name.lower() for each in tree.find_all(exp.Table))
    return bool(parameters) or max(reads.values(), default=0) > 1 or bool(_CALENDAR.search(text))


def _is_range_of_numbers(frame: exp.WindowSpec) -> bool:
    """They may stand for times, as over `epoch(day)`."""
    start = frame.args.get("start")
    return frame.text("kind").lower() == "range" and isinstance(start, exp.Expr) and not start.find(exp.Interval)


def refuse_long_reach(base: Trials) -> None:
    table, spec = base.table, base.spec
    if not spec.longer_inputs:
        return
    has_length, counted = may_compute_reach(table), counted_distances(table, spec.inputs)
    has_calendar = may_look_up_reach(table, spec.inputs)
    keys = (key for seen in spec.longer_inputs for key in seen.keys)
    compared = _compared_copies(table)
    if not ((has_length or has_calendar or counted or compared) and base.session.store.is_intact(*keys)):
        return
    trials, unit, lookback = _Trials(base), base.own.grain, base.lookback
    back = _find_length(trials, text_of(table), lookback) if has_length and trials.dates else None
    if not back and has_calendar and trials.dates and trials.reaches_by_lookup():
        back = lookback + 1
    if back := back or _find_count(trials, counted):
        setting = "lookback" if table.model.date_column else "a date_column and lookback"
        raise base.refusal(
            f"the model reaches at least {back} before the {unit}, but sees only {lookback} of those {unit}s",
            f"Set {setting} under models.{table.name} in pipeline.yaml to cover its longest window, filter or count, "
            "or shorten that.",
        )
    if compared and trials.adds_up_all_rows(compared):
        raise base.refusal(
            f"this total reaches back to the first {unit}, "
            f"but the model sees only {lookback} of the {unit}s before its own",
            "For a running total, let the model read itself, or make it of kind full. "
            "Otherwise give the merged dates a start that `lookback` covers.",
        )


def may_look_up_reach(table: Table, inputs: tuple[Input, ...]) -> bool:
    """Whether a table such as a calendar may say where its window starts."""
    text = text_of(table).lower()
    has_period = any(each in table.python.parameters if table.python else f"${each}" in text for each in PARAMETERS)
    lookups = (seen for seen in inputs if not seen.grain and not any(build.keyed for build in seen.builds))
    has_dates = any(is_date_type(type_) and name.lower() in text for seen in lookups for name, type_ in seen.columns)
    return table.is_partitioned and bool(table.model.lookback or has_period) and has_dates


def _compared_copies(table: Table) -> set[str]:
    """The columns that pandas may compare across a table's merge with itself, as in `day_y <= day_x`."""
    text = text_of(table) if table.python and not table.reads_itself else ""
    pairs = _AT_MOST.findall(text.lower()) if "merge" in text else ()
    stems = (
        {name, name.rpartition("_")[0]} & {other, other.rpartition("_")[0]} for name, other in pairs if name != other
    )
    return {stem for some in stems for stem in some if stem}


def _find_length(trials: "_Trials", text: str, lookback: int) -> int | None:
    # A lookup of one period, as for a week before, is met only at its own distance.
    named = {*map(int, _LENGTH.findall(text)), *(7 * int("".join(each)) for each in _WEEKS.findall(text))}
    distances = [lookback + 1, *sorted(each for each in named if each > lookback + 1)[:_MOST_LENGTHS]]
    if back := next(filter(trials.reaches, distances), None):
        return back
    if not lookback and trials.pairs_with_earlier_rows():
        return 1
    return lookback + 2 if lookback and distances[1:] and trials.wants_only_older_rows() else None


def _find_count(trials: "_Trials", distances: list[int]) -> int | None:
    distances = [each for each in distances if each <= SHORT_COUNT or trials.heeds_rows_up_to(each)]
    tests = (trials.counts_back_to, trials.counts_across_gaps_to)
    return next((back for test in tests for back in distances if test(back)), None)


class _Trials:
    def __init__(self, base: Trials) -> None:
        table, spec = base.table, base.spec
        self._base, self._lookback, self._far = base, base.lookback, base.far
        self._exceeds, self._is_same = base.exceeds, base.is_same
        # A cycle on, a constant start lets all rows through and a lookup of dates none, so only a length is left.
        self._times = (0, base.periods(CYCLE_DAYS))
        self._rows: Callable[..., Rows] = cache(self._attempt)
        self._after: Callable[[tuple[bool, ...]], Rows] = cache(self._attempt_history)
        self._pairs = _may_match_other_periods(table)
        self._longer = {longer.table: longer for longer in spec.longer_inputs}
        self.dates: dict[str, Columns] = {}
        """By input, the columns that tell its rows' period."""
        for seen, longer in zip(spec.inputs, spec.longer_inputs, strict=True):
            if seen != longer and base.can_move(seen):
                dates = (each for each in pairing_dates(table, seen) if each in longer.builds[0].file.columns)
                found = tuple(each for each in dates if dates_its_rows(longer, each.name, base.session))
                if found or names_partition(table):
                    self.dates[seen.table] = found

    def reaches(self, back: int) -> bool:
        far = self._far + back
        for ahead in self._times:
            rows, longer = self._rows(ahead, None), self._rows(ahead, back)
            if not (self._changes(rows, longer) and self._is_same(rows, self._rows(ahead, far))):
                return False
        # A weight that fades with age has no length.
        if not any(self._is_same(self._rows(ahead, back + 1), each) for each in (rows, longer)):
            return False
        # With no lookback, only a length from the period counts. Sessions, for one, are meant to end with it.
        if self._lookback or self._pairs:
            return True
        return self._is_same(*(self._rows(ahead, at, far) for at in (None, back)))

    def reaches_by_lookup(self) -> bool:
        """Whether rows of one date count for a period, and not for a later one that counts rows of that age too.

        A calendar table lacks the dates of a cycle on, so these periods lie near the real one.
        """
        back = self._lookback + 1

        def counts(ahead: int, age: int) -> bool:
            rows, longer = self._rows(ahead, None), self._rows(ahead, age)
            # A model that gives no rows of its own period passes none on.
            is_empty = rows is not None and not self._base.session.count(rows)
            return self._changes(rows, longer) or (is_empty and self._exceeds(longer, rows))

        def is_left_out(ahead: int, age: int, later: int = 0) -> bool:
            return self._is_same(self._rows(ahead, None, later), self._rows(ahead, age, later))

        if not (counts(0, back) and is_left_out(0, self._far + back)):
            return False
        return any(
            is_left_out(max(step, 0), back + abs(step))
            and counts(step, back)
            # With no lookback, only a length from the period counts.
            and (self._lookback or is_left_out(min(step, 0), back, abs(step)))
            for step in filter(None, map(self._base.periods, _CALENDAR_STEPS))
        )

    def pairs_with_earlier_rows(self) -> bool:
        """Whether the rows of the period before change the result, and much older ones do not."""
        trials = ([self._rows(ahead, at) for at in (None, 1, self._far)] for ahead in self._times)
        return self._pairs and all(
            far and self._exceeds(rows, near) and not self._exceeds(rows, far) for rows, near, far in trials
        )

    def wants_only_older_rows(self) -> bool:
        """As a count of customers who have not bought for 30 days does."""
        near = self._lookback + 1
        return all(
            self._is_same(self._rows(ahead, None), self._rows(ahead, near))
            and self._changes(self._rows(ahead, None), self._rows(ahead, self._far + near))
            for ahead in self._times
        )

    def adds_up_all_rows(self, names: set[str]) -> bool:
        """Whether one of these columns dates the rows, those of any age count, and more of them give another result."""
        if not any(each.type == "DATE" and each.name.lower() in names for some in self.dates.values() for each in some):
            return False
        has_no_start = all(self._exceeds(self._rows(at, None), self._rows(at, self._far)) for at in self._times)
        return has_no_start and self._exceeds(self._after((True,)), self._after((True, True)))

    def counts_back_to(self, back: int) -> bool:
        """Whether the earlier partition counts at that place in an unbroken history, and not one place further."""
        between = (False,) * (back - self._lookback - 1)
        if not self._changes(self._after(between), self._after((*between, True))):
            return False
        further = self._after((*between, False, True))
        # The same rows in another order are all one to a median, or to the best seven by value.
        return self._is_same(self._after((*between, False)), further) and self._changes(
            further, self._after((*between, True, False))
        )

    def counts_across_gaps_to(self, back: int) -> bool:
        """A group that misses periods fills its count further back, so the count ends at no one place."""
        if back <= self._lookback + 1 or self._has_events:
            return False
        earlier, latest = (True,) * back, (False,) * back
        if not self._changes(self._after(earlier[self._lookback + 2 :]), self._after(earlier)):
            return False
        filled = self._after(latest + earlier)
        has_end = all(self._is_same(filled, self._after((*latest, *earlier, each))) for each in (False, True))
        return has_end and self._changes(filled, self._after(earlier + latest))

    def heeds_rows_up_to(self, back: int) -> bool:
        """One run that spares the others, for a long count that the rows fill or that is of something else."""
        return self._changes(self._after(()), self._after((*(False,) * (back - self._lookback - 1), True)))

    @cached_property
    def _has_events(self) -> bool:
        """Whether any date has a time within the model's hour or day."""
        unit, session = Grain.HOUR if self._base.own.grain is Grain.HOUR else Grain.DAY, self._base.session
        return any(
            session.db.execute(
                f"FROM ({select_input(session.store, feed)}) WHERE {name} <> date_trunc('{unit}', {name}) LIMIT 1"
            ).fetchall()
            for feed in self._longer.values()
            for name in (identifier(each.name) for each in self.dates.get(feed.table, ()) if each.type != "DATE")
        )

    def _attempt_history(self, history: tuple[bool, ...]) -> Rows:
        """For each period before `lookback`, a copy of the earlier partition if true, or else of the latest one."""
        feeds = [with_rows(self._longer[name]) for name in self.dates]
        rows = sum(feed[0 if is_earlier else -1].file.rows for feed in feeds for is_earlier in history)
        if not feeds or rows > MOST_MADE_UP_ROWS:
            return None
        # With no date_column, a window's rows of that history would pass for the period's.
        dates = {each for dates in self.dates.values() for each in dates}
        return self._base.rows(partial(self._with_history, history), dates)

    def _with_history(self, history: tuple[bool, ...], seen: Input) -> Input:
        if seen.table not in self.dates:
            return seen
        # Twice the events would fill a count of events sooner, so only a count of periods still ends at its place.
        places = [each for each in enumerate(history, self._lookback + 1) for _ in range(1 + self._has_events)]
        builds, copies = with_rows(self._longer[seen.table]), []
        for is_earlier, run in groupby(reversed(places), itemgetter(1)):
            backs = [back for back, _ in run]
            copies.append(self._base.copies(seen, self.dates[seen.table], builds[0 if is_earlier else -1], backs))
        return replace(seen, earlier=(*copies, *[replace(seen, builds=seen.builds[:1])] * self._has_events))

    def _attempt(self, ahead: int, back: int | None, later: int = 0) -> Rows:
        """All is moved that many periods `ahead`, and the model's period `later` still.

        The earlier partition lies `back` periods before the rest, if it is there.
        """
        dates = merged_dates(self.dates) if self._pairs else ()
        return self._base.rows(partial(self._moved, ahead, back), dates, ahead + later)

    def _moved(self, ahead: int, back: int | None, seen: Input) -> Input:
        if seen.table == self._base.table.name and ahead:
            dates = tuple(each for each in seen.columns if is_date_type(each.type))
            return replace(seen, replaced=self._base.shifted(self._base.with_label(seen, dates), ahead))
        if seen.table not in self.dates:
            return seen
        assert seen.grain is not None
        further = back - self._lookback - 1 if back else 0
        terms: list[str] = []
        for column in self._base.with_label(seen, self.dates[seen.table]) if ahead or further else ():
            is_earlier = f"{period_start(identifier(column.name), seen.grain)} < {literal(seen.builds[0].period)}"
            terms += self._base.shifted((column,), f"if({is_earlier}, {ahead - further}, {ahead})")
        return replace(self._longer[seen.table] if back else seen, replaced=tuple(terms))

    def _changes(self, rows: Rows, other: Rows) -> bool:
        """With no lookback, more rows alone are no change: the model may pass its input's rows on."""
        return self._exceeds(rows, other) or (bool(self._lookback or self._pairs) and self._exceeds(other, rows))

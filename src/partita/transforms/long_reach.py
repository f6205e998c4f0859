"""The refusal of a model that reaches past `lookback`, however its code spells the length.

Earlier rows change its result, but so they do if it takes `lookback` as its window. Such a model counts rows of any
age, and one with a length of its own does not. So trial runs move the rows of one earlier partition about in time.
A count of rows pays no heed to their age, so for that they make up a history that is as long as the count.
"""

import re
from collections import Counter
from collections.abc import Callable, Collection
from dataclasses import replace
from functools import cache, cached_property, lru_cache
from itertools import count

import duckdb
from sqlglot import exp

from partita.core.build import Input
from partita.core.errors import PartitaError, is_transient
from partita.core.grain import Grain
from partita.core.period import Period
from partita.core.schema import FLOAT_TYPES, Column, Columns
from partita.core.sql import identifier, literal
from partita.jobs import BuildSpec
from partita.pipeline.lengths import LENGTHS
from partita.pipeline.spec import PARAMETERS, Table
from partita.pipeline.sql_parser import parse
from partita.storage.periods import is_in, period_start
from partita.storage.relations import partition_column, select_input
from partita.storage.session import DuckDBSession
from partita.transforms.columns import is_date_type
from partita.transforms.input_dates import dates_its_rows, named_dates, names_partition
from partita.transforms.late_rows import RunModel
from partita.transforms.named_counts import counted_distances

_CYCLE_DAYS = 10_227
"""28 years, after which the calendar repeats."""
_FAR_DAYS = 3_850
"""Beyond any window, on the same weekday, and in another month."""
_FAR_MONTHS = 132
_MOST_LENGTHS = 3
_MOST_MADE_UP_ROWS = 2_000_000
_LENGTH = re.compile(r"(?:[-+]|interval|delta\(|(?:days|weeks)=|shift\()\s*'?(\d{1,3})\b(?!\.)", re.IGNORECASE)
_WEEKS = re.compile(r"(\d{1,2})'?\s*weeks?\b|weeks=(\d{1,2})\b", re.IGNORECASE)
_DATE_ARITHMETIC = re.compile(
    r"(?i:timedelta)|[oO]ffset|_range|to_period|freq=|\.(year|quarter|month|week|days|resample)\b"
)
_CALENDAR = re.compile(
    r"\b(week|yearweek|month|quarter|year|strftime|last_day|time_bucket|generate_series)\b|\brange\s*\(", re.IGNORECASE
)
_TOLERANCE = re.compile(r"\btolerance\s*=")
_AHEAD = re.compile(r"\bcenter\s*=\s*True|\.(shift|diff|pct_change)\((periods=)?-")
_PLAIN_USES = (exp.Alias, exp.Select, exp.Group, exp.Predicate)


def may_compute_reach(table: Table) -> bool:
    """Trials cost as much as the build, so they are for code that computes with dates."""
    if not table.is_partitioned or table.reads_itself:
        return False
    if table.sql:
        return _computes_with_dates(table.sql.text, bool(table.model.lookback))
    has_period = table.model.lookback or (table.python and set(PARAMETERS).intersection(table.python.parameters))
    return bool(has_period and _DATE_ARITHMETIC.search(_text_of(table))) or _may_pair_by_time(table)


def _may_look_ahead(table: Table) -> bool:
    """A model that picks a row by its place may report an earlier period's, whose later rows it does see."""
    text = _text_of(table) if table.python and table.model.lookback and not table.reads_itself else ""
    return bool(_AHEAD.search(text)) and not re.search(r"\.iloc\[-|\.tail\(", text)


def _may_pair_by_time(table: Table) -> bool:
    """Whether Python may join rows that lie within a length of each other. A gap to the row before is a session's."""
    text = _text_of(table) if table.python else ""
    has_length = "timedelta" in text.lower() and not re.search(r"\.(diff|shift)\(", text)
    return "merge" in text and (has_length or bool(_TOLERANCE.search(text)))


@lru_cache(maxsize=1024)
def _computes_with_dates(text: str, has_lookback: bool) -> bool:
    if not (tree := parse(text).tree):
        return False
    if any(map(_is_range_of_numbers, tree.find_all(exp.WindowSpec))):
        return True
    parameters = list(tree.find_all(exp.Placeholder))
    if not has_lookback:
        return any(not isinstance(each.parent, _PLAIN_USES) for each in parameters)
    reads = Counter(each.name.lower() for each in tree.find_all(exp.Table))
    return bool(parameters) or max(reads.values(), default=0) > 1 or bool(_CALENDAR.search(text))


def _is_range_of_numbers(frame: exp.WindowSpec) -> bool:
    """They may stand for times, as over `epoch(day)`."""
    start = frame.args.get("start")
    return frame.text("kind").lower() == "range" and isinstance(start, exp.Expr) and not start.find(exp.Interval)


def _text_of(table: Table) -> str:
    modules = table.python.modules.values() if table.python else ()
    return table.sql.text if table.sql else "\n".join(module.text for module in modules)


def refuse_long_reach(table: Table, spec: BuildSpec, run: RunModel, session: DuckDBSession) -> None:
    if not (spec.period and spec.longer_inputs):
        return
    has_length, counted = may_compute_reach(table), counted_distances(table, spec.inputs)
    if not (has_length or counted or _may_look_ahead(table)):
        return
    unit, lookback = spec.period.grain, table.model.lookback
    if not session.store.is_intact(*(key for seen in spec.longer_inputs for key in seen.keys)):
        return
    trials = _Trials(table, spec, spec.period, run, session)
    back = _find_length(trials, _text_of(table), lookback) if has_length and trials.dates else None
    file = table.sql.file if table.sql else table.python.modules[table.python.module].file if table.python else ""
    if back := back or _find_count(trials, counted):
        setting = "lookback" if table.model.date_column else "a date_column and lookback"
        raise PartitaError(
            f"the model reaches at least {back} before the {unit}, but sees only {lookback} of those {unit}s",
            f"Set {setting} under models.{table.name} in pipeline.yaml to cover its longest window, filter or count, "
            "or shorten that.",
            file,
        )
    if trials.pairs_with_rows_at(-1) or (_may_look_ahead(table) and trials.wants_later_rows()):
        raise PartitaError(
            f"the model reads rows of later {unit}s, which a partitioned model never sees",
            f"Look back from the later {unit} instead, join or group on the {unit}, or make it a model of kind full.",
            file,
        )


def _find_length(trials: "_Trials", text: str, lookback: int) -> int | None:
    # A lookup of one period, as for a week before, is met only at its own distance.
    named = {*map(int, _LENGTH.findall(text)), *(7 * int("".join(each)) for each in _WEEKS.findall(text))}
    distances = [lookback + 1, *sorted(each for each in named if each > lookback + 1)[:_MOST_LENGTHS]]
    if back := next(filter(trials.reaches, distances), None):
        return back
    if not lookback and trials.pairs_with_rows_at(1):
        return 1
    return lookback + 2 if lookback and distances[1:] and trials.wants_only_older_rows() else None


def _find_count(trials: "_Trials", distances: list[int]) -> int | None:
    tests = (trials.counts_back_to, trials.counts_across_gaps_to)
    return next((back for test in tests for back in distances if test(back)), None)


class _Trials:
    def __init__(self, table: Table, spec: BuildSpec, own: Period, run: RunModel, session: DuckDBSession) -> None:
        self._table, self._spec, self._own, self._run, self._session = table, spec, own, run, session
        self._numbers = count()
        months, self._lookback = LENGTHS[own.grain].months, table.model.lookback
        self._far = _FAR_MONTHS // months if months else self._periods(_FAR_DAYS)
        # A cycle on, a constant start lets all rows through and a lookup of dates none, so only a length is left.
        self._times = (0, self._periods(_CYCLE_DAYS))
        self._rows: Callable[..., str | None] = cache(self._attempt)
        self._after: Callable[[tuple[bool, ...]], str | None] = cache(self._attempt_history)
        self._pairs = _may_pair_by_time(table)
        self.dates: dict[str, Columns] = {}
        """By input, the columns that tell its rows' period."""
        for seen, longer in zip(spec.inputs, spec.longer_inputs, strict=True):
            if seen != longer and seen.grain and not own.grain.is_finer_than(seen.grain):
                # A merge renames the columns that both sides have.
                named = [each for each in seen.columns if self._pairs and is_date_type(each.type)]
                dates = (each for each in named or named_dates(table, seen) if each in longer.builds[0].file.columns)
                found = tuple(each for each in dates if dates_its_rows(longer, each.name, session))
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

    def pairs_with_rows_at(self, back: int) -> bool:
        """Whether rows that far back, or ahead if it is negative, change the result, and much further ones do not."""
        if not (self._pairs and self.dates):
            return False
        trials = ([self._rows(ahead, at) for at in (None, back, back * self._far)] for ahead in self._times)
        return all(far and self._exceeds(rows, near) and not self._exceeds(rows, far) for rows, near, far in trials)

    def wants_later_rows(self) -> bool:
        """Whether the next period's rows would give this one's other values."""
        rows, longer = (self._rows(0, back) if self.dates else None for back in (None, -1))
        return self._exceeds(rows, longer) and self._exceeds(longer, rows)

    def wants_only_older_rows(self) -> bool:
        """As a count of customers who have not bought for 30 days does."""
        near = self._lookback + 1
        return all(
            self._is_same(self._rows(ahead, None), self._rows(ahead, near))
            and self._changes(self._rows(ahead, None), self._rows(ahead, self._far + near))
            for ahead in self._times
        )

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

    @cached_property
    def _has_events(self) -> bool:
        """Whether any date has a time within the model's hour or day."""
        unit = Grain.HOUR if self._own.grain is Grain.HOUR else Grain.DAY
        return any(
            self._session.db.execute(
                f"FROM ({select_input(self._session.store, feed)}) WHERE {name} <> date_trunc('{unit}', {name}) LIMIT 1"
            ).fetchall()
            for feed in self._spec.longer_inputs
            for name in (identifier(each.name) for each in self.dates.get(feed.table, ()) if each.type != "DATE")
        )

    def _attempt_history(self, history: tuple[bool, ...]) -> str | None:
        """For each period before `lookback`, a copy of the earlier partition if true, or else of the latest one."""
        feeds = [each for each in self._spec.longer_inputs if each.table in self.dates]
        rows = sum(feed.builds[0 if is_earlier else -1].file.rows for feed in feeds for is_earlier in history)
        if not feeds or rows > _MOST_MADE_UP_ROWS:
            return None
        pairs = zip(self._spec.inputs, self._spec.longer_inputs, strict=True)
        inputs = tuple(self._with_history(seen, longer, history) for seen, longer in pairs)
        # With no date_column, a window's rows of that history would pass for the period's.
        return self._hashes(self._own, inputs, {each for dates in self.dates.values() for each in dates})

    def _with_history(self, seen: Input, longer: Input, history: tuple[bool, ...]) -> Input:
        if seen.table not in self.dates:
            return seen
        copies = [self._copy(longer, is_earlier, at) for at, is_earlier in enumerate(history, 1)]
        # Twice the events would fill a count of events sooner, so only a count of periods still ends at its place.
        if self._has_events:
            copies = [each for copy in copies for each in (copy, copy)]
            copies.insert(0, replace(seen, builds=seen.builds[:1]))
        return replace(seen, earlier=tuple(reversed(copies)))

    def _copy(self, longer: Input, is_earlier: bool, past_lookback: int) -> Input:
        assert longer.grain is not None
        zone = self._session.timezone
        start, _ = self._own.shift(-self._lookback - past_lookback, zone).bounds(zone)
        label = Period.at(start, longer.grain, zone)
        by = past_lookback - 1 if is_earlier else past_lookback + self._lookback
        terms = tuple(self._shifted(column, str(-by)) for column in self.dates[longer.table])
        return replace(longer, builds=(longer.builds[0 if is_earlier else -1]._replace(period=label),), replaced=terms)

    def _periods(self, days: int) -> int:
        return round(days / LENGTHS[self._own.grain].size)

    def _attempt(self, ahead: int, back: int | None, later: int = 0) -> str | None:
        """A hash of each of the period's rows, or None if the model cannot run so.

        All is moved that many periods `ahead`, and the model's period `later` still. The earlier partition lies
        `back` periods before the rest, if it is there.
        """
        pairs = zip(self._spec.inputs, self._spec.longer_inputs, strict=True)
        inputs = tuple(self._moved(seen, longer, ahead, back) for seen, longer in pairs)
        dates = {each for dates in self.dates.values() for each in dates if self._pairs}
        dates |= {each._replace(name=f"{each.name}_x") for each in dates}
        return self._hashes(self._own.shift(ahead + later, self._session.timezone), inputs, dates)

    def _hashes(self, period: Period, inputs: tuple[Input, ...], dates: Collection[Column] = ()) -> str | None:
        name = f"_partita_reach_{next(self._numbers)}"
        try:
            select, columns = self._run(BuildSpec(period, inputs=inputs))
            date = self._table.model.date_column or next((each.name for each in columns if each in dates), None)
            self._session.db.execute(
                f"CREATE OR REPLACE TEMP TABLE {name} AS SELECT {hash_row(columns)} FROM ({select}\n) "
                f"WHERE {is_in(identifier(date), period) if date else 'true'}"
            )
        except (PartitaError, duckdb.Error) as error:
            if is_transient(error):
                raise
            return None
        return f"FROM {name}"

    def _moved(self, seen: Input, longer: Input, ahead: int, back: int | None) -> Input:
        if seen.table not in self.dates:
            return seen
        assert seen.grain is not None
        further = back - self._lookback - 1 if back else 0
        terms = []
        labels = (partition_column(seen.grain),) if names_partition(self._table) else ()
        for column in (*self.dates[seen.table], *labels) if ahead or further else ():
            name = identifier(column.name)
            is_earlier = f"{period_start(name, seen.grain)} < {literal(seen.builds[0].period)}"
            terms.append(self._shifted(column, f"if({is_earlier}, {ahead - further}, {ahead})"))
        if back and back < 0:
            # `merge_asof` wants its rows in order.
            longer = replace(longer, builds=(*seen.builds, longer.builds[0]))
        return replace(longer if back else seen, replaced=tuple(terms))

    def _shifted(self, column: Column, periods: str) -> str:
        name = identifier(column.name)
        return f"({name} + to_{self._own.grain}s({periods}))::{column.type} AS {name}"

    def _changes(self, rows: str | None, other: str | None) -> bool:
        """With no lookback, more rows alone are no change: the model may pass its input's rows on."""
        return self._exceeds(rows, other) or (bool(self._lookback or self._pairs) and self._exceeds(other, rows))

    def _exceeds(self, rows: str | None, other: str | None) -> bool:
        return bool(rows and other and self._session.db.execute(f"{rows} EXCEPT ALL {other} LIMIT 1").fetchall())

    def _is_same(self, rows: str | None, other: str | None) -> bool:
        return bool(rows and other) and not (self._exceeds(rows, other) or self._exceeds(other, rows))


def hash_row(columns: Columns) -> str:
    # The last digits of a rolling mean depend on the rows before it.
    values = (
        f"printf('%.9g', #{at})" if each.type in FLOAT_TYPES else f"#{at}::VARCHAR"
        for at, each in enumerate(columns, 1)
    )
    return f"hash({', '.join(values)})"

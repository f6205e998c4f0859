"""The refusal of a window in time order, or a lookup of the latest row, that needs rows from before `lookback`.

Only the input's real history tells such a group from a new one. That history must change the period's rows, and through
the window: one that counts rows stops heeding it once copies of the latest partition fill the count.
"""

from collections import Counter
from dataclasses import replace
from functools import cached_property, partial

from partita.core.build import Input
from partita.core.errors import PartitaError
from partita.core.grain import Grain
from partita.core.schema import Columns, is_numeric
from partita.core.sql import identifier
from partita.pipeline.column_use import column_use
from partita.storage.relations import PARTITION, select_input
from partita.transforms.columns import is_date_type
from partita.transforms.delivered_rows import DeliveredRows
from partita.transforms.input_dates import dates_its_rows, named_dates
from partita.transforms.latest_rows import looked_up
from partita.transforms.named_counts import rows_before
from partita.transforms.open_windows import (
    Change,
    Roles,
    Test,
    frame_windows_read,
    holds_without_ties,
    may_need_all_rows,
    sql_windows_read,
    window_ids,
    window_times,
)
from partita.transforms.trials import MOST_MADE_UP_ROWS, Trials, with_rows
from partita.transforms.window_cuts import Groups
from partita.transforms.window_history import telling_history


def refuse_sparse_windows(trials: Trials) -> None:
    if not trials.spec.histories:
        return
    gaps, unit, reach = _Gaps(trials), trials.own.grain, f"reaches past lookback: {trials.lookback}"
    if holds_without_ties(trials, lambda each: _Gaps(each).hide_rows()):
        what, cause = "window", f"a window of rows {reach}, as a group has too few rows"
    elif tables := gaps.hide_latest_rows():
        what, cause = "lookup", f"a lookup of the latest row of {' or '.join(tables)} {reach}, as that row is not"
    elif gaps.hide_first_rows():
        raise _refusal_of_open_window(trials)
    else:
        return
    change = "Raise lookback" if trials.table.model.date_column else "Set a date_column and a lookback"
    raise trials.refusal(
        f"{cause} in the {unit}s that the model sees",
        f"{change} under models.{trials.table.name} in pipeline.yaml to cover the longest gap, or make it a "
        f"model of kind full. If the {what} is meant to end there, filter its input to those {unit}s.",
    )


def _refusal_of_open_window(trials: Trials) -> PartitaError:
    unit, lookback = trials.own.grain, trials.lookback
    start = "$start" if trials.table.sql else "start" if unit is Grain.HOUR else "date"
    bound = f"the {unit}s that the model sees" if lookback else f"`>= {start}`"
    step = "" if lookback else " For just the row before, set a date_column and a lookback that covers the longest gap."
    return trials.refusal(
        f"a window in time order reaches past lookback: {lookback}, as earlier rows would change what it gives",
        f"If it starts again each {unit}, partition or group it by the {unit} too, or filter its input to {bound}. "
        f"To count from the first row, let the model read itself as a running total, or make it of kind full.{step}",
    )


def _serials(trials: Trials, feeds: list[DeliveredRows]) -> dict[str, Test]:
    """The ids that rise in each table that has them."""
    tests: dict[str, list[Test | None]] = {}
    for feed in feeds:
        for each in window_ids(trials.table, feed.seen):
            tests.setdefault(each.name.lower(), []).append(feed.serial_test(each))
    return {name: _all_of(list(filter(None, found))) for name, found in tests.items() if all(found)}


def _all_of(tests: list[Test]) -> Test:
    return lambda value: " AND ".join(dict.fromkeys(each(value) for each in tests)) or "false"


def _openings(trials: Trials, feeds: list[DeliveredRows], events: set[str]) -> frozenset[str]:
    """The numbers that may be a balance: of a partitioned table beside the `events`, and not seen to stay the same."""
    inputs = [seen for seen in trials.spec.inputs if seen.grain and seen.table not in events]
    owners = Counter(each.name.lower() for seen in trials.spec.inputs for each in seen.columns)
    found = {each.name.lower() for seen in inputs for each in seen.columns if is_numeric(each.type)}
    found = {name for name in found if owners[name] == 1 and name in column_use(trials.table).names}
    for feed in feeds:
        columns = feed.seen.columns
        keys = [name for name, type_ in columns if owners[name.lower()] > 1 and not is_date_type(type_)]
        found -= {each.name.lower() for each in columns if each.name.lower() in found and feed.stays(each, keys)}
    return frozenset(found)


class _Gaps:
    def __init__(self, trials: Trials) -> None:
        self._trials = trials

    @cached_property
    def _histories(self) -> dict[str, Input]:
        store = self._trials.session.store
        return {each.table: each for each in self._trials.spec.histories if store.is_intact(*each.keys)}

    @cached_property
    def _feeds(self) -> list[Input]:
        trials = self._trials
        return [seen for seen in trials.spec.inputs if seen.table in self._histories and trials.can_move(seen)]

    @cached_property
    def _dates(self) -> dict[str, Columns]:
        return {seen.table: self._dates_of(seen) for seen in self._feeds}

    def _dates_of(self, seen: Input) -> Columns:
        """Those that tell the rows' period. With none, each delivery may bring its own history."""
        longer = replace(seen, builds=(self._histories[seen.table].builds[-1], *seen.builds))
        dates = named_dates(self._trials.table, seen)
        return tuple(each for each in dates if dates_its_rows(longer, each.name, self._trials.session))

    def hide_rows(self) -> bool:
        trials = self._trials
        count = rows_before(trials.table, trials.spec.inputs)
        if not (count and any(self._dates.values())):
            return False
        changed = {place for place, is_same in self._compare(0).items() if not is_same}
        most = MOST_MADE_UP_ROWS // max(sum(with_rows(seen)[-1].file.rows for seen in self._feeds), 1)
        copies = min(count, most)
        return bool(changed and copies) and any(map(self._compare(copies).get, changed))

    def hide_first_rows(self) -> bool:
        """Whether history changes a window that has no length, or with no `lookback` one that counts rows."""
        trials = self._trials
        if not may_need_all_rows(trials.table, trials.spec.inputs):
            return False
        feeds = [
            DeliveredRows(seen, self._histories[seen.table], trials.session)
            for seen in trials.spec.inputs
            if seen.table in self._histories and any(each.file.rows for each in seen.builds)
        ]
        dated = [(feed, each) for feed in feeds for each in window_times(trials.table, feed.seen) if feed.follow(each)]
        times, serials = tuple(each for _, each in dated), _serials(trials, feeds)
        if not (times or serials):
            return False
        events = {feed.seen.table for feed, each in dated if feed.are_events(each)}
        events |= {feed.seen.table for feed in feeds for name, _ in feed.seen.columns if name.lower() in serials}
        openings = _openings(trials, feeds, events) if len(feeds) > 1 or events else frozenset()
        plain = [(feed, each) for feed, each in dated if not (trials.lookback or feed.seen.table in events)]
        stamps = frozenset(each.name.lower() for feed, each in plain if feed.are_a_list())
        roles = Roles(serials, openings, stamps)
        # A table with no time, such as the orders' items, must be there for the history to be joined to.
        tables = [feed.seen.table for feed in feeds if any(feed is each for each, _ in dated) or not feed.are_a_list()]

        def change(groups: Groups) -> Change:
            shown = telling_history(trials, [self._histories[each] for each in tables], groups)
            return lambda seen: replace(seen, earlier=(shown[seen.table],)) if seen.table in shown else seen

        if trials.table.python:
            is_in_order = bool(trials.lookback or events)
            return frame_windows_read(trials, -1, change, times, is_in_order, roles)
        start = trials.own.shift(-trials.lookback, trials.session.timezone)
        is_unseen = _all_of([feed.earlier_test(each, start) for feed, each in dated])
        return sql_windows_read(trials, -1, change, times, is_unseen, roles)

    def hide_latest_rows(self) -> list[str]:
        """The inputs that are looked up, if their history changes the rows and an older copy of it then does not."""
        trials = self._trials
        if not (
            tables := sorted(each for each in looked_up(trials.table, trials.spec.inputs) if each in self._histories)
        ):
            return []
        rows, longer = trials.rows(lambda seen: seen), trials.rows(partial(self._with_history, tables, False))
        if not (rows and longer) or trials.is_same(rows, longer):
            return []
        if any(self._brings_history(seen) for seen in trials.spec.inputs if seen.table in tables):
            return []
        return tables * trials.is_same(longer, trials.rows(partial(self._with_history, tables, True)))

    def _brings_history(self, seen: Input) -> bool:
        """Whether the model sees rows, and each of their dates has values that several partitions deliver."""
        if not any(each.file.rows for each in seen.builds):
            return False
        session, longer = (
            self._trials.session,
            replace(seen, builds=(*self._histories[seen.table].builds, *seen.builds)),
        )
        rows = select_input(session.store, longer, with_partition=True)
        repeats = (
            f"SELECT 1 FROM ({rows}) GROUP BY {identifier(name)} HAVING count(DISTINCT {PARTITION.name}) > 1 LIMIT 1"
            for name, _ in named_dates(self._trials.table, seen)
        )
        return all(session.db.execute(each).fetchall() for each in repeats)

    def _with_history(self, tables: list[str], twice: bool, seen: Input) -> Input:
        if seen.table not in tables:
            return seen
        trials, earlier = self._trials, [history := self._histories[seen.table]]
        if twice:
            terms = trials.shifted(trials.with_label(seen, named_dates(trials.table, seen)), -trials.far)
            earlier.insert(0, replace(history, replaced=terms))
        return replace(seen, earlier=tuple(earlier))

    def _compare(self, copies: int) -> dict[int, bool]:
        """Whether history leaves the rows the same, and then each column: one may take `lookback` as its window."""
        trials = self._trials
        changes = (partial(self._lengthened, copies, each) for each in (False, True))
        return trials.same_columns(*(trials.rows(each, by_column=True) for each in changes))

    def _lengthened(self, copies: int, with_history: bool, seen: Input) -> Input:
        """With that many copies of its latest partition before `lookback`, and the history before those."""
        trials, earlier = self._trials, []
        if not (dates := self._dates.get(seen.table)):
            return seen
        if with_history:
            terms = trials.shifted(trials.with_label(seen, dates), -copies)
            earlier.append(replace(self._histories[seen.table], replaced=terms))
        if copies:
            backs = range(trials.lookback + copies, trials.lookback, -1)
            earlier.append(trials.copies(seen, dates, with_rows(seen)[-1], backs))
        return replace(seen, earlier=tuple(earlier))

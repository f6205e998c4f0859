"""Finds a source's `key` delivered twice, as when a later file corrects a row of an earlier one."""

from collections.abc import Callable, Collection, Mapping, Sequence
from itertools import pairwise

from partita.core.build import Build
from partita.core.checks import HAS_NO_COPIES, CheckResult
from partita.core.grain import Grain
from partita.core.period import PartitionKey, in_order
from partita.core.snapshot import OverrideKind, TableSnapshot
from partita.engine.row_sets import IdSets, with_damaged_read_again
from partita.pipeline.spec import Table
from partita.planning.state import State
from partita.storage.session import DuckDBSession, ExecutionContext, open_session

Builds = Mapping[PartitionKey, Build]

_COMPARED = 366
"""Periods on each side of those that are checked, or days' worth of hours."""
_LIST_SAMPLE = 8
_EXPECTED = "one row for each `key`, an `upsert` that picks the newest, or `_partition` in the `key`"


def repeated_keys(
    table: Table,
    builds: Builds,
    subjects: Collection[PartitionKey],
    published: Builds,
    state: State,
    context: ExecutionContext,
) -> dict[PartitionKey, CheckResult]:
    """The subjects that fail, with `builds` as the whole table.

    A key belongs to a period that has `published` it, to one that nothing was accepted for, and else to the first.
    A `key` need not be unique, so what one file repeats only warns, and so does what a list repeats."""
    if not (subjects and (names := state.pipeline.checked_key(table))):
        return {}
    snapshot = state.table(table.name)
    accepted = {
        period
        for period, overrides in snapshot.overrides.items()
        if any(kind is OverrideKind.ACCEPT_BUILD for kind, _ in overrides)
    }
    periods = sorted(_compared(table, builds, subjects), key=lambda period: period in accepted)
    with open_session(context) as session:

        def readable(some: Builds) -> list[Build | None]:
            outdated = [period for period in some.keys() & periods if _has_other_key(table, names, some[period])]
            return list(map(with_damaged_read_again(some, periods, table, snapshot, session, outdated).get, periods))

        places = {place for place, period in enumerate(periods) if period in subjects}
        rows, origins = readable(builds), [_origin(table, snapshot, builds[period]) for period in periods]
        repeats = _repeats(table, names, rows, origins, places, lambda: readable(published), session)
        spans_periods = any(is_joined and owner != place for place, owner, is_joined, *_ in repeats)
        is_list = spans_periods and _is_list(names, rows, session)
    found = {}
    for place, owner, is_joined, count, *values in repeats:
        key, period = ", ".join(map("{}={}".format, names, values)), periods[place]
        observed = f"several rows have {key}" if owner == place else f"{key} is also in {periods[owner]}"
        observed += f" (one of {count:,} repeated keys)" if count > 1 else ""
        blocks = bool(is_joined) and (owner == place or not is_list)
        severity, size = "critical" if blocks else "warning", builds[period].file.rows
        found[period] = CheckResult(HAS_NO_COPIES, None, severity, False, blocks, size, _EXPECTED, observed)
    return found


def _origin(table: Table, snapshot: TableSnapshot, build: Build) -> str | None:
    """The one file or answer that has all its rows, if any."""
    if not (table.source and table.source.path):
        return str(build.period)
    delivery = snapshot.deliveries.behind(build)
    return delivery.parts[0].location if delivery and len(delivery.parts) == 1 else None


def _is_list(names: Sequence[str], builds: Sequence[Build | None], session: DuckDBSession) -> bool:
    """Whether most keys go on from one period to the next, as those of rates or stock do."""
    ids = IdSets(names, session)
    recent = [each for each in builds if each and each.file.rows][-_LIST_SAMPLE:]
    selects = [f"SELECT DISTINCT * FROM {ids.stored([each])}" for each in recent]
    sizes = {select: session.count(select) for select in selects}
    alike = [
        2 * session.count(f"{one} INTERSECT {other}") > max(sizes[one], sizes[other])
        for one, other in pairwise(selects)
    ]
    return 2 * sum(alike) > len(alike)


def _compared(table: Table, builds: Builds, subjects: Collection[PartitionKey]) -> list[PartitionKey]:
    if not table.key_spans_periods:
        return in_order(subjects)
    periods = [period for period in in_order(builds) if period in subjects or (period and table.has_period(period))]
    places = [place for place, period in enumerate(periods) if period in subjects]
    reach = _COMPARED * (24 if table.grain is Grain.HOUR else 1)
    return periods[max(0, places[0] - reach) : places[-1] + reach + 1]


def _has_other_key(table: Table, names: Sequence[str], build: Build) -> bool:
    """Whether older code gave the key's columns other names, or types that spell their values another way."""
    old, new = (
        {name.lower(): "INT" if type_.endswith(("INT", "INTEGER")) else type_ for name, type_ in columns}
        for columns in (build.file.columns, table.declared_columns)
    )
    return any(old.get(name) != new.get(name) for name in map(str.lower, names))


def _repeats(
    table: Table,
    names: Sequence[str],
    builds: Sequence[Build | None],
    origins: Sequence[str | None],
    subjects: Collection[int],
    published: Callable[[], Sequence[Build | None]],
    session: DuckDBSession,
) -> list[tuple[int, ...]]:
    """For each subject that fails: its place among the builds, the owner's, whether several files give the key,
    how many keys repeat, and the first."""
    ids = IdSets(names, session)
    columns = ", ".join(f"c{number}" for number in range(len(names)))
    key = columns if table.key_spans_periods else f"{columns}, place"
    rows = ids.stored(builds, numbered=True)
    own = ids.stored((each if place in subjects else None for place, each in enumerate(builds)), numbered=True)
    twice = f"SELECT {key} FROM {rows} SEMI JOIN {own} USING ({key}) GROUP BY ALL HAVING count(*) > 1"
    session.db.execute(f"CREATE OR REPLACE TEMP TABLE twice AS {twice}")
    if not ids.exists("FROM twice"):
        return []
    copies = f"SELECT {columns}, place, count(*) AS copies FROM {rows} SEMI JOIN twice USING ({key}) GROUP BY ALL"
    old = f"SELECT DISTINCT * FROM {ids.stored(published(), numbered=True)} SEMI JOIN twice USING ({key})"
    owned = (
        f"SELECT *, first(place) OVER (PARTITION BY {key} ORDER BY old.present IS NULL, place) AS owner "
        f"FROM ({copies}) LEFT JOIN ({old}) AS old USING ({columns}, place)"
    )
    found = session.db.execute(
        "SELECT DISTINCT ON (place) place, owner, "
        "coalesce(($1::TEXT[])[place + 1] <> ($1::TEXT[])[owner + 1], true) AS is_joined, "
        f"count(*) OVER (PARTITION BY place), {columns} FROM ({owned}) "
        f"WHERE place <> owner OR copies > 1 ORDER BY place, is_joined DESC, place <> owner, {columns}",
        [origins],
    ).fetchall()
    return [row for row in found if row[0] in subjects]

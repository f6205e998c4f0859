"""Keyed tables and running totals: what a day costs as history grows, and the memory of a large upsert.

`python -m benchmarks.keyed` runs this part alone. Days are run through the engine in this process, so no start-up time
hides what grows.
"""

import random
import sys
import time
import uuid
from collections import defaultdict
from collections.abc import Iterator
from datetime import UTC, date, datetime, timedelta
from pathlib import Path
from statistics import mean

import duckdb
import psycopg

from benchmarks.measuring import Project, peak_memory
from partita.core.location import Location
from partita.core.request import Command, Request
from partita.engine.executor import LocalExecutor
from partita.engine.run import execute
from partita.engine.steps import LoadJob
from tests.support.postgres import find_binaries, running_postgres

Goals = Iterator[tuple[str, float, float]]
"""Each with its name, what was measured, and the most that it may be."""

_FIRST_DAY = date(2025, 1, 1)
_ROWS = 1000
_EARLY, _LATE = 30, 300
_CYCLE = 16
"""Segments are merged about once in so many days, so a figure is the mean of that many."""
_MANY_KEYS = 7_000_000
_TOTALS = "select count(*), sum(amount), sum(amount * customer_id) from"


class _Loads(LocalExecutor):
    def __init__(self) -> None:
        self.seconds: dict[str, float] = {}

    def load(self, job: LoadJob) -> str:
        started = time.perf_counter()
        line = super().load(job)
        self.seconds[f"load into {job.target.type}"] = time.perf_counter() - started
        return line


def goals(parent: Path) -> Goals:
    with running_postgres(find_binaries()) as server:
        for name, new_keys in ("new keys", _ROWS), ("scattered updates", _ROWS // 2):
            yield from _growth(parent, f"{server}/postgres", name, new_keys)
    yield from _large_upsert(parent)
    yield from _running_total(parent)


def _growth(parent: Path, url: str, name: str, new_keys: int) -> Goals:
    """The rest of a day's rows update keys drawn from all the earlier ones."""
    project, schema = Project.copy("keyed", parent, {}), name.replace(" ", "_")
    target = f"type: postgres, database: '{url}', schema: {schema}, tables: [customers, customer_history]"
    project.edit("pipeline.yaml", "targets:", f"targets:\n  - {{{target}}}")
    chance, amounts, samples = random.Random(1), dict[int, int](), defaultdict[str, list[float]](list)
    for day in range(_LATE + _CYCLE):
        ids = chance.sample(range(len(amounts)), _ROWS - new_keys) if day else []
        rows = {id_: day * _ROWS + chance.randrange(_ROWS) for id_ in ids}
        rows |= {len(amounts) + id_: chance.randrange(_ROWS) for id_ in range(_ROWS - len(ids))}
        amounts |= rows
        lines = (f"{id_},customer {chance.getrandbits(64):x},{amount}\n" for id_, amount in rows.items())
        _deliver(project, day, "customer_id,name,amount\n" + "".join(lines))
        stored, loads = _stored_bytes(project), _Loads()
        seconds = _run(project, day, loads)
        for figure, value in {"bytes": _stored_bytes(project) - stored, "time": seconds, **loads.seconds}.items():
            samples[figure].append(value)
        if day + 1 in (_EARLY + _CYCLE, _LATE + _CYCLE):
            _require_rows(project, f"{url}?options=-csearch_path%3D{schema}", amounts, (day + 1) * _ROWS)
    for figure, values in samples.items():
        early, late = mean(values[_EARLY:][:_CYCLE]), mean(values[_LATE:])
        print(f"{name}, {figure}: {early:,.3f}, then {late:,.3f}; at most {max(values):,.3f}", file=sys.stderr)
        yield f"keyed tables, {name}: {figure}, after {_LATE} days to after {_EARLY}", late / early, 2
    written = samples["bytes"]
    yield f"keyed tables, {name}: bytes a day, all merges included", mean(written) / mean(written[:_EARLY]), 2


def _require_rows(project: Project, url: str, amounts: dict[int, int], versions: int) -> None:
    totals = len(amounts), sum(amounts.values()), sum(id_ * amount for id_, amount in amounts.items())
    expected = {
        f"{_TOTALS} customers": totals,
        f"{_TOTALS} customer_history where is_current": totals,
        "select count(*) from customer_history": (versions,),
    }
    with duckdb.connect(project.folder / "warehouse.duckdb", read_only=True) as views, psycopg.connect(url) as server:
        for select, row in expected.items():
            _require(select, views.execute(select).fetchone(), row)
            _require(select, server.execute(select).fetchone(), row)


def _large_upsert(parent: Path) -> Goals:
    """A whole command, for the first build and for a day that updates every seventh key."""
    project = Project.copy("keyed", parent, {})
    project.environment["PREFECT_HOME"] = str(project.folder / ".prefect")
    project.edit("pipeline.yaml", "  customer_history:", "  # customer_history:")
    (project.folder / "feed").mkdir()
    peaks = []
    for day, step in enumerate((1, 7)):
        rows = f"select range customer_id, 'customer ' || hash(range, {day}) AS name, {day + 1} amount"
        file = project.folder / "feed" / f"{_FIRST_DAY + timedelta(day)}.csv"
        duckdb.sql(f"{rows} from range(0, {_MANY_KEYS}, {step}) order by name").write_csv(str(file))
        with peak_memory() as peak:
            seconds = project.time("partita", "run", "--date", _FIRST_DAY + timedelta(day))
        print(f"upsert of {_MANY_KEYS // step:,} keys: {seconds:.1f} s, {peak[0] / 10**9:.2f} GB", file=sys.stderr)
        peaks += peak
    _require_in_views(project, "select count(*), sum(amount) from customers", (_MANY_KEYS, _MANY_KEYS * 8 // 7))
    yield f"an upsert of {_MANY_KEYS:,} keys, GB in the largest process", max(peaks) / 10**9, 1


def _running_total(parent: Path, days: int = 365) -> Goals:
    """The model alone, with its gate, over a year that is already loaded."""
    project = Project.copy("balances", parent, {})
    for day in range(days):
        _deliver(project, day, "account,amount\n" + "".join(f"{n % 100},{n % 7}.25\n" for n in range(_ROWS)))
    _run(project, days - 1, LocalExecutor(), "feed", first=0)
    # Also imports Great Expectations.
    _run(project, 0, LocalExecutor(), first=0)
    _require_in_views(project, "select count(distinct _partition) from balances", (1,))
    seconds = _run(project, days - 1, LocalExecutor(), first=1)
    total = days * sum(n % 7 + 0.25 for n in range(_ROWS))
    _require_in_views(project, "select sum(balance) from balances group by _partition order by 1 desc", (total,))
    yield "a model that reads itself, milliseconds a day", 1000 * seconds / (days - 1), 15


def _deliver(project: Project, day: int, text: str) -> None:
    (project.folder / "feed").mkdir(exist_ok=True)
    (project.folder / "feed" / f"{_FIRST_DAY + timedelta(day)}.csv").write_text(text)


def _run(project: Project, day: int, executor: LocalExecutor, *select: str, first: int | None = None) -> float:
    """As on the morning after that day: a backfill from `first`, or else a plain run."""
    last = _FIRST_DAY + timedelta(day)
    request = Request(Command.RUN, datetime(last.year, last.month, last.day, 6, tzinfo=UTC) + timedelta(1))
    if first is not None:
        request = Request(
            Command.BACKFILL, request.moment, start=str(_FIRST_DAY + timedelta(first)), end=str(last), select=select
        )
    started = time.perf_counter()
    outcome = execute(Location(project.folder), request, executor, str(uuid.uuid4()))
    seconds = time.perf_counter() - started
    _require("the failures of a run", outcome["failed"], [])
    return seconds


def _stored_bytes(project: Project) -> int:
    return sum(path.stat().st_size for path in project.folder.glob(".partita/store/builds/customer*/*"))


def _require_in_views(project: Project, select: str, expected: tuple[float, ...]) -> None:
    with duckdb.connect(project.folder / "warehouse.duckdb", read_only=True) as views:
        _require(select, views.execute(select).fetchone(), expected)


def _require(what: str, found: object, expected: object) -> None:
    if found != expected:
        raise SystemExit(f"{what}: found {found}, and expected {expected}")


if __name__ == "__main__":
    for goal, measured, most in goals(Path(".bench").absolute()):
        print(f"{goal}: {measured:.2f}, at most {most}", flush=True)

"""`make bench`: prints the figures as Markdown, and fails if a goal is missed."""

import argparse
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from statistics import median
from typing import NamedTuple

from benchmarks import branches, dbt_import, hours, inference, keyed, many_tables, peers, scaling, scenarios, wide
from benchmarks.measuring import Seconds
from benchmarks.workload import Workload, generate

SERVE, NO_SERVE, SQLMESH, MICROBATCH = "partita, serve", "partita, no serve", "SQLMesh", "dbt, microbatch"
FULL_REFRESH = "dbt, full refresh"
TOOLS: dict[str, Callable[[Path, Workload], Seconds]] = {
    SERVE: scenarios.with_serve,
    NO_SERVE: scenarios.without_serve,
    SQLMESH: peers.sqlmesh,
    MICROBATCH: partial(peers.dbt, microbatch=True),
    FULL_REFRESH: partial(peers.dbt, microbatch=False),
    "bare DuckDB": peers.bare_duckdb,
}
SCENARIOS = ["backfill", "new day", "corrected day", "refund fix", "nothing to do", "plan", "status"]
SCENARIOS += [branches.EMPTY_BRANCH, branches.PUBLISH, branches.DIFF, hours.NEW_HOUR]
SCENARIOS += [scenarios.STARTER, wide.WIDE, many_tables.STATUS, many_tables.COLD_STATUS]
SCENARIOS += [dbt_import.UNCHANGED, dbt_import.EDITED, dbt_import.UNIT_TESTS, inference.INIT]
PARTS = {"runs": TOOLS, "branches": {SERVE: branches.with_serve, SQLMESH: branches.sqlmesh}}
PARTS["hours"] = {SERVE: hours.with_serve}
PARTS["init"] = {SERVE: inference.with_serve}
PARTS["wide"] = {SERVE: wide.with_serve, SQLMESH: wide.sqlmesh}
PARTS["tables"] = {NO_SERVE: many_tables.without_serve}
PARTS["dbt"] = {SERVE: dbt_import.with_serve, FULL_REFRESH: dbt_import.dbt}


class Goal(NamedTuple):
    name: str
    measured: float
    most: float


def main() -> None:
    parser = argparse.ArgumentParser(prog="benchmarks", description=__doc__)
    parser.add_argument("--folder", type=Path, default=Path(".bench"), help="for data and environments: about 15 GB")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--tool", action="append", choices=TOOLS, help="time only these")
    parser.add_argument("--part", action="append", choices=PARTS, help="time only these scenarios")
    parser.add_argument("--rows", type=int, default=20_000, help="a day; the goals are set for the default")
    parser.add_argument("--no-scaling", action="store_true")
    options = parser.parse_args()
    folder = options.folder.absolute()
    year = generate(folder, rows=options.rows)
    medians = _compare(folder, year, options.tool or list(TOOLS), options.part or list(PARTS), options.repeats)
    _print_table(
        ["seconds", *medians], [[name, *(_cell(tool.get(name)) for tool in medians.values())] for name in SCENARIOS]
    )
    goals = [*_ratios(medians), *_limits(medians.get(SERVE, {}))]
    if not options.no_scaling:
        goals += _growth(folder, year, options.repeats)
        goals += (Goal(*each) for each in keyed.goals(folder))
    rows = [[name, _cell(measured), f"{most:g}", "yes" if measured <= most else "NO"] for name, measured, most in goals]
    _print_table(["goal", "measured", "at most", "holds"], rows)
    sys.exit(any(goal.measured > goal.most for goal in goals))


def _compare(folder: Path, year: Workload, tools: list[str], parts: list[str], repeats: int) -> dict[str, Seconds]:
    samples: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    # In turns, so that a slow spell of the machine falls on every tool.
    for _ in range(repeats):
        for tool, measure in (each for part in parts for each in PARTS[part].items() if each[0] in tools):
            seconds = measure(folder, year)
            print(tool, {name: round(each, 2) for name, each in seconds.items()}, file=sys.stderr)
            for name, each in seconds.items():
                samples[tool][name].append(each)
    return {tool: {name: median(each) for name, each in times.items()} for tool, times in samples.items()}


def _ratios(medians: dict[str, Seconds]) -> Iterator[Goal]:
    for tool, scenario, peer, its_scenario, most in [
        (SERVE, "backfill", SQLMESH, "backfill", 1.0),
        (SERVE, "backfill", MICROBATCH, "backfill", 0.25),
        (NO_SERVE, "backfill", SQLMESH, "backfill", 1.4),
        *((SERVE, name, SQLMESH, name, 0.25) for name in ("new day", "corrected day")),
        (SERVE, "refund fix", SQLMESH, "refund fix", 0.5),
        *((tool, "nothing to do", SQLMESH, "nothing to do", 0.2) for tool in (SERVE, NO_SERVE)),
        *((NO_SERVE, name, SQLMESH, "nothing to do", 0.6) for name in ("plan", "status")),
        (NO_SERVE, "corrected day", SQLMESH, "corrected day", 1.0),
        (NO_SERVE, scenarios.STARTER, SQLMESH, "new day", 1.25),
        (SERVE, wide.WIDE, SQLMESH, wide.WIDE, 1.0),
        (NO_SERVE, many_tables.STATUS, NO_SERVE, "status", 1.5),
        (SERVE, branches.PUBLISH, SQLMESH, "nothing to do", 0.5),
        (SERVE, branches.DIFF, SQLMESH, branches.DIFF, 1.0),
        (SERVE, inference.INIT, SERVE, "backfill", 1.0),
        (SERVE, hours.NEW_HOUR, SERVE, "new day", 1.5),
        (SERVE, dbt_import.UNCHANGED, FULL_REFRESH, dbt_import.UNCHANGED, 0.2),
        (SERVE, dbt_import.EDITED, FULL_REFRESH, dbt_import.EDITED, 1.0),
        (SERVE, dbt_import.UNIT_TESTS, FULL_REFRESH, dbt_import.UNIT_TESTS, 1 / 3),
    ]:
        if scenario in medians.get(tool, ()) and its_scenario in medians.get(peer, ()):
            yield Goal(f"{scenario} ({tool}) to {peer}", medians[tool][scenario] / medians[peer][its_scenario], most)


def _limits(measured: Seconds) -> Iterator[Goal]:
    nothing = branches.FILES_WRITTEN, branches.REBUILT, dbt_import.STARTS
    for name, most in (*((name, 0) for name in nothing), (branches.DIFF_GIGABYTES, 1), (inference.INIT_GIGABYTES, 1)):
        if name in measured:
            yield Goal(name, measured[name], most)


def _growth(folder: Path, year: Workload, repeats: int) -> Iterator[Goal]:
    def backfills(workload: Workload) -> tuple[float, float]:
        seconds, gigabytes = zip(*(scaling.backfill_with_memory(folder, workload) for _ in range(repeats)), strict=True)
        print(f"backfill of {workload.rows:,} rows a day", [round(each, 2) for each in seconds], file=sys.stderr)
        return median(seconds), max(gigabytes)

    (seconds, gigabytes), (tenfold_seconds, tenfold_gigabytes) = (
        backfills(year),
        backfills(generate(folder, rows=10 * year.rows)),
    )
    yield Goal("backfill, GB in the largest process", gigabytes, 1)
    yield Goal("ten times the rows: backfill time", tenfold_seconds / seconds, 11)
    yield Goal("ten times the rows: GB in the largest process", tenfold_gigabytes, 1)
    # With few rows, so that they do not hide what the history costs.
    after_a_year = scaling.new_day(folder, generate(folder, rows=50), repeats)
    after_ten_years = scaling.new_day(folder, generate(folder, days=3650, rows=50), repeats)
    print(f"after a year {after_a_year}, after ten {after_ten_years}", file=sys.stderr)
    for name, seconds in after_a_year.items():
        yield Goal(f"ten times the history: {name}", after_ten_years[name] / seconds, 2)


def _cell(value: float | None) -> str:
    return "" if value is None else f"{value:.2f}"


def _print_table(header: list[str], rows: list[list[str]]) -> None:
    for row in (header, ["---"] * len(header), *rows):
        print(f"| {' | '.join(row)} |")
    print(flush=True)


main()

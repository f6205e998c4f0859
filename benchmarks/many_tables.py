"""Many tables over three years: chains of a source and four models, with two rows a day.

`python -m benchmarks.many_tables --tables 1000` gives the figures of docs/scaling.md. It goes on where it stopped.
"""

import argparse
import json
from datetime import date, timedelta
from pathlib import Path

import yaml

from benchmarks.measuring import Project, Seconds, peak_memory
from benchmarks.scenarios import timed

STATUS, COLD_STATUS = "status of many tables", "the same, with no saved rows"
_FIRST_DAY = date(2023, 1, 1)
_DAYS = 1095
_DAYS_PER_RUN = 219
_CHAIN = 5


def without_serve(parent: Path, workload: object = None, tables: int = 50) -> Seconds:
    project = _built(parent, tables)
    (project.folder / ".partita" / "cache" / "status").unlink(missing_ok=True)
    seconds = {COLD_STATUS: timed(project, "status"), "many tables, nothing to do": timed(project, "run")}
    days = _add_days(project, 1)
    seconds |= {"many tables, new day": timed(project, "run"), STATUS: timed(project, "status")}
    states = [row["state"] for row in json.loads(project.run("partita", "status", "--json"))["partitions"]]
    if states != ["current"] * tables * days:
        raise SystemExit(f"the {tables} tables are not all current")
    project.require_sum(f"sum(quantity) from table_{tables // _CHAIN - 1}_{_CHAIN - 1}", days * (1 + 2 * _CHAIN))
    return seconds


def _built(parent: Path, tables: int) -> Project:
    """Kept for the next sitting, as a partition takes a few milliseconds to build."""
    project = Project.at(parent / f"{tables}-tables", {"PREFECT_HOME": parent / ".prefect"})
    if not (project.folder / "pipeline.yaml").exists():
        _write_pipeline(project.folder, tables // _CHAIN)
    project.run("partita", "run")
    while (left := _DAYS - _add_days(project, 0)) > 0:
        _add_days(project, min(left, _DAYS_PER_RUN))
        project.run("partita", "run")
    return project


def _write_pipeline(folder: Path, chains: int) -> None:
    (folder / "models").mkdir(parents=True)
    (folder / "orders").mkdir()
    sources, models = {}, {}
    for chain in range(chains):
        columns = {"order_id": "bigint", "quantity": "integer"}
        sources[f"table_{chain}_0"] = {"path": "orders/{date}.csv", "columns": columns}
        for link in range(1, _CHAIN):
            models[f"table_{chain}_{link}"] = {"kind": "partitioned"}
            sql = f"select order_id, quantity + 1 as quantity from table_{chain}_{link - 1}"
            (folder / "models" / f"table_{chain}_{link}.sql").write_text(sql)
    _deliver(folder, 0)
    settings = {"name": "many", "start": str(_FIRST_DAY), "end": str(_FIRST_DAY), "sources": sources, "models": models}
    settings["targets"] = [{"type": "duckdb", "tables": [f"table_{chains - 1}_{_CHAIN - 1}"]}]
    (folder / "pipeline.yaml").write_text(yaml.safe_dump(settings))


def _add_days(project: Project, count: int) -> int:
    """Returns how many days the pipeline then has."""
    end = date.fromisoformat(yaml.safe_load((project.folder / "pipeline.yaml").read_text())["end"])
    days = (end - _FIRST_DAY).days + 1
    for number in range(days, days + count):
        _deliver(project.folder, number)
    project.edit("pipeline.yaml", f"end: '{end}'", f"end: '{end + timedelta(count)}'")
    return days + count


def _deliver(folder: Path, number: int) -> None:
    rows = f"order_id,quantity\n{2 * number},1\n{2 * number + 1},2\n"
    (folder / "orders" / f"{_FIRST_DAY + timedelta(number)}.csv").write_text(rows)


def main() -> None:
    parser = argparse.ArgumentParser(prog="benchmarks.many_tables", description=__doc__)
    parser.add_argument("--folder", type=Path, default=Path(".bench"))
    parser.add_argument("--tables", type=int, default=1000, help=f"a multiple of {_CHAIN}")
    options = parser.parse_args()
    project = _built(options.folder.absolute(), options.tables)
    with peak_memory() as peak:
        figures = without_serve(options.folder.absolute(), tables=options.tables)
    figures["GB in the largest process"] = peak[0] / 10**9
    figures["GB of registry"] = (project.folder / ".partita" / "registry.db").stat().st_size / 10**9
    for name, figure in figures.items():
        print(f"| {name} | {figure:.2f} |")


if __name__ == "__main__":
    main()

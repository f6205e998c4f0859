"""Measures the report on a made-up registry of 50 tables over 3 years: python -m tests.report.measure [FOLDER]"""

import json
import random
import resource
import subprocess
import sys
import tempfile
import time
from datetime import date
from pathlib import Path

from partita.core.build import Build, BuildFile
from partita.core.changeset import Changeset
from partita.core.checks import CheckResult
from partita.core.grain import Grain
from partita.core.period import periods_between
from partita.core.request import Command
from partita.core.snapshot import Head
from partita.workspace.state import read_state
from partita.workspace.workspace import open_for_writing
from tests.report.chromium import open_browser
from tests.support.project import Project
from tests.support.shop import NOT_NEGATIVE

DAYS = [period.first_day for period in periods_between(date(2023, 1, 1), date(2025, 12, 31), Grain.DAY, "UTC")]
SOURCES, MODELS, CHECKS = 5, 45, 4
A_FEW_PAINTS = "async () => { for (const _ of [1, 2, 3]) await new Promise(requestAnimationFrame) }"


def write_pipeline(project, chance):
    names = [f"feed_{n}" for n in range(SOURCES)]
    sources = {name: {"path": f"{name}/{{date}}.csv", "columns": {"amount": "int"}} for name in names}
    for name in names:
        for day in DAYS:
            project.write(f"{name}/{day}.csv", f"amount\n{day.toordinal()}\n")
    for n in range(MODELS):
        project.write(f"models/model_{n}.sql", "from {} union all from {}".format(*chance.sample(names[-16:], 2)))
        names.append(f"model_{n}")
    for name in names:
        project.write(f"expectations/{name}.json", json.dumps({"expectations": [NOT_NEGATIVE] * CHECKS}))
    models = dict.fromkeys(names[SOURCES:], "partitioned")
    project.configure(name="large", start=DAYS[0], end=DAYS[-1], sources=sources, models=models)


def invent_registry(project, chance):
    """Records a current build and its verdict for every partition, without building any."""
    with open_for_writing(project.location, "a measurement") as (workspace, writer):
        writer.add_versions(workspace.pipeline.tables.values(), None)
        state = read_state(workspace)
        writer.start_run("invented", project.request(Command.RUN), None, None)
        for name, table in workspace.pipeline.tables.items():
            found = state.table(name).scan.deliveries or {}
            stored = writer.add_deliveries(name, table.fetch_settings, [(each, False) for each in found.values()])
            ids = {each.period: each.id for each in stored}
            builds = [
                (invent_build(period, status.wanted, ids.get(period), chance), [])
                for period, status in state.statuses(name).items()
            ]
            builds = writer.add_builds(name, builds)
            writer.add_verdicts(table.suite.digest, {build.id: invent_verdict(build.file.rows) for build in builds})
            heads = {build.period: Head(build, build, table.suite.digest) for build in builds}
            state = state.apply(Changeset.of(name, heads=heads, stored=tuple(stored)))
        writer.commit(state.changes, state.base)
        writer.end_run({"failed": []})


def invent_build(period, fingerprint, delivery_id, chance):
    rows = chance.randrange(50_000, 100_000)
    file = BuildFile("invented", f"{chance.getrandbits(256):064x}", rows, ())
    return Build(period, file, rows + 7, 7, fingerprint=fingerprint, seconds=chance.random(), delivery_id=delivery_id)


def invent_verdict(rows):
    results = []
    for n in range(CHECKS):
        observed = f"0 of {rows:,} rows failed"
        results.append(
            CheckResult(NOT_NEGATIVE["type"], f"c{n}", "critical", True, False, rows, "at least 0", observed)
        )
    return results


def cpu_seconds(*arguments):
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run([sys.executable, "-m", "partita", *map(str, arguments)], check=True, capture_output=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def measure_in_browser(report):
    with open_browser() as browser:
        page = browser.new_page(viewport={"width": 1440, "height": 900})
        tools = page.context.new_cdp_session(page)
        tools.send("Performance.enable", {"timeDomain": "threadTicks"})
        actions = {
            "load": lambda: page.goto(report.as_uri()),
            "go to a day of the last table": lambda: page.evaluate(f"location.hash = 'model_{MODELS - 1}/{DAYS[500]}'"),
            "colour by version": lambda: page.evaluate("document.querySelector('[value=version]').click()"),
        }
        before = 0
        for name, act in actions.items():
            started = time.perf_counter()
            act()
            page.evaluate(A_FEW_PAINTS)
            metrics = {each["name"]: each["value"] for each in tools.send("Performance.getMetrics")["metrics"]}
            busy, before = metrics["TaskDuration"] - before, metrics["TaskDuration"]
            print(f"{name}: {busy:.2f} CPU s in the page, {time.perf_counter() - started:.2f} s on the clock")


def main(folder):
    project, report = Project(folder), folder / "report.html"
    if not (folder / "pipeline.yaml").exists():
        write_pipeline(project, random.Random(1))
        invent_registry(project, random.Random(2))
    print(f"{len(DAYS) * (SOURCES + MODELS):,} partitions with {CHECKS} checks each")
    print(f"partita status: {cpu_seconds('status', '--pipeline', folder):.1f} CPU s")
    print(f"partita report: {cpu_seconds('report', '--pipeline', folder, '--output', report):.1f} CPU s")
    print(f"file: {report.stat().st_size / 1e6:.1f} MB")
    measure_in_browser(report)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(sys.argv[1] if sys.argv[1:] else scratch).absolute())

"""Targets at the end of real runs."""

import csv
import json
import shutil
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from partita.engine.executor import LocalExecutor
from tests.support.postgres import find_binaries
from tests.support.project import failed, published
from tests.support.shelf import MAY_1, MAY_2, query

MEASURES = "deceduti, totale_casi, tamponi, dimessi_guariti, terapia_intensiva"


def set_up_orders(project, *targets):
    source = {"path": "data/{date}.csv", "columns": {"id": "int", "code": "text"}}
    project.configure(start=MAY_1, end=MAY_2, sources={"orders": source}, targets=list(targets))
    project.write(f"data/{MAY_1}.csv", "id,code\n9,a\n")
    project.write(f"data/{MAY_2}.csv", "id,code\n1,00420\n2,1e3\n3,7.10\n")


def test_a_delivery_its_correction_and_the_rollback_reach_every_target(project, reader):
    set_up_orders(project, reader.settings)
    project.configure(models={"newest": {"kind": "upsert", "from": "orders", "key": ["id"]}})
    first = [(1, "00420"), (2, "1e3"), (3, "7.10"), (9, "a")]
    assert failed(project.run()) == {}
    assert reader.rows("orders", "id, code") == first

    project.write(f"data/{MAY_2}.csv", "id,code\n1,00420\n3,7.10\n")
    project.run()
    assert reader.ids("orders") == reader.ids("newest") == [1, 3, 9]

    project.rollback()
    assert reader.rows("orders", "id, code") == reader.rows("newest", "id, code") == first


def test_a_manifest_has_the_runs_id_and_its_checks(project):
    set_up_orders(project, {"type": "parquet", "path": "out"})
    check = {"type": "expect_column_values_to_not_be_null", "kwargs": {"column": "id"}}
    project.write("expectations/orders.json", json.dumps({"expectations": [check]}))

    outcome = project.run()

    manifest = json.loads((project.folder / f"out/orders/partition={MAY_2}/_manifest.json").read_text())
    assert (manifest["run_id"], manifest["version"], manifest["rows_out"]) == (outcome["run_id"], "v1", 3)
    assert [(result["check"], result["passed"]) for result in manifest["checks"]] == [(check["type"], True)]


def test_a_load_that_is_rejected_fails_the_run_and_the_next_repairs_it(project, postgres_url):
    set_up_orders(project, {"type": "postgres", "database": postgres_url})
    project.run()
    query(postgres_url, "ALTER TABLE orders ADD CONSTRAINT not_four CHECK (id <> 4)")
    project.write(f"data/{MAY_2}.csv", "id,code\n1,a\n2,b\n3,c\n4,d\n")
    count = f"SELECT count(*) FROM orders WHERE _partition = '{MAY_2}'"

    assert "not_four" in str(failed(project.run()))
    assert query(postgres_url, count) == [(3,)]

    query(postgres_url, "ALTER TABLE orders DROP CONSTRAINT not_four")
    assert failed(project.run()) == {}
    assert query(postgres_url, count) == project.query(count) == [(4,)]


def test_a_run_that_dies_just_after_an_append_commits_adds_nothing_twice(project, postgres_url):
    class DiesAfterLoading(LocalExecutor):
        def load(self, job):
            super().load(job)
            raise KeyboardInterrupt

    set_up_orders(project, {"type": "postgres", "database": postgres_url, "mode": "append"})
    with pytest.raises(KeyboardInterrupt):
        project.run(steps=DiesAfterLoading())

    assert failed(project.run()) == {}

    assert query(postgres_url, "SELECT id FROM orders ORDER BY 1") == [(1,), (2,), (3,), (9,)]


def psql(url, sql):
    command = [find_binaries() / "psql", "-X", "--csv", "-t", url, "-c", sql]
    return list(csv.reader(subprocess.run(command, check=True, capture_output=True, text=True).stdout.splitlines()))


def poll(url, stop):
    """Every distinct reading of: the days that lack a region, and the deaths in regions less those in the totals."""
    readings = set()
    with psycopg.connect(url, autocommit=True) as connection:
        while not stop.wait(0.05):
            readings |= set(
                connection.execute(
                    "SELECT (SELECT count(*) FROM (SELECT FROM regions GROUP BY _partition HAVING count(*) <> 21) t), "
                    "(SELECT sum(deceduti) FROM regions) - (SELECT sum(deceduti) FROM daily_totals)"
                )
            )
    return readings


def test_italy_in_postgres_matches_the_national_file_through_a_correction_and_its_rollback(
    project, real_data, new_database, tmp_path, monkeypatch
):
    data, url = (
        shutil.copytree(real_data / "italy-covid", tmp_path / "data", copy_function=shutil.copyfile),
        new_database(),
    )
    monkeypatch.setenv("ITALY_COVID_DATA", str(data))
    monkeypatch.setenv("PARTITA_REGISTRY_URL", new_database())
    monkeypatch.setenv("WAREHOUSE", url)
    project.copy_example("italy-covid").configure(targets=[{"type": "postgres", "database": "${WAREHOUSE}"}])
    with (data / "national.csv").open() as file:
        national = [[row["data"][:10], *(row[name] for name in MEASURES.split(", "))] for row in csv.DictReader(file)]
    national = [row for row in national if row[0] <= "2021-01-31"]
    totals, stop = f"SELECT _partition, {MEASURES} FROM daily_totals ORDER BY 1", threading.Event()
    project.run("2020-02-24")

    with ThreadPoolExecutor() as pool:
        readings = pool.submit(poll, url, stop)
        try:
            assert failed(project.run()) == {}
            assert len(national) == 343
            assert psql(url, totals) == national

            add_a_death(data / "regions" / "dpc-covid19-ita-regioni-20200401.csv")
            assert "daily_totals/2020-04-01" in published(project.run())
            changed = [
                (ours, theirs) for ours, theirs in zip(psql(url, totals), national, strict=True) if ours != theirs
            ]
            assert [(ours[0], int(ours[1]) - int(theirs[1])) for ours, theirs in changed] == [("2020-04-01", 1)]

            project.rollback()
            assert psql(url, totals) == national
        finally:
            stop.set()
    assert readings.result() == {(0, 0)}


def add_a_death(path):
    with path.open(newline="") as file:
        header, first, *rest = csv.reader(file)
    first[header.index("deceduti")] = str(int(first[header.index("deceduti")]) + 1)
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([header, first, *rest])


def test_an_instant_in_a_retyped_append_column_reads_the_same_in_any_zone(project, postgres_url):
    target = {"type": "postgres", "database": postgres_url, "mode": "append"}
    source = {"path": "events.csv", "columns": {"seen": "timestamp"}}
    project.configure(timezone="Europe/Rome", start="2025-05-01", sources={"events": source}, targets=[target])
    project.write("events.csv", "seen\n2025-05-01 00:30\n")
    project.run()
    project.edit("pipeline.yaml", "timestamp", "timestamptz")
    project.reprocess()

    with psycopg.connect(postgres_url, options="-c TimeZone=Europe/Rome") as reader:
        assert reader.execute("select seen::text from events_latest").fetchall() == [("2025-05-01 00:30:00+02",)]

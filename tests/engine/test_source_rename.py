"""A new name for a source whose files are not all there any more."""

from datetime import datetime, timedelta

import pytest

from partita.core.errors import PartitaError


def define(project, name, folder="in"):
    source = {"path": folder + "/{date}*.csv", "missing": "skip", "columns": {"n": "int"}}
    project.configure(start="2025-05-01", end="2025-05-02", sources={name: source})
    project.write("models/total.sql", f"select sum(n) as n from {name}")


@pytest.fixture
def shop(project):
    for n, file in enumerate(("2025-05-01", "2025-05-02a", "2025-05-02b"), 1):
        project.write(f"in/{file}.csv", f"n\n{n}\n")
    define(project, "sales")
    project.run()
    return project


@pytest.mark.parametrize(("file", "folder"), [("2025-05-01", "in"), ("2025-05-02b", "in"), ("2025-05-01", "moved")])
def test_a_new_name_does_not_drop_the_files_that_were_cleared_away(shop, file, folder):
    (shop.folder / f"in/{file}.csv").unlink()
    (shop.folder / "in").rename(shop.folder / folder)
    define(shop, "orders", folder)

    with pytest.raises(PartitaError, match=f"orders seems to be a new name for sales.*files.*sales.{file[:10]}"):
        shop.run()

    assert shop.query("select n from total") == [(6,)]


def test_a_new_name_for_the_pipeline_does_not_drop_them_either(shop):
    (shop.folder / "in/2025-05-01.csv").unlink()
    shop.configure(name="other")

    with pytest.raises(PartitaError, match="was named test, and has rows whose files are gone: sales 2025-05-01"):
        shop.run()


def test_a_new_name_is_told_by_its_path_once_every_file_is_gone(shop):
    for file in (shop.folder / "in").iterdir():
        file.unlink()
    define(shop, "orders")

    with pytest.raises(PartitaError, match="orders seems to be a new name for sales"):
        shop.run()


@pytest.mark.parametrize(("folder", "total"), [("in", 6), ("other", 7)])
def test_a_source_with_all_its_files_or_with_other_ones_takes_its_place(shop, folder, total):
    shop.write("other/2025-05-02.csv", "n\n7\n")
    define(shop, "orders", folder)

    assert not shop.run()["failed"]
    assert shop.query("select n from total") == [(total,)]


@pytest.mark.parametrize(("source", "pipeline"), [("orders", "test"), ("sales", "other")])
def test_a_new_name_does_not_bring_back_a_delivery_that_was_rolled_back(shop, source, pipeline):
    shop.write("in/2025-05-01.csv", "n\n999\n")
    shop.run()
    shop.rollback()
    define(shop, source)
    shop.configure(name=pipeline)

    with pytest.raises(PartitaError, match=r"a rollback holds: sales.2025-05-01"):
        shop.run()

    shop.write("in/2025-05-01.csv", "n\n2\n")
    shop.run()
    assert shop.query("select n from total") == [(7,)]


def test_a_new_name_does_not_bring_back_an_answer_that_was_rolled_back(project):
    source = {"python": "feed:fetch", "columns": {"n": "int"}}
    project.configure(start="2025-05-01", end="2025-05-01", sources={"sales": source})
    for n in 1, 999:
        project.write("feed.py", f"def fetch(day):\n    return [dict(n={n})]")
        project.run("2025-05-01")
    project.rollback()
    project.configure(sources={"orders": source})

    with pytest.raises(PartitaError, match=r"a rollback holds: sales.2025-05-01"):
        project.run()


def export(project, name, hours):
    """A row an hour."""
    times = (datetime(2025, 5, 1) + timedelta(hours=hour) for hour in hours)
    project.write("export.csv", "ts\n" + "".join(f"{each}\n" for each in times))
    source = {"path": "export.csv", "date_column": "ts", "columns": {"ts": "timestamp"}}
    project.configure(start="2025-05-01", end="2025-05-03", sources={name: source})
    project.write("models/total.sql", f"select count(*) as n from {name}")


@pytest.mark.parametrize("first", ["run", "one day", "reprocess"])
def test_a_new_name_does_not_take_a_day_that_a_rolling_export_has_cut(project, first):
    export(project, "sales", range(60))
    project.run()
    export(project, "orders", range(12, 72))

    with pytest.raises(PartitaError, match="sales 2025-05-01"):
        project.reprocess() if first == "reprocess" else project.run("2025-05-03" if first == "one day" else None)

    assert project.query("select n from total") == [(60,)]


def test_a_new_name_takes_an_export_that_has_grown_or_been_corrected(project):
    export(project, "sales", range(60))
    project.run()
    export(project, "orders", (hour for hour in range(72) if hour not in (7, 30)))

    assert not project.run()["failed"]
    assert project.query("select n from total") == [(70,)]

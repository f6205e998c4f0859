from datetime import UTC, datetime

import pytest

from partita.core.request import Command
from partita.inspect.explain import explain
from partita.maintenance.verify import verify
from partita.sources import read
from partita.sources.formats import csv
from tests.files.test_as_people_save_them import as_xlsx
from tests.files.test_end_to_end import declare
from tests.support.project import failed, published

DAY = "2025-01-10"
COLUMNS = {"id": "int", "note": "text", "price": "decimal(4,2)"}
ORIGINAL = 'id,note,price,till\n1,"a\nb",1.50,x\n2,é,2,x\n'


def deliver(project, other, name="a (1).csv"):
    declare(project, "{date}/*", COLUMNS, missing="skip")
    project.write(f"{DAY}/a.csv", ORIGINAL)
    (project.folder / DAY / name).write_bytes(other.encode() if isinstance(other, str) else other)


def problems(project):
    with project.open() as workspace:
        return {
            each["partition"]: each["problem"]
            for each in verify(workspace, project.request(Command.CHECK), True)["problems"]
        }


@pytest.mark.parametrize(
    ("name", "copy"),
    [
        ("a (1).csv", ORIGINAL),
        ("b.csv", "\ufeff" + ORIGINAL.replace("\n", "\r\n")),
        ("b.csv", 'Till;price;note;id\nx;2.0;é;2\nx;1.5;"a\nb";1\n'),
        ("b.xlsx", as_xlsx([["id", "note", "price", "till"], [1, "a\nb", 1.5, "x"], [2, "é", 2, "x"]])),
        ("b.jsonl", '{"id":1,"note":"a\\nb","price":1.5,"till":"x"}\n{"id":2,"note":"\\u00e9","price":2,"till":"x"}'),
    ],
    ids=["bytes", "line ends", "order", "xlsx", "jsonl"],
)
def test_two_files_with_the_same_rows_fail_their_day_until_accepted(project, name, copy):
    deliver(project, copy, name)

    error = failed(project.run())[f"orders/{DAY}"]
    assert f"{DAY}/a.csv" in error and f"{DAY}/{name}" in error

    project.accept("orders", DAY)
    assert published(project.run()) == [f"orders/{DAY}"]
    assert project.query("select count(*) from orders") == [(4,)]
    assert not problems(project)


def test_files_that_differ_in_an_undeclared_column_or_have_no_rows_are_no_copies(project):
    deliver(project, ORIGINAL.replace(",x", ",y"))
    for name, text in (("c", ""), ("d", ""), ("e", "id,note,price\n"), ("f", "id,note,price\n")):
        project.write(f"{DAY}/{name}.csv", text)

    assert published(project.run()) == [f"orders/{DAY}"]


def export(project, name, ids, till="x"):
    project.write(name, "day,id,till\n" + "".join(f"{DAY},{id_},{till}\n" for id_ in ids))


@pytest.mark.parametrize(("path", "keys"), [("{date}/*", {}), (f"{DAY}/*", {"date_column": "day"})])
@pytest.mark.parametrize(
    ("first", "later"),
    [
        (range(50), range(51)),
        (range(50), range(60, 1, -1)),
        ([1, 2], [3, 2, 1]),
        ([*range(10)] * 3, [*range(10)] * 4),
    ],
    ids=["a late row", "some edited", "short", "rows that repeat"],
)
def test_a_later_export_that_holds_an_earlier_one_fails_the_day_until_accepted(project, path, keys, first, later):
    declare(project, path, {"day": "date", "id": "int"}, missing="skip", **keys)
    export(project, f"{DAY}/a.csv", first)
    export(project, f"{DAY}/a (1).csv", later)

    assert f"part of {DAY}/a (1).csv has the same rows as" in failed(project.run())[f"orders/{DAY}"]

    project.accept("orders", DAY)
    project.run()
    assert project.query("select count(*) from orders") == [(len(first) + len(later),)]


@pytest.mark.parametrize(
    ("first", "other", "till"),
    [(range(50), range(51), "y"), (range(50), [*range(60, 99), 7, 45], "x"), ([1, 2], [2, 1, 1, 3, 2], "x")],
    ids=["another till", "a few alike", "few values"],
)
def test_files_that_share_rows_by_chance_are_both_counted(project, first, other, till):
    declare(project, "{date}/*", {"id": "int"}, missing="skip")
    export(project, f"{DAY}/a.csv", first)
    export(project, f"{DAY}/b.csv", other, till)

    assert published(project.run()) == [f"orders/{DAY}"]


def test_exports_that_overlap_fail_the_day_that_both_hold(project):
    declare(project, "*.csv", {"day": "date", "id": "int"}, date_column="day")
    project.write("a.csv", "day,id\n2025-01-10,1\n2025-01-11,2\n")
    project.write("b.csv", "day,id\n2025-01-10,1\n2025-01-11,3\n")

    outcome = project.run()

    assert (list(failed(outcome)), published(outcome)) == ([f"orders/{DAY}"], ["orders/2025-01-11"])


@pytest.mark.parametrize("is_meant", [True, False])
def test_verify_finds_copies_that_were_published_unchecked(project, monkeypatch, is_meant):
    deliver(project, ORIGINAL + "\n")
    with monkeypatch.context() as earlier_reader:
        earlier_reader.setattr(read, "find_copies", lambda *_: {})
        earlier_reader.setattr(read, "find_contained", lambda *_: [])
        project.run()

    assert project.states()[f"orders/{DAY}"] == "current"
    assert "has the same rows as" in problems(project)[DAY]

    if is_meant:
        assert failed(project.reprocess(full_refresh=True))
        project.accept("orders", DAY)
        assert not failed(project.reprocess(full_refresh=True))
    else:
        (project.folder / DAY / "a (1).csv").unlink()
        project.accept("orders", DAY)
        project.run()
    assert project.query("select count(*) from orders") == [(4 if is_meant else 2,)]
    assert not problems(project)


def test_verify_names_a_day_that_was_misread_and_a_full_refresh_corrects_it(project, monkeypatch):
    declare(project, "{date}.csv", {"id": "int", "city": "text"})
    project.configure(models={"cities": {"kind": "full"}})
    project.write("models/cities.sql", "select distinct city from orders")
    project.write("2025-01-10.csv", "id, city\n1, Leeds\n")
    project.write("2025-01-11.csv", "id,city\n2,Leeds\n")
    with monkeypatch.context() as earlier_reader:
        earlier_reader.setattr(csv, "padding_of", lambda names: {})
        project.run()
    assert len(project.query("from cities")) == 2

    assert list(problems(project)) == [DAY]
    project.reprocess(full_refresh=True)

    assert project.query("select city from cities") == [("Leeds",)]
    assert not problems(project)


def test_rows_dated_outside_the_pipelines_days_are_counted(project):
    project.now = datetime(2025, 1, 12, 9, tzinfo=UTC)
    source = {"path": "a.csv", "columns": {"day": "date"}, "date_column": "day"}
    project.configure(start=DAY, sources={"orders": source})
    project.write("a.csv", "day\n1970-01-01\n1970-01-01\n2025-01-10\n2025-01-11\n2025-01-12\n2052-01-11\n")

    [warning] = project.run()["warnings"]

    assert "3 rows" in warning and "2 on 1970-01-01" in warning and "1 on 2052-01-11" in warning
    with project.open() as workspace:
        assert explain(workspace, "orders", None)["rows_outside"] == {"orders": {"1970-01-01": 2, "2052-01-11": 1}}


@pytest.mark.parametrize("name", ["{date}.csv", "*/{date}.csv", "a.csv"])
def test_a_missing_bucket_is_no_missing_delivery(project, s3_url, name):
    declare(project, f"{s3_url}/{name}", {"id": "int"}, missing="skip")
    assert not failed(project.run())

    declare(project, f"s3://misspelt/{name}", {"id": "int"}, missing="skip")
    errors = failed(project.run()).values()

    assert errors and all("there is no bucket misspelt" in error for error in errors)

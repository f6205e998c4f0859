"""A file that comes again under another day's name."""

import gzip
from datetime import UTC, datetime

import pytest

from tests.support.project import failed

COLUMNS = {"order_id": "int", "customer_id": "int", "amount": "int"}


def declare(project, path="{date}.csv", models=None, **keys):
    source = {"path": path, "columns": COLUMNS} | keys
    project.configure(start="2025-05-01", sources={"orders": source}, models=models or {})
    project.now = datetime(2025, 5, 4, 6, tzinfo=UTC)


def deliver(project, day, first, rows=12, amount=1, suffix="", customer=lambda number: number % 3):
    lines = "".join(f"{first + number},{customer(number)},{amount}\n" for number in range(rows))
    project.write(f"2025-05-0{day}{suffix}.csv", "order_id,customer_id,amount\n" + lines)


def deliver_days(project, *firsts, **keys):
    for day, first in enumerate(firsts, 1):
        deliver(project, day, first, **keys)


def counts(project):
    return project.query("select count(*), count(distinct order_id) from orders")


@pytest.mark.parametrize(("firsts", "copy"), [((100, 200, 200), 3), ((100, 100, 300), 2), ((100, 200, 100), 3)])
def test_a_file_that_is_sent_again_fails_the_later_day(project, firsts, copy):
    declare(project)
    deliver_days(project, *firsts)

    [error] = failed(project.run()).values()

    assert f"2025-05-0{copy}.csv has the same rows as" in error
    assert counts(project) == [(24, 24)]
    deliver(project, copy, 900)
    assert not failed(project.run())
    assert counts(project) == [(36, 36)]


def test_a_file_saved_over_an_earlier_day_leaves_that_day_its_rows(project):
    declare(project)
    deliver_days(project, 100, 200, 300)
    project.run()
    deliver(project, 2, 300)

    [error] = failed(project.run()).values()

    assert "2025-05-02.csv has the same rows as" in error
    assert counts(project) == [(36, 36)]


@pytest.mark.parametrize(("rows", "failures"), [(5, 1), (0, 0)])
def test_one_of_several_files_is_a_copy_if_it_has_rows(project, rows, failures):
    declare(project, "{date}_*.csv")
    deliver_days(project, 100, 200, 300, suffix="_north")
    for day, first in enumerate((400, 500, 500), 1):
        deliver(project, day, first, rows, amount=2, suffix="_south")

    assert len(failed(project.run())) == failures


def test_a_list_that_is_replaced_whole_may_stand_still_in_between(project):
    declare(project)
    project.now = datetime(2025, 5, 5, 6, tzinfo=UTC)
    deliver_days(project, 100, 100, 200, 200)

    assert not failed(project.run())


def test_a_list_may_stand_still(project):
    declare(project)
    deliver_days(project, 100, 100, 100, amount=2)
    deliver(project, 1, 100)

    assert not failed(project.run())


@pytest.mark.parametrize(
    ("settings", "files"),
    [
        ({"allow_duplicates": True}, {}),
        ({"models": {"latest": {"kind": "upsert", "from": "orders", "key": "order_id"}}}, {}),
        ({}, {"rows": 3}),
        ({}, {"customer": int}),
    ],
    ids=["allowed", "feed", "few ids", "a list with a key of each load"],
)
def test_a_repeat_passes_where_nothing_shows_a_double_count(project, settings, files):
    declare(project, **settings)
    deliver_days(project, 100, 200, 200, **files)

    assert not failed(project.run())


def deliver_packed(project, *firsts):
    """gzip notes the time, so equal rows come in other bytes."""
    for day, first in enumerate(firsts, 1):
        deliver(project, day, first)
        plain = project.folder / f"2025-05-0{day}.csv"
        plain.with_suffix(".csv.gz").write_bytes(gzip.compress(plain.read_bytes(), mtime=day))
        plain.unlink()


@pytest.mark.parametrize("is_original_published", [False, True])
def test_an_export_that_is_saved_again_fails_the_later_day(project, is_original_published):
    declare(project, "{date}.csv.gz")
    deliver_packed(project, 100, 200, 200)
    if is_original_published:
        project.backfill("2025-05-01", "2025-05-02")

    [error] = failed(project.run()).values()

    assert "2025-05-03.csv.gz has the same rows as 2025-05-02.csv.gz" in error
    assert counts(project) == [(24, 24)]
    project.accept("orders", "2025-05-03")
    assert not failed(project.run())
    assert counts(project) == [(36, 24)]


def test_a_list_that_is_saved_every_day_may_stand_still(project):
    declare(project, "{date}.csv.gz")
    project.now = datetime(2025, 5, 5, 6, tzinfo=UTC)
    deliver_packed(project, 100, 100, 200, 200)

    assert not failed(project.run())


@pytest.mark.parametrize("rows", ["", "one,two,three\n"], ids=["empty", "unreadable"])
def test_a_copy_is_found_though_the_day_before_its_original_shows_no_ids(project, rows):
    declare(project, allow_empty=True)
    project.now = datetime(2025, 5, 5, 6, tzinfo=UTC)
    deliver_days(project, 100, 0, 300, 300)
    project.write("2025-05-02.csv", "order_id,customer_id,amount\n" + rows)

    assert "has the same rows as 2025-05-03.csv" in failed(project.run())["orders/2025-05-04"]
    assert counts(project) == [(24, 24)]

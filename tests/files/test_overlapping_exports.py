"""Two files of one day that have some rows in common."""

import random

import pytest

from tests.files.contents import zipped
from tests.files.feed import Refused

ORDERS, STOCK = "ref,status,amount", "sku,name,amount"


def orders(numbers, raised=()):
    return [f"R{n},{'open' if n % 5 else 'paid'},{n * 37 % 1009 + (n in raised)}.5" for n in numbers]


def stock(seed, skus):
    pick = random.Random(seed).choice
    return [f"S{n},item {n},{pick([0, 1, 2, 3]) if n % 4 == 0 else 0}" for n in skus]


def copies(feed, header, *files):
    for name, rows in zip("abc", files, strict=False):
        feed.write(f"{name}.csv", "\n".join([header, *rows, ""]))
    feed.declare("*.csv", {"amount": "double"})
    feed.load()
    return feed.produced[None].source.copies


@pytest.mark.parametrize(
    ("header", "one", "other"),
    [
        (ORDERS, orders(range(100)), orders(range(70, 130))),
        (ORDERS, orders(range(1000)), orders(range(1990, 979, -1))),
        (ORDERS, orders(range(6)), orders(range(3, 8))),
        (ORDERS, orders(range(100)), orders(range(40), raised=range(0, 40, 3))),
        ("order_id,status,amount", orders(range(5)), orders([3, 7, 1])),
        ("order_id,item,amount", *([f"{n // 3},x{n % 3},1" for n in ns] for ns in (range(60), range(40, 90)))),
        ("at,amount", ["10:00:07,1", "11:30:12,2"], ["11:30:12,2", "12:10:45,1"]),
        ("invoice_no,status,amount", orders(range(3)), orders(range(3), raised=[1])),
    ],
    ids=[
        "later",
        "a small part",
        "short",
        "corrected",
        "ids",
        "lines of orders",
        "the boundary",
        "one of three corrected",
    ],
)
def test_exports_that_overlap_are_copies(feed, header, one, other):
    [pair] = copies(feed, header, one, other)

    assert "a.csv" in str(pair) and "b.csv" in str(pair)


@pytest.mark.parametrize(
    ("header", "one", "other"),
    [
        (STOCK, stock(1, range(400)), stock(2, range(400))),
        (STOCK, stock(1, range(400)), stock(2, range(200, 600))),
        ("item,amount", ["tea,1", "jam,1", "egg,2", "ham,1"], ["jam,1", "fig,1", "tea,1", "egg,2", "oil,1"]),
        ("id,amount", ["1,1", "2,1", "3,2", "4,1"], ["1,1", "2,1", "3,1", "4,3"]),
        ("at,amount", ["10:00:00,1", "11:00:00,2"], ["10:00:00,1", "11:00:00,3"]),
    ],
    ids=["stock of two shops", "other ranges", "two tills", "each numbers its own", "two meters"],
)
def test_files_whose_rows_agree_by_chance_are_not(feed, header, one, other):
    assert not copies(feed, header, one, other)


def test_exports_that_overlap_in_a_zip_are_refused(feed):
    files = {f"{first}.csv": "\n".join([ORDERS, *orders(range(first, first + 50))]) for first in (0, 30)}

    with pytest.raises(Refused, match="has the same rows as part of"):
        feed.rows("a.zip", zipped(files), {"amount": "double"})


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (("exported_at", "10:00"), ("exported_at", "11:00")),
        (("", "{place}"), ("", "{place}")),
        (("note", ""), ("note", "x{place}")),
    ],
    ids=["its time", "an index", "a new column"],
)
@pytest.mark.parametrize("is_one_shop", [True, False])
def test_what_an_export_adds_to_its_orders_hides_no_overlap(feed, first, second, is_one_shop):
    later = orders(range(20, 70), raised=() if is_one_shop else range(0, 70, 2))
    for name, (column, value), rows in (("a", first, orders(range(40))), ("b", second, later)):
        lines = (f"{value.format(place=place)},{row}" for place, row in enumerate(rows))
        feed.write(f"{name}.csv", "\n".join([f"{column},order_id,status,amount", *lines, ""]))
    feed.declare("*.csv", {"order_id": "text", "amount": "double"})
    feed.load()

    assert bool(feed.produced[None].source.copies) == is_one_shop


@pytest.mark.parametrize(
    ("numbers", "hour", "is_copy"),
    [(range(40), 10, True), (range(41, 1, -1), 10, True), (range(40), 11, False), (range(0, 40, 3), 10, False)],
    ids=["every amount", "and a few orders", "another shop's numbers", "refunds of some"],
)
def test_an_export_that_corrects_every_row_is_a_copy(feed, numbers, hour, is_copy):
    for name, ids, at, factor in (("a", range(40), 10, 100), ("b", numbers, hour, 1)):
        lines = (f"{n},2025-05-01 {at}:{n:02}:07,{(n + 1) * factor}.5" for n in ids)
        feed.write(f"{name}.csv", "\n".join(["Order_ID,at,amount", *lines, ""]))
    feed.declare("*.csv", {"Order_ID": "int", "at": "timestamp", "amount": "double"})
    feed.load()

    assert bool(feed.produced[None].source.copies) == is_copy


@pytest.mark.parametrize("key", ["invoice_no", "text"])
@pytest.mark.parametrize("is_one_account", [True, False])
def test_a_month_that_is_exported_again_with_another_column_is_not_counted_twice(project, key, is_one_account):
    columns = {"day": "date", key: "text", "amount": "double"}
    source = {"path": "*.csv", "date_column": "day", "columns": columns}
    project.configure(start="2025-05-01", end="2025-05-04", sources={"sales": source}, targets=[])
    for name, added in (("a", ""), ("b", ",note")):
        raised = () if is_one_account or not added else range(0, 16, 2)
        rows = (f"2025-05-0{n // 4 + 1},{row}{added}" for n, row in enumerate(orders(range(16), raised)))
        project.write(f"{name}.csv", "\n".join([f"day,{key},status,amount{added}", *rows, ""]))

    errors = [each["error"] for each in project.run()["failed"]]

    assert ["delivery_has_no_copies" in error for error in errors] == [True] * 4 * is_one_account

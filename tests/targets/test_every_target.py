import shutil
from datetime import date, datetime
from decimal import Decimal

import pytest

from partita.core.errors import PartitaError
from tests.support.shelf import MAY_1, MAY_2, MAY_3, ids


@pytest.fixture
def target(shelf, reader):
    return shelf.target(**reader.settings)


def test_a_row_that_a_correction_removes_is_gone_and_other_days_stay(shelf, target, reader):
    shelf.publish("orders", MAY_1, ids(9))
    shelf.publish("orders", MAY_2, ids(1, 2, 3))
    shelf.load(target)
    shelf.publish("orders", MAY_2, ids(1, 3), version="v2")
    assert not target.is_current(shelf.catalog)

    shelf.load(target)

    assert reader.rows("orders", "id, _partition, _version, _run_id") == [
        (1, date(2025, 5, 2), "v2", "run-3"),
        (3, date(2025, 5, 2), "v2", "run-3"),
        (9, date(2025, 5, 1), "v1", "run-1"),
    ]
    assert shelf.load(target).endswith("is up to date")


def test_a_rollback_brings_the_old_rows_back_and_withdraws_a_first_build(shelf, target, reader):
    first = shelf.publish("orders", MAY_1, ids(1))
    shelf.load(target)
    shelf.publish("orders", MAY_1, ids(2))
    shelf.publish("orders", MAY_2, ids(3))
    shelf.load(target)

    shelf.restore("orders", first)
    shelf.withdraw("orders", MAY_2)
    shelf.load(target)

    assert reader.ids("orders") == [1]


def test_tables_that_are_empty_or_whose_removal_is_accepted_serve_no_rows(shelf, target, reader):
    for table in ("kept", "emptied", "removed", "unlisted"):
        shelf.publish(table, None if table == "removed" else MAY_1, ids(1))
    shelf.tables["unbuilt"] = {}
    shelf.load(target)
    shelf.withdraw("emptied", MAY_1)
    del shelf.tables["removed"]
    shelf.removals = frozenset({"removed", "unlisted"})

    shelf.load(shelf.target(**reader.settings, tables=("kept", "emptied", "unbuilt")))

    assert [reader.ids(table) for table in ("kept", "emptied", "removed", "unlisted")] == [[1], [], [], []]


def test_a_new_registry_that_reuses_ids_is_not_taken_for_the_old(shelf, target, reader):
    shelf.publish("orders", MAY_1, ids(1), id=1, run_id="same")
    shelf.load(target)
    shelf.history.clear()

    shelf.publish("orders", MAY_1, ids(2), id=1, run_id="same")
    shelf.load(target)

    assert reader.ids("orders") == [2]


def test_days_with_other_columns_and_types_read_as_their_union(shelf, target, reader):
    shelf.publish(
        "t", MAY_1, "SELECT 1 AS id, 1.5 AS price, NULL AS late, DATE '2025-01-01' AS seen, 0.1::FLOAT f, 7 old"
    )
    shelf.load(target)
    newer = "SELECT 2 ** 0 AS f, 9007199254740993 AS \"ID\", 10.125 price, 3 late, TIMESTAMP '2025-01-02 03:04' seen"
    shelf.publish("t", MAY_2, f"{newer}, 'x' AS new")

    shelf.load(target)

    assert reader.rows("t", "id, price, late, seen, f, old, new") == [
        (1, Decimal("1.5"), None, datetime(2025, 1, 1), 0.10000000149011612, 7, None),
        (9007199254740993, Decimal("10.125"), 3, datetime(2025, 1, 2, 3, 4), 1.0, None, "x"),
    ]


def test_a_null_on_one_day_is_found_though_another_day_has_none(shelf, target, reader):
    shelf.publish("t", MAY_1, "SELECT 1 AS id, 5 AS x")
    shelf.publish("t", MAY_2, "SELECT 2 AS id, NULL::INTEGER AS x")
    shelf.publish("t", MAY_3, "SELECT 3 AS id, 5 AS x WHERE false")

    shelf.load(target)

    assert reader.rows("t", "id, x IS NULL") == [(1, False), (2, True)]


def test_a_table_follows_a_change_of_kind_and_of_type(shelf, target, reader):
    whole = shelf.publish("t", None, ids(1))
    shelf.load(target)
    shelf.tables.clear()
    shelf.publish("t", MAY_1, "SELECT DATE '2025-01-01' AS id")
    shelf.load(target)
    assert reader.ids("t") == [date(2025, 1, 1)]

    shelf.tables.clear()
    shelf.restore("t", whole)
    shelf.load(target)

    assert reader.ids("t") == [1]


def test_odd_names_and_values_stay_as_they_are(shelf, target, reader):
    texts = ["00420", "1e3", "7.10", "", None, "\\N", "\\.", 'a "b", c\r\n\\.\n', "'; DROP TABLE t; --", "é😀", " "]
    column = '"100% {0} ""it\'s"" %s"'
    values = ", ".join(f"({n}, {'NULL' if text is None else f'$${text}$$'})" for n, text in enumerate(texts))
    shelf.publish("select", MAY_1, f"FROM (VALUES {values}) AS t(id, {column})")

    shelf.load(target)

    assert reader.rows("select", f"id, {column}") == list(enumerate(texts))


def test_nested_and_untyped_columns_arrive(shelf, target, reader):
    shelf.publish("t", None, "SELECT [1, NULL] AS l, {'a b': ['x'], 'n': NULL} AS s, NULL AS n, [NULL] AS e")

    shelf.load(target)

    assert reader.rows("t", "l, s, n, e") == [([1, None], {"a b": ["x"], "n": None}, None, [None])]


@pytest.mark.parametrize("point", ["'POINT(1 2)'::GEOMETRY", "'POINT(1 2)'"])
def test_rare_types_load_over_several_days(shelf, target, reader, point):
    rare = (
        "uuid() u, INTERVAL 1 MONTH i, '{}'::JSON j, 'a'::ENUM('a') e, '10'::BIT b, TIMETZ '10:00:00+02' tz, "
        "MAP {1: 2} m, [1, 2]::INT[2] a, union_value(a := 1) un, 1::VARIANT v, 1::BIGNUM bn, '10:00'::TIME_NS tn, "
        f"(1, 2) tuple, {point} AS g, 3 AS file_index"
    )
    for number, day in enumerate((MAY_1, MAY_2)):
        shelf.publish("t", day, f"SELECT {number} AS id, {rare}")

    if reader.kind == "iceberg":
        with pytest.raises(PartitaError, match=r"no type for the columns i \(INTERVAL\), .*tz .*, v "):
            target.load(shelf.catalog)
        return
    shelf.load(target)

    assert reader.rows("t", "id, _partition, e, file_index, v::text, g IS NULL") == [
        (number, date(2025, 5, 1 + number), "a", 3, "1", False) for number in (0, 1)
    ]


def test_a_build_that_is_gone_from_the_store_is_a_plain_error(shelf, target):
    shelf.context.store.delete(shelf.publish("orders", MAY_1, ids(1)).file.key)

    with pytest.raises(PartitaError, match="partita verify"):
        target.load(shelf.catalog)

    assert not target.is_current(shelf.catalog)


def test_a_damaged_build_is_not_loaded(shelf, target):
    other = shelf.publish("other", MAY_1, ids(9))
    build = shelf.publish("orders", MAY_1, ids(1))
    shutil.copyfile(shelf.context.store.local(other.file.key), shelf.context.store.local(build.file.key))

    with pytest.raises(PartitaError, match=build.file.key):
        target.load(shelf.catalog)

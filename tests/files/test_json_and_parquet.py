import io
from datetime import UTC, date, datetime
from decimal import Decimal
from uuid import UUID

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.files.contents import parquet
from tests.files.feed import MAY_1, MAY_2, Refused


def test_json_numbers_never_pass_through_a_float(feed):
    content = '[{"id": 9007199254740993, "amount": 12345678901234567.89}]'

    rows = feed.rows("a.json", content, {"id": "bigint", "amount": "decimal(20,2)"}, decimal=",")

    assert rows == [(9007199254740993, Decimal("12345678901234567.89"))]


def test_records_and_paths_reach_into_a_document(feed):
    content = """{"meta": {"items": [{"id": 0}]}, "data": {"items": [
        {"id": 1, "customer": {"id": 7}, "tags": ["a", 1.10]}, {"id": 2, "customer": null, "tags": []}
    ]}, "next": null}"""
    columns = {"id": {"type": "int", "path": "customer.id"}, "tag": {"type": "text", "path": "tags.0"}, "tags": "json"}

    assert feed.rows("a.json", content, columns, records="data.items") == [(7, "a", '["a",1.10]'), (None, None, "[]")]
    assert feed.produced[None].source.delivered_columns == ("id", "customer", "tags")


@pytest.mark.parametrize(("records", "ids"), [("reports.0.rows", [(1,), (2,)]), ("reports.1.rows", [(3,)])])
def test_records_may_lead_through_a_list(feed, records, ids):
    content = '{"reports": [ {"rows": [{"id": 1}, {"id": 2}]} , {"rows": [{"id": 3}]} ], "ok": true}'

    assert feed.rows("a.json", content, {"id": "int"}, records=records) == ids


def test_json_keeps_an_empty_string_apart_from_null(feed):
    content = '{"t": "", "n": ""}\n{"t": null}\n'

    assert feed.rows("a.json", content, {"t": "text", "n": "int"}) == [("", None), (None, None)]


@pytest.mark.parametrize(
    ("content", "settings", "message"),
    [
        ('[\n{"id": 1},\n\n{"id": 1.5}]', {}, 'a.json:4: id is "1.5"'),
        ('[{"id": 1},\n{"id": 2}', {"bad_rows": 5}, "a.json:2: it is not JSON"),
        ('[{"id": 1},\n7]', {}, "a.json:2: the record is not an object"),
        ('[{"id": "\\ud800"}]', {}, "half a character"),
        ('[{"ID2": 1}]', {}, "there is no column id"),
        ("[{}]", {}, "there is no column id"),
        ('{"data": [{"id": 1}]}', {}, "set `records`"),
        ('{"error": "busy"}', {"records": "data"}, 'no list at data; found "error"'),
        ('[[{"id": 1}]]', {"records": "1"}, "no list at 1"),
        ("[]", {"records": "0"}, "no list at 0"),
        ('[{"has_more": true}, [{"id": 1}]]', {"records": "1"}, "has_more"),
        ('{"data": null}', {"records": "data"}, "no list at data"),
        ('{"data": [], "data": [{"id": 1}]}', {"records": "data"}, "more than one list"),
        ('{"data": [{"id": 1}], "x": ', {"records": "data"}, "it is not JSON"),
        ("", {}, "it is not JSON"),
    ],
)
def test_json_that_cannot_be_read_says_where_and_why(feed, content, settings, message):
    with pytest.raises(Refused, match=message):
        feed.rows("a.json", content, **settings)


def test_a_key_may_be_absent_from_some_records_but_not_from_all(feed):
    columns = {"id": "int", "note": "text"}

    assert feed.rows("a.dat", '{"id": 1}\n{"id": 2, "note": "a"}', columns, format="jsonl") == [(1, None), (2, "a")]
    with pytest.raises(Refused, match=r"a\.dat: there is no column note"):
        feed.rows("a.dat", '{"id": 1}', columns, format="jsonl")


def test_a_broken_json_line_can_be_rejected(feed):
    assert feed.rows("a.jsonl", '{"id": 1}\n\n{"id": \n{"id": 3}', bad_rows=1) == [(1,), (3,)]
    assert feed.rejected[None][0][1::2] == (3, '{"id":')


@pytest.mark.parametrize(
    ("values", "type_", "expected"),
    [
        pytest.param([9007199254740993, None], "bigint", [9007199254740993, None], id="big integer beside a null"),
        ([3.0, None], "int", [3, None]),
        ([19.99], "decimal(4,2)", [Decimal("19.99")]),
        ([Decimal("1.5000")], "decimal(4,2)", [Decimal("1.5")]),
        (pa.array(["7", "7"]).dictionary_encode(), "int", [7, 7]),
        (pa.array([" a"], pa.large_string()), "text", [" a"]),
        ([1, 0], "boolean", [True, False]),
        ([None], "date", [None]),
        ([datetime(2025, 5, 1)], "date", [date(2025, 5, 1)]),
        ([date(2025, 5, 1)], "timestamp", [datetime(2025, 5, 1)]),
        (pa.array([10**9], pa.timestamp("ns", "Asia/Tokyo")), "timestamptz", [datetime(1970, 1, 1, 0, 0, 1, 0, UTC)]),
        (pa.array([UUID(int=5).bytes], pa.uuid()), "uuid", [UUID(int=5)]),
        (pa.array([UUID(int=5).bytes], pa.uuid()), "text", [str(UUID(int=5))]),
        ([b"\xff"], "blob", [b"\xff"]),
        ([[1, 2]], "int[]", [[1, 2]]),
        ([{"a": 1, "b": Decimal("1.10")}], "json", ['{"a":1,"b":1.10}']),
    ],
)
def test_typed_values_are_cast_without_loss(feed, values, type_, expected):
    rows = feed.rows("a.parquet", parquet(X=values), {"x": type_}, decimal=",", date_format="%d/%m/%Y")

    assert [value for (value,) in rows] == expected


@pytest.mark.parametrize(
    ("value", "type_"),
    [
        (1.5, "int"),
        (2**31, "int"),
        (2.0**60, "bigint"),
        (float("nan"), "int"),
        (2**53 + 1, "double"),
        (0.1 + 0.2, "decimal(4,2)"),
        (Decimal("1.005"), "decimal(4,2)"),
        (datetime(2025, 5, 1, 8), "date"),
        (datetime(2025, 5, 1, tzinfo=UTC), "timestamp"),
        (b"\xff", "text"),
        ([1.5], "int[]"),
    ],
)
def test_a_typed_value_that_would_lose_something_names_its_row(feed, value, type_):
    with pytest.raises(Refused, match=r"a\.parquet:2: x is"):
        feed.rows("a.parquet", parquet(x=[None, value]), {"x": type_})


def test_a_path_reaches_into_a_parquet_struct(feed):
    content = parquet(id=[1, 2], customer=[{"id": 7}, None])

    assert feed.rows("a.parquet", content, {"id": {"type": "int", "path": "customer.id"}}) == [(7,), (None,)]


def test_parquet_rows_are_split_by_day_whatever_their_other_types(feed):
    feed.write("a.parquet", parquet(id=[1, 2], day=[MAY_2, MAY_1], blob=[b"\xff", None], tags=[[1], None]))
    feed.declare("a.parquet", {"id": "int", "day": "date"}, date_column="day")

    assert feed.load() == {MAY_1: [(2, MAY_1)], MAY_2: [(1, MAY_2)]}


@pytest.mark.parametrize("name", ["a.parquet", "a.xlsx"])
@pytest.mark.parametrize("content", [b"", b"id\n1\n", parquet(id=[1])[:-9]], ids=["empty", "text", "cut short"])
def test_a_damaged_binary_file_gets_a_message(feed, name, content):
    with pytest.raises(Refused, match=f"{name}: it cannot be read as"):
        feed.rows(name, content)


def test_a_null_parent_does_not_hide_that_its_field_was_renamed(feed):
    columns = {"id": "int", "amount": {"type": "int", "path": "refund.amount"}}
    assert feed.rows("a.jsonl", '{"id": 1, "refund": null}\n', columns) == [(1, None)]

    with pytest.raises(Refused, match="there is no column"):
        feed.rows("a.jsonl", '{"id": 1, "refund": null}\n{"id": 2, "refund": {"value": 70}}\n', columns)


def test_a_number_read_as_text_has_no_exponent(feed):
    small = pa.array([Decimal(0), Decimal("5e-8"), None], pa.decimal128(18, 8))

    rows = feed.rows(
        "a.parquet", parquet(id=[12345678901.0, 123.0, 1e300], small=small), {"id": "text", "small": "text"}
    )

    assert rows == [("12345678901", "0.00000000"), ("123", "0.00000005"), ("1e+300", None)]


def test_a_parquet_map_with_integer_keys_is_a_json_object(feed):
    content = parquet(x=pa.array([[(1, "a"), (-2, None)]], pa.map_(pa.int32(), pa.string())))

    assert feed.rows("a.parquet", content, {"x": "json"}) == [('{"1":"a","-2":null}',)]


def test_a_list_of_records_is_read_under_the_suffix_of_json_lines(feed):
    assert feed.rows("a.jsonl", '[\n  {"id": 1},\n  {"id": 2}\n]\n') == [(1,), (2,)]


@pytest.mark.parametrize("optional", [False, True])
def test_an_index_that_pandas_stores_as_a_range_is_a_column(feed, monkeypatch, optional):
    monkeypatch.setattr("partita.sources.formats.batches.BATCH_ROWS", 2)
    content = pd.DataFrame({"x": list("abc")}, pd.RangeIndex(30, 0, -10, name="Order ID")).to_parquet()

    rows = feed.rows("a.parquet", content, {"order_id": {"type": "int", "optional": optional}, "x": "text"})

    assert rows == [(30, "a"), (20, "b"), (10, "c")]


def test_a_range_of_other_rows_than_the_file_has_is_no_column(feed):
    table, content = pa.table(pd.DataFrame({"x": list("abc")}, pd.RangeIndex(3, name="id"))), io.BytesIO()
    pq.write_table(table.slice(1), content)

    with pytest.raises(Refused, match="there is no column id"):
        feed.rows("a.parquet", content.getvalue(), {"id": "int", "x": "text"})


def test_a_stored_column_goes_before_a_range_of_its_name(feed):
    content = pd.DataFrame({"id": [7, 5]}, pd.RangeIndex(2, name="id")).to_parquet()

    assert feed.rows("a.parquet", content) == [(7,), (5,)]


@pytest.mark.parametrize("is_declared", [False, True])
def test_a_range_changes_a_days_digest_only_if_it_is_declared(feed, is_declared):
    feed.declare("a.parquet", {"day": "date"} | ({"id": "int"} if is_declared else {}), date_column="day")
    digests = set()
    for first in 1, 1000:
        feed.write("a.parquet", pd.DataFrame({"day": [MAY_1]}, pd.RangeIndex(first, first + 1, name="id")).to_parquet())
        digests.add(feed.scan_source()[MAY_1].digest)

    assert len(digests) == 1 + is_declared

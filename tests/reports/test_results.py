import csv
import io
import json
from decimal import Decimal

import duckdb
import pytest

from partita.reports.query_output import as_csv, as_json_list, as_json_object, as_table


@pytest.fixture(scope="module")
def db():
    return duckdb.connect().execute("SET TimeZone = 'Europe/Rome'")


def strict_json(chunks):
    return json.loads("".join(chunks), parse_float=Decimal, parse_constant=pytest.fail)


@pytest.mark.parametrize(
    ("value", "in_csv", "in_json"),
    [
        ("9007199254740993", "9007199254740993", 9007199254740993),
        ("12345678901234567890.123456789", "12345678901234567890.123456789", Decimal("12345678901234567890.123456789")),
        ("-0.5::decimal(2,2)", "-0.50", Decimal("-0.5")),
        ("[0.5::decimal(38,38)]", f"[.5{'0' * 37}]", [Decimal("0.5")]),
        ("0.1::float", "0.1", Decimal("0.1")),
        ("'nan'::double", "nan", "NaN"),
        (
            "{'a': ['-inf'::double], 'b': ',NaN \":.5'}",
            "\"{'a': [-inf], 'b': ',NaN \"\":.5'}\"",
            {"a": ["-Infinity"], "b": ',NaN ":.5'},
        ),
        ("'{\"a\": NaN}'::json", '"{""a"": NaN}"', {"a": "NaN"}),
        ("null", "", None),
        ("''", '""', ""),
        ("'00420'", "00420", "00420"),
        ("e'a,\"b\"\\nc'", '"a,""b""\nc"', 'a,"b"\nc'),
        ("timestamptz '2025-06-01 10:00:00Z'", "2025-06-01 12:00:00+02", "2025-06-01 12:00:00+02"),
        ("timestamp_ns '2025-06-01 10:00:00.123456789'", *["2025-06-01 10:00:00.123456789"] * 2),
        ("interval 1 month", "1 month", "1 month"),
        ("true", "true", True),
    ],
)
def test_values_come_out_exactly(db, value, in_csv, in_json):
    sql = f"select {value} as v"

    assert strict_json(as_json_list(db.sql(sql))) == [{"v": in_json}]
    assert "".join(as_csv(db.sql(sql))) == f"v\n{in_csv}\n"


def test_every_type_of_duckdb_can_be_shown_in_every_format(db):
    sql = "from test_all_types()"
    width = len(db.sql(sql).columns)

    rows = json.loads("".join(as_json_object(db.sql(sql))), parse_int=Decimal, parse_constant=pytest.fail)["rows"]

    assert [len(row) for row in rows] == [width] * 3
    assert [len(row) for row in csv.reader(io.StringIO("".join(as_csv(db.sql(sql)))))] == [width] * 4
    assert "".join(as_table(db.sql(sql))).count("\n") == 6


def test_repeated_and_odd_column_names_lose_no_value(db):
    sql = """select 1 as a, 2 as a, 3 as a_1, 4 as "x,""'y" """

    assert strict_json(as_json_list(db.sql(sql))) == [{"a": 1, "a_2": 2, "a_1": 3, "x,\"'y": 4}]
    assert "".join(as_csv(db.sql(sql))) == 'a,a,a_1,"x,""\'y"\n1,2,3,4\n'


@pytest.mark.parametrize("rows", [0, 5000])
def test_rows_keep_their_order_across_batches(db, rows):
    sql, expected = f"from range({rows}) order by 1 desc", list(reversed(range(rows)))

    assert [row["range"] for row in strict_json(as_json_object(db.sql(sql)))["rows"]] == expected
    assert "".join(as_csv(db.sql(sql))).split() == ["range", *map(str, expected)]
    assert "".join(as_table(db.sql(sql))).split()[2:-2] == list(map(str, expected))


def test_a_table_tells_null_from_text_and_keeps_a_row_on_one_line(db):
    sql = f"from (values (null), (''), ('NULL'), (e'a\\nb'), ('{'x' * 300}')) t(v)"

    assert "".join(as_table(db.sql(sql))).splitlines()[2:] == ["NULL", '""', '"NULL"', "a\\nb", "x" * 300, "(5 rows)"]


def test_formulas_are_escaped_by_default_and_numbers_never(db):
    sql = "select '=1+1' as \"@a\", -5 as b"

    assert "".join(as_csv(db.sql(sql), escape_formulas=False)) == "@a,b\n=1+1,-5\n"
    assert "".join(as_csv(db.sql(sql))) == "'@a,b\n'=1+1,-5\n"


def test_a_json_column_keeps_every_digit_and_its_row_stays_on_one_line(db):
    document = '{"sum": 12345678901234567.89,\n "list": [1, 2,], "text": "a, ] \\" b"}'

    text = "".join(as_json_list(db.sql(f"select '{document}'::json as v")))

    assert strict_json([text]) == [{"v": {"sum": Decimal("12345678901234567.89"), "list": [1, 2], "text": 'a, ] " b'}}]
    assert text.count("\n") == 3


def test_json_inside_a_list_or_struct_keeps_every_digit(db):
    value = "{day: date '2025-05-01', sums: [['12345678901234567.89'::json, null], [], null]}"

    text = "".join(as_json_list(db.sql(f"select unnest([{value}, null]) as v")))

    sums = [[Decimal("12345678901234567.89"), None], [], None]
    assert strict_json([text]) == [{"v": {"day": "2025-05-01", "sums": sums}}, {"v": None}]

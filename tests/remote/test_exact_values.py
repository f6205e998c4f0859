"""What a database or function holds is what is published."""

import json
import uuid
from datetime import date
from decimal import Decimal

import pytest

from tests.support.project import failed
from tests.support.remote import Feed, refusal

GERMAN = {"decimal": ",", "thousands": ".", "columns": {"v": "decimal(12,3)"}}


def values(feed, day=None):
    return [value for (value,) in feed.read(feed.one(day))]


def test_an_array_of_bytes_holds_postgresqls_own_text(project, postgres):
    feed = Feed(project, database=postgres.url, query="select array['\\x00ff'::bytea, null] v", columns={"v": "json"})

    assert list(map(json.loads, values(feed))) == [["\\x00ff", None]]


def test_an_array_of_any_type_holds_the_stored_values(project, postgres):
    arrays = {
        "array[0.1234567890123456789012, null]": ["0.1234567890123456789012", None],
        "array[0.1::float8 + 0.2]": [0.30000000000000004],
        "array[[true], [false]]": [[True], [False]],
        """array['a,"b"', 'NULL', '', null]""": ['a,"b"', "NULL", "", None],
        "array['2025-01-02', 'infinity']::date[]": ["2025-01-02", "infinity"],
        "array['2025-01-02 03:04:05.000006+02'::timestamptz]": ["2025-01-02 01:04:05.000006+00"],
        "array[interval '1 month']": ["1 mon"],
        "array['10.0.0.1/8'::inet]": ["10.0.0.1/8"],
        "array[int4range(1, 3)]": ["[1,3)"],
        "array[box '(1,1),(0,0)', box '(2,2),(0,0)']": ["(1,1),(0,0)", "(2,2),(0,0)"],
        "array['[0.1234567890123456789012]'::jsonb]": ["[0.1234567890123456789012]"],
    }
    query = "select " + ", ".join(f"{array} v{place}" for place, array in enumerate(arrays))
    columns = {f"v{place}": "json" for place in range(len(arrays))}
    feed = Feed(project, database=postgres.url, query=query, columns=columns)

    [row] = feed.read(feed.one())

    assert list(map(json.loads, row)) == list(arrays.values())


def test_number_marks_leave_the_members_of_an_array_alone(project, postgres):
    keys = GERMAN | {"columns": {"v": "decimal(12,3)[]"}}

    assert values(Feed(project, database=postgres.url, query="select array[1.234] v", **keys)) == [[Decimal("1.234")]]


@pytest.mark.parametrize(
    ("result", "column", "cause"),
    [
        ("pd.DataFrame({'v': [9007199254740993, None]})", {"type": "bigint"}, "v is"),
        ("[{'w': 1, 'a': 'b'}]", {"type": "int", "path": "a.b", "optional": True}, "not a struct"),
    ],
    ids=["an id rounded by pandas", "a path into plain text"],
)
def test_a_functions_value_that_cannot_be_read_exactly_fails_the_day(project, result, column, cause):
    project.write("vendor.py", f"import pandas as pd\ndef fetch(day):\n    return {result}\n")
    columns = {"v": column} | ({"w": "int"} if "path" in column else {})
    source = {"python": "vendor:fetch", "columns": columns}
    project.configure(start="2025-05-01", end="2025-05-01", sources={"feed": source})

    assert cause in failed(project.run())["feed/2025-05-01"]


@pytest.mark.parametrize("value", ["1.234::numeric", "1.234::numeric(50,3)", "'1.234'::jsonb", "'1,234'::text"])
def test_number_marks_apply_only_to_postgresql_text(project, postgres, value):
    assert values(Feed(project, database=postgres.url, query=f"select {value} v", **GERMAN)) == [Decimal("1.234")]


def test_a_date_format_does_not_apply_to_dates_beside_an_infinity(project, postgres):
    query = "select unnest(array['2025-01-02', 'infinity']::date[]) v"
    keys = {"date_format": "%Y-%d-%m", "nulls": ["infinity"], "columns": {"v": "date"}}

    assert values(Feed(project, database=postgres.url, query=query, **keys)) == [None, date(2025, 1, 2)]


MIXES = pytest.mark.parametrize("other", [2000, "2.000,0"], ids=["integer", "text"])


@MIXES
def test_number_marks_leave_the_numbers_of_a_mixed_sqlite_column_alone(project, sqlite, other):
    sqlite.run(f"create table t (v); insert into t values (1.234), ({other!r})")

    assert values(Feed(project, database=sqlite.url, table="t", **GERMAN)) == [Decimal("1.234"), 2000]


@MIXES
def test_number_marks_leave_a_functions_numbers_alone(project, other):
    project.write("vendor.py", f"def fetch(day):\n    return [{{'v': 1.234}}, {{'v': {other!r}}}]\n")

    assert values(Feed(project, python="vendor:fetch", **GERMAN), "2025-05-01") == [Decimal("1.234"), 2000]


@pytest.mark.parametrize("keys", [{"capture": "snapshot"}, {"capture": "changes", "cursor": "id"}, {}], ids=str)
def test_rows_hidden_by_a_policy_fail_the_read_unless_the_policy_is_intended(project, postgres, keys):
    role, day = f"reader_{uuid.uuid4().hex}", "2025-05-01" if keys else None
    postgres.run(f"create table t as select generate_series(1, 3) id; create role {role} login")
    postgres.run(f"grant select on t to {role}; alter table t enable row level security")
    postgres.run("create policy one on t using (id = 1)")
    source = {"database": postgres.url.replace("partita@", f"{role}@"), "table": "t", "columns": {"id": "int"}} | keys
    guarded, intended = Feed(project, **source), Feed(project, allow_row_security=True, **source)

    assert "allow_row_security: true" in refusal(guarded.one(day))
    assert intended.ids(intended.one(day)) == [1]
    assert guarded.table.digest == intended.table.digest

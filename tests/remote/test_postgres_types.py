"""PostgreSQL's own types, read as what they are declared to be."""

from decimal import Decimal

import duckdb
import pytest

from partita.sources.database.values import _amounts
from tests.support.project import failed
from tests.support.remote import Feed, refusal


def read(project, postgres, select, columns, **keys):
    feed = Feed(project, database=postgres.url, query=f"select {select}", columns=columns, **keys)
    return feed.read(feed.one())


def test_money_is_an_amount_unless_it_is_declared_as_text(project, postgres):
    select = "1234.5::money a, (-0.07)::money b, null::money c, array[1::money, null] d, 1234.5::money e"
    columns = dict.fromkeys("abc", "decimal(12,2)") | {"d": "decimal(12,2)[]", "e": "text"}

    assert read(project, postgres, select, columns, decimal=",", thousands=".") == [
        (Decimal("1234.50"), Decimal("-0.07"), None, [Decimal(1), None], "$1,234.50")
    ]


@pytest.mark.parametrize(
    ("text", "places", "amount"), [("-1.234,50 €", 2, "-1234.50"), ("￥1,234", 0, "1234"), ("(kr. 0,500)", 3, "-0.5")]
)
def test_money_is_read_in_any_locale(text, places, amount):
    assert _amounts(text, places) == Decimal(amount)


def test_an_array_of_enums_is_a_list(project, postgres):
    postgres.run("create type mood as enum ('calm', 'up, \"down\"', 'NULL')")
    array = "array['calm', 'up, \"down\"', 'NULL', null]::mood[]"
    select = f"{array} a, '{{}}'::mood[] b, array['calm']::mood[] c"

    assert read(project, postgres, select, {"a": "text[]", "b": "json", "c": "text"}) == [
        (["calm", 'up, "down"', "NULL", None], "[]", "{calm}")
    ]


def test_a_path_reaches_into_jsonb(project, postgres):
    documents = ['{"tax": {"sum": 12345678901234567.89}, "tags": ["a"]}', '{"tax": null}', "{}", None]
    postgres.run("create table orders (id serial, details jsonb)")
    postgres.run(
        "insert into orders (details) values " + ", ".join(f"({each!r})" for each in documents[:3]) + ", (null)"
    )
    columns = {
        "id": "int",
        "tax": {"type": "decimal(20,2)", "path": "details.tax.sum"},
        "tag": {"type": "text", "path": "details.tags.0"},
    }

    assert read(project, postgres, "* from orders", columns) == [
        (1, Decimal("12345678901234567.89"), "a"),
        *((id_, None, None) for id_ in (2, 3, 4)),
    ]


def test_a_path_that_no_document_has_fails(project, postgres):
    source = {"database": postgres.url, "query": """select 1 id, '{"tax": 1}'::jsonb details"""}
    columns = {"id": "int", "tax": {"type": "int", "path": "details.tacks"}}
    project.configure(start="2025-05-01", sources={"feed": source | {"columns": columns}})

    assert "no column tax" in failed(project.run())["feed"]


def test_infinity_stays_infinite_through_models_and_targets(project, postgres):
    values = "unnest(array['-infinity', '2025-01-02', 'infinity']) v"
    columns = {"d": "date", "t": "timestamp", "z": "timestamptz"}
    query = f"select v::date d, v::timestamp t, v::timestamptz z from {values}"
    project.configure(
        start="2025-05-01",
        timezone="Europe/Rome",
        sources={"feed": {"database": postgres.url, "query": query, "columns": columns}},
        targets=["duckdb", {"type": "postgres", "database": postgres.url}],
    )
    project.write("models/open_ended.py", "def model(feed):\n    return feed[feed.d > '2030-01-01']\n")

    assert failed(project.run()) == {}

    texts = "select d::text, t::text, z::text from open_ended"
    with duckdb.connect(project.folder / "warehouse.duckdb", read_only=True) as db, postgres.connect() as server:
        assert db.execute(texts).fetchall() == server.execute(texts).fetchall() == [("infinity",) * 3]
        assert db.execute("select min(d)::text, min(z)::text from feed").fetchall() == [("-infinity",) * 2]


@pytest.mark.parametrize("type_", ["date", "timestamp", "timestamptz"])
def test_an_infinite_date_column_gives_no_day(project, postgres, type_):
    query = f"select unnest(array['2025-05-01', '-infinity', 'infinity']::{type_}[]) as at where :start < :end"
    feed = Feed(project, database=postgres.url, query=query, date_column="at", columns={"at": type_})

    assert "2 rows have no readable date" in refusal(feed.one("2025-05-01"))


def test_bits_are_binary_unless_they_are_declared_as_text(project, postgres):
    columns = {"a": "int", "b": "int", "c": "text"}

    assert read(project, postgres, "B'101' a, B'11'::varbit b, B'101' c", columns) == [(5, 3, "101")]

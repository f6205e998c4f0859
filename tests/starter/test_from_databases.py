import sqlite3
from contextlib import closing
from datetime import UTC, date, datetime
from decimal import Decimal

import psycopg
import pytest

from partita.core.errors import PartitaError
from partita.starter.inference.databases import without_passwords

SHOP = """
create type mood as enum ('ok');
create table orders (
    "OrderId" int primary key, code text, amount numeric(9,2), rate numeric, day date, at timestamptz,
    paid boolean, tags int[], doc jsonb, uid uuid, mood mood, wait interval, ends date, cash money
);
insert into orders values
    (1, '7', 19.99, 12.000, '2025-06-14', '2025-06-14 10:00Z', true, '{1}', '{"a": 1}',
     gen_random_uuid(), 'ok', '1 day', 'infinity', 1250.5),
    (2, '8', 5, 250, null, null, null, null, null, null, null, null, null, null);
create view paid as select * from orders;
create schema crm;
create table crm."My.Leads" (id bigint, at timestamp);
create table visits (day date) partition by range (day);
create table visits_2025 partition of visits for values from ('2025-01-01') to ('2026-01-01');
insert into visits values ('2025-06-14');
create table private (id int);
create role newcomer login;
create materialized view kept as select 1 as n;
grant usage on schema crm to newcomer;
grant select on orders, paid, visits, visits_2025, crm."My.Leads" to newcomer;
"""


def test_a_postgres_database_runs_as_it_is_written_and_its_password_is_not_kept(newcomer, new_database, monkeypatch):
    url = new_database()
    with psycopg.connect(url) as connection:
        connection.execute(SHOP)

    sources = newcomer.init(url.replace("partita@", "newcomer:s3cret%40word@"))
    monkeypatch.setenv("DATABASE_PASSWORD", "s3cret@word")
    newcomer.run()

    assert list(sources) == ["orders", "visits", "crm_my_leads"]
    assert sources["orders"]["key"] == ["order_id"]
    assert " ".join(sources["orders"]["columns"].values()) == (
        "bigint text decimal(9,2) decimal(18,3) date timestamptz boolean json json uuid text text date decimal(19,2)"
    )
    assert newcomer.project.query('select code, amount, rate, day, "at" from orders order by order_id') == [
        ("7", Decimal("19.99"), 12, date(2025, 6, 14), datetime(2025, 6, 14, 10, tzinfo=UTC)),
        ("8", 5, 250, None, None),
    ]
    assert newcomer.project.query("select sum(cash) from orders") == [(1250.5,)]
    view, private = newcomer.found["skipped"]
    assert (view, "permission denied for table private" in private) == ("kept, paid: a view, not a table", True)
    assert newcomer.found["variables"] == ["DATABASE_PASSWORD"]
    assert not any(b"s3cret" in path.read_bytes() for path in newcomer.project.folder.rglob("*") if path.is_file())


def test_a_sqlite_file_is_typed_by_its_rows(newcomer, tmp_path):
    with closing(sqlite3.connect(tmp_path / "app.db")) as db:
        db.executescript("""
            create table sales (id int primary key, code text, day text, price decimal(9,2), n int, at datetime);
            insert into sales values
            (1, '7', '2025-06-14', 19.99, 1, '2025-06-14 10:00'), (2, '8', null, 5, 'many', null);
        """)

    [source] = newcomer.init(tmp_path / "app.db").values()
    newcomer.run()

    assert " ".join(source["columns"].values()) == "bigint text date decimal(9,2) text timestamp"
    assert newcomer.project.query("select sum(price) from sales") == [(Decimal("24.99"),)]


@pytest.mark.parametrize(
    ("url", "written"),
    [
        ("postgresql://ann:pa:ss/w0rd@db/shop", "postgresql://ann:${DATABASE_PASSWORD}@db/shop"),
        (
            "postgresql://db:5432/shop?user=a@b&password=w0rd",
            "postgresql://db:5432/shop?user=a@b&password=${DATABASE_PASSWORD}",
        ),
        ("mysql+pymysql://ann@db/shop?passwd=w0rd", "mysql+pymysql://ann@db/shop?passwd=${DATABASE_PASSWORD}"),
        ("mssql+pyodbc:///?odbc_connect=DSN%3Da%3BPWD%3Dw0rd", "mssql+pyodbc:///?odbc_connect=${DATABASE_PASSWORD}"),
        ("postgresql://ann:${MINE}@db/shop", "postgresql://ann:${MINE}@db/shop"),
        ("postgresql://ann@db:5432/shop", "postgresql://ann@db:5432/shop"),
    ],
)
def test_a_password_becomes_a_variable(url, written):
    assert without_passwords(url)[0] == written


def test_a_database_that_is_not_there_is_an_error_without_the_password(newcomer, postgres_server):
    with pytest.raises(PartitaError, match="does not exist") as raised:
        newcomer.init(postgres_server.replace("partita@", "partita:s3cretword@") + "/s3cretword")

    assert "s3cretword" not in str(raised.value)


def test_a_table_that_inherits_is_read_once_through_its_parent(newcomer, postgres_url):
    with psycopg.connect(postgres_url) as connection:
        connection.execute("create table sales (id int); create table old_sales () inherits (sales)")
        connection.execute("insert into sales values (1); insert into old_sales values (2)")

    assert list(newcomer.init(postgres_url)) == ["sales"]
    newcomer.run()

    assert newcomer.project.query("select id from sales order by id") == [(1,), (2,)]
    assert newcomer.found["skipped"] == ["old_sales: its rows are in sales, which it inherits"]

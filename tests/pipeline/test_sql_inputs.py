import re

import duckdb
import pytest

from partita.pipeline import sql_parser

BOTH, ORDERS, NONE = ("orders", "products"), ("orders",), ()
VALID = [
    ("from ORDERS", ORDERS),
    ('select * from "Orders"; -- done', ORDERS),
    ("select 1;;\n/* from products; */", NONE),
    ("values (1, 'from orders')", NONE),
    ("table orders", ORDERS),
    ("(from orders) union all by name (from products)", BOTH),
    ("select (select max(id) from products) from orders where id in (from products select id)", BOTH),
    ("with orders as (from orders where id > 1) from orders", ORDERS),
    ("with products as (from orders) from PRODUCTS", ORDERS),
    ("with a as (from products), products as (from orders) from a, products", BOTH),
    ("from (with products as (select 1) from products) a, products", ("products",)),
    ("with a as materialized (from orders) from a union all from a", ORDERS),
    ("with recursive n(i) as (select 1 union all select i + 1 from n where i < 3) from n", NONE),
    ("with recursive orders as (select id from orders union select id from orders) from orders", ORDERS),
    ("with recursive n(i) as (select 1 union select 2 union select i + 1 from n where i < 3) from n", NONE),
    ("with recursive n(k, v) using key (k) as (select 1, 1 union all from recurring.n where false) from n", NONE),
    ("pivot orders on status using sum(amount) group by day", ORDERS),
    ("with a as (from orders) pivot a on status using count(*)", ORDERS),
    ("with a as (pivot orders on status using count(*)) from a join products using (id)", BOTH),
    ("with a as (from orders) from a pivot (sum(amount) for status in ('paid'))", ORDERS),
    ("pivot (from orders join products using (id)) on category using sum(amount) order by day limit 3", BOTH),
    ("unpivot orders on id, amount into name measure value n", ORDERS),
    ("from (unpivot products on columns(* exclude (category)))", ("products",)),
    ("from orders o asof left join products p on o.id >= p.id", BOTH),
    ("from orders positional join products", BOTH),
    ("from orders anti join products using (id)", BOTH),
    ("from (orders join products using (id))", BOTH),
    ("from orders o, lateral (from products p where p.id = o.id), unnest(o.tags) with ordinality t(tag, n)", BOTH),
    ("from o: orders select total: sum(o.amount)", ORDERS),
    ("from orders, range(3), generate_series(1, 2), json_each('[1]'), lateral range(amount) r", ORDERS),
    ("from (summarize orders)", ORDERS),
    ("select * exclude (id) replace (amount + 1 as amount) rename (day as d), from orders order by all", ORDERS),
    ("select [x.upper() for x in tags if x <> ''], list_transform(tags, lambda x: x[1:2]) from orders", ORDERS),
    ("select {'a': {'b': id}}.a.b, map {'k': 1}, #1, 1_000, 2 ** 3, 7 // 2 from orders", ORDERS),
    ("select extract(year from day), trim(both 'x' from status), id is distinct from 1 from orders", ORDERS),
    ("from orders qualify row_number() over (partition by id order by day desc nulls last) = 1", ORDERS),
    ("select sum(amount) filter (id > 1) over w from orders window w as (order by id groups 1 preceding)", ORDERS),
    ("select 'now()', $$ random(); $$, e'it\\'s ?', 1 as \"now ( )\", 2 as today, 3 as uuid -- now()", NONE),
    ("with today(d) as (select 1) from today", NONE),
    ("select age(day, date '2020-01-01'), day.age(date '2020-01-01'), null::uuid from orders", ORDERS),
    ("with age(years) as (select 1) from age, (select 2) as ago(n)", NONE),
    ("select o.current_date from (select day as current_date from orders) o", ORDERS),
    ("from orders using sample 10% (bernoulli, 42)", ORDERS),
    ("from orders using sample reservoir(5 rows) repeatable (1)", ORDERS),
    ("from orders tablesample 10 percent (system, 3)", ORDERS),
    ("from orders where status like '{%' or status glob ('p*') or status = '{{1,2},{3,4}}'", ORDERS),
    ("from orders where status similar to 'p.*' and status ^@ 'p' and tags && ['a'] limit 10%", ORDERS),
    ("select id as città, 1 as a$b from orders", ORDERS),
    ("select " + "(" * 200 + "id" + ")" * 200 + " from orders", ORDERS),
    (" union all ".join(["select id from orders"] * 300), ORDERS),
]


@pytest.fixture(scope="module")
def db():
    with duckdb.connect() as db:
        db.execute("create table orders as select 1 id, date '2026-01-10' as day, 1 amount, 'paid' status, ['a'] tags")
        db.execute("create table products as select 1 id, 'tea' category")
        yield db


@pytest.mark.parametrize(("sql", "inputs"), VALID, ids=[sql[:60] for sql, _ in VALID])
def test_sql_that_duckdb_runs_is_taken_with_the_tables_it_reads(folder, db, sql, inputs):
    table = folder.model(sql)

    assert table.inputs == inputs
    db.execute(table.sql.text).fetchall()


@pytest.mark.parametrize(("sql", "inputs"), VALID, ids=[sql[:60] for sql, _ in VALID])
def test_the_same_tables_are_found_in_sql_that_only_duckdb_can_parse(folder, monkeypatch, sql, inputs):
    monkeypatch.setattr(sql_parser, "_nodes", lambda *_: [])
    sql_parser.parse.cache_clear()

    assert folder.model(sql).inputs == inputs
    sql_parser.parse.cache_clear()


def test_a_change_of_case_that_changes_the_result_changes_the_version(db):
    def result(sql):
        relation = db.sql(sql)
        # The name that DuckDB makes up for a cast with no alias follows the case of the type's keyword.
        names = [name for name in relation.columns if "CAST(" not in name]
        return names, relation.types, sorted(map(repr, relation.fetchall()))

    telling = 0
    for sql in (sql for sql, _ in VALID if len(sql) < 200 and "sample" not in sql):
        for word in re.finditer(r"[a-z]+", sql):
            edited = sql[: word.start()] + word[0].upper() + sql[word.end() :]
            if sql_parser.parse(edited).canonical == sql_parser.parse(sql).canonical:
                assert result(edited) == result(sql), edited
            else:
                telling += 1
    assert telling


@pytest.mark.parametrize(
    ("sql", "message"),
    [
        ("select 1\nfrom ordres", "models/m.sql:2: there is no table named ordres\n  Did you mean orders?"),
        ("select 1;\nselect 2", "m.sql:1: holds more than one statement"),
        ("-- later", "holds no SQL"),
        ("select 1\nfrom orders wehre id > 1", 'm.sql:2: syntax error at or near "id"'),
        ("select 'open", "unterminated"),
        ("create table m as from orders", "is not a SELECT"),
        ("delete from orders", "is not a SELECT"),
        ("with gone as (delete from orders returning *) from gone", "is not a SELECT"),
        ("copy orders to 'out.csv'", "is not a SELECT"),
        ("create table m as pivot orders on status", "is not a SELECT"),
        ("show tables", "is not a SELECT"),
        ("pragma version", "is not a SELECT"),
        ("from raw.orders", "raw.orders is not a table of this pipeline"),
        ("from information_schema.tables", "information_schema.tables is not a table"),
        ("from 'data/x.csv'", "'data/x.csv' is a file"),
        ('from "x.parquet"', "is a file"),
        ("select 1\nfrom read_csv('x.csv')", "m.sql:2: read_csv() reads from outside"),
        ("from orders join read_parquet(['x']) using (id)", "read_parquet() reads from outside"),
        ("from orders, lateral read_text(status)", "read_text() reads from outside"),
        ("from system.main.read_json('x')", "read_json() reads from outside"),
        ("pivot read_csv('x') on a using count(*)", "read_csv() reads from outside"),
        ("from glob('*')", "glob() reads from outside"),
        ("from query('from orders')", "query() reads from outside"),
        ("from query_table('orders')", "query_table() reads from outside"),
        ("from duckdb_tables()", "duckdb_tables() reads from outside"),
        ("select 1,\n NOW ( )", "m.sql:2: now() can give another result on each run"),
        ("from orders where day = current_date - 1", "current_date can give another"),
        ("select localtimestamp", "localtimestamp can give"),
        ("select main.today()", "today() can give"),
        ("select ago(interval 1 day)", "ago() can give"),
        ("from orders order by random()", "random() can give"),
        ('select "uuid"()', "uuid() can give"),
        ("select getenv('HOME')", "getenv() can give"),
        ("select age(coalesce(day, day)) from orders", "age() with one argument"),
        ("select day.age() from orders", "age() with one argument"),
        ("from orders using sample 10", "a sample without a seed"),
        ("from orders using sample 10% (bernoulli)", "a sample without a seed"),
        ("from orders tablesample reservoir(10%)", "a sample without a seed"),
        ("select $date", "$date has no value in a full model"),
        ("select $day", "parameter $day"),
        ("from orders where id = ?", "parameter ?"),
        ("from m", "the full model m reads itself"),
    ],
)
def test_sql_that_could_not_be_rebuilt_is_refused(folder, sql, message):
    assert message in folder.model_refusal(sql)


@pytest.mark.parametrize(
    ("sql", "named"),
    [("select o._PARTITION from orders o", True), ("select '_partition' from orders -- _partition", False)],
)
def test_a_model_sees_the_partition_column_only_if_its_code_names_it(folder, sql, named):
    assert folder.model(sql).sql.names_partition is named


def test_a_model_that_reads_itself_declares_its_columns(folder):
    folder.settings("models: {m: partitioned}")
    assert "its first period needs its columns" in folder.model_refusal("select $date as day from m, orders")

    folder.settings("models: {m: {kind: partitioned, columns: {day: date}}}")
    table = folder.load().tables["m"]

    assert (table.reads_itself, table.inputs) == (True, ORDERS)


def test_tables_come_after_those_they_read(folder):
    folder.write("models/marts/a.sql", "from z")
    folder.write("models/staging/z.SQL", "from orders")
    folder.write("models/.ipynb_checkpoints/a.sql", "not SQL")
    folder.write("models/._z.sql", "not SQL")

    assert list(folder.load().tables) == ["orders", "products", "z", "a"]


def test_a_cycle_is_named(folder):
    folder.write("models/a.sql", "from m")

    assert "cycle: a -> m -> a" in folder.model_refusal("from a")


@pytest.mark.parametrize(
    ("file", "message"),
    [
        ("Orders.sql", "models/Orders.sql: the table orders is already defined in pipeline.yaml:4"),
        ("daily sales.sql", "with no _ at the start: daily_sales"),
        ("orders.all.sql", "cannot be the name of a table"),
        ("x" * 64 + ".sql", "limit of 63 bytes"),
    ],
)
def test_a_file_name_must_suit_a_table(folder, file, message):
    assert message in folder.model_refusal("select 1", file)


@pytest.mark.parametrize(
    "value",
    [
        "current_setting('threads')",
        "version()",
        "'10:00'::timetz",
        "cast(status as time with time zone)",
        "timetz '10:00'",
        "[status]::timetz[]",
    ],
)
def test_a_value_that_follows_the_machine_or_todays_offset_is_refused(folder, value):
    assert "can give another result on each run" in folder.model_refusal(f"select {value} as x from orders")


def test_a_column_may_share_its_name_with_a_refused_function_or_type(folder):
    assert folder.model("select version, 1 as timetz from (select id as version from orders)").inputs == ("orders",)

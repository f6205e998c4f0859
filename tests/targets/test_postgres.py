import math
import uuid
from datetime import UTC, datetime, time, timedelta
from decimal import Decimal

import psycopg
import pytest

from partita.core.errors import PartitaError, TransientError, UsageError
from tests.support.postgres import free_port
from tests.support.shelf import MAY_1, MAY_2, Shelf, ids, query


@pytest.fixture
def target(shelf, postgres_url):
    return shelf.target(type="postgres", database=postgres_url)


@pytest.fixture
def sql(postgres_url):
    return lambda text: query(postgres_url, text)


@pytest.fixture
def role(sql):
    name = f"role_{uuid.uuid4().hex}"
    sql(f"CREATE ROLE {name} LOGIN")
    return name


def test_unchanged_days_are_not_written_again(shelf, target, sql):
    shelf.publish("orders", MAY_1, ids(1))
    shelf.load(target)
    before = sql("SELECT xmin::text FROM orders")
    shelf.publish("orders", MAY_2, ids(2, 3))

    assert shelf.load(target) == "loaded 1 partition (2 rows) into 1 table of schema public"

    assert sql("SELECT xmin::text FROM orders WHERE id = 1") == before


VALUES = {
    "18446744073709551615::UBIGINT": Decimal(2**64 - 1),
    "sum(9223372036854775807) * 4": Decimal(4 * (2**63 - 1)),
    "0.1::DOUBLE + 0.2": 0.1 + 0.2,
    "'-inf'::DOUBLE": -math.inf,
    "(-128)::TINYINT": -128,
    "true": True,
    r"'\x00\xFF\x5C'::BLOB": b"\0\xff\\",
    "''::BLOB": b"",
    "TIMESTAMPTZ '1850-01-01 00:00:00+00'": datetime(1850, 1, 1, tzinfo=UTC),
    "TIMESTAMPTZ '2025-10-26 01:30:00.000001+00'": datetime(2025, 10, 26, 1, 30, 0, 1, UTC),
    "TIMESTAMP_NS '2025-01-01 00:00:00.000001'": datetime(2025, 1, 1, 0, 0, 0, 1),
    "TIME '23:59:59.5'": time(23, 59, 59, 500_000),
    "INTERVAL '2 days 03:00:00'": timedelta(2, hours=3),
    "UUID '00000000-0000-0000-0000-000000000001'": uuid.UUID(int=1),
    "MAP {'k': 9007199254740993}": {"k": 9007199254740993},
    "['nan'::DOUBLE, '-inf', 1.5]": ["NaN", "-Infinity", 1.5],
    r"""['\u0000', '\', 'NaN "inf"', '']""": ["\\u0000", "\\", 'NaN "inf"', ""],
    """'{"a": [1, 2,], "info": null}'::JSON""": {"a": [1, 2], "info": None},
    "{'a': 1}::VARIANT": {"a": 1},
}


def test_every_kind_of_value_arrives_whatever_the_servers_settings(shelf, target, sql, postgres_url):
    sql(f"ALTER DATABASE {postgres_url.rpartition('/')[2]} SET TimeZone = 'Asia/Tokyo'")
    shelf.publish("t", None, "SELECT " + ", ".join(f"{value} AS c{n}" for n, value in enumerate(VALUES)))
    exact = "[12345678901234567890.123456789] l, DATE 'infinity' d, TIMESTAMP '0044-03-15 (BC) 10:00:00' t, 1.50 n"
    shelf.publish("exact", None, f"SELECT {exact}")

    shelf.load(target)

    assert dict(zip(VALUES, sql("TABLE t")[0], strict=False)) == VALUES
    assert sql("SELECT l->>0, d::text, t::text, n::text FROM exact") == [
        ("12345678901234567890.123456789", "infinity", "0044-03-15 10:00:00 BC", "1.50")
    ]


def test_long_and_reserved_names_stay_apart(shelf, postgres_url, sql):
    long = "é" * 40
    target = shelf.target(type="postgres", database=postgres_url, schema='My "Schema" 100%', mode="append")
    for suffix in "ab":
        shelf.publish("t" * 63 + suffix, MAY_1, f"SELECT 1 AS {long}a, 2 AS {long}b, 3 AS xmin")

    shelf.load(target)

    views = sql("SELECT format('%I.%I', schemaname, viewname) FROM pg_views WHERE schemaname LIKE 'My%'")
    assert [sql(f"SELECT xmin_, * FROM {view}")[0][:4] for (view,) in views] == [(3, 1, 2, 3)] * 2


@pytest.mark.parametrize("action", ["CASCADE", "SET NULL"])
@pytest.mark.parametrize("day", [MAY_1, None])
def test_rows_that_are_loaded_again_take_no_rows_of_another_table_along(shelf, target, sql, day, action):
    def load(*numbers):
        shelf.publish("orders", day, ids(*numbers))
        shelf.load(target)

    load(1)
    sql(f"ALTER TABLE orders ADD UNIQUE (id); CREATE TABLE notes (id int REFERENCES orders (id) ON DELETE {action})")
    load(1, 2)
    sql("INSERT INTO notes VALUES (1)")

    with pytest.raises(PartitaError, match=r"(?s)notes.*DEFERRABLE INITIALLY DEFERRED"):
        load(1, 2, 3)
    sql("ALTER TABLE notes DROP CONSTRAINT notes_id_fkey")
    sql("ALTER TABLE notes ADD FOREIGN KEY (id) REFERENCES orders (id) DEFERRABLE INITIALLY DEFERRED")
    shelf.load(target)

    assert (sql("TABLE notes"), sql("SELECT count(*) FROM orders")) == ([(1,)], [(3,)])


def test_a_keyed_table_is_upserted_so_that_references_to_its_rows_hold(shelf, target, sql):
    shelf.keys["people"] = ("shop", "Id")
    shelf.publish("people", None, "FROM (VALUES ('n', 1, 'red'), ('n', 2, 'red'), ('s', 1, 'red')) t(shop, id, tier)")
    shelf.load(target)
    sql("ALTER TABLE people ADD PRIMARY KEY (shop, id), ADD note text; UPDATE people SET note = 'mine'")
    sql("CREATE TABLE calls (shop text, id int, FOREIGN KEY (shop, id) REFERENCES people ON DELETE CASCADE)")
    sql("INSERT INTO calls VALUES ('n', 1)")
    shelf.publish(
        "people", None, "FROM (VALUES ('n', 1, NULL, 5), ('s', 1, 'red', 6), ('s', 3, 'new', 7)) t(shop, id, tier, x)"
    )

    shelf.load(target)

    assert sql("SELECT shop, id, tier, x, note, _run_id FROM people ORDER BY 1, 2") == [
        ("n", 1, None, 5, "mine", "run-2"),
        ("s", 1, "red", 6, "mine", "run-2"),
        ("s", 3, "new", 7, None, "run-2"),
    ]
    assert sql("TABLE calls") == [("n", 1)]


@pytest.mark.parametrize("mode", ["overwrite", "append"])
def test_views_indexes_and_grants_survive_new_columns_and_wider_types(shelf, postgres_url, sql, role, mode):
    target = shelf.target(type="postgres", database=postgres_url, mode=mode)
    source = "orders_latest" if mode == "append" else "orders"
    shelf.publish("orders", MAY_1, ids(1))
    shelf.load(target)
    sql(f"""
        CREATE INDEX mine ON orders (id); GRANT SELECT ON {source} TO {role};
        CREATE SCHEMA bi; CREATE VIEW bi.v WITH (security_barrier) AS SELECT id, '100%' AS p FROM {source};
        CREATE VIEW total AS SELECT sum(id) FROM bi.v; ALTER VIEW total OWNER TO {role};
        GRANT SELECT ON bi.v TO PUBLIC; GRANT SELECT ON bi.v TO {role} WITH GRANT OPTION;
        COMMENT ON VIEW bi.v IS 'it''s mine'; COMMENT ON COLUMN bi.v.id IS 'the id';
        ALTER DEFAULT PRIVILEGES GRANT INSERT ON TABLES TO {role}
    """)
    describe = f"""
        SELECT relname, relowner, reloptions, obj_description(oid), col_description(oid, 1),
            ARRAY(SELECT unnest(coalesce(relacl, acldefault('r', relowner)))::text ORDER BY 1)
        FROM pg_class WHERE relname IN ('{source}', 'mine', 'v', 'total') ORDER BY 1
    """
    before = sql(describe)
    shelf.publish("orders", MAY_2, "SELECT 'x' AS note, 5000000000 AS id")

    shelf.load(target)

    assert sql(describe) == before
    assert sql("TABLE total") == [(5000000001,)]
    assert sql(f"SELECT id, note FROM {source} ORDER BY 1") == [(1, None), (5000000000, "x")]


@pytest.mark.parametrize(
    "dependant", ["MATERIALIZED VIEW mine AS SELECT id FROM orders", "VIEW mine AS SELECT id + 1 AS id FROM orders"]
)
def test_a_dependant_that_cannot_follow_a_new_type_stops_the_load_and_stays(shelf, target, sql, dependant):
    shelf.publish("orders", MAY_1, ids(1))
    shelf.load(target)
    sql(f"CREATE {dependant}")
    shelf.publish("orders", MAY_1, "SELECT 'one' AS id")

    with pytest.raises(PartitaError, match="mine"):
        target.load(shelf.catalog)

    assert sql("SELECT orders.id FROM orders, mine") == [(1,)]


def test_a_column_that_is_no_longer_published_stays_and_is_null(shelf, target, sql):
    shelf.keys["t"] = ("id",)
    shelf.publish("t", None, "SELECT 1 AS id, 2 AS old")
    shelf.load(target)

    shelf.publish("t", None, ids(1))
    shelf.load(target)

    assert sql("SELECT id, old FROM t") == [(1, None)]


HARMS = [
    "DROP TABLE t CASCADE",
    "DROP SCHEMA public CASCADE",
    "DROP TABLE _partita_shop CASCADE; DELETE FROM t",
    "TRUNCATE t",
    "DELETE FROM t WHERE id = 1",
    "UPDATE t SET id = 7",
    "INSERT INTO t TABLE t",
    "ALTER TABLE t DROP id CASCADE",
    "ALTER TABLE t DISABLE TRIGGER ALL; DELETE FROM t; ALTER TABLE t ENABLE TRIGGER ALL",
    "SET session_replication_role = replica; DELETE FROM t",
    "CREATE TABLE copy AS TABLE t LIMIT 1; DROP TABLE t CASCADE; ALTER TABLE copy RENAME TO t",
]


@pytest.mark.parametrize("kind", ["dated", "keyed", "append"])
def test_a_damaged_table_recovers(shelf, postgres_url, sql, kind):
    target = shelf.target(type="postgres", database=postgres_url, mode="append" if kind == "append" else "overwrite")
    shelf.keys["t"] = ("id",) if kind == "keyed" else ()
    shelf.publish("t", None if kind == "keyed" else MAY_1, ids(1, 2))
    shelf.load(target)

    for harm in HARMS:
        sql(harm)
        assert not target.is_current(shelf.catalog), harm
        shelf.load(target)
        assert sql(f"SELECT id FROM {'t_latest' if kind == 'append' else 't'} ORDER BY 1") == [(1,), (2,)], harm


@pytest.mark.parametrize(
    ("mode", "foreign", "name"),
    [("overwrite", "TABLE", "orders"), ("overwrite", "VIEW", "orders"), ("append", "VIEW", "orders_latest")],
)
def test_what_partita_did_not_create_is_never_touched(shelf, postgres_url, sql, mode, foreign, name):
    target = shelf.target(type="postgres", database=postgres_url, mode=mode)
    shelf.publish("a", MAY_1, ids(1))
    shelf.publish("orders", MAY_1, ids(1))
    shelf.load(target)
    sql(f"DROP TABLE orders CASCADE; CREATE {foreign} {name} AS SELECT 7 AS id")

    with pytest.raises(PartitaError, match=f"public.{name}: this pipeline did not create it"):
        target.load(shelf.catalog)
    del shelf.tables["orders"]
    shelf.removals = frozenset({"orders"})
    shelf.load(target)

    assert sql(f"TABLE {name}") == [(7,)]


def test_pipelines_with_their_own_roles_share_a_schema_but_not_a_table(
    shelf, target, sql, role, postgres_url, tmp_path
):
    shelf.publish("orders", MAY_1, ids(1))
    shelf.load(target)
    sql(f"GRANT CREATE ON SCHEMA public TO {role}")
    other = Shelf(tmp_path / "other", "other")
    theirs = other.target(type="postgres", database=postgres_url.replace("partita@", f"{role}@"))
    other.publish("visits", MAY_1, ids(2))
    other.load(theirs)
    other.publish("orders", MAY_2, ids(3))

    with pytest.raises(PartitaError, match="did not create it"):
        theirs.load(other.catalog)

    assert target.is_current(shelf.catalog)
    assert sql("SELECT orders.id, visits.id FROM orders, visits") == [(1, 2)]


def test_an_overwriting_and_an_appending_target_share_a_schema(shelf, postgres_url):
    shelf.publish("a", MAY_1, ids(1))
    shelf.publish("b", MAY_1, ids(2))
    first = shelf.target(type="postgres", database=postgres_url, tables=("a",))
    shelf.load(first)

    shelf.load(shelf.target(type="postgres", database=postgres_url, tables=("b",), mode="append"))

    assert first.is_current(shelf.catalog)


def test_append_keeps_every_build_once_also_one_that_was_never_loaded(shelf, postgres_url, sql):
    target = shelf.target(type="postgres", database=postgres_url, mode="append")
    first = shelf.publish("t", MAY_1, ids(1))
    shelf.load(target)
    shelf.publish("t", MAY_1, ids(2))
    shelf.publish("t", MAY_1, ids(3))
    shelf.load(target)

    shelf.restore("t", first)
    shelf.load(target)

    assert sql("SELECT id, _run_id FROM t ORDER BY 1") == [(1, "run-1"), (2, "run-2"), (3, "run-3")]
    assert sql("SELECT id FROM t_latest") == [(1,)]


def test_history_that_becomes_text_keeps_every_digit_whatever_the_server_prints(shelf, postgres_url, sql):
    sql(f"ALTER DATABASE {postgres_url.rpartition('/')[2]} SET extra_float_digits = 0")
    target = shelf.target(type="postgres", database=postgres_url, mode="append")
    first = shelf.publish("ratios", MAY_1, "SELECT 1 / 3 AS ratio")
    shelf.load(target)
    shelf.publish("ratios", MAY_1, "SELECT 'a third' AS ratio", "v2")
    shelf.load(target)

    shelf.restore("ratios", first)
    shelf.load(target)

    assert sql("SELECT ratio = 1 / 3::float8 FROM ratios_latest") == [(True,)]


def test_a_table_named_like_the_view_of_another_is_refused_with_a_remedy(shelf, postgres_url):
    target = shelf.target(type="postgres", database=postgres_url, mode="append")
    shelf.publish("orders", MAY_1, ids(1))
    shelf.publish("orders_latest", None, ids(1))

    with pytest.raises(PartitaError, match=r"orders_latest: .* the view of orders"):
        target.load(shelf.catalog)


def test_append_keeps_history_that_the_store_has_lost_even_in_another_type(shelf, postgres_url, sql, target):
    appending = shelf.target(type="postgres", database=postgres_url, mode="append")
    shelf.publish("t", MAY_1, "SELECT 'one' AS id")
    shelf.load(appending)
    shelf.history.clear()
    shelf.publish("t", MAY_1, ids(2))
    sql("DROP VIEW t_latest; DELETE FROM t WHERE false")

    shelf.load(appending)

    assert sql("SELECT id FROM t ORDER BY 1") == [("2",), ("one",)]
    assert sql("SELECT id FROM t_latest WHERE id > 1") == [(2,)]
    with pytest.raises(PartitaError, match="holds the history"):
        target.load(shelf.catalog)


@pytest.mark.parametrize("scheme", ["postgres", "postgresql+psycopg"])
def test_the_url_may_come_from_the_environment_in_any_usual_form(shelf, postgres_url, sql, scheme, monkeypatch):
    monkeypatch.setenv("WAREHOUSE", postgres_url.replace("postgresql", scheme))
    shelf.publish("t", None, ids(1))

    shelf.load(shelf.target(type="postgres", database="${WAREHOUSE}"))

    assert sql("SELECT id FROM t") == [(1,)]


@pytest.mark.parametrize(
    ("url", "kind"),
    [
        ("postgresql://partita:hunter2@127.0.0.1:{closed}/db", TransientError),
        ("postgresql://partita:hunter2@127.0.0.1:{port}/absent", PartitaError),
        ("postgresql://partita:a@hunter2@127.0.0.1:{port}/db", UsageError),
        ("postgresql://partita:hunter2/a@127.0.0.1:{port}/db", UsageError),
        ("postgresql://partita:hunter2%zz@127.0.0.1:{port}/db", UsageError),
        ("mysql://partita:hunter2@127.0.0.1:{port}/db", UsageError),
    ],
)
def test_a_database_out_of_reach_is_reported_without_its_password(shelf, postgres_server, url, kind):
    url = url.format(closed=free_port(), port=postgres_server.rpartition(":")[2])
    target = shelf.target(type="postgres", database=url)

    with pytest.raises(PartitaError) as raised:
        target.load(shelf.catalog)

    assert type(raised.value) is kind
    assert "hunter2" not in str(raised.value)
    assert not target.is_current(shelf.catalog)


@pytest.mark.parametrize("mode", ["overwrite", "append"])
@pytest.mark.parametrize("is_early", [True, False])
def test_tables_load_under_logical_replication(shelf, postgres_url, sql, mode, is_early):
    target = shelf.target(type="postgres", database=postgres_url, mode=mode)
    shelf.keys["people"] = ("id",)
    for number in (1, 2):
        if is_early == (number == 1):
            sql("CREATE PUBLICATION everything FOR ALL TABLES")
        shelf.publish("orders", MAY_1, ids(number))
        shelf.publish("people", None, ids(0, number))

        shelf.load(target)

    suffix = "_latest" if mode == "append" else ""
    assert sql(f"SELECT o.id, p.id FROM orders{suffix} o, people{suffix} p ORDER BY 2") == [(2, 0), (2, 2)]


@pytest.mark.parametrize("value", ["'a' || chr(0)", "['a' || chr(0)]", r"{'k': '\' || chr(0)}"])
@pytest.mark.parametrize("mode", ["overwrite", "append"])
def test_a_nul_stops_the_load_until_it_is_corrected(shelf, postgres_url, sql, value, mode):
    target = shelf.target(type="postgres", database=postgres_url, mode=mode)
    shelf.publish("t", MAY_1, f"SELECT {value} AS note")

    with pytest.raises(PartitaError, match=f"t/{MAY_1}: the column note holds a NUL"):
        target.load(shelf.catalog)

    shelf.publish("t", MAY_1, f"SELECT {value.replace('chr(0)', 'chr(98)')} AS note")
    shelf.load(target)
    assert sql("SELECT count(*) FROM t") == [(1,)]


@pytest.mark.parametrize(("type_", "time"), [("TIMESTAMP_NS", "2025-01-01 10:00:00"), ("TIME_NS", "10:00:00")])
def test_nanoseconds_stop_the_load_and_are_not_rounded(shelf, postgres_url, sql, type_, time):
    target = shelf.target(type="postgres", database=postgres_url)
    shelf.publish("t", MAY_1, f"SELECT 'a' AS note, '{time}.000001000'::{type_} AS seen")
    shelf.load(target)
    shelf.publish("t", MAY_1, f"SELECT 'a' AS note, '{time}.000001900'::{type_} AS seen")

    with pytest.raises(PartitaError, match=f"t/{MAY_1}: the column seen holds a time finer than a microsecond"):
        target.load(shelf.catalog)

    assert sql("SELECT seen::text FROM t") == [(f"{time}.000001",)]


def test_a_users_own_comment_stays_beside_descriptions(shelf, postgres_url):
    target = shelf.target(type="postgres", database=postgres_url)
    shelf.descriptions["t"] = {"": "Ours"}
    shelf.publish("t", None, "SELECT 1 AS id")
    shelf.load(target)
    query(postgres_url, "COMMENT ON COLUMN t.id IS 'Theirs'")
    shelf.descriptions.clear()

    shelf.load(target)

    comments = "SELECT obj_description('t'::regclass), col_description('t'::regclass, 1)"
    assert query(postgres_url, comments) == [(None, "Theirs")]


@pytest.mark.parametrize("written", ["p@ss/w%rd", "p%40ss%2Fw%25rd"], ids=["as it is", "encoded"])
def test_a_variable_may_hold_the_password(shelf, postgres_url, monkeypatch, written):
    passwords, connect = set(), psycopg.connect
    monkeypatch.setattr("psycopg.connect", lambda **keys: passwords.add(keys["password"]) or connect(**keys))
    monkeypatch.setenv("WAREHOUSE_PASSWORD", written)
    shelf.publish("orders", MAY_1, ids(1))

    shelf.load(shelf.target(type="postgres", database=postgres_url.replace("@", ":${WAREHOUSE_PASSWORD}@")))

    assert passwords == {"p@ss/w%rd"}

"""Changes that the cursor of `capture: changes` does not show."""

from contextlib import closing
from datetime import UTC, datetime

import pytest

from partita.sources.database.reader import Reader
from tests.support.project import failed
from tests.support.remote import Feed

COLUMNS = {"id": "int", "tier": "text", "rev": "bigint"}
KEYED = {
    "latest": {"kind": "upsert", "from": "live", "key": "id"},
    "history": {"kind": "scd2", "from": "live", "key": "id", "feed": "changes"},
}
GOLD = "update live set tier = 'gold', rev = 900001 where id = 1"
BACK = "update live set tier = 'red', rev = 1 where id = 1"


class Live:
    def __init__(self, project, database, models=KEYED, **keys):
        self.project, self.database, self.models, self.day = project, database, models, 0
        self.source = {"database": database.url, "table": "live", "capture": "changes", "cursor": "rev"} | keys
        self.declare()
        database.run("create table live (id int, tier text, rev bigint)")
        database.run("insert into live values (1, 'red', 1), (2, 'red', 500000), (3, 'red', 900000)")

    def declare(self, **more):
        self.columns = COLUMNS | more
        sources = {"live": self.source | {"columns": self.columns}}
        self.project.configure(start="2025-05-01", sources=sources, models=self.models)

    def capture(self, script="select 1", days=1):
        """Changes the table, runs so many days later, and gives the ids that the day has then."""
        self.database.run(script)
        self.day += days
        self.project.now = datetime(2025, 5, self.day + 1, 6, tzinfo=UTC)
        outcome = self.project.run()
        assert not outcome["failed"]
        self.warnings = " ".join(outcome["warnings"])
        filed = self.project.query(f"select id from live where _partition = '2025-05-{self.day:02}' order by 1")
        return [id_ for (id_,) in filed]

    def assert_is_mirrored(self):
        listed = ", ".join(self.columns)
        with closing(self.database.connect()) as connection:
            present = connection.execute(f"select {listed} from live order by id").fetchall()
        assert self.project.query(f"select {listed} from latest order by id") == present
        assert self.project.query(f"select {listed} from history where is_current order by id") == present


@pytest.mark.parametrize("days", [1, 0], ids=["a day apart", "on one day"])
@pytest.mark.parametrize(
    "scripts",
    [
        ["insert into live values (4, 'red', 7), (5, 'red', 900001)"],
        ["update live set tier = 'blue', rev = 2 where id = 2; insert into live values (4, 'red', 900001)"],
        ["update live set tier = 'blue', rev = 3 - id where id < 3"],
        [GOLD, BACK, GOLD],
        [GOLD, "update live set tier = 'blue', rev = 2 where id = 1; insert into live values (4, 'red', 900002)"],
        ["update live set tier = 'blue' where id = 1", "update live set tier = 'red' where id = 1"],
    ],
    ids=["late commit", "restart past the top", "restart", "restore", "restore and go on", "no cursor move"],
)
def test_keyed_tables_have_the_present_state(project, database, scripts, days):
    live = Live(project, database)
    live.capture()

    for script in scripts:
        live.capture(script, days)
        live.assert_is_mirrored()

    assert live.capture() == []


@pytest.mark.parametrize("is_declared_first", [True, False])
def test_a_column_that_is_added_and_filled_reaches_keyed_tables(project, database, is_declared_first):
    live = Live(project, database)
    live.capture()
    database.run("alter table live add column city text")
    if not is_declared_first:
        assert live.capture("update live set city = 'Rome' where id < 3") == []
    live.declare(city={"type": "text", "optional": True})
    project.reprocess()

    assert live.capture("update live set city = 'Rome' where id < 3") == [1, 2]
    live.assert_is_mirrored()


def test_a_later_capture_settles_a_tie_on_the_cursor(project, sqlite):
    models = {"latest": KEYED["latest"] | {"order_by": "rev"}, "history": KEYED["history"] | {"effective": "since"}}
    live = Live(project, sqlite, models)
    sqlite.run("alter table live add column since text default '2025-04-01'")
    live.declare(since="date")
    live.capture()

    for tier in ("blue", "red"):
        live.capture(f"update live set tier = '{tier}' where id = 1")
        live.columns = COLUMNS
        live.assert_is_mirrored()


def test_a_value_within_json_is_compared(project, postgres):
    live = Live(project, postgres)
    postgres.run("""alter table live add column details jsonb default '{"size": 1}'""")
    live.declare(size={"type": "int", "path": "details.size"})
    live.capture()

    assert live.capture("""update live set details = '{"size": 2}' where id = 1""") == [1]


def test_an_id_that_is_not_declared_tells_rows_apart(project):
    project.write("shop.py", "def read(day):\n    return [{'id': day.day, 'units': 1, 'batch': 7}]\n")
    feed = Feed(
        project, python="shop:read", capture="changes", cursor="batch", columns={"units": "int", "batch": "int"}
    )

    assert feed.read(feed.one("2025-05-02", previous=feed.one("2025-05-01"))) == [(1, 7)]


def test_the_time_of_reading_is_no_change(project, postgres):
    live = Live(project, postgres, table=None, query="select *, now() as extracted_at from live")
    live.declare(extracted_at="timestamptz")
    live.capture()

    assert live.capture(GOLD) == [1]


@pytest.mark.parametrize("value", ["now()", "clock_timestamp()", "case when id = 4 then clock_timestamp() end"])
def test_a_value_that_differs_in_any_two_scans_hides_no_row(project, postgres, value):
    live = Live(project, postgres, table=None, query=f"select *, {value} as as_of from live")
    live.declare(as_of="timestamptz")
    live.capture()

    assert {1, 4} <= set(live.capture(f"{GOLD}; insert into live values (4, 'red', 900002)"))


def test_a_restore_is_followed_beside_a_row_that_is_there_twice(project, database):
    live = Live(project, database)
    for script in ("insert into live select * from live where id = 2", GOLD, BACK):
        live.capture(script)

    assert project.query("select tier from latest where id = 1") == [("red",)]


def test_a_restore_is_followed_through_a_model_that_renames_the_key(project, database):
    project.write("models/staged.sql", "select id as customer, tier from live")
    models = {"staged": "partitioned", "latest": {"kind": "upsert", "from": "staged", "key": "customer"}}
    live = Live(project, database, models)
    for script in ("select 1", GOLD, BACK):
        live.capture(script)

    assert project.query("select tier from latest where customer = 1") == [("red",)]
    assert "lower rev" in live.warnings


@pytest.mark.parametrize("models", [KEYED, {}], ids=["keyed", "not keyed"])
def test_rows_that_are_deleted_or_come_back_as_they_were_are_not_filed(project, database, models):
    live = Live(project, database, models)
    live.capture()

    assert live.capture("create table aside as select * from live; delete from live where id = 3") == []
    assert live.capture("delete from live") == []
    assert live.capture("insert into live select * from aside; insert into live values (4, 'red', 2)") == [4]
    assert not live.warnings


@pytest.mark.parametrize("keys", [{}, {"key": "id"}], ids=str)
def test_a_corrected_event_fails_until_an_upsert_reads_it(project, database, keys):
    live = Live(project, database, {}, **keys)
    live.capture()
    database.run("update live set tier = 'blue' where id = 1; insert into live values (4, 'red', 2)")

    assert "1 row has changed after being captured, going by id" in failed(project.run())["live/2025-05-01"]

    live.models = KEYED
    live.declare()
    assert live.capture() == [1, 4]
    live.assert_is_mirrored()


def test_an_event_that_gets_the_number_of_a_deleted_one_is_filed_under_a_key_that_tells_them(project, database):
    live = Live(project, database, {}, cursor="id", key=["id", "seen"])
    live.declare(seen="timestamp")
    live.capture("alter table live add column seen text default '2025-05-01 10:00:00'")

    assert live.capture("delete from live; insert into live values (1, 'red', 1, '2025-05-02 10:00:00')") == [1]


@pytest.mark.parametrize("model", ["", "from live qualify row_number() over (partition by id order by rev desc) = 1"])
def test_a_log_of_states_needs_no_upsert(project, database, model):
    if model:
        project.write("models/newest.sql", model)
    live = Live(project, database, {"newest": "full"} if model else {})
    live.capture()

    assert live.capture(GOLD) == live.capture(BACK) == [1]


def test_a_restore_is_followed_beside_a_key_that_has_two_rows(project, database):
    live = Live(project, database)
    for script in ("insert into live values (2, 'blue', 500001)", GOLD, BACK):
        live.capture(script)

    assert project.query("select tier from latest order by id") == [("red",), ("blue",), ("red",)]


def test_events_are_filed_once_beside_an_upsert_of_each_groups_last(project, database):
    live = Live(project, database, {"last": {"kind": "upsert", "from": "live", "key": "tier"}})
    live.capture()

    assert live.capture("insert into live values (4, 'red', 900002)") == [4]
    assert live.capture("insert into live values (5, 'red', 900001)", days=0) == [4, 5]
    assert live.capture("delete from live where id in (4, 5)") == []


@pytest.fixture
def sent(monkeypatch):
    """The number of whole rows in each answer."""
    counts, read = [], Reader.read

    def counted(reader, *arguments):
        rows = read(reader, *arguments)
        counts.extend(rows.sums()[:1] if "tier" in rows.names else [])
        return rows

    monkeypatch.setattr(Reader, "read", counted)
    return counts


def test_postgres_sends_only_the_rows_that_changed(project, postgres, sent):
    live = Live(project, postgres)
    live.capture("insert into live select n, 'red', n from generate_series(4, 100) n")

    live.capture(f"{GOLD}; delete from live where id = 50; update live set tier = 'blue' where id = 7")
    live.capture(days=0)
    live.capture()
    live.capture("insert into live values (101, 'red', 3)")

    assert sum(sent) == 100 + 3


def test_postgres_does_not_send_the_table_for_a_row_that_changes_between_its_scans(
    project, postgres, sent, monkeypatch
):
    live, read = Live(project, postgres), Reader.read
    live.capture()

    def busy(reader, *arguments):
        postgres.run("update live set rev = rev + 1 where id = 1")
        return read(reader, *arguments)

    monkeypatch.setattr(Reader, "read", busy)

    assert (live.capture(), sent) == ([1], [3, 1])


def test_postgres_does_not_send_the_table_for_a_row_that_is_refused(project, postgres, sent):
    project.write("models/tiers.sql", "select tier, count(*) as n from live group by tier")
    live = Live(project, postgres, {"tiers": "full"})
    live.capture("insert into live select n, 'red', n from generate_series(4, 100) n")
    postgres.run("update live set tier = 'blue' where id = 7")

    assert failed(project.run())
    assert live.capture("update live set tier = 'red'; insert into live values (101, 'red', 3)") == [101]
    assert sent == [100, 1, 1]

import io
import threading

import pytest
from alembic import command
from alembic.script import ScriptDirectory
from sqlalchemy import select, text, update

from partita.core.errors import PartitaError, UsageError
from partita.core.location import Location
from partita.core.observer import Observer
from partita.registry import rows
from partita.registry.migrate import REVISION, REVISION_TABLE, alembic_config
from partita.registry.reader import open_registry
from partita.registry.tables import Row
from partita.workspace.workspace import open_for_writing
from tests.support.project import failed
from tests.support.shelf import query
from tests.support.shop import MAY_1, MAY_2, NOT_NEGATIVE, Shop, WatchedSteps


@pytest.fixture(params=["sqlite", "postgresql"])
def shop(request, tmp_path, monkeypatch):
    if request.param == "postgresql":
        monkeypatch.setenv("PARTITA_REGISTRY_URL", request.getfixturevalue("postgres_url"))
    return Shop(tmp_path / "shop")


def execute(shop, statement):
    with shop.open() as workspace, workspace.registry.database.writing() as connection:
        result = connection.execute(statement)
        return result.all() if result.returns_rows else None


def test_the_migrations_agree_with_the_models(shop):
    with shop.open() as workspace, workspace.registry.database.writing() as connection:
        connection.execute(text("CREATE TABLE of_another_program (id integer)"))
        config = alembic_config(connection)
        config.stdout = io.StringIO()
        command.check(config)
        Row.metadata.drop_all(connection)
        connection.execute(text(f"DROP TABLE {REVISION_TABLE}"))

        command.upgrade(config, "head")
        command.check(config)

        assert ScriptDirectory.from_config(config).get_current_head() == REVISION


def test_a_registry_of_a_later_release_is_refused(shop):
    execute(shop, text(f"UPDATE {REVISION_TABLE} SET version_num = '9999'"))

    with pytest.raises(UsageError, match="Upgrade partita"):
        shop.status()


def test_it_records_which_version_wrote_which_partition_from_what(shop):
    shop.expect("lines", NOT_NEGATIVE)
    shop.run()
    shop.fix_refunds()
    fix = shop.reprocess()["run_id"]
    shop.rollback()
    build, read = rows.BUILD.c, rows.BUILD_INPUT.c

    versions = execute(
        shop, select(rows.VERSION.c.label, rows.VERSION.c.code).where(rows.VERSION.c.table_name == "lines")
    )
    fixed = select(build.id).where(build.run_id == fix, build.table_name == "lines", build.rows_dropped == 1)
    inputs = execute(shop, select(read.table_name, read.role, read.rows).where(read.build_id.in_(fixed)))

    assert [(label, "refunded" in code) for label, code in sorted(versions)] == [("v1", False), ("v2", True)]
    assert sorted(inputs) == [("orders", "same_day", 2), ("rates", "whole", 1)]
    assert sorted({number for (number,) in execute(shop, select(rows.PUBLICATION.c.number))}) == [1, 2, 3]
    assert (shop.total(), sum(shop.revenues(as_of=fix))) == (45, 40)


def test_a_library_that_hashes_differently_makes_nothing_stale(shop):
    shop.run()

    execute(shop, update(rows.VERSION).values(digest="as an older library hashed it"))

    assert shop.unsettled() == {}


def test_pipelines_that_share_it_do_not_see_or_wait_for_each_other(shop, tmp_path, monkeypatch):
    with shop.open() as workspace:
        monkeypatch.setenv("PARTITA_REGISTRY_URL", workspace.registry.database.url.render_as_string())
    other = Shop(tmp_path / "other")
    other.configure(name="other")
    other.deliver(MAY_1, "1,1000,paid")
    shop.expect("lines", NOT_NEGATIVE)

    shop.run(steps=WatchedSteps(before_gate=lambda table: other.run()))

    assert (shop.total(), other.total()) == (45, 1035)
    other.rollback()
    assert shop.unsettled() == {}


def test_a_second_writer_waits_and_is_told_for_whom_while_readers_go_on(shop):
    holders, told = [], threading.Event()

    class Waiter(Observer):
        def waiting(self, holder):
            holders.append(holder)
            told.set()

    second = threading.Thread(target=shop.run, kwargs={"observer": Waiter()})
    with open_for_writing(shop.location, "a slow backfill"):
        second.start()
        assert told.wait(60)
        assert shop.states()[f"orders/{MAY_1}"] == "missing"
        shop.deliver(MAY_1, "1,11,paid")
    second.join()

    assert holders[0].startswith("a slow backfill (process ")
    assert shop.total() == 46


@pytest.mark.parametrize("change", [{"writer": "a successor"}, {"number": 7}])
def test_a_writer_that_has_been_overtaken_cannot_publish(shop, change):
    shop.expect("total", {"type": "expect_table_row_count_to_equal", "kwargs": {"value": 1}})
    overtake = WatchedSteps(before_gate=lambda table: execute(shop, update(rows.PIPELINE).values(change)))

    with pytest.raises(PartitaError, match="another"):
        shop.run(steps=overtake)

    assert execute(shop, select(rows.PUBLICATION.c.id)) == []


def test_an_error_that_quotes_a_nul_is_kept(shop):
    shop.write("models/total.sql", "select error('bad' || chr(0) || 'value') as revenue from daily")

    assert "total" in failed(shop.run(MAY_2))
    assert "bad" in shop.status()["total"]["detail"]


def test_a_retried_flow_run_that_published_twice_is_rolled_back_whole(shop):
    shop.run()
    for amount in (11, 12):
        shop.deliver(MAY_1, f"1,{amount},paid")
        shop.run(run_id="retried")

    shop.rollback("retried")

    assert shop.total() == 45


def test_an_unreachable_registry_is_explained_without_its_password(tmp_path, monkeypatch, postgres_server):
    monkeypatch.setenv("PARTITA_REGISTRY_URL", postgres_server.replace("partita@", "nobody:hunter2secret@") + "/absent")

    with (
        pytest.raises(PartitaError, match="registry cannot be used") as caught,
        open_registry(Location(tmp_path), "shop"),
    ):
        pass

    assert "hunter2secret" not in str(caught.value)


def database_in(encoding, postgres_server, postgres_url):
    name = postgres_url.rpartition("/")[2]
    query(f"{postgres_server}/postgres", f"DROP DATABASE {name}")
    query(f"{postgres_server}/postgres", f"CREATE DATABASE {name} ENCODING {encoding} TEMPLATE template0")
    return postgres_url


def test_a_registry_works_in_a_database_with_no_encoding(tmp_path, monkeypatch, postgres_server, postgres_url):
    monkeypatch.setenv("PARTITA_REGISTRY_URL", database_in("SQL_ASCII", postgres_server, postgres_url))
    shop = Shop(tmp_path / "shop")
    shop.write("models/total.sql", "select error('€ 😀') as revenue from daily")

    shop.run()

    assert "€ 😀" in shop.status()["total"]["detail"]


def test_no_registry_is_created_where_some_text_cannot_be_stored(tmp_path, monkeypatch, postgres_server, postgres_url):
    monkeypatch.setenv("PARTITA_REGISTRY_URL", database_in("LATIN1", postgres_server, postgres_url))

    with pytest.raises(UsageError, match=r"(?s)LATIN1.*UTF8"):
        Shop(tmp_path / "shop").run()


def test_a_users_table_in_the_way_is_named_and_the_advice_works(tmp_path, monkeypatch, postgres_url):
    query(postgres_url, "CREATE TABLE delivery AS SELECT 7 AS id")
    monkeypatch.setenv("PARTITA_REGISTRY_URL", postgres_url)
    shop = Shop(tmp_path / "shop")

    with pytest.raises(UsageError, match=r"(?s)delivery.*options=-csearch_path=registry"):
        shop.run()

    query(postgres_url, "CREATE SCHEMA registry")
    monkeypatch.setenv("PARTITA_REGISTRY_URL", f"{postgres_url}?options=-csearch_path=registry")
    shop.run()
    assert (shop.total(), query(postgres_url, "TABLE delivery")) == (45, [(7,)])

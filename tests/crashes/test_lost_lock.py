"""A writer whose PostgreSQL connection ends loses the lock without knowing it, and another overtakes it."""

import shutil

import psycopg
import pytest

from tests.support.project import Project


@pytest.fixture
def registry_url(database, monkeypatch):
    monkeypatch.setenv("PARTITA_REGISTRY_URL", url := database())
    return url


@pytest.fixture
def cut_off(registry_url):
    def end_the_lock_holders_connection():
        with psycopg.connect(registry_url, autocommit=True) as connection:
            ended = connection.execute(
                "SELECT pg_terminate_backend(pid, 60000) FROM pg_locks JOIN pg_database d ON d.oid = database "
                "WHERE locktype = 'advisory' AND datname = current_database() GROUP BY pid"
            )
            assert ended.fetchall() == [(True,)]

    return end_the_lock_holders_connection


def stopped_correction(books, *stop_at):
    books.run()
    books.deliver()
    return books.start("run", stop_at=stop_at).stopped()


def hide_the_lock_file(store):
    """Machines that share a store on S3 have no file in common to lock."""
    (store / "test/writer.lock").unlink()


def on_another_machine(books):
    """A folder of its own, with the same registry, store and targets."""
    other = Project(books.folder.with_name("other"))
    shutil.copytree(books.folder, other.folder, ignore=shutil.ignore_patterns(".partita"), dirs_exist_ok=True)
    return other


@pytest.mark.parametrize(
    "stop_at",
    [["rename .*/raw/"], ["rename .*/builds/orders/"], ["registry INSERT INTO head", "commit"]],
    ids=["fetching", "building", "publishing"],
)
def test_an_overtaken_writer_cannot_put_its_older_delivery_over_the_newer(new_books, cut_off, stop_at):
    books = new_books()
    first = stopped_correction(books, *stop_at)
    cut_off()
    books.deliver()
    books.run()

    [error] = first.resume().finish().errors

    assert "the command again" in error
    assert books.run_statuses()[first.run_id] == "crashed"
    assert set(books.states().values()) == {"current"}
    books.assert_everywhere(books.right_state())


def test_a_writer_cut_off_as_it_loads_finishes_if_nobody_overtakes_it(new_books, cut_off):
    books = new_books("parquet", "duckdb")
    first = stopped_correction(books, "load parquet")
    cut_off()

    first.resume().succeed()

    assert books.run_statuses()[first.run_id] == "completed"
    books.assert_everywhere(books.right_state())


@pytest.mark.parametrize(("target", "file"), [("duckdb", "views.duckdb"), ("parquet", "data.parquet")])
def test_a_successor_that_shares_the_stores_folder_lets_the_load_end_first(new_books, cut_off, target, file):
    books = new_books(target)
    first = stopped_correction(books, f"rename .*/{file}")
    cut_off()
    books.deliver()
    second = books.start("run")
    second.waiting()

    first.resume().succeed()
    second.succeed()

    assert set(books.run_statuses().values()) == {"completed"}
    books.assert_everywhere(books.right_state())


def test_a_load_that_lands_after_its_successors_is_put_right(new_books, cut_off, monkeypatch, tmp_path):
    monkeypatch.setenv("PARTITA_STORE", str(tmp_path / "store"))
    books = new_books("postgres")
    first = stopped_correction(books, "load postgres")
    cut_off()
    hide_the_lock_file(tmp_path / "store")
    books.deliver()
    assert on_another_machine(books).run()["failed"] == []

    first.resume().succeed()

    books.assert_everywhere(books.right_state())


def test_an_overtaken_gc_does_not_free_what_its_successor_has_published_again(
    new_books, cut_off, monkeypatch, tmp_path
):
    monkeypatch.setenv("PARTITA_STORE", str(tmp_path / "store"))
    books = new_books("postgres")
    first = books.right_state()
    other = on_another_machine(books)
    books.run()
    books.deliver()
    books.run()
    Project(tmp_path).write(f"store/test/builds/an_orphan/whole-{64 * '0'}.parquet", "the first to go")
    gc = books.start("gc", stop_at=["remove .*/builds/an_orphan/"]).stopped()
    cut_off()
    hide_the_lock_file(tmp_path / "store")
    assert other.run()["failed"] == []

    [error] = gc.resume().finish().errors

    assert "the command again" in error
    books.assert_everywhere(first)


def test_the_server_neither_drops_an_idle_writer_nor_waits_hours_for_a_dead_one(new_books, registry_url):
    with psycopg.connect(registry_url, autocommit=True) as connection:
        connection.execute(f"ALTER DATABASE {connection.info.dbname} SET idle_session_timeout = '1min'")

    with new_books().open() as workspace, workspace.registry.database.reading() as connection:
        shown = [
            connection.exec_driver_sql(f"SHOW {name}").scalar()
            for name in ("idle_session_timeout", "tcp_keepalives_idle")
        ]

    assert shown == ["0", "30"]

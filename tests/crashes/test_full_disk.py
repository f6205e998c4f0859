import pytest

from tests.crashes.disks import SizeLimit, Tmpfs, small_disk
from tests.crashes.trials import Trial


@pytest.fixture
def disk(tmp_path):
    with small_disk(tmp_path / "disk") as disk:
        yield disk


def run_out_of_space(books, disk, stop_at, command="backfill"):
    """Returns the errors, once the next run has recovered."""
    books.run()
    trial = Trial(books, command)
    process = trial.start(stop_at).stopped()
    disk.fill(process)
    errors = process.resume().finish().errors
    disk.free()
    # A backfill that fails in part publishes the rest.
    trial.recover_from(process, at_once=command != "backfill")
    assert errors
    assert all("space" in error and "Traceback" not in error for error in errors), errors
    return errors


@pytest.mark.parametrize("stage", ["fetch orders", "build orders", "build lines", "build latest"])
def test_a_full_store_fails_the_run_clearly_and_the_next_recovers(new_books, disk, monkeypatch, stage):
    monkeypatch.setenv("PARTITA_STORE", str(disk.folder))

    run_out_of_space(new_books(), disk, [stage])


@pytest.mark.parametrize("stage", ["start", "publish"])
def test_a_full_registry_publishes_nothing_and_the_next_run_recovers(new_books, disk, monkeypatch, stage):
    monkeypatch.setenv("PARTITA_REGISTRY_URL", f"sqlite:///{disk.folder}/registry.db")

    [error] = run_out_of_space(new_books(), disk, [stage])

    assert "the registry cannot be used" in error


@pytest.mark.parametrize(("target", "folder"), [("duckdb", "warehouse"), ("parquet", "out")])
def test_a_full_target_keeps_its_old_rows_and_the_next_run_loads_it(new_books, disk, target, folder):
    books = new_books(target)
    (books.folder / folder).symlink_to(disk.folder)

    [error] = run_out_of_space(books, disk, [f"load {target}"])

    # A limit on size stops the registry's writes too, and that is the error which the run ends with.
    expected = "cannot load the target" if isinstance(disk, Tmpfs) else "the registry cannot be used"
    assert expected in error


@pytest.mark.parametrize(("command", "stage"), [("reprocess", "build lines"), ("backfill", "load duckdb")])
def test_one_full_disk_under_everything_loses_nothing(new_books, disk, command, stage):
    run_out_of_space(new_books(folder=disk.folder / "books"), disk, [stage], command)


def test_a_limit_on_the_size_of_files_is_met_like_a_full_disk(new_books, tmp_path):
    run_out_of_space(new_books(), SizeLimit(tmp_path), ["build orders"])

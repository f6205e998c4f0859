from contextlib import nullcontext

import pytest

from partita import Pipeline
from partita.core.changeset import Changeset
from partita.core.errors import PartitaError, UsageError
from partita.core.snapshot import UNPUBLISHED
from partita.maintenance.gc import collect
from partita.workspace.workspace import open_for_writing
from tests.support.project import Project, as_period, failed
from tests.support.shop import MAY_1, MAY_2, MAY_3, MAY_4, on


@pytest.fixture
def closed(shop):
    """Closed through 2 May, after which 1 May was corrected from 10 to 11."""
    assert shop.close(MAY_2)["partitions"] == 6
    shop.deliver(MAY_1, "1,11,paid")
    return shop


def test_a_late_correction_waits_while_open_days_go_on(closed):
    outcome = closed.gain_a_day()

    assert (outcome["failed"], closed.revenues(), closed.total()) == ([], [10, 15, 10, 27], 62)
    assert [warning.split(":")[0] for warning in outcome["warnings"]] == [f"orders {MAY_1}"]
    assert {name: row["reason"] for name, row in closed.status().items() if row["state"] != "current"} == {
        **dict.fromkeys(on(MAY_1, "orders", "lines", "daily"), "source"),
        **dict.fromkeys(on(MAY_2, "orders", "lines", "daily")),
    }
    assert closed.states()[f"daily/{MAY_1}"] == "closed"


def test_no_command_moves_closed_rows(closed):
    closed.edit("models/lines.sql", "amount * rate", "amount * rate * 2")

    closed.run(MAY_1)
    closed.backfill(MAY_1, MAY_3)
    closed.reprocess(select=("orders+",), full_refresh=True)
    collect(closed.location, keep_days=0)

    assert (closed.revenues(), closed.total()) == ([10, 15, 20], 45)


def test_a_rollback_that_would_move_them_is_refused(closed):
    with pytest.raises(PartitaError, match=f"closed periods: orders {MAY_1}..05-02"):
        closed.rollback()

    assert closed.revenues() == [10, 15, 10]


def test_the_publishing_transaction_itself_refuses(closed):
    with open_for_writing(closed.location, "a faulty writer") as (workspace, writer):
        snapshot = workspace.registry.snapshot(workspace.pipeline.tables)

        with pytest.raises(PartitaError, match="closed periods"):
            writer.commit(Changeset.of("daily", heads={as_period(MAY_2): UNPUBLISHED}), snapshot)

    assert closed.revenues() == [10, 15, 10]


def test_a_branch_shows_what_is_waiting_and_restating_needs_a_reason(closed, monkeypatch):
    monkeypatch.setenv("PARTITA_USER", "controller")
    closed.run()
    closed.on("late").reprocess()
    assert closed.on("late").revenues() == [11, 15, 10]

    assert "--restate-closed" in failed(closed.publish("late"))[f"daily/{MAY_1}"]
    with pytest.raises(UsageError, match="reason"):
        closed.publish("late", restate_closed=True)
    assert closed.revenues() == [10, 15, 10]

    closed.publish("late", restate_closed=True, reason="agreed with audit")
    closed.reopen(MAY_2)
    assert (closed.revenues(), closed.states()[f"daily/{MAY_1}"]) == ([11, 15, 10], "closed")
    reopened, restated, _ = Pipeline(closed.folder).history()["closures"]
    assert [(each["action"], each["day"], each["user"], each["reason"]) for each in (reopened, restated)] == [
        ("reopen", MAY_2, "controller", "an audit"),
        ("restate", MAY_1, "controller", "agreed with audit"),
    ]


def test_new_code_that_leaves_closed_rows_as_they_are_needs_no_restating(shop):
    shop.close(MAY_1)
    shop.fix_refunds()
    shop.on("fix").reprocess()

    assert shop.publish("fix")["failed"] == []
    assert shop.revenues() == [10, 10, 10]


def test_reopening_lets_the_next_run_publish_the_correction(closed):
    closed.run()
    closed.reopen(MAY_1)

    closed.run()

    assert (closed.revenues(), closed.unsettled()) == ([11, 15, 10], {})


def test_a_selected_table_is_closed_with_its_inputs(shop):
    assert shop.close(MAY_1, select=["lines"])["tables"] == ["orders", "lines"]


def test_a_day_with_nothing_published_must_be_skipped_before_it_is_closed(shop):
    shop.configure(end=MAY_4)
    shop.run()
    with pytest.raises(PartitaError, match=f"nothing published: orders {MAY_4}"):
        shop.close(MAY_4)

    shop.skip("orders", MAY_4)
    shop.close(MAY_4)
    shop.deliver(MAY_4, "1,20,paid")

    assert (shop.run()["failed"], shop.total(), shop.status()[f"orders/{MAY_4}"]["reason"]) == ([], 35, "source")


@pytest.mark.parametrize("table", ["orders", "latest"])
def test_a_row_that_leaves_a_closed_day_counts_once_and_restating_moves_it(project, table):
    source = {"path": "orders.csv", "date_column": "day", "columns": {"id": "int", "day": "date", "due": "date"}}
    latest = {"kind": "upsert", "from": "orders", "key": "id", "date_column": "due"}
    project.configure(start=MAY_1, end=MAY_2, sources={"orders": source}, models={"latest": latest})
    staying, moving = f"id,day,due\n1,{MAY_1},{MAY_1}\n2,{MAY_2},{MAY_2}\n", f"3,{MAY_1},{MAY_1}\n"
    project.write("orders.csv", staying + moving)
    project.run()
    project.close(MAY_1)
    moved = f"3,{MAY_2},{MAY_1}\n" if table == "orders" else f"{moving}3,{MAY_2},{MAY_2}\n"
    project.write("orders.csv", staying + moved)
    days = f"select _partition::text from {table} where id = 3"

    assert "--restate-closed" in failed(project.run())[f"{table}/{MAY_2}"]
    assert project.query(days) == [(MAY_1,)]

    project.on("late").reprocess()
    project.publish("late", restate_closed=True, reason="agreed")
    assert (project.query(days), project.states()[f"{table}/{MAY_2}"]) == ([(MAY_2,)], "current")


def rename_daily(shop):
    (shop.folder / "models/daily.sql").rename(shop.folder / "models/by_day.sql")
    shop.edit("pipeline.yaml", "daily:", "by_day:")
    shop.edit("models/total.sql", "daily", "by_day")


def test_a_closed_table_outlasts_a_folder_that_lacks_it(closed):
    rename_daily(closed)

    outcome = closed.gain_a_day()

    assert closed.revenues() == [10, 15, 10, 27]
    assert any(each.startswith("daily:") and "--restate-closed" in each for each in outcome["warnings"])


def test_removing_a_closed_table_is_a_restatement(closed):
    rename_daily(closed)
    closed.on("rename").reprocess(start=MAY_2)

    assert "removes its table" in failed(closed.publish("rename"))[f"daily/{MAY_1}"]
    assert closed.revenues() == [10, 15, 10]

    assert closed.publish("rename", restate_closed=True, reason="renamed")["failed"] == []
    assert f"daily/{MAY_1}" not in closed.states()
    newest = Pipeline(closed.folder).history()["closures"][0]
    assert (newest["action"], newest["day"], newest["reason"]) == ("restate", MAY_2, "renamed")


def test_a_new_name_for_the_pipeline_does_not_lift_the_close(closed):
    name = closed.run()["pipeline"]
    closed.configure(name="books")
    with pytest.raises(PartitaError, match=f"named {name}, and has closed periods: .*orders {MAY_1}..05-02"):
        closed.run()

    closed.configure(name=name)
    closed.reopen(MAY_1)
    closed.configure(name="books")
    assert (closed.run()["failed"], closed.revenues()) == ([], [11, 15, 10])


@pytest.mark.parametrize("is_renamed", [True, False])
def test_a_shared_registry_tells_a_new_name_from_another_pipeline(tmp_path, monkeypatch, is_renamed):
    monkeypatch.setenv("PARTITA_REGISTRY_URL", f"sqlite:///{tmp_path}/registry.db")
    first, second = Project(tmp_path / "first"), Project(tmp_path / "second")
    for each in first, second:
        each.configure(start=MAY_1, end=MAY_1, sources={"paid": {"path": "{date}.csv", "columns": {"n": "int"}}})
        each.write(f"{MAY_1}.csv", "n\n1\n")
    first.run()
    first.close(MAY_1)
    books = first if is_renamed else second
    books.configure(name="books")

    with pytest.raises(PartitaError, match="named test, and has closed periods") if is_renamed else nullcontext():
        assert books.run()["failed"] == []


def test_a_day_is_not_closed_while_it_is_behind_what_it_reads(shop):
    shop.run()
    shop.deliver(MAY_1, "1,11,paid")
    shop.run(select=("orders",))

    with pytest.raises(PartitaError, match=f"behind what they read: lines {MAY_1}\n"):
        shop.close(MAY_2)

    shop.run()
    shop.close(MAY_2)
    assert shop.revenues()[0] == 11


def test_rows_are_closed_only_once_they_have_passed_or_been_accepted(shop):
    shop.write(
        "expectations/daily.yaml",
        "expectations: [{type: expect_column_values_to_be_between, kwargs: {column: revenue, max_value: 12}}]",
    )
    with pytest.raises(PartitaError, match=f"have not passed their checks: daily {MAY_1}..05-02"):
        shop.close(MAY_2)
    shop.run()
    with pytest.raises(PartitaError, match=f"have not passed their checks: daily {MAY_2}"):
        shop.close(MAY_2)

    shop.accept("daily", MAY_2)
    shop.run()
    assert shop.close(MAY_2)["partitions"] == 6


@pytest.mark.parametrize("files", ["builds/*/*", "raw/*/*"])
def test_a_full_refresh_repairs_closed_files(shop, files):
    # Rebuilding it would come upon the damage.
    (shop.folder / "models/total.sql").unlink()
    shop.close(MAY_3)
    for path in (shop.folder / ".partita/store").glob(files):
        path.unlink()

    assert shop.reprocess(full_refresh=True)["failed"] == []
    assert (Pipeline(shop.folder).verify()["passed"], shop.revenues()) == (True, [10, 15, 10])


def test_a_full_refresh_names_the_closed_files_that_it_cannot_repair(closed):
    closed.run()
    next((closed.folder / ".partita/store/builds/orders").glob(f"{MAY_1}*")).unlink()

    warnings = closed.reprocess(full_refresh=True)["warnings"]

    assert any(each.startswith(f"orders {MAY_1}: closed and damaged") for each in warnings)


def test_accepting_a_loss_says_that_the_close_holds_it_back(closed):
    closed.remove(MAY_2)

    assert "--restate-closed" in closed.accept("orders", MAY_2)


def test_a_day_that_has_failed_on_a_published_correction_is_not_closed_until_it_is_settled(shop):
    shop.write(
        "expectations/daily.yaml",
        "expectations: [{type: expect_column_values_to_be_between, kwargs: {column: revenue, max_value: 20}}]",
    )
    shop.deliver(MAY_1, "1,99,paid")
    assert list(failed(shop.run())) == [f"daily/{MAY_1}"]

    with pytest.raises(PartitaError, match=f"behind what they read: daily {MAY_1}\n"):
        shop.close(MAY_2)

    shop.accept("daily", MAY_1)
    shop.run()
    assert shop.close(MAY_2)["warnings"] == []
    assert shop.revenues()[0] == 99


def test_a_close_names_the_changes_that_it_shuts_out(shop):
    shop.deliver(MAY_1, "1,11,paid")
    shop.write("models/daily.sql", f"select * from ({(shop.folder / 'models/daily.sql').read_text()}) limit 0")

    correction, code = shop.close(MAY_2)["warnings"]

    assert correction.startswith(f"orders {MAY_1}: closed without a correction")
    assert code.startswith(f"daily {MAY_1}..05-02: closed with the rows of older code")
    assert f"daily {MAY_1}..05-02: closed, so not restated" in "".join(shop.reprocess()["warnings"])
    assert shop.close(MAY_3)["warnings"] == []


def test_a_type_that_clashes_with_closed_days_names_the_branch_that_restates_them(shop):
    shop.close(MAY_2)
    shop.edit("models/daily.sql", "sum(amount)", "sum(amount)::decimal(38, 4)")

    for outcome in shop.gain_a_day(), shop.reprocess():
        [error] = set(failed(outcome).values())
        assert "`partita reprocess --branch NAME`" in error and "--restate-closed" in error

    assert failed(shop.on("wider").reprocess()) == {}
    assert failed(shop.publish("wider", restate_closed=True, reason="more places")) == {}
    assert shop.revenues() == [10, 15, 10, 27]


@pytest.mark.parametrize("is_let_in", [False, True])
def test_a_close_names_held_days_once_their_code_is_no_longer_the_published_one(shop, is_let_in):
    shop.edit("models/lines.sql", "amount * rate", "amount * rate * 2")
    shop.reprocess()
    shop.rollback()
    if is_let_in:
        shop.reprocess(select=("lines+",), start=MAY_2)

    warnings = [each.split(".")[0] for each in shop.close(MAY_2)["warnings"]]

    assert warnings == [f"lines {MAY_1}: closed with the rows of older code"] * is_let_in

import os
import threading
from datetime import UTC, datetime, timedelta

import duckdb
import pytest

from partita import Pipeline
from partita.core.errors import PartitaError, UsageError
from partita.maintenance.gc import collect
from partita.registry.history import read_history
from partita.reports.outcome import closing_lines
from tests.support.project import failed, published
from tests.support.shop import MAY_1, MAY_2, MAY_3, MAY_4, NOT_NEGATIVE, WatchedSteps, on


def stored_files(shop):
    return {path for area in ("raw", "builds") for path in shop.folder.glob(f".partita/store/{area}/*/*")}


def decisions(shop):
    with shop.open() as workspace:
        return read_history(workspace.registry)["decisions"]


def in_views(file, sql="select revenue from daily order by day"):
    with duckdb.connect(file, read_only=True) as db:
        return [value for (value,) in db.sql(sql).fetchall()]


def test_a_second_checkout_builds_a_fix_and_main_does_not_see_it(shop, checkout):
    colleague = checkout()
    colleague.fix_refunds()

    outcome = colleague.on("fix/refunds").reprocess()

    assert (outcome["branch"], outcome["published"], outcome["failed"]) == ("fix/refunds", [], [])
    assert [(each["table"], each["partition"]) for each in outcome["diff"]] == [
        *(("lines", MAY_2), ("daily", MAY_2), ("total", None))
    ]
    assert colleague.on("fix/refunds").revenues() == shop.on("fix/refunds").revenues() == [10, 10, 10]
    assert in_views(colleague.folder / "warehouse.fix+refunds.duckdb") == [10, 10, 10]
    assert colleague.on("fix/refunds").unsettled() == shop.on("fix/refunds").unsettled() == shop.unsettled() == {}
    assert shop.revenues() == in_views(shop.folder / "warehouse.duckdb") == [10, 15, 10]


def test_a_branch_with_no_change_writes_no_data_file(shop):
    before = stored_files(shop)

    assert shop.on("empty").reprocess()["diff"] == []

    assert stored_files(shop) == before
    assert shop.on("empty").revenues() == [10, 15, 10]


def test_publish_rebuilds_nothing_that_was_reviewed_and_builds_the_day_that_main_gained(shop, checkout):
    colleague = checkout()
    colleague.fix_refunds()
    colleague.on("fix").reprocess()
    shop.gain_a_day()
    steps = WatchedSteps()

    outcome = shop.publish("fix", steps=steps)

    assert steps.built == [*on(MAY_4, "lines", "daily"), "total/None"]
    assert published(outcome) == sorted([*on(MAY_2, "lines", "daily"), *on(MAY_4, "lines", "daily"), "total"])
    assert shop.revenues() == in_views(shop.folder / "warehouse.duckdb") == [10, 10, 10, 20]
    assert (shop.total(), shop.unsettled()) == (50, {})
    with pytest.raises(UsageError, match=f"has been published\n.*{outcome['run_id']}"):
        shop.publish("fix")


def test_publishing_from_the_second_checkout_loads_productions_targets(shop, checkout):
    colleague = checkout()
    colleague.fix_refunds()
    colleague.on("fix").reprocess()

    assert colleague.publish("fix")["failed"] == []

    assert in_views(shop.folder / "warehouse.duckdb") == [10, 10, 10]
    assert not (colleague.folder / "warehouse.duckdb").exists()


def test_a_reviewed_day_that_main_has_corrected_is_refused_until_it_is_reviewed_again(shop, checkout):
    colleague = checkout()
    colleague.fix_refunds()
    colleague.on("fix").reprocess()
    shop.deliver(MAY_1, "1,11,paid", "2,3,refunded")
    shop.run()

    errors = failed(shop.publish("fix"))

    assert "come out differently" in errors[f"daily/{MAY_1}" if f"daily/{MAY_1}" in errors else f"lines/{MAY_1}"]
    assert (shop.revenues(), shop.unsettled()) == ([14, 15, 10], {})
    colleague.on("fix").reprocess()
    assert shop.publish("fix")["failed"] == []
    assert shop.revenues() == [11, 10, 10]


def test_a_gained_day_that_fails_the_branchs_checks_publishes_nothing(shop, checkout):
    colleague = checkout()
    colleague.edit("models/lines.sql", "amount * rate", "(15 - amount) * rate")
    colleague.expect("lines", NOT_NEGATIVE)
    assert colleague.on("fix").reprocess()["failed"] == []
    shop.gain_a_day()

    outcome = shop.publish("fix")

    assert list(failed(outcome)) == [f"lines/{MAY_4}"]
    assert (shop.revenues(), shop.unsettled()) == ([10, 15, 10, 27], {})
    assert outcome["warnings"] == []
    assert "`partita reprocess --branch fix`" in outcome["notes"][-1]


def test_a_publish_does_not_claim_to_have_rebuilt_what_it_reused(shop):
    shop.fix_refunds()
    shop.on("fix").reprocess()

    outcome = shop.publish("fix")

    assert f"({outcome['verified']} verified to have the same rows)" in next(closing_lines(outcome))


def test_a_branch_with_a_failed_partition_is_published_only_once_that_is_accepted(shop):
    shop.edit("models/lines.sql", "amount * rate", "(amount - 6) * rate")
    shop.expect("lines", NOT_NEGATIVE)
    branch = shop.on("fix")
    assert list(failed(branch.reprocess())) == [f"lines/{MAY_2}"]

    with pytest.raises(PartitaError, match=f"failed partitions: lines {MAY_2}"):
        shop.publish("fix")

    branch.accept("lines", MAY_2)
    assert branch.reprocess()["failed"] == shop.publish("fix")["failed"] == []
    assert shop.revenues() == [4, 3, 4]


def test_an_accept_on_a_branch_lets_nothing_through_on_main_until_it_is_published(shop):
    shop.expect("lines", NOT_NEGATIVE)
    shop.run()
    before = shop.revenues()
    shop.deliver(MAY_2, "1,-500,paid")
    shop.run()
    for name in "dropped", "kept":
        branch = shop.on(name)
        with pytest.raises(PartitaError, match=f"no branch.*{name}"):
            branch.accept("lines", MAY_2)
        branch.reprocess()
        branch.accept("lines", MAY_2)
        branch.reprocess()
        assert branch.revenues()[1] == -500

        shop.run()
        assert (shop.revenues(), decisions(shop)) == (before, [])

    shop.publish("kept")

    assert (failed(shop.run()), shop.revenues()[1]) == ({}, -500)
    assert len(decisions(shop)) == 1


def test_two_branches_that_edit_one_model_cannot_undo_each_other(shop, checkout):
    one, other = checkout("one"), checkout("other")
    one.fix_refunds()
    other.edit("models/lines.sql", "amount * rate", "amount * rate * 1")
    one.on("one").reprocess()
    other.on("other").reprocess()
    shop.publish("one")

    with pytest.raises(PartitaError, match="gained other code for lines"):
        shop.publish("other")

    assert shop.revenues() == [10, 10, 10]


def test_a_checkout_that_has_not_pulled_keeps_the_code_that_main_has_gained(shop, checkout):
    other = checkout()
    other.edit("models/total.sql", "sum(revenue)", "sum(revenue) + 1000")
    other.on("bonus").reprocess()
    shop.fix_refunds()
    shop.write("models/extra.sql", "select count(*) as n from lines")
    shop.reprocess()
    assert "total" in failed(shop.publish("bonus"))

    warnings = other.on("bonus").reprocess()["warnings"]
    shop.publish("bonus")

    assert any("lines: the published code is used" in warning for warning in warnings)
    assert (shop.revenues(), shop.total(), shop.query("select n from extra")) == ([10, 10, 10], 1030, [(3,)])
    assert shop.unsettled() == {}


def test_a_branch_that_picks_days_adds_up_and_publishes_only_those(shop):
    shop.edit("models/lines.sql", "amount * rate", "amount * rate * 2")
    shop.on("fix").reprocess(day=MAY_1)
    shop.on("fix").reprocess(day=MAY_3)

    shop.publish("fix")

    assert shop.revenues() == [20, 15, 20]
    assert shop.states()[f"lines/{MAY_2}"] == "stale:code"


def test_a_new_table_and_source_come_with_the_branch_and_leave_with_its_rollback(shop, checkout):
    colleague = checkout()
    colleague.edit("pipeline.yaml", "sources:\n", "sources:\n  fees: {path: fees.csv, columns: {fee: int}}\n")
    colleague.write("fees.csv", "fee\n3\n")
    colleague.write("models/net.sql", "select revenue - fee as net from total, fees")
    colleague.on("net").reprocess()
    assert shop.on("net").query("select net from net") == [(32,)]

    assert shop.publish("net")["failed"] == []
    assert shop.gain_a_day()["failed"] == []
    assert in_views(shop.folder / "warehouse.duckdb", "select net from net") == [59]

    shop.rollback()
    shop.rollback(Pipeline(shop.folder).history()["runs"][2]["run_id"], force=True)
    assert "net" not in shop.states()
    assert (
        in_views(shop.folder / "warehouse.duckdb", "select view_name from duckdb_views() where view_name = 'net'") == []
    )


def test_what_a_dropped_branch_fetched_never_reaches_main(shop):
    shop.edit("pipeline.yaml", "sources:\n", "sources:\n  fees: {path: fees.csv, columns: {fee: int}}\n")
    shop.write("fees.csv", "fee\n3\n")
    shop.on("try").reprocess()
    Pipeline(shop.folder).drop_branch("try")

    assert published(shop.reprocess()) == []


def test_what_a_full_refresh_gave_on_the_branch_is_what_is_published(shop):
    shop.write("models/lucky.py", "from tempfile import mktemp\ndef model(total): return total.assign(n=mktemp())\n")
    shop.run()
    shop.on("again").reprocess(full_refresh=True)
    reviewed = shop.on("again").query("select n from lucky")
    shop.reprocess(full_refresh=True, dry_run=True)
    assert reviewed != shop.query("select n from lucky")

    shop.publish("again")

    assert shop.query("select n from lucky") == reviewed


def test_a_branch_does_not_bring_back_a_file_that_main_has_rolled_back_since(shop):
    shop.deliver(MAY_1, "1,9999,paid")
    shop.run()
    shop.edit("pipeline.yaml", "id: int", "id: bigint")
    shop.on("wide").reprocess()
    shop.rollback()

    assert f"orders/{MAY_1}" in failed(shop.publish("wide"))
    shop.on("wide").reprocess()
    shop.publish("wide")

    assert shop.revenues()[0] == 10


def test_main_runs_while_a_branch_is_being_built(shop, checkout):
    colleague, outcomes = checkout(), []
    colleague.fix_refunds()
    colleague.expect("lines", NOT_NEGATIVE)

    def run_main(table):
        night = threading.Thread(target=lambda: outcomes.append(shop.gain_a_day()))
        night.start()
        night.join(60)

    assert colleague.on("fix").reprocess(steps=WatchedSteps(run_main))["failed"] == []

    assert published(outcomes[0]) == sorted([*on(MAY_4, "orders", "lines", "daily"), "total"])
    assert {run["status"] for run in Pipeline(shop.folder).history()["runs"]} == {"completed"}


def test_gc_keeps_what_a_branch_shows_and_drops_an_idle_one(shop):
    shop.fix_refunds()
    shop.on("fix").reprocess()
    shop.deliver(MAY_1, "1,11,paid")
    shop.run()
    later = datetime.now(UTC) + timedelta(40)
    with shop.open() as workspace, workspace.registry.database.writing() as connection:
        connection.exec_driver_sql(f"UPDATE branch SET updated_at = '{later:%Y-%m-%d %H:%M:%S}'")

    assert collect(shop.location, now=later)["branches"] == []
    assert shop.on("fix").revenues() == [10, 10, 10]

    freed = collect(shop.location, now=later + timedelta(40))
    assert (freed["branches"], freed["builds"] > 0, Pipeline(shop.folder).branches()) == (
        ["fix"],
        True,
        {"branches": []},
    )


def test_the_list_says_what_each_branch_changes_and_how_far_main_has_moved(shop, checkout, monkeypatch):
    monkeypatch.setenv("PARTITA_USER", "finance")
    colleague = checkout()
    colleague.fix_refunds()
    colleague.on("fix").reprocess()
    shop.gain_a_day()

    [listed] = Pipeline(shop.folder).branches()["branches"]

    assert [listed[key] for key in ("name", "user", "code", "changed", "behind")] == ["fix", "finance", ["lines"], 3, 1]


@pytest.mark.parametrize(
    "name", ["", "main", "../up", "a/../b", "/root", "a//b", "a b", "a\n", ".hidden", "é", "x" * 101]
)
def test_a_bad_name_is_refused(shop, name):
    with pytest.raises(UsageError, match="branch"):
        Pipeline(shop.folder, branch=name)


def test_an_unknown_branch_offers_the_nearest_and_is_not_created(shop):
    shop.on("fix/refunds").reprocess()

    for command in (shop.on("fix/refund").run, shop.on("fix/refund").status, lambda: shop.publish("fix/refund")):
        with pytest.raises(UsageError, match="Did you mean fix/refunds"):
            command()


def test_commands_that_change_main_refuse_while_a_branch_is_chosen(shop, monkeypatch):
    shop.on("fix").reprocess()
    monkeypatch.setenv("PARTITA_BRANCH", "fix")
    pipeline = Pipeline(shop.folder)

    for command in (shop.on("fix").rollback, lambda: pipeline.close(MAY_1, reason="x"), pipeline.adopt):
        with pytest.raises(UsageError, match="changes main"):
            command()


def test_a_state_folder_without_a_registry_is_refused(shop, tmp_path, monkeypatch):
    monkeypatch.setenv("PARTITA_STATE", str(tmp_path / "typo"))

    with pytest.raises(UsageError, match="holds no registry"):
        shop.on("fix").reprocess()

    assert not os.path.exists(tmp_path / "typo")


def test_a_branch_is_published_after_main_has_gained_a_day_with_the_same_code(shop):
    shop.fix_refunds()
    shop.on("fix").reprocess()
    shop.gain_a_day()

    assert failed(shop.publish("fix")) == {}
    assert (shop.revenues(), shop.total()) == ([10, 10, 10, 20], 50)


def test_a_branch_is_published_after_main_has_restated_the_same_days_and_gained_one(shop):
    shop.fix_refunds()
    shop.on("fix").reprocess()
    shop.gain_a_day()
    shop.reprocess()

    assert failed(shop.publish("fix")) == {}
    assert (shop.revenues(), shop.total()) == ([10, 10, 10, 20], 50)

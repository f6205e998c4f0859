"""A branch changes nothing of main's, and its publish nothing that its diff left out."""

import pytest

from partita import Pipeline
from partita.core.errors import PartitaError, UsageError
from tests.support.project import failed
from tests.support.shop import MAY_1, MAY_2, NOT_NEGATIVE, WatchedSteps


def test_a_branch_keeps_its_failure_through_a_run_that_covers_other_days(shop):
    shop.edit("models/lines.sql", "amount * rate", "(amount - 6) * rate")
    shop.expect("lines", NOT_NEGATIVE)
    shop.on("fix").reprocess()

    assert list(failed(shop.on("fix").run())) == [f"lines/{MAY_2}"]

    with pytest.raises(PartitaError, match="failed partitions"):
        shop.publish("fix")


def test_a_table_that_main_gains_does_not_widen_the_days_that_a_branch_picked(shop, checkout):
    colleague = checkout()
    colleague.edit("models/lines.sql", "amount * rate", "amount * rate * 2")
    colleague.on("fix").reprocess(day=MAY_1)
    shop.edit("pipeline.yaml", "models:\n", "models:\n  counts: partitioned\n")
    shop.write("models/counts.sql", "select count(*) as n from orders")
    shop.run()

    assert shop.publish("fix")["failed"] == []

    assert shop.revenues() == [20, 15, 10]


def test_a_branch_that_only_checks_rows_does_not_undo_mains_full_refresh(shop, checkout):
    shop.write("models/lucky.py", "from tempfile import mktemp\ndef model(total): return total.assign(n=mktemp())\n")
    shop.run()
    colleague = checkout()
    colleague.expect("lucky", {"type": "expect_column_values_to_not_be_null", "kwargs": {"column": "n"}})
    colleague.on("checks").reprocess()
    shop.reprocess(select=("lucky",), full_refresh=True)

    outcome = shop.publish("checks")

    assert (outcome["failed"], outcome["published"], shop.unsettled()) == ([], [], {})


def test_code_that_a_run_on_a_branch_did_not_use_is_not_published(shop, checkout):
    colleague = checkout()
    colleague.on("idea").reprocess()
    colleague.fix_refunds()
    colleague.on("idea").run()

    shop.publish("idea")

    assert (shop.gain_a_day()["warnings"], shop.revenues()) == ([], [10, 15, 10, 27])


def test_the_diff_shows_a_table_that_the_branch_removes(shop):
    (shop.folder / "models/total.sql").unlink()

    printed = shop.on("tidy").reprocess()

    for diff in (printed, Pipeline(shop.folder).diff("tidy")):
        assert [(each["table"], each["status"], each["removed"]) for each in diff["tables"]] == [
            ("total", "removed", 1)
        ]


def counts_of(diff):
    return [(each["table"], each["added"], each["removed"]) for each in diff["tables"]]


def test_the_diffs_of_a_publish_and_of_its_rollback_show_the_table_that_leaves_and_comes_back(shop):
    (shop.folder / "models/total.sql").unlink()
    shop.on("tidy").reprocess()

    assert counts_of(Pipeline(shop.folder).diff(shop.publish("tidy")["run_id"])) == [("total", 0, 1)]
    assert counts_of(Pipeline(shop.folder).diff(shop.rollback()["run_id"])) == [("total", 1, 0)]


def test_the_diff_shows_a_table_that_a_reprocess_removes_and_a_branch_brings_back(shop):
    model = shop.folder / "models/total.sql"
    text = model.read_text()
    model.unlink()
    assert counts_of(shop.reprocess(dry_run=True)) == counts_of(shop.reprocess()) == [("total", 0, 1)]
    model.write_text(text)

    printed = shop.on("back").reprocess(select=("total",))

    assert counts_of(printed) == counts_of(Pipeline(shop.folder).diff("back")) == [("total", 1, 0)]


def test_main_shows_a_branchs_checks_only_once_they_are_published_and_does_not_run_them_again(shop, checkout):
    def has_check(folder, **options):
        return NOT_NEGATIVE["type"] in str(Pipeline(folder, **options).explain("lines", date=MAY_1))

    colleague, gated = checkout(), []
    colleague.expect("lines", NOT_NEGATIVE)
    colleague.on("checks").reprocess()
    assert (has_check(shop.folder), has_check(colleague.folder, branch="checks")) == (False, True)

    shop.publish("checks", steps=WatchedSteps(gated.append))

    assert (has_check(shop.folder), gated, shop.unsettled()) == (True, [], {})


def test_a_branch_whose_views_file_is_mains_is_refused(shop):
    shop.configure(targets=[{"type": "duckdb", "path": "./warehouse.prod.duckdb"}])

    with pytest.raises(UsageError, match="over main's"):
        shop.on("prod").reprocess()


def test_a_publish_that_could_not_load_a_target_says_that_it_has_published(shop):
    shop.fix_refunds()
    shop.on("fix").reprocess()
    shop.configure(targets=[{"type": "parquet", "path": "${NOT_SET_HERE}"}])
    assert list(failed(shop.publish("fix"))) == ["target parquet ${NOT_SET_HERE}"]

    with pytest.raises(UsageError, match=r"has been published\n.*`partita run` loads"):
        shop.publish("fix")


def test_a_publish_rebuilds_a_damaged_file_that_it_would_bring_in_or_read(shop):
    files = f".partita/store/builds/lines/{MAY_2}-*"
    before = set(shop.folder.glob(files))
    shop.fix_refunds()
    shop.write("models/count.sql", "select count(*) as n from lines")
    shop.on("fix").reprocess()
    [reviewed] = set(shop.folder.glob(files)) - before
    for path in (reviewed, *shop.folder.glob(f".partita/store/builds/lines/{MAY_1}-*")):
        path.write_bytes(b"damaged")
    next(shop.folder.glob(".partita/store/builds/count/*")).unlink()

    assert shop.publish("fix")["failed"] == []

    assert shop.query("select sum(amount), max(n) from lines, count") == [(30, 3)]


@pytest.mark.parametrize("is_corrected", [False, True])
def test_a_new_day_is_no_conflict_for_a_table_that_the_branch_partitions(shop, is_corrected):
    shop.add_model("lines", "full", "from orders")
    shop.write("models/daily.sql", "select sum(amount) as revenue from orders")
    shop.write("models/total.sql", "select sum(amount) as revenue from lines")
    shop.reprocess()
    shop.add_model("lines", "partitioned", "select amount from orders")
    shop.on("by-day").reprocess()
    shop.add_model("lines", "full", "from orders")
    if is_corrected:
        shop.deliver("2025-05-01", "1,11,paid")
    shop.gain_a_day()

    assert bool(failed(shop.publish("by-day"))) is is_corrected

    assert shop.total() == 62 + is_corrected
    assert bool(shop.query("from (describe lines) where column_name = 'status'")) is is_corrected

"""The summary names the root of each change and each gap."""

import re

import pytest

from partita.core.errors import PartitaError
from tests.periods.mixed import DAYS, deliver, mixed
from tests.report.reading import section, write
from tests.support.shop import MAY_1, MAY_2, MAY_3, MAY_4, FailingLoad


def test_a_whole_table_names_only_the_upstream_days_that_changed(shop):
    shop.run()
    shop.deliver(MAY_3, "1,11,paid")
    shop.run(select=("+daily",))

    assert f"1 stale total whole table daily/{MAY_3} has changed since this was built partita" in section(
        shop, "summary"
    )


def test_a_day_whose_earlier_file_came_back_is_named_although_its_build_is_older(shop):
    shop.run()
    shop.deliver(MAY_3, "1,11,paid")
    shop.run()
    shop.deliver(MAY_3, "1,10,paid")
    shop.run(select=("+daily",))

    assert f"total whole table daily/{MAY_3} has changed since" in section(shop, "summary")


def test_a_changed_lookup_is_named_on_the_days_that_read_it(shop):
    shop.run()
    shop.write("rates.csv", "rate\n2\n")
    delivered = section(shop, "summary")
    shop.run(select=("rates",))

    assert f"daily 4 days: {MAY_1}..{MAY_4} rates has a changed file, rates.csv" in delivered
    assert f"daily 4 days: {MAY_1}..{MAY_4} rates has changed since this was built" in section(shop, "summary")


def test_many_changed_files_are_cut_short_but_hide_no_edit(shop):
    shop.run()
    for day in (MAY_1, MAY_2, MAY_3, MAY_4):
        shop.deliver(day, "1,11,paid")
    shop.fix_refunds()

    [total] = re.findall("total whole table (.*?) partita ", section(shop, "summary"))

    assert re.findall(r"orders/(\S+)\.csv", total) == [MAY_1, MAY_2, MAY_3]
    assert "lines was edited in models/lines.sql" in total
    assert total.endswith("orders has more changes than these")


def test_an_edited_setting_or_python_helper_is_named_and_python_is_not_quoted(shop):
    shop.write("helper.py", 'KEY = "typed-first"\n')
    shop.write("models/copy.py", "import helper\n\ndef model(rates):\n    return rates\n")
    shop.run()
    shop.write("helper.py", 'KEY = "typed-later"\n')
    shop.declare_orders(nulls=["-"])
    shop.reprocess(dry_run=True)

    summary = section(shop, "summary")

    assert "copy whole table it was edited in helper.py (v1 to v2)" in summary
    assert f"orders 4 days: {MAY_1}..{MAY_4} it was edited in pipeline.yaml (v1 to v2)" in summary
    assert "typed-" not in write(shop).read_text()


def test_a_correction_is_traced_through_other_grains(project):
    mixed(project, {"by_hour": {"every": "hour"}, "by_month": {"every": "month"}}, DAYS[-2:]).run()
    deliver(project, DAYS[-2], 11)

    summary = section(project, "summary")

    cause = f"orders/{DAYS[-2]} has a changed file"
    assert f"by_month 2025-10 {cause}" in summary
    assert re.search(rf"by_hour 24 hours: \S+ {cause}", summary)


def test_a_correction_is_traced_through_a_partitioned_upsert_under_its_own_name(project):
    feed = {"path": "{date}.csv", "columns": {"id": "int", "day": "date"}}
    orders = {"kind": "upsert", "from": "feed", "key": "id", "date_column": "day"}
    project.configure(start=MAY_1, end=MAY_1, sources={"feed": feed}, models={"orders": orders})
    project.write(f"{MAY_1}.csv", f"id,day\n1,{MAY_1}\n")
    project.run()
    project.write(f"{MAY_1}.csv", f"id,day\n2,{MAY_1}\n")

    assert f"orders {MAY_1} feed/{MAY_1} has a changed file, {MAY_1}.csv" in section(project, "summary")
    assert "orders.all" not in write(project).read_text()


def test_a_gap_stays_marked_once_it_is_skipped_and_not_once_it_is_filled(shop):
    shop.remove(MAY_2)
    shop.run()
    shop.skip("orders", MAY_2)
    shop.run()
    skipped = section(shop, "summary")
    shop.deliver(MAY_2, "1,10,paid")
    shop.run()

    assert skipped.startswith("Up to date: 14 partitions, 1 built over a gap")
    assert f"total whole table built without daily {MAY_2} (skipped)" in skipped
    assert "gap" not in section(shop, "summary")


def test_an_expected_path_keeps_its_variables_as_written(shop, monkeypatch):
    monkeypatch.setenv("INBOX", "orders")
    shop.declare_orders(path="${INBOX}/{date:%Y-%m-%d}.csv")
    shop.remove(MAY_3)

    assert f"no delivery yet at ${{INBOX}}/{MAY_3}.csv" in section(shop, "summary")


def test_rejected_rows_are_still_counted_when_their_file_is_gone(shop):
    shop.declare_orders(bad_rows=1)
    shop.deliver(MAY_2, "1,10,paid", "2,ten,paid")
    shop.run()
    assert f'orders/{MAY_2}.csv:3: amount is "ten"' in section(shop, "summary")
    for file in shop.folder.glob(f".partita/**/builds/orders/{MAY_2}-*"):
        file.unlink()

    summary = section(shop, "summary")

    assert "2 rows read, 1 rejected, 1 published" in summary
    assert '"ten"' not in summary


@pytest.mark.parametrize(
    ("options", "remark"), [({"dry_run": True}, "A dry run"), ({}, "Held back")], ids=["dry run", "failed"]
)
def test_a_diff_that_was_not_applied_says_so(shop, options, remark):
    shop.run()
    shop.fix_refunds()
    shop.write("models/total.sql", "select 'ten'::int as revenue from daily")
    shop.reprocess(**options)

    assert f"Diff {remark}: none of this was applied. lines {MAY_2}: 2 rows before, 1 after" in section(shop, "runs")


def test_a_target_that_lags_is_still_named_after_a_publish_that_was_held_back(shop):
    shop.run()
    shop.fix_refunds()
    shop.on("fix").reprocess()
    shop.edit("models/lines.sql", " where status <> 'refunded'", "")
    shop.deliver(MAY_2, "1,11,paid", "2,6,refunded")
    shop.run(steps=FailingLoad(PartitaError("it is down")))

    assert shop.publish("fix")["held_back"]
    assert "1 target not loaded" in section(shop, "summary")


def test_ctrl_c_is_given_in_words(shop):
    with pytest.raises(KeyboardInterrupt):
        shop.run(steps=FailingLoad(KeyboardInterrupt()))

    assert "The last run has not finished run The run was interrupted." in section(shop, "summary")

import re
from datetime import UTC, datetime

import pytest

from partita.core.errors import PartitaError
from tests.report.reading import section, write
from tests.support.shop import MAY_1, MAY_2, MAY_3, MAY_4, NOT_NEGATIVE, WatchedSteps


def test_a_healthy_pipeline_is_up_to_date_and_asks_for_no_command(shop):
    shop.run()

    summary = section(shop, "summary")

    assert summary.startswith("Up to date: 14 partitions")
    assert "completed; it published 14 partitions" in summary
    assert "partita " not in summary


def test_a_pipeline_that_has_never_run_says_so_and_how_to_start(shop):
    summary = section(shop, "summary")

    assert summary.startswith("This pipeline has never run")
    assert "partita run builds what is missing" in summary
    assert "No check has given a verdict yet" in section(shop, "checks")


def test_a_pipeline_whose_first_day_is_not_over_says_so(shop):
    shop.now = datetime(2025, 5, 1, 12, tzinfo=UTC)

    assert f"Its first day, {MAY_1}, is not over" in section(shop, "summary")


def test_a_failed_day_comes_first_with_its_error_and_what_waits_for_it(shop):
    shop.deliver(MAY_3, "1,ten,paid")
    shop.run()

    summary = section(shop, "summary")

    assert re.search(
        f"^Needs attention.* 1 failed orders {MAY_3} .*ten.* waiting lines {MAY_3} waits for orders", summary
    )
    assert f"partita explain orders {MAY_3}" in summary
    assert "partita run tries again" in summary


def test_days_in_old_code_lead_to_reprocess_and_corrected_data_to_run(shop):
    shop.run()
    shop.deliver(MAY_1, "1,11,paid")
    corrected = section(shop, "summary")
    shop.run()
    shop.fix_refunds()
    restated = section(shop, "summary")

    assert f"orders {MAY_1} it has a changed file, orders/{MAY_1}.csv" in corrected
    assert "partita run" in corrected and "partita reprocess" not in corrected
    assert f"lines 4 days: {MAY_1}..{MAY_4} it was edited in models/lines.sql (v1 to v2)" in restated
    assert "partita reprocess --dry-run" in restated


def test_a_failure_that_a_plain_run_would_leave_alone_names_the_command_that_retries_it(shop):
    shop.run()
    shop.edit("models/lines.sql", "amount * rate", "status::int")
    shop.reprocess()
    after_reprocess = section(shop, "summary")
    shop.run(MAY_4)

    assert "partita reprocess tries again" in after_reprocess
    assert "each one's details have its error" in after_reprocess
    assert f"partita run --date {MAY_4} tries again" in section(shop, "summary")


def test_a_rollback_shows_as_held_days_and_in_the_runs(shop):
    shop.run()
    shop.fix_refunds()
    shop.reprocess()
    shop.rollback()

    assert re.search(r"held lines .* partita reprocess --select lines\+", section(shop, "summary"))
    assert re.search("rollback completed .* reprocess completed, since rolled back", section(shop, "runs"))


def test_a_target_that_was_not_loaded_needs_attention_although_every_day_is_current(shop):
    shop.configure(targets=[{"type": "duckdb", "path": "rates.csv/warehouse.duckdb"}])
    shop.run()
    shop.reprocess(dry_run=True)

    assert shop.unsettled() == {}
    assert re.search("^Needs attention.* 1 target not loaded", section(shop, "summary"))


def test_a_run_that_was_cut_short_needs_attention(shop):
    def stop(table):
        raise PartitaError("the disk is full")

    shop.expect("orders", NOT_NEGATIVE)
    with pytest.raises(PartitaError):
        shop.run(steps=WatchedSteps(stop))

    assert "The last run has not finished run the disk is full" in section(shop, "summary")


def test_a_vanished_file_and_a_day_never_delivered_are_told(shop):
    shop.remove(MAY_3)
    shop.run()
    shop.remove(MAY_2)

    summary = section(shop, "summary")

    assert f"1 missing orders {MAY_3} no delivery yet at orders/{MAY_3}.csv" in summary
    assert f"partita skip orders {MAY_3} --reason" in summary
    assert f"1 vanished orders {MAY_2}" in summary
    assert f"partita accept orders {MAY_2} --reason" in summary


def test_a_source_that_cannot_be_read_is_told_and_keeps_its_days(shop):
    columns = {"day": "date", "amount": "int"}
    shop.configure(sources={"sales": {"path": "sales.csv", "date_column": "day", "columns": columns}}, models={})
    for model in (shop.folder / "models").iterdir():
        model.unlink()
    shop.configure(end=MAY_1)
    shop.write("sales.csv", f"day,amount\n{MAY_1},1\n")
    shop.run()
    shop.write("sales.csv", "when,amount\nnever,1\n")

    assert re.search("^Needs attention.* 1 source cannot be read sales .*day", section(shop, "summary"))


def test_checks_count_days_and_a_warning_is_told_until_its_suite_goes(shop):
    shop.expect("orders", NOT_NEGATIVE | {"severity": "warning"})
    shop.deliver(MAY_3, "1,-7,paid")
    shop.run()
    summary, checks = section(shop, "summary"), section(shop, "checks")
    (shop.folder / "expectations/orders.json").unlink()
    shop.run()

    assert summary.startswith("Up to date, with warnings")
    assert f"orders {MAY_3} published without passing expect_column_values_to_be_between" in summary
    assert re.search(f"warning 3 1 {MAY_3} .*-7", checks)
    assert section(shop, "summary").startswith("Up to date: ")


def test_the_report_shows_that_a_check_saw_no_rows(shop):
    not_null = {"type": "expect_column_values_to_not_be_null", "kwargs": {"column": "id"}}
    shop.expect("lines", not_null, {"type": "expect_table_row_count_to_be_between", "kwargs": {"min_value": 1}})
    shop.edit("models/lines.sql", "orders, rates", "orders, rates where status = 'refunded'")
    shop.run()

    assert re.search(rf"not_be_null\(id\) .* 4 3 saw 0 rows 0 .*row_count.* 1 3 {MAY_4}", section(shop, "checks"))


def test_no_secret_from_the_environment_or_from_python_code_is_in_the_file(shop, monkeypatch):
    monkeypatch.setenv("TOKEN", "from-the-environment")
    shop.configure(targets=[{"type": "postgres", "database": "postgresql://me:${TOKEN}@127.0.0.1:no-port/db"}])
    shop.write("models/copy.py", 'KEY = "typed-into-code"\n\ndef model(total):\n    return total\n')
    shop.run()

    page = write(shop).read_text()

    assert "target not loaded" in page
    assert "from-the-environment" not in page
    assert "typed-into-code" not in page
    assert str(shop.folder) not in page

import json
import os
from datetime import UTC, datetime

import pytest

from partita.core.errors import UsageError
from partita.core.request import Command
from partita.engine.idle import outcome_if_idle
from partita.inspect.plan import plan
from tests.support.project import failed, name_of, published
from tests.support.shop import DAYS, MAY_1, MAY_2, MAY_3, MAY_4, NOT_NEGATIVE, WatchedSteps, on


def test_a_first_run_publishes_every_table_under_its_id(new_shop):
    outcome = new_shop.run()

    assert len(published(outcome)) == 14
    assert (new_shop.revenues(), new_shop.total()) == ([10, 15, 10, 10], 45)
    assert {(row["state"], row["version"], row["run_id"]) for row in new_shop.status().values()} == {
        ("current", "v1", outcome["run_id"])
    }


def test_a_second_run_builds_and_publishes_nothing(shop):
    steps = WatchedSteps()

    outcome = shop.run(steps=steps)

    assert (steps.built, outcome["published"], outcome["unchanged"], outcome["warnings"]) == ([], [], 14, [])


def test_only_a_request_with_nothing_to_build_or_load_is_answered_without_a_run(shop):
    request = shop.request(Command.RUN)
    assert outcome_if_idle(shop.location, request)["run_id"] is None

    (shop.folder / "warehouse.duckdb").unlink()
    assert outcome_if_idle(shop.location, request) is None

    shop.run()
    shop.deliver(MAY_1, "1,11,paid")
    assert outcome_if_idle(shop.location, request) is None


def test_a_correction_of_the_same_size_and_time_rebuilds_its_day_alone(shop):
    before = (shop.folder / f"orders/{MAY_3}.csv").stat()
    os.utime(shop.deliver(MAY_3, "1,12,paid"), ns=(before.st_atime_ns, before.st_mtime_ns))
    affected = [*on(MAY_3, "daily", "lines", "orders"), "total"]
    assert shop.unsettled() == dict.fromkeys(affected, "stale:source")
    steps = WatchedSteps()

    outcome = shop.run(steps=steps)

    assert published(outcome) == affected
    assert len(steps.built) == 4
    assert (shop.revenues(), shop.total()) == ([10, 15, 12, 10], 47)
    assert shop.run()["published"] == []


def test_a_late_file_warns_until_it_arrives_and_then_rebuilds_its_readers(new_shop):
    new_shop.remove(MAY_2)
    outcome = new_shop.run()
    assert outcome["failed"] == []
    assert any(f"total is built without daily {MAY_2}" in warning for warning in outcome["warnings"])
    assert new_shop.unsettled() == {
        f"orders/{MAY_2}": "missing",
        **dict.fromkeys(on(MAY_2, "lines", "daily"), "waiting"),
    }

    new_shop.deliver(MAY_2, "1,7,paid")

    assert published(new_shop.run()) == [*on(MAY_2, "daily", "lines", "orders"), "total"]
    assert new_shop.total() == 37


@pytest.mark.parametrize(("absent", "named"), [(MAY_4, None), (MAY_2, MAY_2)])
def test_an_absent_day_fails_the_run_if_it_is_named_or_the_last(new_shop, absent, named):
    new_shop.remove(absent)

    outcome = new_shop.run(named)

    assert list(failed(outcome)) == [f"orders/{absent}"]
    assert new_shop.states()[f"orders/{absent}"] == "missing"


def test_under_missing_skip_an_absent_day_skips_its_dependants_quietly(new_shop):
    new_shop.declare_orders(missing="skip")
    new_shop.remove(MAY_4)

    outcome = new_shop.run()

    assert (outcome["failed"], outcome["warnings"], new_shop.total()) == ([], [], 35)
    assert new_shop.unsettled() == dict.fromkeys(on(MAY_4, "orders", "lines", "daily"), "skipped")


def test_a_model_sees_an_empty_table_for_a_sparse_input_that_has_never_been_built(project):
    columns = {"amount": "int"}
    project.configure(
        start=MAY_1,
        end=MAY_1,
        sources={
            "sales": {"path": "sales/{date}.csv", "columns": columns},
            "refunds": {"path": "refunds/{date}.csv", "columns": columns, "missing": "skip"},
        },
        models={"negated": {"kind": "partitioned"}, "net": {"kind": "partitioned"}},
    )
    project.write(f"sales/{MAY_1}.csv", "amount\n9\n")
    project.write("models/negated.sql", "select -amount as change from refunds")
    project.write("models/net.sql", "select sum(amount) as net from (from sales union all select change from negated)")

    assert project.run()["failed"] == []
    assert project.query("select net from net") == [(9,)]

    project.write(f"refunds/{MAY_1}.csv", "amount\n2\n")
    project.run()
    assert project.query("select net from net") == [(7,)]


def test_a_backfill_includes_both_ends_and_refuses_a_reversed_range(new_shop):
    new_shop.configure(start="2024-02-01")
    leap_days = ["2024-02-28", "2024-02-29", "2024-03-01"]
    for day in ["2024-02-27", *leap_days, "2024-03-02"]:
        new_shop.deliver(day, "1,1,paid")

    def days_of(outcome):
        return [entry["partition"] for entry in outcome["published"] if entry["table"] == "daily"]

    assert days_of(new_shop.backfill("2024-02-28", "2024-03-01")) == leap_days
    assert days_of(new_shop.backfill("2024-03-02", "2024-03-02")) == ["2024-03-02"]
    with pytest.raises(UsageError, match="before the start"):
        new_shop.backfill("2024-03-01", "2024-02-28")


def test_a_run_after_an_outage_catches_up_to_the_last_complete_day_of_its_zone(new_shop):
    new_shop.configure(timezone="Asia/Tokyo", end=None)
    new_shop.deliver("2025-05-05", "1,1,paid")
    new_shop.run(MAY_1)
    new_shop.now = datetime(2025, 5, 4, 21, tzinfo=UTC)

    outcome = new_shop.run()

    assert [entry["partition"] for entry in outcome["published"] if entry["table"] == "daily"] == DAYS[1:]


def test_a_header_alone_is_refused_and_a_removed_file_keeps_its_rows(shop):
    shop.deliver(MAY_2)
    assert "allow_empty" in failed(shop.run())[f"orders/{MAY_2}"]
    assert shop.revenues() == [10, 15, 10, 10]

    shop.remove(MAY_2)
    outcome = shop.run()
    assert (outcome["failed"], shop.revenues(), shop.unsettled()) == ([], [10, 15, 10, 10], {})
    assert "vanished" in outcome["warnings"][0]

    shop.deliver(MAY_2)
    shop.declare_orders(allow_empty=True)
    assert shop.run()["failed"] == []
    assert shop.status()[f"orders/{MAY_2}"]["rows"] == 0


def test_a_blocked_correction_keeps_its_published_rows_while_other_days_publish(shop):
    shop.expect("orders", NOT_NEGATIVE)
    shop.deliver(MAY_1, "1,-5,paid")
    shop.deliver(MAY_3, "1,30,paid")

    for _ in range(2):
        error = failed(shop.run())[f"orders/{MAY_1}"]
        assert "-5" in error and "partita accept orders 2025-05-01" in error
        assert (shop.revenues(), shop.total()) == ([10, 15, 30, 10], 65)
    assert shop.unsettled() == {f"orders/{MAY_1}": "failed", **dict.fromkeys(on(MAY_1, "lines", "daily"), "waiting")}


def test_an_atomic_run_with_one_failure_publishes_nothing(shop):
    shop.deliver(MAY_1, "1,oops,paid")
    shop.deliver(MAY_3, "1,30,paid")

    outcome = shop.run(atomic=True)

    assert (list(failed(outcome)), outcome["published"]) == ([f"orders/{MAY_1}"], [])
    assert shop.revenues() == [10, 15, 10, 10]


@pytest.mark.parametrize(("allow_gaps", "state"), [(False, "waiting"), (True, "current")])
def test_an_unpartitioned_table_waits_for_a_failed_day_unless_it_allows_gaps(new_shop, allow_gaps, state):
    by_day = {"kind": "partitioned"}
    new_shop.configure(models={"lines": by_day, "daily": by_day, "total": {"allow_gaps": allow_gaps}})
    new_shop.deliver(MAY_2, "1,oops,paid")

    new_shop.run()

    assert new_shop.states()["total"] == state


def test_a_failure_outside_the_days_covered_does_not_fail_the_run(shop):
    shop.deliver(MAY_1, "1,oops,paid")
    shop.run()
    shop.deliver(MAY_3, "1,30,paid")

    assert shop.run(MAY_3)["failed"] == []


def test_a_changed_suite_validates_published_days_without_rebuilding(shop):
    shop.expect("lines", NOT_NEGATIVE)
    assert shop.unsettled() == {f"lines/{day}": "unchecked" for day in DAYS}
    steps = WatchedSteps()

    outcome = shop.run(steps=steps)

    assert (steps.built, outcome["published"], shop.unsettled()) == ([], [], {})
    report = json.loads((shop.folder / f".partita/quality/{outcome['run_id']}.json").read_text())
    assert [(name_of(each), each["passed"]) for each in report["partitions"]] == [(f"lines/{d}", True) for d in DAYS]


def test_new_code_builds_new_days_only_and_the_run_says_that_versions_are_mixed(shop):
    shop.fix_refunds()
    shop.configure(end="2025-05-05")
    shop.deliver("2025-05-05", "1,10,paid", "2,5,refunded")

    outcome = shop.run()

    assert shop.revenues() == [10, 15, 10, 10, 10]
    assert any("lines is in mixed versions (v1: 4 days, v2: 1 day" in warning for warning in outcome["warnings"])


def test_new_code_that_reads_another_partitioned_table_is_not_taken_for_corrected_data(shop):
    shop.write("models/daily.sql", "select $date as day, sum(lines.amount) * 2 as revenue from lines, orders")

    assert shop.states()[f"daily/{MAY_1}"] == "stale:code"
    assert shop.run()["published"] == []


def test_a_changed_lookup_table_restates_old_days_only_on_request(shop):
    shop.write("rates.csv", "rate\n2\n")

    assert published(shop.run()) == ["rates"]
    assert shop.states()[f"daily/{MAY_1}"] == "stale:lookup"

    shop.run(MAY_1)
    assert (shop.revenues(), shop.total()) == ([20, 15, 10, 10], 55)


def test_what_select_leaves_out_is_stale_until_the_next_run(shop):
    shop.deliver(MAY_1, "1,11,paid")

    assert published(shop.run(select=("+lines",))) == on(MAY_1, "lines", "orders")
    assert shop.unsettled() == {f"daily/{MAY_1}": "stale:upstream", "total": "stale:upstream"}
    assert published(shop.run()) == [f"daily/{MAY_1}", "total"]


def test_a_day_whose_type_cannot_unite_with_the_others_is_not_published(shop):
    shop.edit("models/daily.sql", "$date as day", "$date::text as day")

    assert "no type holds both" in failed(shop.run(MAY_1))[f"daily/{MAY_1}"]
    assert shop.query("select distinct typeof(day) from daily") == [("DATE",)]

    assert shop.reprocess()["failed"] == []
    assert shop.query("select distinct typeof(day) from daily") == [("VARCHAR",)]


def test_a_table_that_changes_from_partitioned_to_unpartitioned_never_serves_both(shop):
    shop.configure(models={"lines": {"kind": "partitioned"}})
    shop.write("models/daily.sql", "select 'all' as day, sum(amount) as revenue from lines")

    shop.run()

    assert (shop.revenues(), shop.total()) == ([45], 45)


def test_plan_lists_what_the_run_then_publishes(shop):
    shop.deliver(MAY_2, "1,11,paid")

    with shop.open() as workspace:
        steps = plan(workspace, shop.request(Command.RUN))["steps"]

    assert [step["reason"] for step in steps] == ["source", "upstream", "upstream", "upstream"]
    assert sorted(map(name_of, steps)) == published(shop.run())


def test_a_new_last_day_is_work_and_an_absent_one_is_not(shop):
    shop.configure(end="2025-05-05")
    request = shop.request(Command.RUN)
    assert list(failed(outcome_if_idle(shop.location, request))) == ["orders/2025-05-05"]

    shop.deliver("2025-05-05", "1,10,paid")

    assert outcome_if_idle(shop.location, request) is None
    assert outcome_if_idle(shop.location, shop.request(Command.RUN, day=MAY_1))["run_id"] is None
    assert outcome_if_idle(shop.location, shop.request(Command.RUN, select=("total",)))["run_id"] is None

"""Commands take a day or any key, and say the right unit."""

import json
from datetime import UTC, date

import pytest

from partita import PartitaError, Pipeline, UsageError
from partita.cli.app import invoke
from partita.core.grain import Grain
from partita.core.period import periods_between
from partita.reports.explain import explanation_lines
from tests.periods.mixed import DAYS, SUMMER, WINTER, deliver, mixed
from tests.support.project import published
from tests.support.shop import NOT_NEGATIVE

MONTHLY = {"monthly": {"every": "month"}}


@pytest.fixture
def pipeline_of(project, monkeypatch):
    """Commands use the real clock, so the pipeline has an end."""
    monkeypatch.setattr("partita.flows.launch.may_have_server", lambda: False)

    def make(models, days=DAYS, **options):
        mixed(project, models, days, **options).configure(end=days[-1])
        return Pipeline(project.folder)

    return make


def test_a_run_takes_the_key_of_any_grain(pipeline_of, project):
    pipeline = pipeline_of(MONTHLY)

    assert published(pipeline.run("2025-11")) == ["monthly/2025-11", "orders/2025-11-01"]
    assert invoke(["backfill", "--pipeline", str(project.folder), "--start", "2025-W43", "--end", "2025-Q4"]) == 0
    assert set(project.states().values()) == {"current"}
    assert pipeline.history()["runs"][0]["options"] == {"start": "2025-W43", "end": "2025-Q4"}
    with pytest.raises(UsageError, match="--date: there is no week 2025-W54"):
        pipeline.run("2025-W54")


def test_explain_finds_the_month_of_a_day_and_follows_it_to_its_days(pipeline_of):
    pipeline = pipeline_of(MONTHLY, absent=[DAYS[1]])
    pipeline.skip("orders", DAYS[1], reason="closed")
    pipeline.run()

    explained = pipeline.explain("monthly", "2025-10-28")

    assert [stage["partition"] for stage in explained["chain"]] == [DAYS[0], *DAYS[2:7], "2025-10"]
    assert [decision["partition"] for decision in explained["decisions"]] == [DAYS[1]]
    assert "Its newest month follows" in "\n".join(explanation_lines(pipeline.explain("monthly"), "UTC"))
    with pytest.raises(UsageError, match=r"2025-Q4 covers 2 months of monthly\n.*: 2025-10, 2025-11\."):
        pipeline.explain("monthly/2025-Q4")


def test_explain_tells_the_two_autumn_hours_apart(pipeline_of):
    pipeline = pipeline_of({"hourly": {"every": "hour"}}, DAYS[1:2])
    pipeline.run()

    for key in (SUMMER, WINTER):
        assert [stage["partition"] for stage in pipeline.explain("hourly", key)["chain"]] == [DAYS[1], key]
    with pytest.raises(UsageError, match="has the hour 2025-10-26T02 twice"):
        pipeline.explain("hourly", "2025-10-26T02")
    with pytest.raises(UsageError, match="covers 25 hours of hourly"):
        pipeline.explain("hourly", DAYS[1])


def test_explain_of_a_day_names_the_hour_that_is_short_of_rows(pipeline_of, project):
    pipeline = pipeline_of({"daily": {}}, DAYS[:2], every="hour", path="orders/{utc:%Y-%m-%dT%H}.csv")
    for hour in periods_between(date(2025, 10, 25), date(2025, 10, 26), Grain.HOUR, "Europe/Rome"):
        deliver(project, f"{hour.value.astimezone(UTC):%Y-%m-%dT%H}", *range(2 if str(hour) == WINTER else 20))
    for day in DAYS[:2]:
        (project.folder / f"orders/{day}.csv").unlink()
    pipeline.run()

    text = "\n".join(explanation_lines(pipeline.explain("daily", DAYS[1]), "UTC"))

    assert f"orders/{WINTER} is 18 rows short: it has 2, where 14 hours nearby would suggest 20." in text
    assert "orders, 25 hours: 2025-10-26T00+02:00..2025-10-26T23+01:00" in text


def test_skipping_a_range_gives_up_only_on_what_is_absent(pipeline_of, project):
    absent = [*DAYS[1:4], DAYS[7]]
    pipeline = pipeline_of(MONTHLY, absent=absent)

    skipped = pipeline.skip("orders", "2025-10", reason="a strike")
    project.run(start=DAYS[0], end=DAYS[6])

    assert (skipped["partition"], skipped["partitions"]) == (None, DAYS[1:4])
    assert skipped["message"] == "Skipped orders 2025-10-26..10-28 (3 days) until its data changes."
    assert project.query("select sum(amount) from monthly") == [(40,)]
    with pytest.raises(PartitaError, match="none of these partitions has failed or lacks its delivery"):
        pipeline.skip("orders", "2025-10", reason="again")
    assert pipeline.skip("orders", start=DAYS[2], reason="found", undo=True)["partitions"] == DAYS[2:4]
    assert set(pipeline.skip("orders", DAYS[7], reason="one")) == {
        "table",
        "partition",
        "decision",
        "reason",
        "message",
    }
    assert [day for day in DAYS if project.states()[f"orders/{day}"] == "skipped"] == [DAYS[1], DAYS[7]]


def test_a_range_that_cannot_be_recorded_in_full_records_nothing(pipeline_of, monkeypatch):
    from partita.registry.writer import Writer

    pipeline, add = pipeline_of({}, absent=DAYS[1:3]), Writer.add_override

    def add_until_the_second(self, partition, *arguments):
        if str(partition.period) == DAYS[2]:
            raise PartitaError("the disk is full")
        add(self, partition, *arguments)

    monkeypatch.setattr(Writer, "add_override", add_until_the_second)
    with pytest.raises(PartitaError, match="the disk is full"):
        pipeline.skip("orders", "2025", reason="a strike")

    assert pipeline.history()["decisions"] == []


def test_accepting_a_range_takes_its_failed_checks_and_losses(pipeline_of, project):
    pipeline = pipeline_of({})
    project.write("expectations/orders.json", json.dumps({"expectations": [NOT_NEGATIVE]}))
    for day in (DAYS[1], DAYS[3], DAYS[7]):
        deliver(project, day, -5)
    project.run()
    (project.folder / f"orders/{DAYS[2]}.csv").unlink()

    accepted = pipeline.accept("orders", start=DAYS[0], end="2025-10", reason="refunds")

    assert accepted["partitions"] == DAYS[1:4]
    with pytest.raises(PartitaError, match="none of these partitions has a failed check or a loss"):
        pipeline.accept("orders", "2025-10", reason="again")
    assert published(project.run()) == [f"orders/{day}" for day in DAYS[1:4]]


@pytest.mark.parametrize(
    ("arguments", "error"),
    [
        ({}, "monthly is partitioned by month"),
        ({"date": "2025-10", "end": "2025-11"}, "DATE cannot be combined"),
        ({"start": "2025-11", "end": "2025-10-31"}, "is before the start"),
        ({"date": "2024"}, "2024 is not one of the months of monthly"),
    ],
)
def test_a_skip_that_names_no_partition_is_refused(pipeline_of, arguments, error):
    with pytest.raises(UsageError, match=error):
        pipeline_of(MONTHLY).skip("monthly", reason="why", **arguments)


def test_close_takes_the_end_of_a_key_and_reopen_its_start(pipeline_of, project):
    pipeline = pipeline_of(MONTHLY)
    pipeline.run()

    closed = pipeline.close("2025-10", reason="reported")

    assert (closed["day"], closed["partitions"]) == ("2025-10-31", 8)
    assert [project.states()[f"monthly/{key}"] for key in ("2025-10", "2025-11")] == ["closed", "current"]
    with pytest.raises(UsageError, match="a close covers whole days"):
        pipeline.reopen(SUMMER, reason="an audit")
    assert pipeline.reopen("2025-W44", reason="an audit")["day"] == "2025-10-27"

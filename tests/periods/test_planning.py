"""Which periods are built when, for tables of different grains."""

from datetime import UTC, date, datetime, timedelta

import pytest

from partita.core.errors import PartitaError, UsageError
from tests.support.project import failed, published

AMOUNT = {"columns": {"amount": "int"}}
DAILY = {"path": "sales/{date}.csv"} | AMOUNT
RATES = {"path": "rates/{date:%Y-%m}.csv", "every": "month"} | AMOUNT
MONTHLY = {"kind": "partitioned", "every": "month"}
SUM = "select sum(amount) as amount from {}"


def at(project, moment):
    project.now = datetime.fromisoformat(moment).replace(tzinfo=UTC)
    return project


def deliver(project, first, last=None, amount=1, source="sales"):
    first, last = date.fromisoformat(first), date.fromisoformat(last or first)
    for number in range((last - first).days + 1):
        project.write(f"{source}/{first + timedelta(number)}.csv", f"amount\n{amount}\n")


def amounts(project, table):
    return dict(project.query(f"select _partition::text, sum(amount) from {table} group by 1"))


def states(project, table):
    return {name.partition("/")[2]: state for name, state in project.states().items() if name.split("/")[0] == table}


@pytest.fixture
def books(project):
    """Days from 30 January to 2 February, summed by month, on the morning of 3 February."""
    project.configure(start="2026-01-30", sources={"sales": DAILY}, models={"monthly": MONTHLY})
    project.write("models/monthly.sql", SUM.format("sales"))
    deliver(project, "2026-01-30", "2026-02-02")
    return at(project, "2026-02-03T06:00")


def test_a_month_is_built_once_it_is_over_from_the_days_after_the_start(books):
    assert failed(books.run()) == {}
    assert (amounts(books, "monthly"), states(books, "monthly")) == ({"2026-01-01": 2}, {"2026-01": "current"})


def test_a_month_that_the_end_cuts_is_over_with_that_day(books):
    books.configure(end="2026-02-01")

    books.run()

    assert amounts(books, "monthly") == {"2026-01-01": 2, "2026-02-01": 1}
    assert set(books.states().values()) == {"current"}


def test_a_month_waits_for_a_missing_day_until_it_is_skipped(books):
    (books.folder / "sales/2026-01-31.csv").unlink()

    assert "monthly 2026-01: waiting for sales, which is missing." in books.run()["warnings"]
    books.skip("sales", "2026-01-31")
    books.run()

    assert amounts(books, "monthly") == {"2026-01-01": 1}


def test_a_corrected_day_rebuilds_its_month_alone(books):
    books.configure(end="2026-02-02")
    books.run()
    deliver(books, "2026-01-31", amount=5)

    assert published(books.run()) == ["monthly/2026-01", "sales/2026-01-31"]


def test_naming_a_day_does_not_build_its_open_month_and_naming_a_month_covers_its_days(books):
    assert published(books.run("2026-02-01")) == ["sales/2026-02-01"]
    assert published(books.run("2026-01")) == ["monthly/2026-01", "sales/2026-01-30", "sales/2026-01-31"]


def test_naming_an_open_month_does_not_publish_it_short(books):
    outcome = books.run("2026-02")

    assert (published(outcome), failed(outcome)) == (["sales/2026-02-01", "sales/2026-02-02"], {})


def test_a_partial_month_grows_and_is_current_only_once_it_is_whole(books):
    books.configure(models={"monthly": MONTHLY | {"partial": True}, "copy": MONTHLY}, end="2026-02-04")
    books.write("models/copy.sql", "from monthly")
    books.run()
    assert (amounts(books, "monthly")["2026-02-01"], states(books, "monthly")["2026-02"]) == (2, "partial")
    assert states(books, "copy") == {"2026-01": "current"}

    deliver(books, "2026-02-04")
    at(books, "2026-02-05T06:00").run()
    assert (amounts(books, "monthly")["2026-02-01"], states(books, "monthly")["2026-02"]) == (3, "partial")
    assert "built without sales 2026-02-03" in books.status()["monthly/2026-02"]["detail"]
    assert states(books, "copy")["2026-02"] == "waiting"

    deliver(books, "2026-02-03")
    books.run()
    assert (amounts(books, "copy")["2026-02-01"], set(books.states().values())) == (4, {"current"})


def test_a_partial_month_over_an_upsert_stays_partial_while_its_feed_lacks_a_day(books):
    latest = {"kind": "upsert", "from": "sales", "key": "amount"}
    books.configure(models={"latest": latest, "monthly": MONTHLY | {"partial": True}}, end="2026-02-03")
    books.write("models/monthly.sql", SUM.format("latest"))
    books.run()

    assert states(at(books, "2026-02-04T06:00"), "monthly") == {"2026-01": "current", "2026-02": "partial"}
    deliver(books, "2026-02-03", amount=5)
    books.run()

    assert (amounts(books, "monthly")["2026-02-01"], states(books, "monthly")["2026-02"]) == (6, "current")


def test_a_partial_month_that_lacks_a_day_cannot_be_closed(books):
    books.configure(models={"monthly": MONTHLY | {"partial": True}})
    (books.folder / "sales/2026-01-31.csv").unlink()
    books.run()

    with pytest.raises(PartitaError, match="sales 2026-01-31"):
        books.close("2026-01-31")


def test_a_partial_month_begins_with_its_first_complete_day(books):
    books.configure(models={"monthly": MONTHLY | {"partial": True}})

    at(books, "2026-02-01T06:00").run()

    assert states(books, "monthly") == {"2026-01": "current"}


def test_a_branch_of_a_partial_month_is_published_though_main_has_gained_a_day(books):
    books.configure(models={"monthly": MONTHLY | {"partial": True}}, protected=True)
    books.run()
    books.write("models/monthly.sql", "select sum(amount) * 10 as amount from sales")
    books.on("fix").reprocess()
    deliver(books, "2026-02-03")
    at(books, "2026-02-04T06:00").run()

    assert failed(books.publish("fix")) == {}
    assert amounts(books, "monthly") == {"2026-01-01": 20, "2026-02-01": 30}


@pytest.fixture
def converted(books):
    books.configure(sources={"sales": DAILY, "rates": RATES}, models={"euros": "partitioned", "monthly": MONTHLY})
    books.write("models/euros.sql", "select sales.amount * rates.amount as amount from sales, rates")
    books.write("models/monthly.sql", SUM.format("euros"))
    books.write("rates/2026-01.csv", "amount\n2\n")
    return books


def test_a_day_reads_the_rates_of_its_open_month(converted):
    converted.write("rates/2026-02.csv", "amount\n3\n")

    converted.run()

    assert sorted(amounts(converted, "euros").values()) == [2, 2, 3, 3]
    assert set(states(converted, "euros").values()) == {"current"}
    assert states(converted, "rates") == {"2026-01": "current", "2026-02": "partial"}
    assert states(converted, "monthly") == {"2026-01": "current"}


def test_absent_rates_fail_the_run_once_a_day_needs_them(converted):
    assert failed(at(converted, "2026-02-01T06:00").run()) == {}
    assert list(failed(at(converted, "2026-02-02T06:00").run())) == ["rates/2026-02"]
    assert states(converted, "euros")["2026-02-01"] == "waiting"


def test_a_day_that_reads_an_open_month_of_a_model_is_told_of_partial(converted):
    converted.configure(models={"euros": "partitioned", "monthly": MONTHLY, "clean": MONTHLY})
    converted.write("models/clean.sql", "from rates")
    converted.edit("models/euros.sql", "sales, rates", "sales, clean as rates")
    converted.write("rates/2026-02.csv", "amount\n3\n")

    assert "With `partial: true`" in " ".join(converted.run()["warnings"])
    converted.configure(models={"euros": "partitioned", "monthly": MONTHLY, "clean": MONTHLY | {"partial": True}})
    converted.run()

    assert list(states(converted, "euros").values()) == ["current", "current", "partial", "partial"]


@pytest.fixture
def vendors(project):
    sources = {"sales": DAILY, "vendor": {"path": "vendor/{date}.csv", "start": "2026-02-01"} | AMOUNT}
    project.configure(start="2026-01-31", sources=sources, models={"combined": "partitioned"})
    project.write("models/combined.sql", SUM.format("(from sales union all from vendor)"))
    deliver(project, "2026-01-31", "2026-02-02")
    deliver(project, "2026-02-01", amount=10, source="vendor")
    return at(project, "2026-02-03T06:00")


def set_vendor(project, **settings):
    project.configure(sources={"sales": DAILY, "vendor": {"path": "vendor/{date}.csv"} | AMOUNT | settings})


def test_a_source_is_empty_outside_its_own_start_and_end(vendors):
    set_vendor(vendors, start="2026-02-01", end="2026-02-01")

    assert failed(vendors.run()) == {}
    assert amounts(vendors, "combined") == {"2026-01-31": 1, "2026-02-01": 11, "2026-02-02": 1}
    assert set(vendors.states().values()) == {"current"}


def test_moving_a_sources_start_past_published_days_waits_for_reprocess(vendors):
    deliver(vendors, "2026-02-02", amount=10, source="vendor")
    vendors.run()
    set_vendor(vendors, start="2026-02-02")

    outcome = vendors.run()
    assert (published(outcome), vendors.states()["combined/2026-02-01"]) == ([], "stale:code")
    assert "vendor 2026-02-01: outside the source's `start` and `end`" in " ".join(outcome["warnings"])
    assert vendors.reprocess()["warnings"] == []

    assert amounts(vendors, "combined")["2026-02-01"] == 1


@pytest.mark.parametrize("missing", ["fail", "skip"])
def test_within_its_delay_an_absent_delivery_waits_and_fails_nothing(vendors, missing):
    set_vendor(vendors, start="2026-02-01", delay="2 days", missing=missing)

    assert failed(at(vendors, "2026-02-03T06:00").run()) == failed(vendors.run("2026-02-02")) == {}
    assert [vendors.states()[f"{table}/2026-02-02"] for table in ("vendor", "combined")] == ["waiting", "waiting"]

    deliver(vendors, "2026-02-03", "2026-02-04")
    outcome = at(vendors, "2026-02-05T00:00").run()
    assert list(failed(outcome)) == ["vendor/2026-02-02"] * (missing == "fail")
    assert ("combined/2026-02-02" in published(outcome)) == (missing == "skip")


def test_a_run_builds_every_hour_that_has_ended_and_catches_up_across_the_repeated_hour(project):
    hourly = {"path": "events/{utc:%Y-%m-%dT%H}.csv", "every": "hour"} | AMOUNT
    project.configure(
        timezone="Europe/Rome", start="2026-10-25", sources={"events": hourly}, models={"daily": "partitioned"}
    )
    project.write("models/daily.sql", SUM.format("events"))
    for hour in range(26):
        project.write(f"events/{datetime(2026, 10, 24, 22) + timedelta(hours=hour):%Y-%m-%dT%H}.csv", "amount\n1\n")

    assert len(published(at(project, "2026-10-25T00:59").run())) == 2
    assert published(at(project, "2026-10-25T02:00").run()) == [f"events/2026-10-25T02+0{n}:00" for n in (1, 2)]
    at(project, "2026-10-26T00:00").run()

    assert amounts(project, "daily") == {"2026-10-25": 25}


@pytest.mark.parametrize(("reader", "read"), [("month", "week"), ("week", "year")])
def test_an_edge_between_weeks_and_months_is_refused_with_the_fix(books, reader, read):
    books.configure(models={"monthly": MONTHLY | {"every": read}, "top": MONTHLY | {"every": reader}})
    books.write("models/top.sql", "from monthly")

    with pytest.raises(UsageError, match=r"(?s)top.sql.*top has.*model of days"):
        books.run()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"path": "rates.csv", "every": "month"}, "every means nothing for an unpartitioned source"),
        ({"delay": 2}, "such as 2 days"),
        ({"every": "monthly"}, "month"),
        ({"start": "2026-02-02", "end": "2026-02-01"}, "is before start"),
    ],
)
def test_a_sources_calendar_is_validated(books, settings, message):
    books.configure(sources={"sales": DAILY | settings})

    with pytest.raises(UsageError, match=message):
        books.run()


class TestChangingEvery:
    @pytest.fixture
    def books(self, books):
        """Published by day, and just edited to be by month."""
        books.configure(models={"monthly": "partitioned"}, end="2026-02-02")
        books.write("models/total.sql", SUM.format("monthly"))
        books.run()
        books.configure(models={"monthly": MONTHLY})
        return books

    def test_a_run_leaves_it_for_reprocess_which_replaces_every_day_at_once(self, books):
        outcome = books.run()
        assert (published(outcome), len(amounts(books, "monthly"))) == ([], 4)
        assert "until `partita reprocess` replaces them all" in " ".join(outcome["warnings"])
        assert set(states(books, "monthly").values()) == {"stale:code"}

        books.reprocess()

        assert (amounts(books, "monthly"), books.query("select amount from total")) == (
            {"2026-01-01": 2, "2026-02-01": 2},
            [(4,)],
        )

    def test_part_of_it_is_refused(self, books):
        outcome = books.reprocess(day="2026-01", atomic=False)

        assert "these are not built: 2026-02" in failed(outcome)["monthly/2026-01"]
        assert len(amounts(books, "monthly")) == 4

    def test_closed_days_are_not_replaced(self, books):
        books.configure(models={"monthly": "partitioned"})
        books.close("2026-01-30")
        books.configure(models={"monthly": MONTHLY})

        assert "these are closed: 2026-01-30" in failed(books.reprocess())["monthly/2026-01"]

    def test_a_rollback_brings_back_the_days_and_their_code(self, books):
        books.reprocess()

        books.rollback()

        assert (len(amounts(books, "monthly")), published(books.run())) == (4, [])
        assert books.query("select amount from total") == [(4,)]

    def test_a_rollback_does_not_leave_a_later_month_beside_the_days(self, books):
        change = books.reprocess()["run_id"]
        books.configure(end="2026-03-01", sources={"sales": DAILY | {"missing": "skip"}})
        deliver(books, "2026-03-01")
        at(books, "2026-03-02T06:00").run()

        with pytest.raises(PartitaError, match="would discard later changes: monthly/2026-03"):
            books.rollback(change)
        books.rollback(change, force=True)
        books.run()

        assert sum(amounts(books, "monthly").values()) == len(amounts(books, "monthly")) == 5

    def test_reprocess_reads_a_source_whose_periods_are_new(self, books):
        books.configure(sources={"sales": {"path": "sales/{date:%Y-%m}.csv", "every": "month"} | AMOUNT})
        books.write("sales/2026-01.csv", "amount\n2\n")
        books.write("sales/2026-02.csv", "amount\n3\n")

        assert failed(books.reprocess()) == {}
        assert amounts(books, "sales") == amounts(books, "monthly") == {"2026-01-01": 2, "2026-02-01": 3}


def test_a_wait_for_a_delivery_within_its_delay_is_not_called_missing_further_down(vendors):
    set_vendor(vendors, start="2026-02-01", delay="2 days")
    vendors.configure(models={"combined": "partitioned", "further": "partitioned"})
    vendors.write("models/further.sql", SUM.format("combined"))

    warnings = vendors.run()["warnings"]

    assert "further 2026-02-02: waiting for combined, which waits for something that is not due yet." in warnings


def test_a_column_may_change_its_type_with_the_length_of_the_periods(project):
    project.write("data/2025-05-01.csv", "amount\n1\n")
    project.write("data/2025-05-02.csv", "amount\n2\n")
    project.write("models/totals.sql", "select $date as period, sum(amount) as amount from orders")
    sources = {"orders": {"path": "data/{date}.csv", "columns": {"amount": "int"}}}
    project.configure(start="2025-05-01", end="2025-05-02", sources=sources, models={"totals": "partitioned"})
    project.run()
    project.edit("models/totals.sql", "$date", "strftime($date, '%Y-%m')")
    project.configure(models={"totals": {"kind": "partitioned", "every": "month"}})

    assert not project.reprocess()["failed"]
    assert project.query("select period, amount from totals") == [("2025-05", 3)]
    project.rollback()
    assert project.query("select period from totals order by 1") == [(date(2025, 5, 1),), (date(2025, 5, 2),)]

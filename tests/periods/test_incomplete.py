"""A period that lacks rows is not published as whole, and a change of `every` loses none."""

import sqlite3
from contextlib import closing

import pytest

from partita.core.errors import PartitaError
from tests.periods.test_planning import DAILY, MONTHLY, RATES, SUM, amounts, at, deliver, states
from tests.support.project import failed, published

COLUMNS = {"day": "date", "amount": "int"}
EXPORTS = {"path": "sales/*.csv", "date_column": "day", "columns": COLUMNS}
UPSERT = {"kind": "upsert", "from": "sales", "key": "day"}


@pytest.fixture
def exports(project):
    """One row a day from 30 January to 1 February, on the morning after."""
    project.configure(start="2026-01-30", sources={"sales": EXPORTS})
    for day in ("2026-01-30", "2026-01-31", "2026-02-01"):
        project.write(f"sales/{day}.csv", f"day,amount\n{day},1\n")
    return at(project, "2026-02-02T06:00")


def total(project, table):
    return project.query(SUM.format(table))[0][0]


def test_a_month_of_an_upserts_open_month_is_not_built_without_partial(exports):
    exports.configure(models={"kept": UPSERT | {"date_column": "day", "every": "month"}, "monthly": MONTHLY})
    exports.write("models/monthly.sql", SUM.format("kept"))

    exports.run()

    assert states(exports, "kept") == {"2026-01": "current", "2026-02": "partial"}
    assert amounts(exports, "monthly") == {"2026-01-01": 2}


def test_a_day_does_not_take_an_open_month_of_upserted_rows_for_empty(exports):
    exports.configure(models={"kept": UPSERT | {"date_column": "day"}, "monthly": MONTHLY, "share": "partitioned"})
    exports.write("models/monthly.sql", SUM.format("kept"))
    exports.write("models/share.sql", "select sum(sales.amount / monthly.amount) as amount from sales, monthly")

    exports.run()

    assert states(exports, "share") == {"2026-01-30": "current", "2026-01-31": "current", "2026-02-01": "waiting"}


def test_a_day_is_not_rebuilt_from_an_upsert_that_has_lost_its_open_month(exports):
    readers = {"kept": UPSERT | {"from": "feed"}, "seen": "partitioned"}
    exports.configure(models={"feed": "partitioned"} | readers)
    exports.write("models/feed.sql", "from sales")
    exports.write("models/seen.sql", SUM.format("kept"))
    exports.run()
    exports.configure(models={"feed": MONTHLY} | readers)

    exports.reprocess()

    assert (amounts(exports, "seen")["2026-02-01"], states(exports, "seen")["2026-02-01"]) == (3, "waiting")


def test_a_month_that_was_read_before_its_end_cannot_be_closed(project):
    with closing(sqlite3.connect(project.folder / "shop.db")) as database:
        database.executescript("create table t (day text, amount int); insert into t values ('2026-01-29', 1)")
    sales = {"database": f"sqlite:///{project.folder}/shop.db", "table": "t", "date_column": "day", "every": "month"}
    project.configure(
        start="2026-01-29",
        sources={"sales": sales | {"columns": COLUMNS}},
        models={"monthly": MONTHLY | {"partial": True}},
    )
    project.write("models/monthly.sql", SUM.format("sales"))
    at(project, "2026-01-30T06:00").run()

    with pytest.raises(PartitaError, match="these are partial: sales 2026-01; monthly 2026-01"):
        at(project, "2026-02-01T06:00").close("2026-01")
    project.run()

    assert project.close("2026-01")["partitions"] == 2


@pytest.mark.parametrize("monthly", [MONTHLY | {"partial": True}, UPSERT | {"date_column": "day", "every": "month"}])
def test_a_month_that_is_behind_its_days_cannot_be_closed(exports, monthly):
    exports.configure(models={"monthly": monthly})
    if "from" not in monthly:
        exports.write("models/monthly.sql", SUM.format("sales"))
    at(exports, "2026-01-31T06:00").run()
    at(exports, "2026-02-01T06:00").run(select=("sales",))

    with pytest.raises(PartitaError, match="these are partial: monthly 2026-01"):
        exports.close("2026-01")
    exports.run()
    exports.close("2026-01")

    assert amounts(exports, "monthly") == {"2026-01-01": 2}


def test_a_partial_month_is_not_current_while_a_days_correction_fails(project):
    project.configure(start="2026-01-31", sources={"sales": DAILY}, models={"monthly": MONTHLY | {"partial": True}})
    project.write("models/monthly.sql", SUM.format("sales"))
    deliver(project, "2026-01-31")
    at(project, "2026-02-01T06:00").run()
    deliver(project, "2026-01-31", amount="unreadable")

    project.run()

    assert states(project, "monthly") == {"2026-01": "partial"}


def test_files_named_for_days_are_not_passed_over_by_hours(exports):
    exports.configure(sources={"sales": DAILY | {"every": "hour", "missing": "skip"}})

    assert "sales/2026-01-30.csv: it would never be read" in failed(exports.run())["sales"]


@pytest.mark.parametrize(
    "edit",
    [
        {"models": {"daily": MONTHLY | {"every": "year"}}},
        {"sources": {"sales": RATES | {"missing": "skip"}}},
    ],
    ids=["no new period is over", "the new periods are empty"],
)
def test_readers_keep_their_rows_until_a_table_has_its_new_periods(project, edit):
    project.configure(start="2026-01-30", sources={"sales": DAILY}, models={"daily": "partitioned"})
    project.write("models/daily.sql", "from sales")
    project.write("models/everything.sql", SUM.format("daily"))
    deliver(project, "2026-01-30", "2026-01-31")
    at(project, "2026-02-01T06:00").run()
    project.configure(**edit)

    project.run()

    assert (total(project, "daily"), total(project, "everything")) == (2, 2)


def test_a_refused_change_of_zone_keeps_the_hours_that_the_new_zone_lacks(project):
    project.configure(
        start="2026-03-29", sources={"sales": DAILY | {"path": "sales/{utc:%Y-%m-%dT%H}.csv", "every": "hour"}}
    )
    for hour in range(3):
        project.write(f"sales/2026-03-29T0{hour}.csv", "amount\n1\n")
    at(project, "2026-03-29T03:30").run()
    project.configure(timezone="Europe/London")
    project.write("sales/2026-03-29T00.csv", "amount\n2\n")

    assert (published(project.run()), total(project, "sales")) == ([], 3)
    project.reprocess()

    assert total(project, "sales") == 4


def test_days_that_have_outlived_their_files_are_not_replaced_by_a_short_month(exports):
    exports.run()
    (exports.folder / "sales/2026-01-30.csv").unlink()
    exports.configure(sources={"sales": EXPORTS | {"every": "month"}})

    assert "the files of these have vanished: 2026-01-30" in failed(exports.reprocess())["sales/2026-01"]
    assert total(exports, "sales") == 3

    exports.configure(sources={"sales": EXPORTS})
    exports.accept("sales", "2026-01-30")
    exports.run()
    exports.configure(sources={"sales": EXPORTS | {"every": "month"}})
    exports.reprocess()
    assert amounts(exports, "sales") == {"2026-01-01": 1}


def test_days_from_before_a_later_start_get_their_month(exports):
    exports.run()
    exports.configure(start="2026-02-01", end="2026-02-01", sources={"sales": EXPORTS | {"every": "month"}})

    exports.reprocess()

    assert amounts(exports, "sales") == {"2026-01-01": 2, "2026-02-01": 1}


def test_a_change_reads_all_of_the_source_though_a_refused_try_has_read_one_day(exports):
    exports.configure(sources={"sales": EXPORTS | {"every": "month", "missing": "skip"}})
    exports.run()
    exports.configure(sources={"sales": EXPORTS | {"missing": "skip"}})
    assert failed(exports.reprocess(day="2026-01-30"))

    exports.reprocess()

    assert amounts(exports, "sales") == {"2026-01-30": 1, "2026-01-31": 1, "2026-02-01": 1}

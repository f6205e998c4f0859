"""Windows and filters are held against `lookback` on each grain, and across grains."""

import pytest

from partita.core.errors import UsageError
from partita.pipeline.loader import load_pipeline

NEW_YORK = "America/New_York"
DAYS = "sum(n) over (order by day range interval {} preceding) from days"
MONTHS = "sum(n) over (order by month range interval {} preceding) from months"
HOURS = "sum(n) over (order by {} range interval {} preceding) from hours"
TO_DATE = "sum(n) over (partition by {} order by {}) from {}"


def refusal(project, every, lookback, select, zone=NEW_YORK):
    sources = {
        name: {"path": f"{name}.csv", "every": name[:-1], "date_column": column, "columns": {column: type_, "n": "int"}}
        for name, column, type_ in (
            ("hours", "ts", "timestamptz"),
            ("days", "day", "date"),
            ("months", "month", "date"),
        )
    }
    sources["rates"] = sources["months"] | {"date_column": "as_of", "columns": {"as_of": "date", "n": "int"}}
    model = {"kind": "partitioned", "every": every, "lookback": lookback, "date_column": "own"}
    project.configure(start="2026-01-01", timezone=zone, sources=sources, models={"m": model})
    project.write("models/m.sql", f"select {select}")
    try:
        load_pipeline(project.folder)
    except UsageError as error:
        return str(error)
    return ""


@pytest.mark.parametrize(
    ("every", "select", "needed"),
    [
        ("month", DAYS.format("6 days"), 1),
        ("month", DAYS.format("28 days"), 1),
        ("month", DAYS.format("29 days"), 2),
        ("month", DAYS.format("2 month"), 2),
        ("week", DAYS.format("7 days"), 1),
        ("week", DAYS.format("8 days"), 2),
        ("week", DAYS.format("1 month"), 5),
        ("quarter", DAYS.format("4 months"), 2),
        ("year", DAYS.format("365 days"), 1),
        ("month", MONTHS.format("2 month"), 2),
        ("month", MONTHS.format("90 days"), 3),
        ("month", MONTHS.format("1 year"), 12),
        ("day", MONTHS.format("1 month"), 31),
        ("month", "lag(n, 12) over (order by month) from months", 12),
        ("month", "lag(n) over (order by day) from days", 1),
        ("month", "lag(n, 3) over (order by as_of) from rates", 3),
        ("month", "sum(n) over (order by as_of rows 3 preceding) from rates", 3),
        ("month", "lag(n, 3) over (order by date_trunc('day', as_of)) from rates", 1),
        ("month", "sum(n) over (order by as_of range interval 6 days preceding) from rates", 1),
        ("month", "lag(n, 3) over (partition by date_trunc('month', as_of) order by as_of) from rates", 0),
        ("month", "lag(n, 3) over (order by as_of::date) from rates", 3),
        ("day", "lag(n) over (order by as_of) from rates", 31),
        ("month", "sum(n) over (order by _partition rows 2 preceding) from months", 2),
        ("month", "date_trunc('month', day) as m, lag(sum(n), 3) over (order by m) from days group by m", 3),
        ("month", "strftime(day, '%Y-%m') as m, lag(sum(n), 3) over (order by m) from days group by m", 3),
        ("month", "year(day) as y, month(day) as m, lag(sum(n), 3) over (order by y, m) from days group by y, m", 3),
        ("month", TO_DATE.format("date_trunc('year', month)", "month", "months"), 11),
        ("month", TO_DATE.format("date_trunc('month', day)", "day", "days"), 0),
        ("month", TO_DATE.format("year(day), month(day)", "day", "days"), 0),
        ("month", TO_DATE.format("strftime(day, '%Y-%m')", "day", "days"), 0),
        ("month", TO_DATE.format("$start", "day", "days"), 0),
        ("day", TO_DATE.format("ts::date", "_partition", "hours"), 0),
        ("hour", TO_DATE.format("ts::date", "ts", "hours"), 24),
        ("hour", HOURS.format("ts", "90 minutes"), 2),
        ("hour", HOURS.format("_partition", "90 minutes"), 1),
        ("hour", HOURS.format("ts", "24 hours"), 24),
        ("hour", HOURS.format("ts", "1 day"), 25),
        ("day", HOURS.format("ts", "3 hours"), 1),
        ("hour", "lag(n, 24) over (order by _partition) from hours", 24),
        ("hour", "sum(n) from hours where ts >= $start and ts < $end", 0),
        ("hour", "sum(n) from hours where ts >= $end - interval 3 hours", 2),
        ("hour", "sum(n) from hours where _partition > $start - interval 3 hours", 2),
        ("hour", "sum(n) from hours where ts >= $date", 24),
        ("hour", "sum(h.n * d.n) from hours h join days d on d.day = $date", 0),
        ("hour", "h.n * d.n from hours h join days d on d.day = h.ts::date", 0),
        ("day", "sum(n) from days where day >= $end - interval 7 days", 6),
        ("day", "n from months where month = date_trunc('month', $date)", 0),
        ("day", "n from months where month = date_trunc('month', $date) - interval 1 month", 31),
        ("day", "sum(d.n * r.n) from days d join months r on r.month = date_trunc('month', d.day)", 0),
        ("month", "sum(n) from days where day >= $date - 6", 1),
        ("month", "sum(n) from days where day >= $end - interval 7 days", 0),
        ("month", "sum(n) from days where date_trunc('month', day) = $date", 0),
        ("month", "sum(n) from days where day >= date_trunc('year', $date)", 11),
        ("month", "sum(n) from months where month > $date - interval 3 months", 2),
        ("month", "sum(n) from months where date_diff('month', month, $date) < 3", 2),
        ("month", "a.n - b.n from months a join months b on b.month = a.month - interval 1 year", 12),
    ],
)
def test_the_lookback_that_is_needed_passes_and_one_less_is_refused(project, every, select, needed):
    assert not refusal(project, every, needed, select)
    if needed:
        found = refusal(project, every, needed - 1, select)
        assert f"Set lookback: {needed} " in found
        assert f"of those {every}s" in found


@pytest.mark.parametrize("day", ["min(day)", "last_day($date)"])
def test_a_date_that_a_monthly_model_computes_counts_as_a_month(project, day):
    days = {"path": "days.csv", "date_column": "day", "columns": {"day": "date", "n": "int"}}
    monthly = {"kind": "partitioned", "every": "month"}
    models = {"totals": monthly, "m": monthly | {"lookback": 2, "date_column": "own"}}
    project.configure(start="2026-01-01", sources={"days": days}, models=models)
    project.write("models/totals.sql", f"select {day} as own, sum(n) as n from days")
    project.write("models/m.sql", "select own, lag(n, 3) over (order by own) from totals")

    with pytest.raises(UsageError, match="Set lookback: 3 "):
        load_pipeline(project.folder)


def test_a_day_is_24_hours_where_clocks_never_change(project):
    assert not refusal(project, "hour", 24, HOURS.format("ts", "1 day"), "UTC")


@pytest.mark.parametrize(
    ("every", "lookback", "select", "cause"),
    [
        ("month", 1, DAYS.format("6 days") + " where day >= $start", "$start runs before the window"),
        ("month", 2, MONTHS.format("2 months") + " where month = $date", "hides the earlier months"),
        ("hour", 3, HOURS.format("ts", "3 hours") + " where ts >= $start - interval 1 hour", "hides the earlier hours"),
        ("month", 0, "sum(n) over (order by day) from days", "add $start to its PARTITION BY"),
        ("hour", 0, "sum(n) over (order by _partition) from hours", "back to the first hour"),
        ("month", 0, "day as own, lead(n) over (order by day) from days", "reads later months"),
    ],
)
def test_a_window_that_no_lookback_makes_right_is_refused(project, every, lookback, select, cause):
    assert cause in refusal(project, every, lookback, select)

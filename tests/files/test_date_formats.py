"""What `date_format` reads: several forms, years of two digits, and counts since 1970."""

from datetime import UTC, date, datetime

import pytest

from tests.files.contents import parquet
from tests.files.feed import Refused, column
from tests.support.project import failed


def test_a_list_of_date_formats_reads_a_series_that_changes_its_form(project):
    project.write("2020-01-22.csv", "at\n1/22/2020 17:00\n")
    project.write("2020-01-23.csv", "at\n1/23/20 17:00\n")
    source = {"path": "{date}.csv", "date_format": ["%m/%d/%Y %H:%M", "%m/%d/%y %H:%M"], "columns": {"at": "timestamp"}}
    project.configure(start="2020-01-22", end="2020-01-23", sources={"cases": source})

    assert failed(project.run()) == {}
    assert project.query('select "at" from cases order by 1') == [(datetime(2020, 1, day, 17),) for day in (22, 23)]


@pytest.mark.parametrize(
    ("year", "texts", "years"),
    [
        ("%y", ["69", "00", "26"], [1969, 2000, 2026]),
        ("%y", ["27"], None),
        ("%y", ["85", "39"], None),
        ("%y", ["68"], None),
        ("%y", ["40"], None),
        ("%1930y", ["30", "68", "29"], [1930, 1968, 2029]),
        ("%2000y", ["68", "99"], [2068, 2099]),
    ],
)
def test_a_year_of_two_digits_is_not_put_in_a_doubtful_century(project, year, texts, years):
    project.write("2025-05-01.csv", "born\n" + "".join(f"14/06/{each}\n" for each in texts))
    source = {"path": "{date}.csv", "date_format": f"%d/%m/{year}", "columns": {"born": "date"}}
    project.configure(start="2025-05-01", end="2025-05-01", sources={"staff": source})

    errors = failed(project.run())

    if years:
        assert project.query("select year(born) from staff order by 1") == [(each,) for each in years]
    else:
        assert "%1930y" in errors["staff/2025-05-01"]


@pytest.mark.parametrize("name", ["DOB", "dateOfBirth", "birthdate", "Geburtsdatum", "founded_on", "next_of_kin_dob"])
def test_a_column_that_is_named_for_the_distant_past_takes_no_year_for_the_2030s(feed, name):
    text, settings = f"{name},due,next_birthday\n14/06/35,14/06/35,14/06/28\n", {"date_format": "%d/%m/%y"}

    with pytest.raises(Refused, match="may be in 1935 or in 2035"):
        feed.rows("a.csv", text, {"day": {"type": "timestamp", "aliases": [name]}}, **settings)
    [days] = feed.rows("a.csv", text, {"due": "date", "next_birthday": "date"}, **settings)
    assert [day.year for day in days] == [2035, 2028]


@pytest.mark.parametrize("name", ["construction_end", "ConstructionStart", "birthday_voucher_expiry"])
def test_a_plan_or_a_deadline_may_lie_in_the_2030s_whatever_it_is_for(feed, name):
    rows = feed.rows("a.csv", f"id,{name}\n1,14/06/31\n", {name: "date"}, date_format="%d/%m/%y")

    assert rows == [(date(2031, 6, 14),)]


def test_formats_that_disagree_on_a_value_refuse_it(feed):
    with pytest.raises(Refused, match="one time under %d/%m/%Y and another under %m/%d/%Y"):
        column(feed, "date", "05/06/2025", date_format=["%d/%m/%Y", "%m/%d/%Y"])


@pytest.mark.parametrize(
    ("unit", "count", "other"), [("epoch", 1749897000, 1749897000000), ("epoch_ms", 1749897000000, 1749897000)]
)
def test_a_count_since_1970_is_an_instant(feed, unit, count, other):
    instant, columns = datetime(2025, 6, 14, 10, 30, tzinfo=UTC), {"x": "timestamptz"}

    assert column(feed, "timestamp", count, date_format=unit) == [instant.replace(tzinfo=None)]
    feed.zone = "Asia/Tokyo"
    assert column(feed, "timestamptz", count, other, date_format=["epoch", "epoch_ms"]) == [instant] * 2
    assert feed.rows("a.parquet", parquet(x=[count]), columns, date_format=unit) == [(instant,)]
    assert feed.rows("a.json", f'[{{"x": {count}}}]', columns, date_format=unit) == [(instant,)]
    with pytest.raises(Refused, match="does not match"):
        column(feed, "timestamptz", other, date_format=unit)
    with pytest.raises(Refused, match="timestamptz"):
        column(feed, "timestamp", count, date_format=unit)

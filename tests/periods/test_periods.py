"""Each grain's periods cover time with no gap or overlap, in zones whose clocks do odd things."""

from datetime import UTC, date, datetime, timedelta
from itertools import pairwise
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from partita.core.errors import UsageError
from partita.core.grain import Grain
from partita.core.period import Period, describe_periods, periods_between
from partita.core.period_keys import find_period

YEARS = {
    "America/New_York": 2026,
    "Australia/Lord_Howe": 2026,
    "Asia/Kathmandu": 2026,
    "America/Sao_Paulo": 2018,
    "Pacific/Apia": 2011,
    "Pacific/Chatham": 2026,
}


def span(period, zone):
    return tuple(bound.timestamp() for bound in period.bounds(zone))


def periods_of(zone, grain):
    return periods_between(date(YEARS[zone], 1, 1), date(YEARS[zone], 12, 31), grain, zone)


@pytest.mark.parametrize("zone", YEARS)
@pytest.mark.parametrize("grain", Grain)
def test_a_year_of_periods_has_no_gap_or_overlap_and_each_has_its_own_key(zone, grain):
    periods = periods_of(zone, grain)
    spans = [span(period, zone) for period in periods]

    assert all(start < end for start, end in spans)
    assert all(before[1] == after[0] for before, after in pairwise(spans))
    assert spans[0][0] <= datetime(YEARS[zone], 1, 1, tzinfo=ZoneInfo(zone)).timestamp()
    assert spans[-1][1] >= datetime(YEARS[zone] + 1, 1, 1, tzinfo=ZoneInfo(zone)).timestamp()
    assert [Period.parse(str(period)) for period in periods] == periods == sorted(periods)


@pytest.mark.parametrize("zone", YEARS)
@pytest.mark.parametrize(("fine", "coarse"), [("hour", "day"), ("day", "week"), ("day", "month"), ("month", "year")])
def test_finer_periods_sum_to_the_coarser_one(zone, fine, coarse):
    for period in periods_of(zone, Grain(coarse)):
        spans = [span(part, zone) for part in period.overlapping(Grain(fine), zone)]

        assert (spans[0][0], spans[-1][1]) == span(period, zone)
        assert sum(end - start for start, end in spans) == spans[-1][1] - spans[0][0]


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.sampled_from(sorted(YEARS)), st.sampled_from(Grain), st.integers(0, 366 * 86_400))
def test_any_moment_lies_in_the_period_that_is_found_for_it(zone, grain, seconds):
    moment = datetime(YEARS[zone], 1, 1, tzinfo=UTC) + timedelta(seconds=seconds)

    period = Period.at(moment, grain, zone)

    assert span(period, zone)[0] <= moment.timestamp() < span(period, zone)[1]
    assert period.shift(30, zone).shift(-30, zone) == period


@pytest.mark.parametrize(
    ("zone", "day", "count", "keys"),
    [
        ("America/New_York", "2026-03-08", 23, ["01-05:00", "03-04:00"]),
        ("America/New_York", "2026-11-01", 25, ["01-04:00", "01-05:00"]),
        ("Australia/Lord_Howe", "2026-10-04", 24, ["01+10:30", "02:30+11:00"]),
        ("Australia/Lord_Howe", "2026-04-05", 25, ["01+11:00", "01:30+10:30"]),
        ("America/Sao_Paulo", "2018-11-04", 23, ["02-02:00", "03-02:00"]),
        ("Pacific/Apia", "2011-12-30", 0, []),
    ],
)
def test_a_day_on_which_the_clocks_change_has_the_hours_that_happened(zone, day, count, keys):
    hours = Period.parse(day).overlapping(Grain.HOUR, zone)

    assert (len(hours), [str(hour)[11:] for hour in hours[1:3]]) == (count, keys)


@pytest.mark.parametrize(
    ("key", "first", "last"),
    [
        ("2026-W01", "2025-12-29", "2026-01-04"),
        ("2026-W53", "2026-12-28", "2027-01-03"),
        ("2024-02", "2024-02-01", "2024-02-29"),
        ("2026-Q4", "2026-10-01", "2026-12-31"),
        ("2026", "2026-01-01", "2026-12-31"),
    ],
)
def test_a_key_names_its_days(key, first, last):
    period = find_period(key, "UTC")

    assert (str(period), str(period.first_day), str(period.last_day)) == (key, first, last)


@pytest.mark.parametrize("key", ["2026-07-01T14+02:00", "2026-07-01T12Z", "2026-07-01T14", "2026-07-01T14:00"])
def test_an_hour_may_be_written_with_any_offset_or_none(key):
    assert str(find_period(key, "Europe/Rome")) == "2026-07-01T14+02:00"


@pytest.mark.parametrize(
    ("key", "message"),
    [
        ("2025-W54", "2025-W01 to 2025-W52"),
        ("2025-W53", "there is no week 2025-W53"),
        ("2026-Q5", "2026-Q1"),
        ("2026-13", "not a day or another period"),
        ("2026-10-25T02", r"2026-10-25T02\+02:00 or 2026-10-25T02\+01:00"),
        ("2026-03-29T02", "clocks went forward"),
        ("2026-07-01T14:30+02:00", r"is in 2026-07-01T14\+02:00"),
    ],
)
def test_a_key_that_names_no_one_period_is_refused_with_the_fix(key, message):
    with pytest.raises(UsageError, match=message):
        find_period(key, "Europe/Rome")


def test_unbroken_periods_are_described_as_a_range():
    keys = ["2026-01", "2026-02", "2026-03", "2026-05"]

    assert describe_periods(map(Period.parse, keys)) == "2026-01..2026-03, 2026-05"

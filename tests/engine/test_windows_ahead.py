"""Python windows that read later periods."""

import pytest

from tests.support.windowed import DAYS, run


@pytest.mark.parametrize(
    ("code", "numbers"),
    [
        ("daily.sort_index(ascending=False).diff(-1).fillna(0).iloc[0]", [0, 1, 1]),
        ("sales.sort_values('day', ascending=False, ignore_index=True).n.shift(-1).fillna(0)[0]", [0, 1, 2]),
        ("sales[::-1].groupby('shop').n.shift(-1).sum()", [0, 1, 3]),
        ("sales.groupby('day').size().reset_index()[::-1][0].shift(-1).sum()", [0, 1, 2]),
    ],
)
def test_a_negative_shift_looks_back_where_the_newest_row_comes_first(project, code, numbers):
    assert run(project, code, 2) == {}
    assert project.query("select n from out order by day") == [(each,) for each in numbers]


def test_a_step_down_a_ranking_reads_no_later_day(project):
    assert run(project, "sales.groupby('shop').n.sum().sort_values().diff(-1).sum()", 2, keys="abc") == {}
    assert project.query("select n from out order by day") == [(0,), (-1,), (-2,)]


@pytest.mark.parametrize(
    "code",
    [
        "daily.shift(-1).fillna(0)[date]",
        "sales.groupby('day').size().shift(-1).fillna(0)[date]",
        "daily[::-1].rolling(3, 1, center=True).sum()[date]",
        "daily.reindex([dt.date(2025, 5, at) for at in range(1, 6)], fill_value=0).cumsum().shift(-1)[date]",
        "daily.reindex([dt.date(2025, 5, at) for at in range(1, 6)], fill_value=0).shift(-1)[date]",
    ],
)
def test_a_window_that_takes_in_the_next_day_fails(project, code):
    errors = run(project, code, 2)

    assert ["rows of later days" in errors.get(f"out/{day}", "") for day in DAYS] == [True] * 3


CENTRED = "daily.rolling(3, center=True, min_periods=1).mean()"


@pytest.mark.parametrize("pick", [".loc[date]", ".tail(1).sum()", ".iloc[-1]", ".loc[date] + daily.tail(2).sum()"])
def test_a_centred_window_fails_from_the_first_day(project, pick):
    errors = run(project, CENTRED + pick, 2)

    assert ["rows of later days" in errors.get(f"out/{day}", "") for day in DAYS] == [True] * 3


@pytest.mark.parametrize(
    "code",
    [
        f"{CENTRED}.iloc[-2] if len(daily) > 1 else 0.0",
        "daily.rolling(3, center=True).mean().dropna().tail(1).sum()",
        "sales.groupby('day').n.shift(-1).count() + daily.tail(2).sum()",
    ],
)
def test_a_window_that_looks_ahead_within_what_it_sees_is_published(project, code):
    assert run(project, code, 2) == {}

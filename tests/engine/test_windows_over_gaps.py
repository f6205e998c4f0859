"""Windows of rows that a gap stretches past `lookback`."""

import pytest

from tests.support.windowed import WEEK, run

BY_SHOP = "select day, {} over (partition by shop order by day {}) from sales "
BEFORE = BY_SHOP.format("lag(n)", "")


@pytest.mark.parametrize(
    "code",
    [
        BEFORE,
        BY_SHOP.format("avg(n)", "rows 1 preceding"),
        BY_SHOP.format("avg(n)", "rows 2 preceding"),
        BY_SHOP.format("lead(n)", "desc"),
        BY_SHOP.format("sum(n) over (), lag(n)", ""),
        f"select * from ({BEFORE}) t(day, before) where before > 0",
        "sales.groupby('shop').n.diff().fillna(0).iloc[-1]",
        "sales.groupby('shop').n.transform(lambda n: n.rolling(5, min_periods=1).sum()).iloc[-1]",
    ],
)
def test_a_window_of_rows_fails_if_a_gap_hides_its_groups_earlier_rows(project, code):
    assert "too few rows" in run(project, code, 2, days=WEEK, keys="abcdea")[f"out/{WEEK[-1]}"]


@pytest.mark.parametrize(
    "code",
    [
        "select day, d - lag(d) over (partition by shop order by day) "
        "from (select *, n - lag(n) over (partition by shop order by day) as d from sales)",
        "sales.groupby('shop').n.transform(lambda n: n.diff().diff()).fillna(0).iloc[-1]",
    ],
)
def test_a_window_of_another_windows_rows_fails_if_a_gap_hides_them(project, code):
    assert "too few rows" in run(project, code, 2, days=WEEK, keys="aabcda")[f"out/{WEEK[-1]}"]


@pytest.mark.parametrize(
    ("code", "keys"),
    [
        (BEFORE, "abacad"),
        (BEFORE + "where day >= $date - 2", "abcdea"),
        (BY_SHOP.format("sum(n)", "rows 2 preceding"), "aaabbb"),
        (BY_SHOP.format("sum(n)", "rows 2 preceding") + "where day >= $date - 2", "abcdea"),
        (BY_SHOP.format("sum(n)", "range interval 2 days preceding"), "abcdea"),
        (BY_SHOP.format("day - 1 is not distinct from lag(day)", ""), "abcdea"),
        (BY_SHOP.format("min(n) over (), lag(n)", ""), "abcdef"),
    ],
)
def test_a_window_of_rows_that_misses_none_or_counts_days_is_published(project, code, keys):
    assert run(project, code, 2, days=WEEK, keys=keys) == {}


@pytest.mark.parametrize(
    "code",
    [
        "select day, n - lag(n) over (order by day) as n from sales",
        "daily.diff().fillna(0).iloc[-1:].sum()",
    ],
)
@pytest.mark.parametrize("weekend", [{"keys": "aa00a", "allow_empty": True}, {"keys": "aa  a", "missing": "skip"}])
def test_a_monday_does_not_lose_the_friday_before_it(project, code, weekend):
    assert "too few rows" in run(project, code, 1, days=WEEK[:5], **weekend)["out/2025-05-05"]
    assert run(project, code, 3, days=WEEK[:5], **weekend) == {}
    assert project.query("select n from out where day = '2025-05-05'") == [(3,)]

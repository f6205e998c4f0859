import random
from datetime import date

import pytest

from partita.core.build import Build, BuildFile
from partita.core.period import Period
from partita.inspect.row_counts import find_departures


def differences(counts, is_source=False):
    """By position, for days given as (rows in, rows out)."""
    first = date(2025, 1, 1)
    builds = [
        Build(Period(first).shift(n, "UTC"), BuildFile("", "", out, ()), rows_in)
        for n, (rows_in, out) in enumerate(counts)
    ]
    found = find_departures("t", builds, builds, is_source)
    return {(date.fromisoformat(each["partition"]) - first).days: each["difference"] for each in found}


def amid(usual, odd):
    return [usual] * 5 + [odd] + [usual] * 5


@pytest.mark.parametrize(
    ("counts", "expected"),
    [
        pytest.param(amid((20000, 20000), (20000, 17000)), {5: -3000}, id="a join loses rows"),
        pytest.param(amid((10**6, 10**6), (10**6, 10**6 - 3000)), {5: -3000}, id="a small share"),
        pytest.param(amid((200, 200), (200, 400)), {5: 200}, id="a join doubles rows"),
        pytest.param(amid((200, 100), (200, 0)), {5: -100}, id="a filter leaves nothing"),
        pytest.param(amid((20000, 20000), (17000, 17000)), {}, id="a join passes on a short day"),
        pytest.param(amid((20000, 20), (17000, 20)), {}, id="an aggregate of a short day"),
        pytest.param([(9000, 9000), (9000, 6000), (9000, 9000)], {1: -3000}, id="three days"),
        pytest.param([(9000, 9000), (9000, 6000), (7000, 7000)], {1: -3000}, id="three unlike days"),
        pytest.param([(9000, 9000), (9000, 6000)], {1: -3000}, id="two days"),
        pytest.param([(4, 1), (2, 1)], {}, id="two small days"),
        pytest.param([(0, 0)] * 5, {}, id="empty days"),
    ],
)
def test_a_model_is_blamed_only_for_its_own_departures(counts, expected):
    assert differences(counts) == expected


def test_a_loss_that_goes_on_is_found_on_its_first_day():
    assert min(differences([(500, 500)] * 10 + [(500, 300)] * 10).items()) == (10, -200)


def test_a_short_delivery_is_found_and_ordinary_noise_is_not():
    draw = random.Random(1)
    counts = [round(draw.gauss(20000, 300)) for _ in range(365)]
    counts[100] -= 3000

    assert list(differences([(n, n) for n in counts], is_source=True)) == [100]


def test_a_filter_that_keeps_a_varying_share_is_seldom_called_unusual():
    draw = random.Random(1)
    counts = [(n := draw.randint(5000, 20000), round(n * draw.gauss(0.9, 0.003))) for _ in range(365)]

    assert len(differences(counts)) <= 4

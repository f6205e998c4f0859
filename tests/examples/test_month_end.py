from datetime import date
from decimal import Decimal

import pytest

from tests.support.project import failed, published

CLOSE = "select month, payments, dollars from monthly_close order by month"
MARCH = (date(2026, 3, 1), 6, Decimal("936.00"))


@pytest.fixture
def books(project):
    assert failed(project.copy_example("month-end").run()) == {}
    return project


def test_each_month_closes_at_its_own_rates(books):
    assert books.query(CLOSE) == [MARCH, (date(2026, 4, 1), 3, Decimal("343.80"))]


def test_corrected_rates_rebuild_only_their_month(books):
    books.edit("data/rates/2026-04.csv", "EUR,1.1200", "EUR,1.2000")

    outcome = books.run()

    days = ["daily_totals/2026-04-01", "daily_totals/2026-04-02"]
    assert (published(outcome), outcome["verified"]) == ([*days, "monthly_close/2026-04", "rates/2026-04"], 0)
    assert books.query(CLOSE) == [MARCH, (date(2026, 4, 1), 3, Decimal("363.00"))]


def test_a_closed_month_keeps_its_figures_when_its_rates_are_corrected(books):
    books.close("2026-03-31")
    books.edit("data/rates/2026-03.csv", "EUR,1.1000", "EUR,1.2000")

    assert (published(books.run()), books.query(CLOSE)[0]) == ([], MARCH)
    assert books.status()["monthly_close/2026-03"]["reason"] == "source"


def test_a_currency_with_no_rate_is_not_left_out_of_the_close(books):
    books.edit("data/rates/2026-04.csv", "GBP", "CHF")

    assert list(failed(books.run())) == ["daily_totals/2026-04-01"]
    assert books.states()["monthly_close/2026-04"] == "waiting"

from datetime import UTC, date, datetime

import pytest

from partita.starter.sample import write_starter
from tests.support.project import failed

MODEL = "models/daily_sales.sql"
SALES = ("daily_sales/2026-01-10", "daily_sales/2026-01-11")


@pytest.fixture
def shop(project):
    project.copy_example("shop").configure(vars={"least": 0})
    project.edit(MODEL, "from orders", "from orders where quantity > {{ var('least') }} and status <> 'void'")
    assert failed(project.run()) == {}
    return project


def not_current(project):
    return {name: state for name, state in project.states().items() if state != "current"}


def test_the_shop_counts_its_refund_as_revenue(project):
    project.copy_example("shop").run()

    assert project.query("select order_date, orders, revenue, _version from daily_sales order by 1") == [
        (date(2026, 1, 10), 4, 1030000, "v1"),
        (date(2026, 1, 11), 2, 960000, "v1"),
    ]


def test_comments_layout_and_keyword_case_make_nothing_stale(shop):
    shop.edit(MODEL, "select order_date, count(*) as", "/* Sales */ SELECT\n  order_date,\n  COUNT( * ) AS")
    shop.edit(MODEL, "group by order_date", "GROUP BY order_date; -- by day")
    shop.edit("pipeline.yaml", "sources:", "# Inputs\nsources:")

    assert not_current(shop) == {}
    assert shop.run()["published"] == []


@pytest.mark.parametrize(
    ("file", "old", "new"),
    [
        pytest.param(MODEL, "'void'", "'refunded'", id="literal"),
        pytest.param("pipeline.yaml", "least: 0", "least: 1", id="var"),
        pytest.param("pipeline.yaml", "kind: partitioned", "kind: partitioned\n    date_column: order_date", id="key"),
    ],
)
def test_a_literal_a_var_or_a_setting_makes_the_model_stale(shop, file, old, new):
    shop.edit(file, old, new)

    assert not_current(shop) == dict.fromkeys(SALES, "stale:code")


@pytest.mark.parametrize("day_of_run", [2, 30])
def test_the_starter_runs_as_it_is_on_any_later_day(project, day_of_run):
    write_starter(project.folder, date(2026, 3, 2))
    project.now = datetime(2026, 3, day_of_run, 9, tzinfo=UTC)

    outcome = project.run()

    assert (outcome["failed"], outcome["warnings"]) == ([], [])
    assert project.query("select count(*), sum(revenue)::text from daily_sales") == [(3, "322.00")]

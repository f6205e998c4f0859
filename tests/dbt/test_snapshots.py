"""What is kept out of a source is kept out of the history that a snapshot makes of it."""

from datetime import timedelta

import pytest

from tests.dbt.conftest import DbtProject
from tests.support.project import failed

CONFIG = "{unique_key: id, strategy: check, check_cols: all}"
SNAPSHOT = f"{{name: history, relation: \"source('app', 'prices')\", config: {CONFIG}}}"
PRICES = "select price from history order by dbt_valid_from"


@pytest.fixture
def shop(tmp_path, dbt):
    project = DbtProject(tmp_path, dbt)
    project.write("../shop/dbt_project.yml", "{name: shop, profile: shop}")
    project.write("../shop/models/sources.yml", "sources: [{name: app, tables: [{name: prices}]}]")
    project.write("../shop/snapshots/history.yml", f"snapshots: [{SNAPSHOT}]")
    project.configure(
        start="2025-01-01",
        dbt={"project": "../shop", "executable": str(project.dbt)},
        sources={"prices": {"path": "prices.csv", "columns": {"id": "int", "price": "int"}}},
    )
    return project


def next_day(project, price):
    project.write("prices.csv", f"id,price\n1,{price}\n")
    project.now += timedelta(1)
    return project.run()


def test_a_delivery_that_was_rolled_back_is_not_captured_on_the_next_day(shop):
    next_day(shop, 10)
    next_day(shop, 999)
    shop.rollback()

    assert not failed(next_day(shop, "999\n2,5"))
    assert shop.query(PRICES) == [(10,)]

    next_day(shop, 12)
    assert shop.query(PRICES) == [(10,), (12,)]


@pytest.mark.parametrize(
    ("file", "text"),
    [
        (
            "expectations/prices.yaml",
            "expectations: [{type: expect_column_values_to_be_between, kwargs: {column: price, max_value: 99}}]",
        ),
        (
            "models/tests.yml",
            "sources: [{name: app, tables: [{name: prices, columns: "
            "[{name: price, data_tests: [unique, {accepted_values: {values: [10, 12]}}]}]}]}]",
        ),
    ],
    ids=["suite", "data tests"],
)
def test_the_pipelines_own_checks_of_a_source_guard_its_captures(shop, file, text):
    shop.write(file, text)
    assert not failed(next_day(shop, 10))
    assert not failed(next_day(shop, 10))

    assert "prices" in failed(next_day(shop, 999))
    assert shop.query(PRICES) == [(10,)]

    shop.skip("prices__daily", "2025-01-06")
    assert not failed(next_day(shop, 12))
    assert shop.query(PRICES) == [(10,), (12,)]

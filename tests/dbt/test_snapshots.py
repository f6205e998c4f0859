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


AT_MOST_99 = "{type: expect_column_values_to_be_between, kwargs: {column: price, max_value: 99}}"
NONE_ABOVE_99 = "{type: expect_query_to_return_no_rows, kwargs: {query: 'from staged where price > 99;'}}"


def put_a_model_between(shop):
    shop.write("../shop/models/staged.sql", "select id, price from {{ source('app', 'prices') }}")
    shop.edit("../shop/snapshots/history.yml", "source('app', 'prices')", "ref('staged')")


@pytest.mark.parametrize(
    ("file", "text"),
    [
        ("expectations/staged.yaml", f"expectations: [{AT_MOST_99}]"),
        ("expectations/staged.yaml", f"expectations: [{NONE_ABOVE_99}]"),
        (
            "models/tests.yml",
            "models: [{name: staged, columns: [{name: price, data_tests: [{accepted_values: {values: [10, 12]}}]}]}]",
        ),
    ],
    ids=["suite", "query", "data tests"],
)
def test_the_pipelines_own_checks_of_a_model_guard_the_snapshot_below_it(shop, file, text):
    put_a_model_between(shop)
    assert not failed(next_day(shop, 10))
    shop.write(file, text)
    assert not failed(next_day(shop, 10))

    assert "staged" in failed(next_day(shop, 999))
    assert shop.query(PRICES) == [(10,)]

    shop.skip("staged__daily", "2025-01-06")
    assert not failed(next_day(shop, 12))
    assert shop.query(PRICES) == [(10,), (12,)]

    assert not failed(shop.reprocess())
    assert shop.query(PRICES) == [(10,), (12,)]
    assert set(shop.states().values()) == {"current", "skipped"}


def test_a_second_capture_that_a_models_suite_blocks_stays_out_until_it_is_accepted(shop):
    put_a_model_between(shop)
    shop.write("expectations/staged.yaml", f"expectations: [{AT_MOST_99}]")
    next_day(shop, 10)
    next_day(shop, 12)

    shop.write("prices.csv", "id,price\n1,999\n")
    assert "staged__daily/2025-01-05" in failed(shop.run("2025-01-05"))
    shop.run()
    assert shop.query(PRICES) == [(10,), (12,)]

    shop.accept("staged")
    shop.accept("staged__daily", "2025-01-05")
    assert not failed(shop.run())
    assert shop.query(PRICES) == [(10,), (999,)]


def test_over_files_by_day_only_a_models_checks_of_single_rows_guard_the_snapshot(shop):
    put_a_model_between(shop)
    shop.configure(sources={"prices": {"path": "prices/{date}.csv", "columns": {"id": "int", "price": "int"}}})
    enough = "{type: expect_table_row_count_to_be_between, kwargs: {min_value: 3}}"
    shop.write("expectations/staged.yaml", f"expectations: [{AT_MOST_99}, {enough}]")
    for day in (1, 2, 3):
        shop.write(f"prices/2025-01-0{day}.csv", f"id,price\n1,{day}\n")
    assert not failed(shop.run())

    shop.write("prices/2025-01-04.csv", "id,price\n1,999\n")
    shop.now += timedelta(1)
    assert "staged" in failed(shop.run())
    assert shop.query(PRICES) == [(1,), (2,), (3,)]

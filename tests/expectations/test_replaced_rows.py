"""A day that reads an upsert as it stood sees no row that the upsert's gate would have blocked."""

from datetime import UTC, datetime

import pytest

from tests.support.project import failed

SUITE = """
expectations:
  - {type: expect_column_values_to_be_in_set, kwargs: {column: amount, value_set: [1, 2]}}
  - {type: expect_column_values_to_be_unique, kwargs: {column: id}}
  - {type: expect_table_row_count_to_equal, kwargs: {value: 1}}
"""
DATA_TESTS = """
models:
  - name: latest
    columns:
      - {name: id, data_tests: [unique]}
      - {name: amount, data_tests: [{accepted_values: {values: [1, 2], quote: false}}]}
"""
TOTALS = "select day(_partition), total from daily order by 1"


@pytest.fixture(params=[("expectations/latest.yaml", SUITE), ("models/schema.yml", DATA_TESTS)], ids=["suite", "tests"])
def gated(project, request):
    return define(project, *request.param)


def define(project, file, checks):
    project.configure(
        start="2025-05-01",
        sources={"feed": {"path": "{date}.csv", "columns": {"id": "int", "amount": "int"}}},
        models={"latest": {"kind": "upsert", "from": "feed", "key": "id"}, "daily": "partitioned"},
    )
    project.write("models/daily.sql", "select sum(amount) as total from latest")
    project.write(file, checks)
    return project


def deliver(project, *amounts):
    for day, amount in enumerate(amounts, 1):
        project.write(f"2025-05-0{day}.csv", f"id,amount\n7,{amount}\n")
    project.now = datetime(2025, 5, len(amounts) + 1, 8, tzinfo=UTC)
    return failed(project.run())


@pytest.mark.parametrize("mended", [1, 2])
def test_a_blocked_row_stays_blocked_after_the_next_day_replaces_it(gated, mended):
    deliver(gated, 1)
    assert "latest" in deliver(gated, 1, 5000)

    errors = deliver(gated, 1, 5000, mended)

    assert gated.query(TOTALS) == [(1, 1)]
    assert "2025-05-02" in errors["latest"]
    assert deliver(gated, 1, 2, mended) == {}
    assert gated.query(TOTALS) == [(1, 1), (2, 2), (3, mended)]


def test_a_backfill_blocks_it_too_until_its_day_is_skipped(gated):
    assert "5000" in deliver(gated, 1, 5000, 2)["latest"]

    gated.skip("latest", "2025-05-02")

    assert failed(gated.run()) == {}
    assert gated.query(TOTALS) == [(1, 1), (2, 1), (3, 2)]


def test_an_accepted_row_blocks_no_later_day(gated):
    deliver(gated, 1, 5000, 2)
    gated.accept("latest")

    assert failed(gated.run()) == {}
    assert deliver(gated, 1, 5000, 2, 1) == {}


def test_checks_on_the_whole_table_leave_replaced_rows_alone(gated):
    assert deliver(gated, 1, 2, 1, 2) == {}


def test_a_replaced_row_that_no_model_sees_blocks_nothing(gated):
    gated.edit("pipeline.yaml", "daily: partitioned", "daily: full")

    assert deliver(gated, 1, 5000, 2) == {}


def test_a_reader_that_comes_later_waits_for_the_replaced_rows_to_pass(gated):
    gated.edit("pipeline.yaml", "daily: partitioned", "daily: full")
    deliver(gated, 1, 5000, 2)
    gated.write("models/by_day.sql", "select sum(amount) as total from latest")
    gated.edit("pipeline.yaml", "daily: full", "by_day: partitioned")

    for _ in range(2):
        assert "5000" in failed(gated.run())["latest"]
        assert gated.states()["by_day/2025-05-02"] == "waiting"

    gated.skip("latest", "2025-05-02")
    assert failed(gated.run()) == {}
    assert gated.query("select max(total) from by_day") == [(2,)]


@pytest.mark.parametrize(
    "check",
    [
        "expect_column_max_to_be_between, kwargs: {column: amount, max_value: 9}",
        "expect_column_distinct_values_to_be_in_set, kwargs: {column: amount, value_set: [1, 2]}",
    ],
)
@pytest.mark.parametrize(("replaced", "blocks"), [(5000, True), (2, False), ("", False)])
def test_a_limit_on_a_column_holds_for_each_row(project, check, replaced, blocks):
    define(project, "expectations/latest.yaml", f"expectations: [{{type: {check}}}]")

    assert ("latest" in deliver(project, replaced, 1)) is blocks


UNIQUE = {
    "column": "expect_column_values_to_be_unique, kwargs: {column: amount}",
    "compound": "expect_compound_columns_to_be_unique, kwargs: {column_list: [amount, amount]}",
    "condition": "expect_column_values_to_be_unique, kwargs: {column: amount, row_condition: 'id < 9'}",
    "test": "unique",
    "where": "{unique: {where: id < 9}}",
}


def with_unique(project, name):
    if (check := UNIQUE[name]).startswith("expect"):
        return define(project, "expectations/latest.yaml", f"expectations: [{{type: {check}}}]")
    tests = f"models: [{{name: latest, columns: [{{name: amount, data_tests: [{check}]}}]}}]"
    return define(project, "models/schema.yml", tests)


def deliver_rows(project, *days):
    for day, rows in enumerate(days, 1):
        project.write(f"2025-05-0{day}.csv", "\n".join(["id,amount", *rows.split(), ""]))
    project.now = datetime(2025, 5, len(days) + 1, 8, tzinfo=UTC)
    return failed(project.run())


@pytest.mark.parametrize("name", UNIQUE)
def test_a_value_that_two_rows_shared_for_a_day_blocks_until_it_is_accepted(project, name):
    days = ["1,10", "2,10", "2,20"]

    assert "2025-05-02" in deliver_rows(with_unique(project, name), *days)["latest"]
    assert project.states()["daily/2025-05-02"] == "waiting"

    project.accept("latest")
    assert failed(project.run()) == {}
    assert deliver_rows(project, *days, "3,30") == {}
    assert "2025-05-05" in deliver_rows(project, *days, "3,30", "4,30", "4,40")["latest"]


@pytest.mark.parametrize("name", UNIQUE)
def test_a_value_may_pass_from_one_row_to_another(project, name):
    assert deliver_rows(with_unique(project, name), "1,10 2,20 3, 4,", "1,20 2,10", "1,10 2,20 3,30") == {}


@pytest.mark.parametrize("name", ["condition", "where"])
def test_a_repeat_outside_the_condition_hides_none_within_it(project, name):
    days = ["1,10 9,10", "9,90"]
    assert deliver_rows(with_unique(project, name), *days) == {}

    assert "2025-05-04" in deliver_rows(project, *days, "9,10", "2,10", "2,20")["latest"]

"""A model that reads itself is built ahead of its gate, and keeps only what a day at a time would."""

import json
import sqlite3
from contextlib import closing
from datetime import date, timedelta

import pytest

from tests.support.project import failed, published
from tests.support.shop import WatchedSteps

DAYS = [date(2025, 5, 1) + timedelta(n) for n in range(8)]


@pytest.fixture
def bank(project):
    feed = {"path": "{date}.csv", "columns": {"amount": "int"}}
    models = {"total": {"kind": "partitioned", "columns": {"amount": "smallint"}}}
    project.configure(start=DAYS[0], end=DAYS[-1], sources={"feed": feed}, models=models, targets=[])
    project.write("models/total.sql", "select sum(amount) as amount from (from feed union all from total)")
    for day in DAYS:
        project.write(f"{day}.csv", "amount\n1\n")
    set_least(project, 0)
    return project


def set_least(project, least):
    check = {"type": "expect_column_values_to_be_between", "kwargs": {"column": "amount", "min_value": least}}
    project.write("expectations/total.json", json.dumps({"expectations": [check]}))


def totals(project):
    return [amount for (amount,) in project.query("select amount from total order by _partition")]


def recorded(project, select):
    with closing(sqlite3.connect(project.folder / ".partita/registry.db")) as registry:
        return registry.execute(select).fetchall()


def test_nothing_is_kept_of_the_days_after_a_blocked_one(bank):
    bank.write(f"{DAYS[2]}.csv", "amount\n-9\n")
    bank.write(f"{DAYS[3]}.csv", "amount\n50\n")
    bank.write(f"{DAYS[4]}.csv", "amount\n40000\n")

    assert list(failed(bank.run())) == [f"total/{DAYS[2]}"]

    assert totals(bank) == [1, 2]
    assert recorded(bank, "select max(day) from build where table_name = 'total'") == [(str(DAYS[2]),)]
    assert bank.states()[f"total/{DAYS[4]}"] == "waiting"

    bank.accept("total", DAYS[2])
    error = failed(bank.run())[f"total/{DAYS[4]}"]

    assert totals(bank) == [1, 2, -7, 43]
    assert "column amount is declared SMALLINT, which cannot hold the DECIMAL(38,0) 40043" in error


def test_each_day_names_the_build_of_the_day_before_as_its_input(bank):
    bank.run()

    pairs = """select own.day, input.day from build own join build_input read on read.build_id = own.id
        join build input on input.id = read.input_build_id where read.table_name = 'total' order by 1"""
    assert recorded(bank, pairs) == [(str(day), str(day - timedelta(1))) for day in DAYS[1:]]


def test_a_correction_is_built_only_until_a_day_comes_out_the_same(bank):
    bank.run()
    bank.write(f"{DAYS[1]}.csv", "amount\n3\n")
    bank.write(f"{DAYS[3]}.csv", "amount\n-1\n")
    steps = WatchedSteps()

    outcome = bank.run(steps=steps)

    assert [name for name in steps.built if "total" in name] == [f"total/{day}" for day in DAYS[1:4]]
    assert [name for name in published(outcome) if "total" in name] == [f"total/{day}" for day in DAYS[1:3]]
    assert totals(bank) == [1, 4, 5, 4, 5, 6, 7, 8]


def test_a_new_suite_finds_a_published_day_that_it_blocks(bank):
    bank.write(f"{DAYS[3]}.csv", "amount\n-3\n")
    bank.run()
    set_least(bank, 1)

    assert list(failed(bank.run())) == [f"total/{DAYS[3]}"]
    assert [bank.states()[f"total/{day}"] for day in DAYS[:4]] == ["current", "current", "current", "failed"]

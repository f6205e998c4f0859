"""Independent tables are built at the same time, and the run comes out as if they were not."""

import sys
import threading
from types import SimpleNamespace

import pytest

from partita.core.errors import UsageError
from partita.core.request import Command
from partita.tasks.executor import open_executor
from tests.support.project import Project

MEETS = """
import meeting

def model(orders):
    meeting.point.wait(20)
    return orders
"""


@pytest.fixture(autouse=True)
def two_workers(monkeypatch):
    monkeypatch.setenv("PARTITA_WORKERS", "2")


def shop(project, models, **settings):
    source = {"path": "orders/{date}.csv", "columns": {"amount": "int"}}
    project.configure(start="2025-01-01", end="2025-01-03", sources={"orders": source}, models=settings)
    for day in (1, 2, 3):
        project.write(f"orders/2025-01-0{day}.csv", f"amount\n{day}\n")
    for name, code in models.items():
        project.write(f"models/{name}", code)
    return project


def run(project):
    with open_executor(as_tasks=False) as executor:
        return project.execute(Command.RUN, executor)


def test_two_independent_models_run_at_the_same_time(project, monkeypatch):
    monkeypatch.setitem(sys.modules, "meeting", SimpleNamespace(point=threading.Barrier(2)))
    both = "select sum(amount) from (from one union all from other)"
    shop(project, {"one.py": MEETS, "other.py": MEETS, "total.sql": both})

    assert run(project)["failed"] == []
    assert project.query("select * exclude (_version, _run_id) from total") == [(12,)]


def test_the_outcome_is_that_of_one_table_after_another(tmp_path):
    running = "select (select sum(amount) from orders) + (select coalesce(sum(amount), 0) from {}) as amount"
    models = {f"m{number}.sql": f"select amount + {number} as amount from orders" for number in range(4)}
    models |= {f"bad{number}.sql": f"select error('no {number}') as amount from orders" for number in range(3)}
    models |= {f"{name}.sql": running.format(name) for name in ("balance", "stock")}
    models["total.sql"] = "select sum(amount) as amount from (from m0 union all from m3 union all from stock)"
    reads_itself = {"kind": "partitioned", "columns": {"amount": "bigint"}}
    one, other = (shop(Project(tmp_path / name), models, balance=reads_itself, stock=reads_itself) for name in "ab")

    in_turn, side_by_side = one.run(), run(other)

    assert side_by_side | {"run_id": ""} == in_turn | {"run_id": ""}
    assert len(side_by_side["failed"]) == 3
    assert other.query("select amount from total") == [(6 + 15 + 10,)]


def test_a_refusal_in_one_table_ends_the_run_and_publishes_nothing(project):
    shop(project, {f"m{number}.sql": "from orders" for number in range(4)})

    with open_executor(as_tasks=False) as executor:
        build = executor.build

        def refusing(jobs):
            if jobs[0].table.name == "m1":
                raise UsageError("refused")
            return build(jobs)

        executor.build = refusing
        with pytest.raises(UsageError, match="refused"):
            project.execute(Command.RUN, executor)

    assert not any(row["version"] for row in project.status().values())
    assert len(run(project)["published"]) == 7

"""A table that leaves the pipeline, or a target's `tables`, keeps its rows until that is accepted."""

import pytest

from partita.core.errors import PartitaError
from partita.core.request import Command
from partita.engine.idle import outcome_if_idle
from partita.inspect.plan import plan
from partita.maintenance.gc import collect
from tests.support.project import failed
from tests.support.shelf import MAY_1, query


def set_up(project, *targets):
    source = {"path": "data/{date}.csv", "columns": {"id": "int"}}
    project.configure(start=MAY_1, end=MAY_1, sources={"orders": source}, targets=list(targets))
    project.write(f"data/{MAY_1}.csv", "id\n1\n")
    project.write("models/old.sql", "select id from orders")
    assert failed(project.run()) == {}


def advice(outcome):
    return [warning for warning in outcome["warnings"] if "`partita accept old" in warning]


@pytest.mark.parametrize("how", ["renamed", "unlisted"])
def test_a_table_that_leaves_keeps_its_rows_until_that_is_accepted(project, reader, how):
    set_up(project, reader.settings)
    if how == "renamed":
        (project.folder / "models/old.sql").rename(project.folder / "models/new.sql")
    else:
        project.configure(targets=[reader.settings | {"tables": ["orders"]}])
    with project.open() as workspace:
        assert advice(plan(workspace, project.request(Command.RUN)))

    for number in (2, 3):
        project.write(f"data/{MAY_1}.csv", f"id\n{number}\n")
        collect(project.location, keep_days=0)
        assert advice(project.run())
    assert advice(outcome_if_idle(project.location, project.request(Command.RUN)))
    assert (reader.ids("orders"), reader.ids("old")) == ([3], [1])

    project.accept("old")

    assert project.run()["warnings"] == []
    assert (reader.ids("orders"), reader.ids("old")) == ([3], [])


def test_a_table_that_comes_back_is_loaded_again_and_kept_when_it_leaves_again(project, reader):
    set_up(project, reader.settings)
    (project.folder / "models/old.sql").unlink()
    project.accept("old")
    project.write("models/old.sql", "select id from orders")
    assert project.run()["warnings"] == []

    (project.folder / "models/old.sql").unlink()

    assert advice(project.run())
    assert reader.ids("old") == [1]


def test_accepting_a_failed_check_removes_nothing(project):
    set_up(project, {"type": "parquet", "path": "out"})
    project.configure(targets=[{"type": "parquet", "path": "out", "tables": ["orders"]}])
    check = '{"type": "expect_table_row_count_to_equal", "kwargs": {"value": 1}}'
    project.write("expectations/old.json", f'{{"expectations": [{check}]}}')
    project.write(f"data/{MAY_1}.csv", "id\n1\n2\n")
    assert failed(project.run())

    assert "despite its checks" in project.accept("old")

    assert list(project.folder.glob("out/old/**/data.parquet"))


def test_two_targets_on_one_schema_keep_each_others_tables(project, postgres_url):
    target = {"type": "postgres", "database": postgres_url}
    set_up(project, target | {"tables": ["orders"]}, target | {"tables": ["old"], "mode": "append"})

    assert project.run()["warnings"] == []
    assert query(postgres_url, "SELECT orders.id, old.id FROM orders, old") == [(1, 1)]
    with pytest.raises(PartitaError):
        project.accept("old")

"""`init` fills in a source only if it will give the rows that dbt reads."""

from types import SimpleNamespace

import pytest

from partita.starter.dbt_sources import source_entries
from tests.support.project import Project, failed


def entry_for(folder, location, name, text):
    project = Project(folder)
    project.write(name, text)
    origin = {"location": location, "columns": [], "table": "raw.t"}
    source = SimpleNamespace(id="s", name="app.t", type="source", parents=[], origin=origin, config={})
    model = SimpleNamespace(id="m", name="m", type="model", parents=["s"], is_microbatch=False)
    [entry] = source_entries(SimpleNamespace(nodes={"s": source, "m": model}, tests=[], variables=[]), folder, folder)
    return project, entry


@pytest.mark.parametrize(
    ("location", "name", "text", "obstacle"),
    [
        ("read_csv('t.csv', header=true, columns={'b': 'int', 'a': 'int'})", "t.csv", "a,b\n1,2\n", "by its place"),
        ("'t.csv'", "t.csv", "a,b\n1,'x'\n2,'y'\n", "single quotes"),
        ("'*/t.csv'", "b=3/t.csv", "a,b\n1,2\n", "from the folders' names"),
        ("read_json('*/t.json')", "b=3/t.json", '{"a": 1}', "from the folders' names"),
    ],
)
def test_a_source_that_would_give_other_rows_is_left_as_an_outline(tmp_path, location, name, text, obstacle):
    _, entry = entry_for(tmp_path, location, name, text)

    assert obstacle in entry.obstacle
    assert all(line.startswith("  #") for line in entry.lines())


@pytest.mark.parametrize(
    ("location", "name", "text", "rows"),
    [
        ("read_csv('t.csv', header=true, columns={'a': 'int', 'b': 'int'})", "t.csv", "A,B\n1,2\n", [(1, 2)]),
        ("read_csv('t.csv', header=false, columns={'a': 'text', 'b': 'text'})", "t.csv", "x,y\n", [("x", "y")]),
        ("'t.csv'", "t.csv", "a,b\n1,O'Brien\n", [(1, "O'Brien")]),
        ("'*/t.csv'", "b=2/t.csv", "a,b\n1,2\n", [(1, 2)]),
    ],
)
def test_any_other_gives_dbts_rows(tmp_path, location, name, text, rows):
    project, entry = entry_for(tmp_path, location, name, text)
    project.write("pipeline.yaml", "\n".join(["name: t", "start: 2025-01-01", "sources:", *entry.lines()]))

    assert failed(project.run()) == {}
    assert project.query("select a, b from t") == rows


def test_under_union_by_name_a_column_that_some_files_lack_is_optional(tmp_path):
    Project(tmp_path).write("t1.csv", "a\n1\n")
    project, entry = entry_for(tmp_path, "read_csv('t*.csv', union_by_name=true)", "t2.csv", "b,a\n3,2\n")
    project.write("pipeline.yaml", "\n".join(["name: t", "start: 2025-01-01", "sources:", *entry.lines()]))

    assert failed(project.run()) == {}
    assert project.query("select a, b from t order by a") == [(1, None), (2, 3)]
    assert "      a: bigint" in entry.lines()

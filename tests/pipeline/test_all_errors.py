"""One command reports every error of a definition, and none that only follows from another."""

import pickle
import re

import pytest

from partita.core.errors import UsageError
from partita.pipeline.loader import read_settings


def places(message):
    return re.findall(r"^([\w/.-]+\.\w+(?::\d+)?)[: ]", message, re.MULTILINE)


def test_errors_of_every_kind_come_at_once_in_the_order_of_their_files_and_lines(folder):
    folder.settings(
        "  stock:\n"
        "    path: stock.csv\n"
        "    nuls: [NA]\n"
        "    columns: {id: integr}\n"
        "  returns:\n"
        "    path: returns.csv\n"
        "    query: select 1\n"
        "    key: [nope]\n"
        "    columns: {id: int}\n"
        "timezone: Rome\n"
        "shedule: '@daily'\n"
        "targets: [{type: duckdb, tables: [ordrs]}, parquet]\n"
        "name: again\n"
    )
    folder.write("models/a.sql", "select now()\nfrom ordres\njoin prodcts using (id)")
    folder.write("models/b.sql", "select 1\n{% if %}")
    folder.write("models/c.py", "def model(orders):\n    return (")
    folder.write("models/d.sql", "select id\nfrom d")
    folder.write("expectations/orders.json", '{"expectations": [\n{"type": "x", "column": "id"},\n\n{"kwargs": {}}]}')

    message = folder.refusal()

    assert places(message) == [
        *(f"pipeline.yaml:{line}" for line in (12, 13, 16, 17, 19, 20, 21, 21, 22)),
        *("expectations/orders.json:2", "expectations/orders.json:4"),
        *("models/a.sql:1", "models/a.sql:2", "models/a.sql:3", "models/b.sql:2", "models/c.py:2", "models/d.sql:2"),
    ]
    assert message.endswith("\n17 errors in the pipeline's definition.")


def test_a_command_that_reads_only_the_settings_reports_the_rest_too_and_the_error_crosses_processes(folder):
    folder.settings("timezone: Rome\n")
    folder.write("models/m.sql", "from nothing")

    with pytest.raises(UsageError) as raised:
        read_settings(folder.path)

    assert places(str(raised.value)) == ["pipeline.yaml:10", "models/m.sql:1"]
    assert str(pickle.loads(pickle.dumps(raised.value))) == str(raised.value)


def test_each_cycle_is_reported_once(folder):
    for name, other in ("ab", "ba", "cd", "dc", "ea"):
        folder.write(f"models/{name}.sql", f"from {other}")

    assert folder.refusal().count("in a cycle") == 2


def test_the_models_are_parsed_although_the_settings_cannot_be(folder):
    folder.settings("vars: {a: [}\n")
    folder.write("models/good.sql", "select $date, {{ var('a') }} from orders")
    folder.write("models/bad.sql", "select 1;\nselect 2")

    assert places(folder.refusal()) == ["pipeline.yaml:10", "models/bad.sql:1"]


SOUND = {
    "macros/twice.sql": "{% macro twice(x) %}2 * {{ x }}{% endmacro %}",
    "models/daily.sql": "select $date as day, {{ twice(var('rate')) }} as n from {{ source('shop', 'orders') }}",
    "models/other.sql": "select {{ twice(1) }} as n from daily, latest, scored",
    "models/scored.py": "import weights\ndef model(daily):\n    return daily",
    "models/weights.py": "ONE = 1",
    "expectations/daily.yaml": "expectations: [{type: expect_column_values_to_exist_in, kwargs: {table: orders}}]",
}
MORE = """\
vars: {rate: 2}
models:
  daily: {kind: partitioned}
  latest: {kind: upsert, from: orders, key: id}
targets: [{type: duckdb, tables: [orders, daily, latest, scored]}]
"""


@pytest.mark.parametrize(
    ("file", "old", "new", "error"),
    [
        ("pipeline.yaml", "sources:", "source:", "unknown key source"),
        ("pipeline.yaml", "models:", "model:", "unknown key model"),
        ("pipeline.yaml", "vars:", "var:", "unknown key var"),
        ("pipeline.yaml", "start:", "strat:", "unknown key strat"),
        ("pipeline.yaml", "columns: {id: int, day", "colums: {id: int, day", "unknown key colums"),
        ("pipeline.yaml", "path: data", "pth: data", "unknown key pth"),
        ("pipeline.yaml", "{id: int, day", "{id: integr, day", "integr"),
        ("pipeline.yaml", "{date}.csv", "{day}.csv\n    every: day", "is not understood"),
        ("pipeline.yaml", "rate: 2", "rate: no", "could be text"),
        ("pipeline.yaml", "kind: partitioned", "kind: partitoned", "cannot be"),
        ("pipeline.yaml", "kind: upsert", "kind: upsrt", "cannot be"),
        ("pipeline.yaml", "kind: upsert", "kind: scd2, deleted: status", "scd2 needs a feed"),
        ("pipeline.yaml", "kind: partitioned", "kind: full, every: week", "every means nothing"),
        ("pipeline.yaml", "  daily: {", "  dayly: {", "there is no file"),
        ("pipeline.yaml", "  products:", "sources:\n  products:", "is also on line"),
        ("macros/twice.sql", "{% endmacro %}", "", "Jinja"),
        ("macros/twice.sql", "2 *", "{{ nothing }} *", "nothing"),
        ("models/daily.sql", "select", "selec", "syntax error"),
        ("models/scored.py", "return daily", "return (", "not valid Python"),
        ("models/scored.py", "(daily)", "(dayly)", "no table named dayly"),
        ("models/scored.py", "import weights\ndef model", "def modle", "no function named model"),
        ("models/weights.py", "= 1", "= (", "not valid Python"),
    ],
)
def test_one_mistake_gives_one_error(folder, file, old, new, error):
    folder.settings(MORE)
    for name, text in SOUND.items():
        folder.write(name, text)
    folder.load()
    folder.edit(file, old, new)
    if "modle" in new:
        (folder.path / "models/weights.py").unlink()

    message = folder.refusal()

    assert error in message
    assert len(places(message)) == 1

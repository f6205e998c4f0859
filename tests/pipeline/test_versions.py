import pytest

from partita.pipeline.spec import Definition
from partita.pipeline.versions import version_hash

SQL = "select id, sum(amount * 2) as total, {Key: 'a b'} as s from orders where status is not null group by id"
PYTHON = "import rates\n\ndef model(orders):\n    return orders * rates.RATE\n"


def digests(folder):
    return {name: table.digest for name, table in folder.load().tables.items()}


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (SQL, f"-- why\n{SQL.replace(' from', ' /* a */ from')};\n-- end"),
        (SQL, SQL.replace(" group by", "\n\tgroup\n  by").replace(", ", " ,\n")),
        (SQL, SQL.replace("group by", "group /* a */ by")),
        (SQL, SQL.replace("select", "SELECT").replace("sum", "SUM").replace("is not null", "IS NOT Null")),
        (SQL, SQL.replace("orders", "{{ ref('orders') }}")),
        (SQL, SQL.replace("2", "{{ var('rate', 2) }}")),
        (
            "select cast(id as text), date '2026-01-10' + interval 1 day from orders order by 1 desc nulls last",
            "SELECT CAST(id AS TEXT), DATE '2026-01-10' + INTERVAL 1 DAY FROM orders ORDER BY 1 DESC NULLS LAST",
        ),
        (
            "select extract(year from day), my_function(id), typeof('TimeZone') from orders group by all",
            "SELECT EXTRACT(YEAR FROM day), MY_FUNCTION(id), TYPEOF('TimeZone') FROM orders GROUP BY ALL",
        ),
    ],
)
def test_comments_layout_and_keyword_case_keep_the_version(folder, before, after):
    assert folder.model(before).digest == folder.model(after).digest


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("* 2", "* 3"),
        ("* 2", "* 2.0"),
        ("'a b'", "'A b'"),
        ("'a b'", "'a  b'"),
        ("total", "Total"),
        ("Key", "key"),
        ("not null", 'not distinct from "null"'),
        ("status is", "'status' is"),
    ],
)
def test_a_literal_or_an_output_name_changes_the_version(folder, old, new):
    assert folder.model(SQL).digest != folder.model(SQL.replace(old, new)).digest


@pytest.mark.parametrize(
    ("file", "old", "new", "changed"),
    [
        ("pipeline.yaml", "rate: 2", "rate: 3", {"m"}),
        ("pipeline.yaml", "unused: 1", "unused: 2", set()),
        ("macros/f.sql", "+ 1", "+ 2", {"m"}),
        ("macros/f.sql", "+ 1", "+   1 /* why */", set()),
        ("pipeline.yaml", "kind: full", "kind: partitioned", {"m"}),
        ("pipeline.yaml", "kind: full", "allow_gaps: true", set()),
        ("pipeline.yaml", "start: 2026-01-10", "start: 2025-01-01", set()),
        ("pipeline.yaml", "name: shop", "name: shop\ntimezone: Asia/Tokyo", {"m", "orders", "products"}),
        ("pipeline.yaml", "path: products.csv", "database: ${DB}\n    table: products\n    late_days: 9", set()),
        ("pipeline.yaml", "products.csv", "p.csv\n    missing: skip\n    allow_empty: true\n    bad_rows: 0", set()),
        ("pipeline.yaml", "products.csv", "products.csv\n    encoding: UTF8", set()),
        ("pipeline.yaml", "products.csv", "products.csv\n    nulls: NA", {"products"}),
        ("pipeline.yaml", "category: text", "category: VARCHAR", set()),
        ("pipeline.yaml", "category: text", "category: int", {"products"}),
        ("pipeline.yaml", "id: int, category: text", "category: text, id: int", {"products"}),
    ],
)
def test_only_what_decides_a_tables_rows_changes_its_version(folder, file, old, new, changed):
    folder.settings("vars: {rate: 2, unused: 1}\nmodels: {m: {kind: full}}")
    folder.write("macros/f.sql", "{% macro f() %}id + 1{% endmacro %}")
    folder.write("models/m.sql", "select {{ f() }} * {{ var('rate') }} from orders")
    before = digests(folder)

    folder.edit(file, old, new)

    assert {name for name, digest in digests(folder).items() if digest != before[name]} == changed


@pytest.mark.parametrize(
    ("file", "text", "changes"),
    [
        (
            "models/m.py",
            '"""A."""\nimport rates  # b\ndef model(\n orders,\n):\n  "C."\n  return (orders*rates.RATE)',
            False,
        ),
        ("rates.py", '"""Rates."""\nRATE = 2  # agreed', False),
        ("unused.py", "RATE = 3", False),
        ("rates.py", "RATE = 3", True),
        ("models/m.py", PYTHON.replace("*", "+"), True),
    ],
)
def test_a_python_version_covers_imported_code_but_no_comment(folder, file, text, changes):
    folder.write("rates.py", "RATE = 2")
    before = folder.model(PYTHON, "m.py").digest

    folder.write(file, text)

    assert (digests(folder)["m"] != before) is changes


def test_moving_a_model_to_a_subfolder_keeps_its_version(folder):
    folder.write("models/a.sql", SQL)
    folder.write("models/m.py", PYTHON)
    before = digests(folder)

    (folder.path / "models").rename(folder.path / "marts")
    (folder.path / "models").mkdir()
    (folder.path / "marts").rename(folder.path / "models/marts")

    assert digests(folder) == before


def test_a_stored_definition_gives_the_version_again(folder):
    folder.write("models/a.sql", SQL)
    folder.write("models/m.py", PYTHON)

    tables = folder.load().tables

    assert {"a", "m"} <= tables.keys()
    for table in tables.values():
        assert version_hash(table.definition) == table.digest


@pytest.mark.parametrize(("language", "code"), [("sql", "select 'open %s"), ("python", '{"__main__": "def %s"}')])
def test_stored_code_that_no_longer_parses_still_has_a_version_of_its_own(language, code):
    assert version_hash(Definition(language, code % "a", "{}")) != version_hash(Definition(language, code % "b", "{}"))

import gzip
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from partita import Pipeline
from partita.core.errors import UsageError
from partita.core.request import Command
from partita.expectations import slices
from partita.reports.explain import explanation_lines
from tests.support.gating import check, select
from tests.support.project import failed

COLUMNS = {"id": "bigint", "note": "text", "amount": "decimal(12,2)"}
NOT_NULL = check("column_values_to_not_be_null", column="amount")
RECORDS = [{"id": 1, "note": "a", "amount": 1}, {"id": 2, "note": "b", "amount": None}]


def pipeline(project, path, *checks, columns=COLUMNS, **settings):
    orders = {"path": path, "columns": columns, **settings}
    project.configure(start="2026-01-01", end="2026-01-02", targets=[], sources={"orders": orders})
    project.write("expectations/orders.json", json.dumps({"expectations": checks or [NOT_NULL]}))


def shown(message):
    return [line.removeprefix("    at ") for line in message.splitlines() if line.startswith("    at ")]


def sheet(path):
    import openpyxl

    book = openpyxl.Workbook()
    for row in ([], list(COLUMNS), *(list(each.values()) for each in RECORDS)):
        book.active.append(row)
    book.save(path)


CSV = b'id,note,amount\n1,"two\nlines",1\nx,rejected,\n\n2,b,\n'


@pytest.mark.parametrize(
    ("name", "write", "place"),
    [
        ("o.csv", lambda path: path.write_bytes(CSV), "o.csv:6"),
        ("o.csv.gz", lambda path: path.write_bytes(gzip.compress(CSV)), "o.csv.gz:6"),
        ("o.jsonl", lambda path: path.write_text("\n\n".join(map(json.dumps, RECORDS))), "o.jsonl:3"),
        ("o.json", lambda path: path.write_text(json.dumps(RECORDS)), "o.json:1, record 2"),
        ("o.parquet", lambda path: pq.write_table(pa.Table.from_pylist(RECORDS), path), "o.parquet:2"),
        ("o.xlsx", sheet, "o.xlsx:4"),
    ],
)
def test_a_sources_failing_row_has_its_file_and_line(project, name, write, place):
    pipeline(project, name, bad_rows=1)
    write(project.folder / name)

    assert shown(failed(project.run())["orders"]) == [f"{place}: amount=NULL"]


def test_a_functions_failing_row_has_its_record(project):
    project.write("feed.py", f"def orders(date):\n    return {RECORDS}")
    pipeline(project, None, python="feed:orders")

    [row] = shown(failed(project.run("2026-01-01"))["orders/2026-01-01"])

    assert row.endswith(", record 2: amount=NULL")


def test_each_day_of_shared_files_has_its_own_lines(project):
    pipeline(project, "*.csv", columns={"id": "int", "day": "date", "amount": "int"}, date_column="day", key=["id"])
    project.write("a.csv", "id,day,amount\n1,2026-01-02,\n2,2026-01-01,5\n3,2026-01-01,")
    project.write("b.csv", "id,day,amount\n4,2026-01-01,6\n5,2026-01-02,")

    assert {name: shown(error) for name, error in failed(project.run()).items()} == {
        "orders/2026-01-01": ["a.csv:4: id=3, amount=NULL"],
        "orders/2026-01-02": ["a.csv:2: id=1, amount=NULL", "b.csv:3: id=5, amount=NULL"],
    }


@pytest.mark.parametrize(
    ("failing", "lines"),
    [
        (check("column_values_to_be_unique", column="id"), [2, 4]),
        (check("column_values_to_be_increasing", column="id"), [4]),
        (check("column_values_to_be_between", column="amount", max_value=6, row_condition='note == "b"'), [3, 5]),
        (check("column_max_to_be_between", column="amount", max_value=8), [5]),
        (check("column_distinct_values_to_be_in_set", column="note", value_set=["a"]), [3, 5]),
        (check("query_to_return_no_rows", query="from orders where amount = 8"), [3]),
        (check("column_values_to_be_between", column="amount", max_value=8, mostly=0.5), []),
    ],
)
def test_each_kind_of_check_names_the_lines_that_fail_it(project, failing, lines):
    pipeline(project, "o.csv", failing)
    project.write("o.csv", "id,note,amount\n1,a,7\n2,b,8\n1,a,7\n3,b,9")

    error = failed(project.run()).get("orders", "")

    assert [row.partition(": ")[0] for row in shown(error)] == [f"o.csv:{line}" for line in lines]


def test_lines_are_those_of_the_newest_delivery_when_only_the_order_has_changed(project):
    pipeline(project, "o.csv", NOT_NULL | {"severity": "warning"})
    project.write("o.csv", "id,note,amount\n1,a,\n2,b,8")
    project.run()
    project.write("o.csv", "id,note,amount\n2,b,8\n1,a,")

    assert shown("\n".join(project.run()["warnings"])) == ["o.csv:3: amount=NULL"]


def test_lines_follow_an_edit_to_another_day_of_the_file(project):
    pipeline(project, "o.csv", columns={"day": "date", "amount": "int"}, date_column="day")
    project.write("o.csv", "day,amount\n2026-01-01,1\n2026-01-01,\n2026-01-02,")
    project.run()
    project.write("o.csv", "day,amount\n2026-01-01,1\n2026-01-02,")

    assert shown(failed(project.run())["orders/2026-01-02"]) == ["o.csv:3: amount=NULL"]


def test_lines_follow_an_edit_to_rows_outside_the_pipelines_days(project):
    pipeline(project, "o.csv", columns={"day": "date", "amount": "int"}, date_column="day")
    project.write("o.csv", "day,amount\n2026-01-01,1\n2026-01-02,")
    project.run()
    project.write("o.csv", "day,amount\n2025-12-31,1\n2026-01-01,1\n2026-01-02,")

    assert shown(failed(project.run())["orders/2026-01-02"]) == ["o.csv:4: amount=NULL"]


def test_a_long_value_is_not_cut_in_the_middle_of_a_secret(project, monkeypatch):
    monkeypatch.setenv("SHOP_PASSWORD", secret := "correct horse battery staple")
    pipeline(project, "o.csv", check("column_values_to_be_in_set", column="note", value_set=["a"]))
    project.write("o.csv", f"id,note,amount\n1,{'x' * 60} {secret},1")

    assert shown(failed(project.run())["orders"]) == [f"o.csv:2: note={'x' * 60} ***"]


def test_a_models_failing_rows_have_its_key_and_are_kept(project):
    pipeline(project, "o.csv", check("table_row_count_to_equal", value=2))
    project.write("o.csv", "id,note,amount\n1,a,7\n2,b,")
    project.write("models/sales.sql", "select note, id, amount from orders")
    project.write("expectations/sales.json", json.dumps({"expectations": [NOT_NULL]}))
    project.configure(models={"sales": {"key": ["id"]}})

    outcome = project.run()

    assert shown(failed(outcome)["sales"]) == shown(outcome["checks"][1]["failures"][0]) == ["id=2, amount=NULL"]
    with project.open() as workspace:
        build = workspace.registry.snapshot(workspace.pipeline.tables).tables["sales"].failures[None].build
        [result] = workspace.registry.checks([build.id])[build.id]
    assert list(map(str, result.failing_rows)) == ["id=2, amount=NULL"]


@pytest.mark.parametrize("mostly", [1, 0.8, 0.25])
@pytest.mark.parametrize(
    ("name", "kwargs"),
    [
        ("be_between", {"min_value": 0}),
        ("be_unique", {}),
        ("not_be_null", {}),
        ("be_increasing", {}),
    ],
)
def test_a_large_partition_gets_the_same_result_in_slices(gating, monkeypatch, name, kwargs, mostly):
    text = select(x=("INT", [1, 2, 3, None, None, None, 0, -5, -6, 7, 1, *[8] * 7]))
    asked = check(f"column_values_to_{name}", column="x", mostly=mostly, **kwargs)
    whole = gating.result(text, asked)

    monkeypatch.setattr(slices, "SLICE_ROWS", 3)

    assert gating.result(text, asked) == whole


def test_blocked_builds_are_read_in_place_of_the_published_ones(project):
    pipeline(project, "{date}.csv")
    project.write("2026-01-01.csv", "id,note,amount\n1,a,1")
    project.write("2026-01-02.csv", "id,note,amount\n2,a,2")
    first = project.run()
    project.write("2026-01-02.csv", "id,note,amount\n3,a,")
    project.run()

    assert project.query("select id from orders order by id") == [(1,), (2,)]
    assert project.query("select id from orders order by id", blocked=True) == [(1,), (3,)]
    with pytest.raises(UsageError, match="--blocked --as-of"):
        project.query("from orders", first["run_id"], blocked=True)


def test_a_branch_has_its_own_blocked_builds(project):
    pipeline(project, "o.csv")
    project.write("o.csv", "id,note,amount\n1,a,1")
    project.write("models/sales.sql", "select amount from orders")
    project.write("expectations/sales.json", json.dumps({"expectations": [NOT_NULL]}))
    project.run()
    project.write("models/sales.sql", "select nullif(amount, 1) as amount from orders")

    project.on("fix").execute(Command.REPROCESS)

    assert project.on("fix").query("select amount from sales", blocked=True) == [(None,)]
    assert project.query("select amount from sales", blocked=True) == [(1,)]


def test_explain_shows_the_failing_rows(project):
    pipeline(project, "o.csv")
    project.write("o.csv", "id,note,amount\n1,a,")
    project.run()

    lines = explanation_lines(Pipeline(project.folder).explain("orders"), "UTC")

    assert "              at o.csv:2: amount=NULL" in list(lines)

"""`partita test`."""

import re
import subprocess
import sys

import pytest
import yaml

from partita import PartitaError, Pipeline
from tests.cli.test_manual import assert_shows, sessions
from tests.support.project import ROOT

ORDERS = {"id": "int", "day": "date", "amount": "decimal(12,2)", "note": "text", "tags": "int[]"}


@pytest.fixture
def model(project, partita):
    """Writes the model `m` and one unit test of it, and runs that. The source's files do not exist."""

    def run(code, given, expect, settings=None, file="m.sql", **keys):
        sources = {"orders": {"path": "orders/{date}.csv", "columns": ORDERS}}
        project.configure(start="2025-01-01", timezone="Europe/Rome", sources=sources, vars={"rate": 2})
        project.configure(models={"m": settings} if settings else {})
        if code:
            project.write(f"models/{file}", code)
        given = [{"input": name, **_fixture(rows)} for name, rows in given.items()]
        test = {"name": "t", "model": "m", "given": given, "expect": _fixture(expect), **keys}
        project.write("models/tests.yml", yaml.safe_dump({"unit_tests": [test]}, sort_keys=False))
        result = partita("test", "--json")
        if result.status == 2:
            return result.json
        [found] = result.json["tests"]
        assert result.status == (not found["passed"])
        return found

    return run


def _fixture(rows):
    return {"rows": rows} if isinstance(rows, list) else rows


def test_the_page_shows_what_a_failure_prints(partita, shop):
    page = (ROOT / "docs/unit-tests.md").read_text()
    shop.write("models/daily_sales.yml", re.search(r"```yaml\n(.*?)```", page, re.DOTALL)[1])
    [(command, shown)] = sessions("unit-tests.md")

    result = partita(command)

    assert result.status == 1
    assert_shows(result, shown)
    with pytest.raises(PartitaError, match="refunds_are_no_revenue") as raised:
        Pipeline(shop.folder).test()
    assert raised.value.result == partita("test", "--json").json
    shop.edit("models/daily_sales.sql", "from orders", "from orders where status = 'paid'")
    assert partita("test").status == 0


@pytest.mark.parametrize("example", ["shop", "month-end", "star-schema", None])
def test_the_examples_and_the_starter_pass_their_tests_and_leave_no_state(partita, project, example):
    project.copy_example(example) if example else partita("init")

    result = partita("test", "--json")

    assert (result.status, len(result.json["tests"])) == (0, 1)
    assert not (project.folder / ".partita").exists()


def test_it_loads_no_heavy_library(shop):
    heavy = "{'prefect', 'great_expectations', 'pandas', 'sqlalchemy'} & set(sys.modules)"
    script = f"import sys, partita; partita.Pipeline(sys.argv[1]).test(); print({heavy})"

    assert subprocess.check_output([sys.executable, "-c", script, shop.folder], text=True) == "set()\n"


def test_select_runs_only_the_tests_of_those_models(partita, shop):
    assert partita("test", "--json", "-s", "orders").json["tests"] == []
    assert len(partita("test", "--json", "-s", "orders+").json["tests"]) == 1
    assert partita("test", "-s", "order").status == 2


@pytest.mark.parametrize(
    ("expect", "missing", "unexpected"),
    [
        pytest.param([{"id": 2}, {"id": 1}, {"id": 1}], [], [], id="any order"),
        pytest.param([{"id": 1}, {"id": 2}], [], [{"id": "1"}], id="a repeat counts"),
        pytest.param(
            [{"id": 1}, {"id": 1}, {"id": 2, "NOTE": ""}],
            [{"id": "2", "note": ""}],
            [{"id": "2", "note": None}],
            id="null is not empty text",
        ),
        pytest.param([], [], [{"id": "1", "note": None}] * 2 + [{"id": "2", "note": None}], id="no rows"),
        pytest.param({"format": "csv", "rows": "id,note\n1,\n1,\n2,\n"}, [], [], id="csv"),
        pytest.param(
            {"format": "sql", "rows": "select unnest([1, 1, 2.4]) id"}, [{"id": "2.4"}], [{"id": "2.0"}], id="sql"
        ),
    ],
)
def test_rows_are_compared_as_multisets_on_the_expected_columns(model, expect, missing, unexpected):
    found = model("select id, note from orders", {"orders": [{"id": 1}, {"id": 1}, {"id": 2}]}, expect)

    assert (found["missing"], found["unexpected"], found.get("error")) == (missing, unexpected, None)


@pytest.mark.parametrize(
    "given",
    [
        [{"amount": 0.1, "note": "007", "tags": [1, 2]}],
        {"format": "csv", "rows": 'amount,note,tags\n0.1,007,"[1, 2]"\n'},
        {"format": "sql", "rows": "select 0.1 as amount, '007' as note, [1, 2] as tags;"},
        {"format": "csv", "fixture": "one"},
    ],
)
def test_given_rows_get_the_types_of_their_table(model, project, given):
    project.write("tests/fixtures/orders/one.csv", 'amount,note,tags\n0.1,007,"[1, 2]"\n')
    project.write("models/stg.sql", "select * replace (amount + amount as amount) from orders")
    expect = [{"type": "DECIMAL(13,2)", "note": "007", "total": 3, "id": None}]

    found = model("select typeof(amount) as type, note, list_sum(tags) total, id from stg", {"stg": given}, expect)

    assert found["passed"], found


@pytest.mark.parametrize(
    ("every", "variables", "start", "end"),
    [
        ("day", {}, "2025-01-01", "2025-01-02"),
        ("day", {"date": "2025-03-30"}, "2025-03-30T00:00:00+01:00", "2025-03-31T00:00:00+02:00"),
        ("month", {"date": "2025-02-10"}, "2025-02-01", "2025-03-01"),
        ("month", {"end": "2025-03-01"}, "2025-02-01", "2025-03-01"),
        (
            "hour",
            {"date": "2025-10-26", "start": "2025-10-26T02:00+01:00"},
            "2025-10-26 01:00:00Z",
            "2025-10-26 02:00:00Z",
        ),
    ],
)
def test_the_parameters_can_be_set(model, every, variables, start, end):
    code = "select $date as day, $start as first, $end as next"
    expect = [{"day": start[:10], "first": start, "next": end}]

    assert model(code, {}, expect, {"kind": "partitioned", "every": every}, overrides={"vars": variables})["passed"]


def test_a_var_can_be_set(model):
    code = "select {{ var('rate') }} as rate"

    assert model(code, {}, [{"rate": 5}], overrides={"vars": {"rate": 5}})["passed"]
    assert model(code, {}, [{"rate": 5}])["unexpected"] == [{"rate": "2"}]


def test_a_python_model_gets_frames_and_the_date(model):
    code = "def model(orders, date):\n    print('noise')\n    return orders.assign(gross=orders.amount * 3, day=date)"
    given, expect = {"ref('orders')": [{"amount": 0.1}]}, [{"gross": 0.3, "day": "2025-05-01"}]

    assert model(code, given, expect, "partitioned", "m.py", overrides={"vars": {"date": "2025-05-01"}})["passed"]


def test_the_types_of_a_python_models_output_come_from_the_given_values(model, project):
    project.write("models/scores.py", "def model(orders):\n    raise RuntimeError")
    given = {"scores": [{"day": "2025-01-01", "score": 1.5}, {"day": "2025-01-05", "score": 2}]}

    assert model("select max(day) + 1 as d, sum(score) as s from scores", given, [{"d": "2025-01-06", "s": 3.5}])[
        "passed"
    ]


def test_a_window_sees_the_partitions_that_the_rows_name_and_keeps_its_own_day(model):
    code = """select _partition as day, sum(amount) over (order by _partition range interval 1 day preceding) as total
        from orders"""
    given = {"orders": [{"amount": 1, "_partition": "2025-05-01"}, {"amount": 2}]}
    settings = {"kind": "partitioned", "lookback": 1, "date_column": "day"}

    assert model(code, given, [{"total": 3}], settings, overrides={"vars": {"date": "2025-05-02"}})["passed"]


def test_a_running_total_reads_this(model):
    code = "select sum(total) as total from (from m union all select amount from orders)"
    settings = {"kind": "partitioned", "columns": {"total": "decimal(18,2)"}}

    assert model(code, {"orders": [{"amount": 2}], "this": [{"total": 5}]}, [{"total": 7}], settings)["passed"]
    assert model(code, {"orders": [{"amount": 2}]}, [{"total": 2}], settings)["passed"]


@pytest.mark.parametrize(
    ("settings", "expect"),
    [
        ({"kind": "upsert"}, [{"note": "b"}, {"note": "c"}]),
        ({"kind": "upsert", "date_column": "day"}, [{"note": "b"}]),
        ({"kind": "scd2", "feed": "snapshot"}, [{"note": "a"}, {"note": "b"}, {"note": "c"}]),
    ],
)
def test_keyed_models_can_be_tested(model, settings, expect):
    rows = "id,day,note,_partition\n1,2025-01-01,a,2025-01-01\n1,2025-01-01,b,2025-01-02\n2,2025-01-02,c,2025-01-02"

    found = model("", {"orders": {"format": "csv", "rows": rows}}, expect, {**settings, "from": "orders", "key": "id"})

    assert found["passed"], found


@pytest.mark.parametrize(
    ("given", "expect", "keys", "message"),
    [
        ({}, [], {}, "m reads orders, for which no rows are given"),
        ({"orders": [{"amont": 1}]}, [], {}, "orders has no column amont\n  Did you mean amount?"),
        ({"orders": []}, [{"idd": 1}], {}, "m has no column idd"),
        ({"orders": [{"id": "x"}]}, [], {}, "Could not convert string 'x'"),
        ({"orders": [], "this": []}, [], {}, "m does not read m"),
        ({"ref('order')": []}, [], {}, "models/tests.yml:5: there is no table named order"),
        ({"orders": {}}, [], {}, "it needs either rows or fixture"),
        ({"orders": {"fixture": "nope"}}, [], {}, "there is no nope.csv under tests/fixtures/"),
        ({"orders": {"format": "csv", "rows": "id\n1,2"}}, [], {}, "row 1 has 2 fields, and the header 1"),
        ({"orders": {"format": "csv", "rows": "id,\n1,"}}, [], {}, "field 2 of the header has no name"),
        ({"orders": []}, [], {"expects": 1}, "unknown key expects"),
        ({"orders": []}, [], {"overrides": {"macros": {"a": 1}}}, "only a dbt project's tests can override macros"),
        ({"orders": []}, [], {"overrides": {"vars": {"date": "soon"}}}, "'soon' is not a day"),
        ({"orders": []}, [], {"overrides": {"vars": {"start": "2025-01-01T06:00"}}}, "none of them starts at"),
        ({"orders": []}, [], {"overrides": {"vars": {"date": "2025-01-01", "end": "2025-01-09"}}}, "end belongs to"),
    ],
)
def test_a_test_that_cannot_be_run_does_not_pass(model, given, expect, keys, message):
    assert message in model("select id from orders", given, expect, "partitioned", **keys)["error"]


@pytest.mark.parametrize(
    ("value", "expected", "error"),
    [
        ("{'a': id}", {"A": 1}, None),
        ("{'a': id}", {"a": 1, "b": 2}, "s has no field b"),
        ("[{'a': {'b': id}}]", [{"a": {"b": 1, "c": 2}}], "s.a has no field c"),
        ("map {'k': {'a': id}}", {"k": {"a": 1, "b": 2}}, "s.k has no field b"),
        ("{'a': id}", "{a: 1, b: 2}", "b"),
    ],
)
def test_an_expected_struct_cannot_name_a_field_that_the_model_lacks(model, value, expected, error):
    found = model(f"select {value} as s from orders", {"orders": [{"id": 1}]}, [{"s": expected}])

    assert found["passed"] == (error is None)
    assert (error or "") in found.get("error", "")

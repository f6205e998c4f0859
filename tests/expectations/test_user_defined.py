"""Expectations that a pipeline defines in Python."""

import json
import pickle
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, replace

import pytest

from partita.core.errors import UsageError
from partita.expectations.adapter import isolated_registry, warm_up
from partita.expectations.gate import validate_builds
from partita.pipeline.loader import load_pipeline
from tests.support.gating import check, select
from tests.support.project import ROOT, failed, published

DAY = "2025-05-01"
DOCUMENTED = re.search(r"# expectations/multiples.py\n(.*?)```", (ROOT / "docs/gates.md").read_text(), re.DOTALL)[1]
MULTIPLES = check("column_values_to_be_multiples_of", column="id", step=2)
IMPORTS = """\
import datetime
import great_expectations.expectations as gxe
from great_expectations.execution_engine import PandasExecutionEngine as Pandas
from great_expectations.expectations.expectation import *
from great_expectations.expectations.metrics import *
from great_expectations.expectations.metrics.map_metric_provider import *
from great_expectations.expectations.metrics.metric_provider import metric_value
from great_expectations.expectations.metrics.table_metric_provider import TableMetricProvider
from great_expectations.expectations.row_conditions import Column
"""
KINDS = """
class Skew(ColumnAggregateMetricProvider):
    metric_name = "column.skew"
    @column_aggregate_value(engine=Pandas)
    def _pandas(cls, column, **kwargs):
        from scipy import stats
        return round(float(stats.skew(column.dropna().astype(float))), 2)

class ExpectLowSkew(ColumnAggregateExpectation):
    most: float = 0.5
    metric_dependencies = ("column.skew",)
    def _validate(self, metrics, runtime_configuration=None, execution_engine=None):
        return {"success": metrics["column.skew"] <= self.most, "result": {"observed_value": metrics["column.skew"]}}

class Double(ColumnPairMapMetricProvider):
    condition_metric_name = "column_pair_values.double"
    @column_pair_condition_partial(engine=Pandas)
    def _pandas(cls, column_A, column_B, **kwargs):
        return column_A * 2 == column_B

class ExpectDouble(ColumnPairMapExpectation):
    map_metric = "column_pair_values.double"
    ignore_row_if: str = "both_values_are_missing"
    success_keys = ("mostly", "ignore_row_if")

class AddsUp(MulticolumnMapMetricProvider):
    condition_metric_name = "multicolumn_values.add_up"
    @multicolumn_condition_partial(engine=Pandas)
    def _pandas(cls, column_list, **kwargs):
        return column_list.iloc[:, 0] + column_list.iloc[:, 1] == column_list.iloc[:, 2]

class ExpectToAddUp(MulticolumnMapExpectation):
    map_metric = "multicolumn_values.add_up"

class Total(TableMetricProvider):
    metric_name = "table.total"
    @metric_value(engine=Pandas)
    def _pandas(cls, execution_engine, metric_domain_kwargs, metric_value_kwargs, metrics, runtime_configuration):
        return execution_engine.get_domain_records(metric_domain_kwargs)["gross"].sum()

class ExpectTotal(BatchExpectation):
    total: float
    metric_dependencies = ("table.total",)
    def _validate(self, metrics, runtime_configuration=None, execution_engine=None):
        return {"success": metrics["table.total"] == self.total, "result": {"observed_value": metrics["table.total"]}}

class ExpectRecent(gxe.ExpectColumnValuesToBeBetween):
    column: str = "day"
    min_value: datetime.date = datetime.date(2025, 5, 1)
    severity: str = "warning"
    description: str = "a day in May"

class ExpectRecentIfLarge(ExpectRecent):
    row_condition: object = Column("id") > 1

class ExpectNotBetween(gxe.ExpectColumnValuesToBeBetween):
    min_value: float = 0.1
    def _validate(self, metrics, runtime_configuration=None, execution_engine=None):
        return {"success": not super()._validate(metrics, runtime_configuration, execution_engine)["success"]}
"""
ROWS = select(
    id=("BIGINT", [1, 2, 2**53 + 1, None]),
    twice=("BIGINT", [2, 4, 2**54 + 3, None]),
    net=("DECIMAL(9,2)", [0.1, 0.1, 0.2, 9]),
    tax=("DECIMAL(9,2)", [0.2, 0.2, 0.4, 1]),
    gross=("DECIMAL(9,2)", [0.3, 0.3, 0.6, 10.01]),
    day=("DATE", ["2025-04-30", DAY, DAY, None]),
)


@pytest.fixture
def shop(project):
    source = {"path": "orders/{date}.csv", "columns": {"id": "int"}}
    project.configure(start=DAY, end=DAY, sources={"orders": source, "plain": source})
    project.write(f"orders/{DAY}.csv", "id\n2\n4\n")
    return project


def suite_of(shop, text, *checks):
    shop.write("expectations/own.py", text)
    shop.write("expectations/orders.json", json.dumps({"expectations": checks}))
    return load_pipeline(shop.folder).tables["orders"].suite


def job_for(gating, suite, rows=ROWS):
    job = gating.job([], gating.days(rows))
    return replace(job, table=replace(job.table, suite=suite))


def results(gating, suite, rows=ROWS):
    return validate_builds(job_for(gating, suite, rows))[0].results


def test_the_documented_expectations_see_exact_values(shop, gating):
    suite = suite_of(
        shop,
        DOCUMENTED,
        check("column_values_to_be_multiples_of", column="ID", step=2),
        check("column_values_to_be_multiples_of", column="id", step=2, mostly=0.3),
        check("column_values_to_be_multiples_of", column="id", step=2, row_condition="id == 2"),
        check("valid_amount", column="net"),
        check("valid_amount", column="net", min_value=0.2),
    )

    strict, lenient, picked, default, raised = results(gating, suite)

    assert (strict.blocks, strict.observed, strict.examples) == (True, "2 of 4 rows failed", ("1", str(2**53 + 1)))
    assert strict.expected == "column values to be multiples of (step 2)"
    assert lenient.passed
    assert (picked.passed, picked.observed) == (True, "0 of 1 matching row failed")
    assert (default.check, default.passed, default.expected) == ("expect_valid_amount", True, "at least 0.1")
    assert raised.observed == "2 of 4 rows failed"


def test_each_kind_of_expectation_gets_the_librarys_verdict(shop, gating):
    cases = [
        (check("low_skew", column="net"), False, "the result for 4 rows is 1.15"),
        (check("low_skew", column="net", most=2), True, "the result for 4 rows is 1.15"),
        (check("double", column_A="id", column_B="twice"), False, "1 of 4 rows failed"),
        (check("to_add_up", column_list=["net", "tax", "gross"]), False, "1 of 4 rows failed"),
        (check("total", total=11.21), True, "the result for 4 rows is 11.21"),
        (check("total", total=11.2), False, "the result for 4 rows is 11.21"),
        (check("recent"), False, "1 of 4 rows failed"),
        (check("recent_if_large"), True, "0 of 2 matching rows failed"),
        (check("not_between", column="net"), False, "saw 4 rows"),
    ]

    found = results(gating, suite_of(shop, IMPORTS + KINDS, *(saved for saved, *_ in cases)))

    assert [(each.passed, each.observed) for each in found] == [tuple(case[1:]) for case in cases]


@pytest.mark.parametrize("type_", ["BIGINT", "DOUBLE", "DECIMAL(9,2)"])
def test_a_null_beside_a_value_fails_a_comparison_as_in_pandas(shop, gating, type_):
    checks = check("double", column_A="a", column_B="b"), check("to_add_up", column_list=["a", "a2", "b"])
    rows = select(a=(type_, [1, None, 2]), a2=(type_, [1, 1, 2]), b=(type_, [2, 2, 4]))

    found = results(gating, suite_of(shop, IMPORTS + KINDS, *checks), rows)

    assert [(each.passed, each.observed) for each in found] == [(False, "1 of 3 rows failed")] * 2


@pytest.mark.parametrize(
    ("type_", "values"),
    [
        ("VARCHAR", ["a", "b"]),
        ("BOOLEAN", ["true", "false"]),
        ("DECIMAL(9,2)", ["0.25", "0.75"]),
        ("DATE", [DAY, "2025-05-02"]),
        ("TIMESTAMP", [f"{DAY} 10:00:00", f"{DAY} 11:00:00"]),
    ],
)
def test_an_offending_value_of_any_type_is_shown(shop, gating, type_, values):
    suite = suite_of(shop, DOCUMENTED.replace("column % step == 0", "column == column.iloc[0]"), MULTIPLES)

    [result] = results(gating, suite, select(id=(type_, [None, *values])))

    assert (result.observed, result.examples) == ("1 of 3 rows failed", (values[1],))


def test_a_class_sets_the_severity_unless_the_check_does(shop, gating):
    default = suite_of(shop, IMPORTS + KINDS, check("recent"))
    critical = suite_of(shop, IMPORTS + KINDS, check("recent", "critical"))

    [warned], [blocked] = results(gating, default), results(gating, critical)

    assert (warned.blocks, warned.column, warned.expected, blocked.blocks) == (False, "day", "a day in May", True)
    assert default.digest != critical.digest


def test_an_empty_partition_passes_a_check_of_each_value(shop, gating):
    [result] = results(gating, suite_of(shop, DOCUMENTED, MULTIPLES), f"FROM ({ROWS}) LIMIT 0")

    assert (result.passed, result.observed) == (True, "saw 0 rows")


def test_editing_an_imported_module_checks_only_the_suites_that_use_it_again(shop):
    shop.write("expectations/plain.json", json.dumps({"expectations": [check("column_to_exist", column="id")]}))
    plain = load_pipeline(shop.folder).tables["plain"].suite
    shop.write("rules.py", "REST = 0\n")
    suite_of(shop, "import rules\n" + DOCUMENTED.replace("== 0", "== rules.REST"), MULTIPLES)
    assert published(shop.run(DAY)) == [f"orders/{DAY}", f"plain/{DAY}"]

    shop.write("rules.py", "REST = 1\n")

    assert shop.states() == {f"orders/{DAY}": "unchecked", f"plain/{DAY}": "current"}
    assert "2 of 2 rows failed" in failed(shop.run(DAY))[f"orders/{DAY}"]
    assert load_pipeline(shop.folder).tables["plain"].suite == plain


def test_versions_of_one_name_run_side_by_side_without_their_files(shop, gating):
    even = suite_of(shop, DOCUMENTED, MULTIPLES)
    odd = suite_of(shop, DOCUMENTED.replace("== 0", "== 1"), MULTIPLES)
    (shop.folder / "expectations/own.py").unlink()
    without = replace(even, code={})
    jobs = [pickle.loads(pickle.dumps(job_for(gating, suite))) for suite in (even, odd, without)]

    with ThreadPoolExecutor(3) as pool:
        observed = [verdicts[0].results[0].observed[:28] for verdicts in pool.map(validate_builds, jobs * 2)]

    assert observed == ["2 of 4 rows failed", "1 of 4 rows failed", "could not run: there is no c"] * 2
    assert json.loads(json.dumps(asdict(even)))["code"][MULTIPLES["type"]]["modules"]["expectations.own"]["text"]


def test_a_built_in_check_or_metric_is_never_replaced(shop, gating):
    text = DOCUMENTED.replace("column_values.multiple_of", "column_values.unique")
    text = text.replace("step, **", "**").replace("% step", "% 2")
    text += "class ExpectColumnValuesToBeUnique(ExpectColumnValuesToBeMultiplesOf):\n    step: int = 1\n"
    unique = check("column_values_to_be_unique", column="id")

    own, clashing = results(gating, suite_of(shop, text, MULTIPLES, unique))

    assert own.observed == "2 of 4 rows failed"
    assert clashing.blocks and re.search(r"own.py:\d+: ExpectColumnValuesToBeUnique has the name", clashing.observed)
    assert gating.result(select(id=("INT", [1, 3, 5, 7, 9, 11, 13])), unique).passed


def test_a_metric_of_an_installed_package_lasts_beyond_the_first_check(shop, gating, tmp_path, monkeypatch):
    (tmp_path / "installed_checks.py").write_text(DOCUMENTED.replace("multiple_of", "installed_multiple_of"))
    monkeypatch.syspath_prepend(tmp_path)
    text = "import installed_checks as base\nclass ExpectEven(base.ExpectColumnValuesToBeMultiplesOf):\n    step = 2\n"
    suite = suite_of(shop, text, check("even", column="id"), check("even", column="twice"))

    warm_up()
    with isolated_registry():
        found = results(gating, suite)
        del sys.modules["installed_checks"]

    assert [each.observed for each in found] == ["2 of 4 rows failed", "1 of 4 rows failed"]


@pytest.mark.parametrize(
    ("old", "new", "told"),
    [
        ("column % step", "column % stp", "own.py:13: NameError"),
        ("return column % step == 0", "raise SystemExit(0)", "own.py:13: SystemExit"),
        ('("step",)', "1 / 0", "own.py:9: ZeroDivisionError"),
        ('map_metric = "column_values.multiple_of"', 'map_metric = "absent"', "own.py:16: MetricProviderError"),
        ('map_metric = "column_values.multiple_of"', "", "own.py:16: ExpectColumnValuesToBeMultiplesOf is abstract"),
        ("(ColumnMapExpectation)", "", "is not an expectation"),
        ("step: int", "size: int", "it takes no argument step"),
        (
            "class ExpectColumnValuesToBeMultiplesOf(ColumnMapExpectation)",
            "from partita.expectations import custom\n"
            "class ExpectColumnValuesToBeMultiplesOf(custom.ExpectRowCountToBeNearRecent)",
            "derives from one of partita's own checks",
        ),
    ],
)
def test_an_error_in_the_file_blocks_at_any_severity(shop, gating, old, new, told):
    [result] = results(gating, suite_of(shop, DOCUMENTED.replace(old, new), MULTIPLES | {"severity": "warning"}))

    assert result.blocks
    assert told in result.observed


def test_a_syntax_error_or_a_second_definition_is_refused_once_a_suite_uses_it(shop):
    broken = DOCUMENTED.replace("== 0", "== ")
    assert suite_of(shop, broken, check("column_to_exist", column="id")).code == {}
    with pytest.raises(UsageError, match=r"expectations/own\.py:13: is not valid Python"):
        suite_of(shop, broken, MULTIPLES)

    shop.write("expectations/more/copy.py", DOCUMENTED)
    with pytest.raises(UsageError, match=r"copy\.py:16: .* also defined at expectations/own\.py:16"):
        suite_of(shop, DOCUMENTED, MULTIPLES)


def test_loading_a_pipeline_neither_runs_the_file_nor_imports_the_library(shop):
    suite_of(shop, DOCUMENTED + "raise SystemExit(3)\n", MULTIPLES)
    script = (
        "import pathlib, sys; from partita.pipeline.loader import load_pipeline;"
        "assert load_pipeline(pathlib.Path(sys.argv[1])).tables['orders'].suite.code;"
        "assert 'great_expectations' not in sys.modules"
    )

    assert subprocess.run([sys.executable, "-c", script, shop.folder]).returncode == 0

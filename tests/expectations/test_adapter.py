"""What the adapter assumes of Great Expectations. After an upgrade, read the adapter against whatever fails here."""

import ast
import inspect
import sys
from pathlib import Path

import pytest

from partita.expectations import adapter
from partita.pipeline.suites import expectation_type

DOCUMENTED_MODULES = {
    "great_expectations.execution_engine.pandas_execution_engine",
    "great_expectations.expectations.expectation",
    "great_expectations.expectations.metrics.map_metric_provider.column_condition_partial",
    "great_expectations.expectations.metrics.map_metric_provider.column_map_metric_provider",
    "great_expectations.expectations.row_conditions",
}


@pytest.fixture(autouse=True)
def _imported():
    adapter.warm_up()


def test_only_the_adapter_imports_the_librarys_internals():
    imported = {
        node.module if node.module in DOCUMENTED_MODULES else f"{node.module}.{alias.name}"
        for file in Path(adapter.__file__).parent.glob("*.py")
        for node in ast.walk(ast.parse(file.read_text()))
        if file.name != "adapter.py" and isinstance(node, ast.ImportFrom) and "great_expectations" in node.module
        for alias in node.names
    }

    assert imported == DOCUMENTED_MODULES


def test_the_calls_of_a_validation_take_the_same_arguments():
    from great_expectations.expectations.expectation import Expectation
    from great_expectations.expectations.row_conditions import deserialize_row_condition
    from great_expectations.validator.metrics_calculator import MetricsCalculator

    expected = {
        Expectation.get_validation_dependencies: "self execution_engine runtime_configuration",
        Expectation.metrics_validate: "self metrics runtime_configuration execution_engine kwargs",
        Expectation.is_abstract: "",
        MetricsCalculator: "execution_engine show_progress_bars",
        MetricsCalculator.compute_metrics: (
            "self metric_configurations runtime_configuration min_graph_edges_pbar_enable"
        ),
        deserialize_row_condition: "value",
    }

    assert {call: " ".join(inspect.signature(call).parameters) for call in expected} == expected


def test_the_registry_is_three_dictionaries_and_each_is_put_back():
    from great_expectations.expectations import ExpectColumnValuesToBeUnique, registry
    from great_expectations.expectations.metrics import ColumnValuesUnique

    stores = {name: each for name, each in vars(registry).items() if isinstance(each, dict) and name[:2] != "__"}
    before = repr(stores)
    unloaded = {"__module__": "unloaded"}

    with adapter.isolated_registry():
        for name in ("ExpectColumnValuesToBeUnique", "ExpectAnother"):
            type(ExpectColumnValuesToBeUnique)(name, (ExpectColumnValuesToBeUnique,), dict(unloaded))
        for name in ("column_values.unique", "column_values.another"):
            type(ColumnValuesUnique)("Metric", (ColumnValuesUnique,), unloaded | {"condition_metric_name": name})
        changed = {name for name, each in stores.items() if "another" in repr(each)}

    assert changed == set(stores) == {"_registered_expectations", "_registered_metrics", "_registered_renderers"}
    assert (repr(stores) == before) is True


def test_the_librarys_models_are_those_of_pydantic_1():
    from great_expectations.expectations.expectation import Expectation
    from pydantic.v1 import BaseModel

    assert issubclass(Expectation, BaseModel)


@pytest.mark.parametrize("name", ["ExpectColumnValuesToBeIPv4", "ExpectSKUToBe13Digits", "ExpectAToB", "Expect_Odd"])
def test_a_class_is_named_as_the_library_names_it(name):
    from great_expectations.util import camel_to_snake

    assert expectation_type(name) == camel_to_snake(name)


def test_the_stand_in_for_scipy_reaches_only_the_library_and_acts_as_scipy():
    from scipy import stats

    users = [
        module
        for name, module in sys.modules.copy().items()
        if name.startswith("great_expectations.")
        and getattr(vars(module).get("stats"), "__name__", "") == "scipy.stats"
    ]

    assert stats is sys.modules["scipy.stats"]
    assert {module.stats.entropy for module in users} == {stats.entropy}


def test_the_librarys_progress_bar_is_the_one_that_starts_no_thread():
    from great_expectations.validator import validation_graph

    assert validation_graph.tqdm.monitor_interval == 0

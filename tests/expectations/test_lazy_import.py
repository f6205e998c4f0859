"""The gate imports only part of Great Expectations. The rest must work for any other code in the process."""

import subprocess
import sys

SCRIPT = """
import pkgutil, sys
from partita.expectations import adapter

adapter.warm_up()
assert adapter.built_in_expectation("expect_column_values_to_be_unique")
unused = ("great_expectations.datasource", "great_expectations.checkpoint", "altair", "scipy.stats")
assert not [name for name in unused if name in sys.modules]

from great_expectations.expectations.expectation_configuration import ExpectationConfiguration
saved = ExpectationConfiguration(type="expect_column_max_to_be_between", kwargs={"column": "x", "max_value": 1})
too_high = saved.to_domain_obj()

import great_expectations as gx
import pandas as pd

context = gx.get_context(mode="ephemeral")
batch = context.data_sources.add_pandas("p").add_dataframe_asset("a").add_batch_definition_whole_dataframe("b")
suite = gx.ExpectationSuite("s", [gx.expectations.ExpectColumnValuesToNotBeNull(column="x"), too_high])
definition = gx.ValidationDefinition(name="v", data=batch, suite=context.suites.add(suite))
definition = context.validation_definitions.add(definition)
checkpoint = context.checkpoints.add(gx.Checkpoint(name="c", validation_definitions=[definition]))
[result] = checkpoint.run({"dataframe": pd.DataFrame({"x": [1, 2]})}).run_results.values()
assert {each.expectation_config.type[14:17]: each.success for each in result.results} == {"val": True, "max": False}
context.build_data_docs()

listed = set(adapter.built_in_expectations())
for name in adapter._LAZY_PACKAGES:
    package = sys.modules[f"great_expectations.{name}"]
    for attribute in dir(package):
        getattr(package, attribute)
assert "get_context" in gx.__all__ and gx.core.RESULT_FORMATS and not hasattr(gx, "no_such_name")
for module in pkgutil.iter_modules(gx.expectations.core.__path__, "great_expectations.expectations.core."):
    __import__(module.name)
assert listed == set(adapter.built_in_expectations()), listed ^ set(adapter.built_in_expectations())
"""


def test_the_whole_library_works_after_the_gates_import():
    done = subprocess.run([sys.executable, "-c", SCRIPT], capture_output=True, text=True, check=False)

    assert done.returncode == 0, done.stderr[-3000:]

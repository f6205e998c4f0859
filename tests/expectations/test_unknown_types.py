import json

import pytest

from partita.core.errors import UsageError
from partita.expectations.adapter import built_in_expectations, warm_up
from partita.pipeline.check_types import built_in_types
from tests.support.gating import check


def test_every_built_in_check_is_known_to_the_loader():
    warm_up()

    assert built_in_expectations().keys() <= built_in_types()


def test_unknown_checks_are_reported_with_the_other_definition_errors(project):
    project.configure(start="2026-01-01", sources={"orders": {"path": "o.csv", "columns": {"id": "int"}}})
    checks = [check("column_values_to_be_uniqe", column="id"), {"type": 1}]
    project.write("expectations/orders.json", json.dumps({"expectations": checks}))

    with pytest.raises(UsageError, match=r"(?s)check 1.*mean expect_column_values_to_be_unique\?.*2 errors"):
        project.run()

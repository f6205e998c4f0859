"""`partita test`."""

from partita.api import Pipeline
from partita.cli.options import HERE, AsJson, Folder, Select
from partita.cli.output import answer, result_of, stdout_reserved
from partita.reports.unit_tests import unit_test_lines


def test(select: Select = None, folder: Folder = HERE, as_json: AsJson = False) -> None:
    """Run the models' unit tests. It needs no registry, server or data.

    \b
    Example:
      partita test --select daily_sales
    """
    with stdout_reserved(as_json):
        result = result_of(lambda: Pipeline(folder).test(select=select))
    answer(as_json, result, unit_test_lines(result["tests"]), failed=not result["passed"])

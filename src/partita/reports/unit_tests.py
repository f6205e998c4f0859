"""The results of `partita test` as text."""

from collections.abc import Iterator, Sequence

from partita.core.outcome import UnitTestResult
from partita.reports.text import aligned, count, indented, name_of


def unit_test_lines(tests: Sequence[UnitTestResult]) -> Iterator[str]:
    if not tests:
        yield "There are no unit tests to run. They go under unit_tests, in a YAML file under models/."
        return
    yield from aligned([["passed" if test["passed"] else "FAILED", name_of(test), test["name"]] for test in tests])
    failed = [test for test in tests if not test["passed"]]
    for test in failed:
        yield from ("", f"Failed: {test['name']} ({test['where']})")
        yield from indented([test["error"]]) if "error" in test else _differences(test)
    yield from ("", f"{count(len(tests), 'unit test')}: {len(tests) - len(failed):,} passed, {len(failed):,} failed.")


def _differences(test: UnitTestResult) -> Iterator[str]:
    marked = [*(("- expected", row) for row in test["missing"]), *(("+ got", row) for row in test["unexpected"])]
    cells = [[mark, *map(_cell, row.values())] for mark, row in marked]
    return indented(aligned([["", *marked[0][1]], *cells]), "    ")


def _cell(text: str | None) -> str:
    """Quotes tell apart what would otherwise look alike."""
    if text is None:
        return "NULL"
    return repr(text) if text in ("", "NULL") or text != text.strip() else text

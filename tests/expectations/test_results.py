"""What a result says, and when it blocks."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from great_expectations.expectations.registry import list_registered_expectation_implementations

from partita.expectations.gate import validate_builds
from partita.expectations.per_column import PER_COLUMN
from partita.expectations.per_table import PER_TABLE
from partita.expectations.per_value import PER_VALUE
from tests.support.gating import check, select
from tests.support.project import ROOT

ORDERS = select(
    id=("INT", [1, 2, 2, None]),
    amount=("DECIMAL(12,2)", [5, -5, -0.1, -5]),
    status=("VARCHAR", ["paid", "paid ", "", "a\nb"]),
)
NOT_NEGATIVE = {"column": "amount", "min_value": 0}


@pytest.mark.parametrize(
    ("saved", "told"),
    [
        (
            check("column_values_to_be_between", **NOT_NEGATIVE),
            "(amount): expected at least 0; 3 of 4 rows failed, such as -5.00, -0.10",
        ),
        (
            check("column_values_to_be_in_set", column="status", value_set=["paid"], mostly=0.9),
            r'(status): expected one of paid in at least 90% of rows; 3 of 4 rows failed, such as "paid ", "", "a\nb"',
        ),
        (check("column_values_to_not_be_null", column="id"), "(id): expected no NULL; 1 of 4 rows failed"),
        (
            check("column_values_to_be_unique", column="id"),
            "(id): expected no duplicates; 2 of 4 rows failed, such as 2",
        ),
        (
            check("column_pair_values_a_to_be_greater_than_b", column_A="id", column_B="amount"),
            "(id, amount): expected id > amount; 2 of 4 rows failed, such as (1, 5.00), (NULL, -5.00)",
        ),
        (
            check("column_sum_to_be_between", **NOT_NEGATIVE, strict_min=True),
            "(amount): expected more than 0; the sum of 4 rows is -5.10",
        ),
        (
            check("column_mean_to_be_between", column="id", max_value=1),
            "(id): expected at most 1; the mean of 4 rows is 1.6666666666...",
        ),
        (
            check("column_distinct_values_to_equal_set", column="id", value_set=[1, 3]),
            "(id): expected each of 1, 3, and nothing else; "
            "2 distinct values in 4 rows; missing 3; 1 unexpected, such as 2",
        ),
        (check("table_row_count_to_be_between", min_value=5), ": expected at least 5; saw 4 rows"),
        (
            check("table_columns_to_match_set", column_set=["id", "amount", "shop"]),
            ": expected id, amount, shop; unexpected status; missing shop",
        ),
    ],
)
def test_a_failure_names_the_check_what_was_seen_and_a_few_values(gating, saved, told):
    result = gating.result(ORDERS, saved)

    assert (result.passed, result.blocks, result.rows) == (False, True, 4)
    assert str(result).splitlines()[0] == saved["type"] + told


def test_counts_are_of_all_rows_though_examples_are_few(gating):
    result = gating.result(
        "SELECT -range AS amount FROM range(30000)", check("column_values_to_be_between", **NOT_NEGATIVE)
    )

    assert result.observed == "29,999 of 30,000 rows failed"
    assert result.examples == ("-1", "-2", "-3", "-4", "-5")


def test_checks_that_differ_only_in_severity_each_keep_their_result(gating):
    severities = [None, None, "critical", "warning", "INFO"]

    results = gating.results(ORDERS, *(check("column_values_to_be_between", s, **NOT_NEGATIVE) for s in severities))

    assert [(result.passed, result.blocks) for result in results] == [(False, True)] * 3 + [(False, False)] * 2
    assert [result.severity for result in results] == ["critical"] * 3 + ["warning", "info"]


@pytest.mark.parametrize("rows", [ORDERS, f"FROM ({ORDERS}) LIMIT 0"], ids=["rows", "no rows"])
def test_a_check_that_cannot_run_blocks_even_as_a_warning_and_the_rest_are_reported(gating, rows):
    between = "column_values_to_be_between"
    broken = [
        (check("column_values_to_not_be_null", column="amuont"), "no column amuont. Did you mean amount?"),
        (check("column_values_to_be_uniqe", column="id"), "Did you mean expect_column_values_to_be_unique?"),
        (check(between, column="id", min_valu=1), "no argument min_valu. Did you mean min_value?"),
        (check(between, min_value=1), "column: field required"),
        (check(between, column="id"), "cannot both be None"),
        (check(between, column="id", min_value=2, max_value=1), "cannot be greater than max_value"),
        (check(between, column="id", min_value="ten"), "'ten' is not a number"),
        (check(between, column="id", min_value=1, mostly=95), "mostly"),
        (check(between, column="id", min_value={"$PARAMETER": "low"}), "suite parameter"),
        (check(between, column="id", min_value=1, row_condition="status = 'paid'"), "row_condition"),
        (check(between, column="id", min_value=1, row_condition="stauts == 'paid'"), "stauts"),
        (check("column_values_to_not_be_in_set", column="status", value_set=[1]), "Put the value in quotes."),
        (check("column_values_to_not_be_in_set", column="status", value_set="paid"), "not a list"),
        (check("column_mean_to_be_between", column="status", min_value=1), "needs numbers"),
        (check("column_values_to_be_of_type", column="id", type_="intt"), "no type intt"),
        (check("column_pair_values_to_be_equal", column_A="id", column_B="status"), "do not compare"),
        (check("column_values_to_match_like_pattern", column="status", like_pattern="p%"), "_to_match_regex."),
    ]
    warnings = [saved | {"severity": "warning"} for saved, _ in broken]

    *results, sound = gating.results(rows, *warnings, check("column_values_to_not_be_null", column="amount"))

    for result, (_, cause) in zip(results, broken, strict=True):
        assert (result.passed, result.blocks) == (False, True), result
        assert result.observed.startswith("could not run: ") and cause in result.observed
    assert sound.passed


def test_an_exception_inside_great_expectations_blocks(gating):
    result = gating.result(ORDERS, check("column_values_to_match_regex", "warning", column="status", regex="("))

    assert result.blocks
    assert "missing )" in result.observed


def test_an_unknown_severity_blocks(gating):
    result = gating.result(ORDERS, check("column_values_to_not_be_null", "warn", column="amount"))

    assert result.blocks
    assert "severity" in result.observed


def test_a_pass_on_no_rows_says_that_it_saw_none(gating):
    not_null, some_rows = gating.results(
        f"FROM ({ORDERS}) LIMIT 0",
        check("column_values_to_not_be_null", column="id"),
        check("table_row_count_to_be_between", min_value=1),
    )

    assert (not_null.passed, not_null.rows, not_null.observed) == (True, 0, "saw 0 rows")
    assert some_rows.blocks


def test_every_check_of_the_installed_great_expectations_is_handled_or_has_an_alternative(gating):
    others = set(list_registered_expectation_implementations()) - {*PER_VALUE, *PER_COLUMN, *PER_TABLE}

    results = gating.results(ORDERS, *({"type": name, "kwargs": {}} for name in others))

    assert [result for result in results if "SQL databases only. Use expect_" not in result.observed] == []


def test_jobs_validated_at_once_keep_their_own_rows(gating):
    jobs = [
        gating.job(
            [check("column_values_to_be_between", **NOT_NEGATIVE)],
            gating.days(f"SELECT -1 - range AS amount FROM range({n})"),
        )
        for n in range(1, 9)
    ]

    with ThreadPoolExecutor(4) as pool:
        observed = [verdicts[0].results[0].observed for verdicts in pool.map(validate_builds, jobs)]

    assert [text.split(" row")[0] for text in observed] == [f"{n} of {n}" for n in range(1, 9)]


QUIET = """
import gc, logging, pathlib, sys, threading
from partita.expectations.gate import warm_up
assert "great_expectations" not in sys.modules
logging.basicConfig(level=logging.INFO)
both = [threading.Thread(target=warm_up) for _ in range(2)]
[thread.start() for thread in both], [thread.join() for thread in both]
assert "great_expectations" in sys.modules and "scipy.stats" not in sys.modules and gc.isenabled()

from tests.support.gating import Gating, check
shares = {"values": ["a"], "weights": [1]}
results = Gating(pathlib.Path(sys.argv[1])).results(
    "SELECT 'a' AS x",
    check("column_values_to_match_regex", column="x", regex="(a)", row_condition="x == 'a'", condition_parser="pandas"),
    check("column_kl_divergence_to_be_less_than", column="x", partition_object=shares, threshold=0.1),
    check("column_values_to_be_between", column="x", min_value="b", max_value="a"),
)
assert [result.passed for result in results] == [True, True, False], results
assert threading.active_count() == 1
"""


def test_the_gate_prints_nothing_and_leaves_no_thread(tmp_path):
    command = [sys.executable, "-W", "default", "-c", QUIET, str(tmp_path)]

    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)

    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")

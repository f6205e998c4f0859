"""Verdicts are those of Great Expectations' own `Batch.validate`, and numbers are exact where pandas rounds them."""

import pandas as pd
import pytest

from partita.expectations.adapter import warm_up
from partita.pipeline.files import read_float
from tests.support.gating import check, select
from tests.support.project import failed

BIG = 2**53
COLUMNS = {
    "n": ("INTEGER", [0, 1, 2, 3, 4, 5], "int64"),
    "f": ("INTEGER", [1, 2, None, None, -7, 0], "float64"),
    "g": ("BIGINT", [1, 3, 1, None, 2, 0], "float64"),
    "d": ("DOUBLE", [1, 2 / 3, None, 0.5, -3.5, 0], "float64"),
    "m": ("DECIMAL(9,2)", [1, 2.5, 0.25, None, -7, 0], "float64"),
    "s": ("VARCHAR", ["1", "b", None, None, "c", "0"], "str"),
    "t": ("VARCHAR", ["1", "a", "a", None, "d", None], "str"),
    "at": ("TIMESTAMP", ["2025-05-01", "2025-05-02", None, "2025-05-02", None, "2025-06-01"], "datetime64[us]"),
    "day": ("DATE", ["2025-05-01", "2025-05-01", None, "2025-05-03", "2025-05-03", None], "datetime64[us]"),
}
ROWS = select(**{name: (type_, values) for name, (type_, values, _) in COLUMNS.items()})


@pytest.fixture(scope="module")
def library():
    """Validates a saved check on the same rows as a data frame, with none of partita's code."""
    warm_up()
    import great_expectations as gx
    from great_expectations.expectations.expectation_configuration import ExpectationConfiguration

    context = gx.get_context(mode="ephemeral")
    frame = pd.DataFrame({name: pd.Series(values, dtype=dtype) for name, (_, values, dtype) in COLUMNS.items()})
    asset = context.data_sources.add_pandas("frames").add_dataframe_asset("rows")
    batch = asset.add_batch_definition_whole_dataframe("all").get_batch({"dataframe": frame})

    def validate(saved):
        outcome = batch.validate(ExpectationConfiguration(**saved).to_domain_obj(), result_format="COMPLETE")
        assert outcome.result, outcome.exception_info
        return outcome

    return validate


def between_columns(one, operator, other):
    return {"type": "column_comparison", "column": {"name": one}, "operator": operator, "other_column": {"name": other}}


def with_constant(column, operator, parameter):
    return {"type": "comparison", "column": {"name": column}, "operator": operator, "parameter": parameter}


def listing_rows(condition):
    """Fails on every row that the condition picks, so its examples are their numbers."""
    parser = {"condition_parser": "pandas"} if isinstance(condition, str) else {}
    return check("column_values_to_be_in_set", column="n", value_set=[-1], row_condition=condition, **parser)


PAIRS = [("f", "g"), ("g", "d"), ("m", "f"), ("s", "t"), ("at", "day")]
CONDITIONS = [
    *(between_columns(one, operator, other) for one, other in PAIRS for operator in ("==", "!=", "<")),
    *(f"{one} {operator} {other}" for one, other in PAIRS for operator in ("==", "!=", ">=")),
    with_constant("f", "!=", 1),
    with_constant("m", "NOT_IN", [1, 2.5]),
    with_constant("s", "NOT_IN", ["b"]),
    *("s in ['b', None]", "s not in ['b', None]", "s.isin([None])", "s == None", "s != None", "s == ['b', None]"),
    *("f in [1, None]", "d not in [1, None]", "at in [None]", "f != s", "f in g", "m not in g", "s.isin(t)"),
    *("f + g > 2", "f - g != 0", "not (f * m > 1)", "f / g > 0.6", "f / g == d", "g / n > 100", "f / 3 * 3 == f"),
    *("f // 2 == -4", "f % 3 == 2", "m % n == 0.25", "g // n > 9", "f ** 2 > 3", "m ** 0.5 > 1", "2 ** n > 9"),
    *("-m > 0", "abs(m) > 2", "m.abs() > 2", "sqrt(m) > 1", "m * d > 1", "(f + 1) in [2, 3]", "0 < f + g <= 2"),
    *("m.between(0.25, 1)", "m.between(0.25, 2.5, inclusive='neither')", "day.between('2025-05-02', '2025-05-03')"),
    *("m > m.mean()", "m > m.median()", "m == m.max()", "g > g.std()", "m > m.quantile(0.5)", "n * 4 > n.sum()"),
    *("m.round() == 2", "m.round(1) == 0.2", "m.fillna(0.5) == 0.5", "m.fillna(d) * 2 == 1", "f.fillna(0) + n == 3"),
    *("m.diff() > 0", "g.shift(1) == f", "m.cumsum() > 3", "m.clip(0, 1) == m", "g.duplicated()", "(m + f).isna()"),
    *("f.ne(g)", "m.mul(2).eq(5)", "f.add(g, fill_value=0) == 1", "m.astype('float') > 1", "(f > 0) * m > 1"),
    *("floor(m) == 2", "ceil(m) == 1", "s.str[0] == 'b'", "s.str.contains('b|c')"),
    *("d * 3 == 2", "m.rsub(1) > 0", "m.cummax() == m", "m == -7.0", "[1, 2] == f"),
    *("s.str.len() + n == 2", "s + t == 'ba'", "at.dt.month * 100 + at.dt.day == 502", "(at - day).dt.days == 1"),
    *("~(f > 1) & (g > 0)", "m.where(f > 1, 0) > 0", "n * 1e400 > 0"),
]


@pytest.mark.parametrize("condition", CONDITIONS, ids=str)
def test_a_row_condition_picks_the_rows_that_the_library_picks(gating, library, condition):
    picked = [str(n) for n in library(listing_rows(condition)).result.get("unexpected_list", [])]

    result = gating.result(ROWS, listing_rows(condition))

    assert result.observed.startswith(f"{len(picked)} of {len(picked)} " if picked else "saw 0 matching"), result
    assert list(result.examples) == picked[:5]


def test_a_condition_that_the_library_refuses_blocks(gating):
    result = gating.result(ROWS, listing_rows("n & 1 == 1"))

    assert result.blocks
    assert "each side of & and | needs a column" in result.observed


@pytest.mark.parametrize("rows", ["false", "n = 3"])
def test_every_condition_runs_on_no_rows_and_on_nulls(gating, rows):
    results = gating.results(f"FROM ({ROWS}) WHERE {rows}", *map(listing_rows, CONDITIONS))

    assert len(results) == len(CONDITIONS)
    assert [(result.expected, result.observed) for result in results if "could not run" in result.observed] == []


SET_CHECKS = ["values_to_be_in", "values_to_not_be_in", "most_common_value_to_be_in"]
SET_CHECKS += [f"distinct_values_to_{verb}" for verb in ("be_in", "contain", "equal")]
CHECKS = [
    *(
        check(f"column_{name}_set", column=column, value_set=values)
        for name in SET_CHECKS
        for column, values in (("g", [0, 1, 2, 3, None]), ("t", ["a", None]), ("n", [None]))
    ),
    *(
        check("column_pair_values_to_be_in_set", column_A="f", column_B="t", value_pairs_set=pairs, mostly=0.4)
        for pairs in ([[None, "a"], [0, None]], [[None, None], [1, "1"]])
    ),
    *(
        check("select_column_values_to_be_unique_within_record", column_list=names, ignore_row_if=ignored)
        for names in (["f", "s"], ["f", "m", "t"], ["s", "t", "n"], ["at", "day", "n"])
        for ignored in ("any_value_is_missing", "never")
    ),
]


@pytest.mark.parametrize("saved", CHECKS, ids=str)
def test_nulls_and_columns_of_unlike_types_get_the_verdict_of_the_library(gating, library, saved):
    outcome = library(saved)

    result = gating.result(ROWS, saved)

    assert "could not run" not in result.observed
    assert result.passed == outcome.success
    if "element_count" in outcome.result:
        assert result.observed.startswith(f"{outcome.result['unexpected_count']} of ")


WIDE = select(
    n=("INTEGER", [0, 1, 2]),
    a=("BIGINT", [BIG + 1, 2**62, 3]),
    b=("BIGINT", [BIG, None, -(2**63)]),
    u=("UBIGINT", [BIG + 1, 2**63, 1]),
    d=("DOUBLE", [BIG, 2**63, 0.1]),
    net=("DECIMAL(38,20)", ["0.10000000000000000001", 0.7, 0.1]),
    tax=("DECIMAL(9,2)", [0.1, 0.1, 0.2]),
)


@pytest.mark.parametrize(
    ("condition", "rows"),
    [
        *((condition, "01") for condition in ("a * 4 > 100", "a + a > 100", "a ** 3 > 100", "a.mul(a) > 100")),
        *((condition, "02") for condition in ("a - b > 0", "-b != 0 and abs(b) > 0", "b.abs() > 0", "a > b")),
        *((condition, "0") for condition in ("a - 1 == b", "a > d > 1", "a - b == 1", "b.fillna(0) + 1 == a")),
        ("u - 2 < 0", "2"),
        ("u == d", "1"),
        ("u + 0 == d", "1"),
        ("a.isin(d)", ""),
        ("a / 1 == 9007199254740992", ""),
        ("(a * 2).cumsum() > 0", "012"),
        ("a.between(0, 9007199254740992.0)", "2"),
        ("net + tax == 0.3", "2"),
        ("net + tax >= 0.8", "1"),
        ("tax * 3 == 0.3", "01"),
        ("net > tax", "01"),
        ("net == 0.10000000000000000001", "0"),
        ("net * 1 == d", "2"),
        ("-net == -0.10000000000000000001", "0"),
        (with_constant("net", "==", read_float("0.10000000000000000001")), "0"),
        (between_columns("a", ">", "d"), "02"),
        (between_columns("u", "==", "d"), "1"),
        (between_columns("net", "==", "d"), "2"),
    ],
    ids=str,
)
def test_numbers_in_a_row_condition_are_neither_wrapped_nor_rounded(gating, condition, rows):
    result = gating.result(WIDE, listing_rows(condition))

    assert "could not run" not in result.observed
    assert "".join(result.examples) == rows


@pytest.mark.parametrize(
    ("saved", "failures"),
    [
        (check("column_values_to_exist_in", column="u", table="orders", key="d"), 2),
        (check("column_values_to_exist_in", column="d", table="orders", key="u"), 2),
        (check("column_values_to_exist_in", column="net", table="orders", key="d"), 2),
        (check("column_pair_values_to_be_equal", column_A="u", column_B="d"), 2),
        (check("column_pair_values_a_to_be_greater_than_b", column_A="u", column_B="d"), 1),
        (check("column_pair_values_a_to_be_greater_than_b", column_A="d", column_B="a", or_equal=True), 2),
        (check("multicolumn_values_to_be_equal", column_list=["a", "u", "d"]), 3),
        (check("select_column_values_to_be_unique_within_record", column_list=["u", "d"]), 1),
    ],
    ids=str,
)
def test_a_wide_number_is_not_rounded_to_compare_it_with_a_double(gating, saved, failures):
    assert gating.result(WIDE, saved).observed == f"{failures} of 3 rows failed"


@pytest.mark.parametrize("suffix", ["json", "yaml"])
def test_a_long_fraction_in_a_suite_needs_no_quotes(project, suffix):
    long, more = "12345678901234567.01", "12345678901234567.02"
    source = {"path": "sums.csv", "columns": {"x": "decimal(30,2)", "y": "int"}}
    project.configure(start="2025-05-01", end="2025-05-01", sources={"sums": source})
    project.write("sums.csv", f"x,y\n{long},0\n{long},0\n")
    picked = f'{{"type": "comparison", "column": {{"name": "x"}}, "operator": "IN", "parameter": [1, {long}]}}'
    checks = {
        "column_values_to_be_between": f'"column": "x", "min_value": {long}, "mostly": 0.99999999999999999999',
        "column_values_to_be_in_set": f'"column": "x", "value_set": [{long}]',
        "column_sum_to_be_between": '"column": "x", "min_value": 24691357802469134.02',
        "column_stdev_to_be_between": '"column": "x", "max_value": 0.33333333333333333333',
        "multicolumn_sum_to_equal": f'"column_list": ["x", "y"], "sum_total": {long}',
        "table_row_count_to_equal": f'"value": 2, "row_condition": {picked}',
    }
    entries = ", ".join(f'{{"type": "expect_{name}", "kwargs": {{{kwargs}}}}}' for name, kwargs in checks.items())
    project.write(f"expectations/sums.{suffix}", f'{{"expectations": [{entries}]}}')

    assert failed(project.run()) == {}

    project.edit(f"expectations/sums.{suffix}", long, more)
    assert project.states() == {"sums": "unchecked"}

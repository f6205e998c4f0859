"""Great Expectations' own checks, on every kind of column."""

import pytest

from tests.support.gating import check, select

# Three rising values of each type, as a suite would write them. Big ones differ only past a double's precision.
TYPES = {
    "INTEGER": [-1, 0, 7],
    "BIGINT": [9007199254740992, 9007199254740993, 9007199254740994],
    "UBIGINT": [2**64 - 3, 2**64 - 2, 2**64 - 1],
    "DECIMAL(12,2)": [0.1, 0.2, 0.3],
    "DECIMAL(38,4)": [f"123456789012345678901234567890.000{n}" for n in (1, 2, 3)],
    "FLOAT": [0.1, 0.2, 0.3],
    "DOUBLE": [0.1, 0.2, 0.3],
    "DATE": ["2025-04-30", "2025-05-01", "9999-12-31"],
    "TIMESTAMP": ["2025-05-01", "2025-05-01T00:00:00.000001", "2025-05-01 12:30:00"],
    "TIMESTAMPTZ": ["2025-10-26T02:30:00+02:00", "2025-10-26T02:30:00+01:00", "2025-10-26T02:00:00Z"],
    "TIME": ["09:00:00", "09:00:01", "17:30:00"],
    "INTERVAL": ["1 hour", "2 hours", "3 days"],
    "UUID": [f"00000000-0000-0000-0000-00000000000{n}" for n in (1, 2, 3)],
    "VARCHAR": ["00420", "1e3", "it's"],
}


def comparing_checks(low, middle, high):
    """For x = low, middle, high, NULL and y = low, low, middle, NULL: a check, and whether it passes."""
    x, pair, both = {"column": "x"}, {"column_A": "x", "column_B": "y"}, {"column_list": ["x", "y"]}
    pairs = [[low, low], [middle, low], [high, middle]]
    above_low = {"type": "comparison", "column": {"name": "x"}, "operator": ">", "parameter": low}
    return [
        (check("column_values_to_be_between", **x, min_value=low, max_value=high), True),
        (check("column_values_to_be_between", **x, min_value=middle), False),
        (check("column_values_to_be_between", **x, min_value=middle, mostly=0.66), True),
        (check("column_values_to_be_between", **x, min_value=middle, row_condition=above_low), True),
        (check("column_values_to_be_between", **x, min_value=low, strict_min=True), False),
        (check("column_values_to_be_between", **x, max_value=high, strict_max=True), False),
        (check("column_values_to_be_in_set", **x, value_set=[high, low, middle]), True),
        (check("column_values_to_be_in_set", **x, value_set=[low, high, None]), False),
        (check("column_values_to_not_be_in_set", column="y", value_set=[high]), True),
        (check("column_values_to_not_be_in_set", **x, value_set=[high]), False),
        (check("column_values_to_be_unique", **x), True),
        (check("column_values_to_be_unique", column="y"), False),
        (check("column_values_to_not_be_null", **x, mostly=0.75), True),
        (check("column_values_to_not_be_null", **x), False),
        (check("column_values_to_be_null", **x), False),
        (check("column_values_to_be_increasing", **x, strictly=True), True),
        (check("column_values_to_be_increasing", column="y", strictly=True), False),
        (check("column_values_to_be_decreasing", **x), False),
        (check("column_min_to_be_between", **x, min_value=low, max_value=low), True),
        (check("column_max_to_be_between", **x, max_value=middle), False),
        (check("column_distinct_values_to_be_in_set", column="y", value_set=[low, middle]), True),
        (check("column_distinct_values_to_contain_set", column="y", value_set=[high]), False),
        (check("column_distinct_values_to_equal_set", **x, value_set=[low, middle, high]), True),
        (check("column_distinct_values_to_equal_set", **x, value_set=[low, middle]), False),
        (check("column_most_common_value_to_be_in_set", column="y", value_set=[low]), True),
        (check("column_most_common_value_to_be_in_set", **x, value_set=[low]), False),
        (check("column_unique_value_count_to_be_between", **x, min_value=3, max_value=3), True),
        (check("column_proportion_of_unique_values_to_be_between", column="y", min_value=0.7), False),
        (check("column_proportion_of_non_null_values_to_be_between", **x, min_value=0.75, max_value=0.75), True),
        (check("column_pair_values_a_to_be_greater_than_b", **pair, or_equal=True), True),
        (check("column_pair_values_a_to_be_greater_than_b", **pair), False),
        (check("column_pair_values_to_be_equal", **pair), False),
        (check("column_pair_values_to_be_in_set", **pair, value_pairs_set=pairs), True),
        (check("column_pair_values_to_be_in_set", **pair, value_pairs_set=pairs[1:]), False),
        (check("compound_columns_to_be_unique", **both), True),
        (check("multicolumn_values_to_be_equal", **both), False),
        (check("select_column_values_to_be_unique_within_record", **both, mostly=0.66), True),
        (check("column_values_to_match_regex", **x, regex=r"\w"), True),
        (check("column_value_lengths_to_be_between", **x, min_value=50), False),
    ]


def assert_verdicts(gating, rows, cases):
    results = gating.results(rows, *(saved for saved, _ in cases))

    wrong = [
        str(result)
        for result, (_, passes) in zip(results, cases, strict=True)
        if result.passed != passes or "could not run" in result.observed
    ]
    assert wrong == []


@pytest.mark.parametrize("type_", TYPES)
def test_checks_that_compare_are_exact_on_every_type(gating, type_):
    low, middle, high = TYPES[type_]
    rows = select(x=(type_, [low, middle, high, None]), y=(type_, [low, low, middle, None]))

    assert_verdicts(gating, rows, comparing_checks(low, middle, high))


def exactly(name, value):
    return check(f"column_{name}_to_be_between", column="x", min_value=value, max_value=value)


@pytest.mark.parametrize(
    ("type_", "values", "figures"),
    [
        ("DECIMAL(12,2)", [0.1, 0.2, None], {"sum": 0.3, "mean": 0.15, "median": 0.15}),
        ("DECIMAL(12,2)", [0.1, 0.2, 0.6], {"sum": 0.9, "mean": 0.3, "median": 0.2}),
        ("BIGINT", [2**63 - 3, 2**63 - 1, None], {"sum": 2**64 - 4, "mean": 2**63 - 2, "median": 2**63 - 2}),
        ("BIGINT", [2**60, 2**60 + 1, 2**60 + 2], {"stdev": 1, "min": 2**60, "max": 2**60 + 2}),
        ("DOUBLE", [1.5, "nan", 2.5], {"sum": 4, "mean": 2, "median": 2, "max": 2.5}),
        ("BOOLEAN", [True, False, None], {"sum": 1, "mean": 0.5, "min": False, "max": True}),
        ("DATE", ["2025-05-01", "2025-05-03"], {"mean": "2025-05-02", "median": "2025-05-02"}),
        ("INTEGER", [None], {"sum": 0}),
    ],
)
def test_figures_are_exact(gating, type_, values, figures):
    cases = [(exactly(name, value), True) for name, value in figures.items()]
    cases += [(exactly(name, value + 1), False) for name, value in figures.items() if type(value) in (int, float)]

    assert_verdicts(gating, select(x=(type_, values)), cases)


def test_a_bound_finer_or_larger_than_its_column_is_not_rounded_into_a_pass(gating):
    between = [
        ({"min_value": 0.1001}, False),
        ({"min_value": 0.0999}, True),
        ({"min_value": -1e308, "max_value": 1e308}, True),
        ({"max_value": "0.099999999999999999999999999999999999999999999"}, False),
        ({"max_value": "0.100000000000000000000000000000000000000000001", "strict_max": True}, True),
    ]
    cases = [(check("column_values_to_be_between", column="x", **bounds), passes) for bounds, passes in between]

    assert_verdicts(gating, select(x=("DECIMAL(12,2)", [0.1])), cases)


def test_times_without_an_offset_are_in_the_pipelines_zone(gating):
    rows = select(zoned=("TIMESTAMPTZ", ["2025-04-30T22:00:00Z"]), local=("TIMESTAMP", ["2025-05-01 00:00:00"]))
    cases = [
        (check("column_values_to_be_in_set", column=column, value_set=[moment]), True)
        for column in ("zoned", "local")
        for moment in ("2025-05-01", "2025-04-30T22:00:00Z")
    ]

    assert_verdicts(
        gating, rows, [*cases, (check("column_pair_values_to_be_equal", column_A="zoned", column_B="local"), True)]
    )


ORDERS = select(
    id=("BIGINT", [9007199254740993, 9007199254740992, None]),
    net=("DECIMAL(12,2)", [0.1, 0.25, 0.3]),
    tax=("DECIMAL(5,3)", [0.2, 0.05, 0]),
    paid=("BOOLEAN", [True, False, None]),
    day=("DATE", ["2025-05-01", "2025-05-02", None]),
    at=("TIMESTAMPTZ", ["2025-05-01 00:30", "2025-05-02 00:30", None]),
    status=("VARCHAR", ["paid", "refunded", None]),
    extra=("VARCHAR", ['{"a": 1}', "[]", None]),
)


def test_checks_on_text_statistics_and_shape(gating):
    halves = {"values": [True, False], "weights": [0.5, 0.5]}
    bins = {"bins": [0, 0.2, 0.4], "weights": [0.9, 0.1]}
    median = {"quantiles": [0.5], "value_ranges": [[0.2, 0.3]]}
    cases = [
        (check("column_values_to_be_in_set", column="paid", value_set=[True, False]), True),
        (check("column_values_to_be_in_set", column="paid", value_set=[True]), False),
        (check("multicolumn_sum_to_equal", column_list=["net", "tax"], sum_total=0.3), True),
        (check("multicolumn_sum_to_equal", column_list=["net", "tax"], sum_total=0.3001), False),
        (check("select_column_values_to_be_unique_within_record", column_list=["net", "status"]), True),
        (check("column_values_to_match_regex", column="id", regex=r"^900719925474099[23]$"), True),
        (check("column_values_to_match_regex", column="net", regex=r"^\d\.\d\d$"), True),
        (check("column_values_to_match_regex", column="status", regex=r"^(?!re)(paid)"), False),
        (check("column_values_to_match_regex_list", column="status", regex_list=["^p", "^r"]), True),
        (check("column_values_to_not_match_regex", column="status", regex="^r"), False),
        (check("column_values_to_not_match_regex_list", column="status", regex_list=["x", "y"]), True),
        (check("column_value_lengths_to_equal", column="day", value=10), True),
        (check("column_values_to_match_strftime_format", column="day", strftime_format="%Y-%m-%d"), True),
        (check("column_values_to_be_dateutil_parseable", column="at"), True),
        (check("column_values_to_be_dateutil_parseable", column="status"), False),
        (check("column_values_to_be_json_parseable", column="extra"), True),
        (check("column_values_to_match_json_schema", column="extra", json_schema={"type": "object"}), False),
        (check("column_value_z_scores_to_be_less_than", column="id", threshold=0.5, double_sided=True), False),
        (check("column_values_to_not_be_outliers", column="net"), True),
        (check("column_quantile_values_to_be_between", column="net", quantile_ranges=median), True),
        (check("column_kl_divergence_to_be_less_than", column="paid", partition_object=halves, threshold=0.01), True),
        (check("column_kl_divergence_to_be_less_than", column="net", partition_object=bins, threshold=0.01), False),
        (check("column_to_exist", column="net", column_index=1), True),
        (check("column_to_exist", column="gross"), False),
        (check("table_column_count_to_equal", value=8), True),
        (check("table_column_count_to_be_between", max_value=7), False),
        (check("table_columns_to_match_set", column_set=["id", "net"], exact_match=False), True),
        (check("table_columns_to_match_ordered_list", column_list=["id", "net"]), False),
        (check("table_row_count_to_equal", value=3), True),
        (check("column_values_to_not_be_null", column="NET", result_format="BOOLEAN_ONLY", batch_id="old"), True),
    ]

    assert_verdicts(gating, ORDERS, cases)


def test_a_type_goes_by_its_sql_pandas_or_python_name(gating):
    names = {
        "id": (["BIGINT", "int", "int64", "Int64"], ["INTEGER", "int32", "float64", "str"]),
        "net": (["DECIMAL(12,2)", "decimal(12, 2)", "Decimal", "NUMERIC"], ["DECIMAL(12,3)", "float", "int"]),
        "paid": (["bool", "BOOLEAN"], ["int"]),
        "day": (["date", "DATE"], ["TIMESTAMP", "str"]),
        "at": (["TIMESTAMPTZ", "datetime64[ns, UTC]", "Timestamp"], ["date"]),
        "status": (["str", "TEXT", "VARCHAR", "object", "string"], ["int64"]),
    }
    cases = [
        (check("column_values_to_be_of_type", column=column, type_=name), name in right)
        for column, (right, wrong) in names.items()
        for name in right + wrong
    ]
    cases.append((check("column_values_to_be_in_type_list", column="id", type_list=["str", "int"]), True))
    cases.append((check("column_type_to_be", column="id", type_="float64"), False))

    assert_verdicts(gating, ORDERS, cases)


def comparison(column, operator, parameter):
    return {"type": "comparison", "column": {"name": column}, "operator": operator, "parameter": parameter}


NO_STATUS = {"type": "nullity", "column": {"name": "status"}, "is_null": True}


@pytest.mark.parametrize(
    ("condition", "parser", "rows"),
    [
        (comparison("net", "==", 0.1), None, 1),
        (comparison("id", ">", 9007199254740992), None, 1),
        (comparison("status", "!=", "paid"), None, 2),
        (comparison("status", "NOT_IN", ["paid", "x'); --"]), None, 2),
        (comparison("day", "IN", ["2025-05-01"]), None, 1),
        (comparison("paid", "==", True), None, 1),
        ({"type": "or", "conditions": [NO_STATUS, comparison("at", "<", "2025-05-02")]}, None, 2),
        ({"type": "and", "conditions": [NO_STATUS, comparison("net", "<", 0.3)]}, None, 0),
        (
            {"type": "column_comparison", "column": {"name": "net"}, "operator": ">", "other_column": {"name": "tax"}},
            None,
            2,
        ),
        ('col("status") == "paid"', "great_expectations", 1),
        ('col("day") >= date("2025-05-02")', "great_expectations", 1),
        ('col("id").notnull()', "great_expectations", 2),
        ('status == "paid" and net == 0.1', "pandas", 1),
        ("status.notnull()", "pandas", 2),
        ('status.str.startswith("re")', "pandas", 1),
        ("id == 9007199254740993", None, 1),
        ("id > 9007199254740992", None, 1),
        ('day == "2025-05-02"', None, 1),
        ('day in ["2025-05-02"]', None, 1),
        ('at >= "2025-05-02"', None, 1),
        ("paid == True", None, 1),
        ("paid", None, 1),
        ("0.1 < `net` <= 0.3 & ~(status == 'a & `b`')", None, 2),
        ('day.isin(["2025-05-01"]) | status.isna()', None, 2),
        ("net > tax and abs(tax * 2) < 0.2", None, 2),
    ],
    ids=str,
)
def test_a_row_condition_picks_the_rows_that_are_validated(gating, condition, parser, rows):
    picking = {"row_condition": condition, "condition_parser": parser}

    counted, per_value = gating.results(
        ORDERS,
        check("table_row_count_to_equal", value=rows, **picking),
        check("column_values_to_be_null", column="net", **picking),
    )

    assert counted.passed, counted
    assert per_value.observed.startswith(f"{rows} of {rows} matching row" if rows else "saw 0 matching rows")


@pytest.mark.parametrize(
    "condition",
    [
        "a * a > 1000000",
        "small - small - small < -1",
        "a != b",
    ],
    ids=str,
)
def test_a_row_condition_loses_no_row_to_overflow_or_to_a_missing_value(gating, condition):
    rows = select(a=("INTEGER", [50000, 1]), b=("INTEGER", [None, 1]), small=("UTINYINT", [200, 1]))

    [counted] = gating.results(rows, check("table_row_count_to_equal", value=1, row_condition=condition))

    assert counted.passed, counted


def test_an_infinite_value_does_not_let_every_outlier_pass(gating):
    rows = select(x=("DOUBLE", [1, 2] * 20 + [10**6, "inf"]))

    [result] = gating.results(
        rows, check("column_value_z_scores_to_be_less_than", column="x", threshold=3, double_sided=True)
    )

    assert result.blocks
    assert "x holds an infinite value" in result.observed


@pytest.mark.parametrize("rest", [' | col("x") == 1', ' or col("x") == 1', ' & col("x") < 9', ",000", " - 4"])
def test_a_row_condition_is_not_cut_off_after_its_first_comparison(gating, rest):
    picking = {"row_condition": f'col("x") > 2{rest}', "condition_parser": "great_expectations"}

    [result] = gating.results(select(x=("INTEGER", [1])), check("column_values_to_be_null", column="x", **picking))

    assert result.blocks
    assert "goes on after the first comparison" in result.observed

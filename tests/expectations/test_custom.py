"""partita's own five expectations."""

import pytest

from partita.core.build import Build, BuildFile, SourceDetails
from partita.core.period import Period
from partita.core.schema import Column
from partita.expectations.gate import validate_builds
from tests.support.gating import MAY_1, check, select

ID = (Column("id", "BIGINT"),)


def history(*counts, columns=ID, header=None):
    return tuple(
        Build(
            Period(MAY_1).shift(n - len(counts), "UTC"),
            BuildFile("", "", rows, columns),
            source=SourceDetails(None, header or ()),
        )
        for n, rows in enumerate(counts)
    )


def ids(count):
    return f"SELECT range AS id FROM range({count})"


@pytest.mark.parametrize(
    ("rows", "earlier", "kwargs", "passes"),
    [
        (120, (100, 5, 100), {}, True),
        (121, (100, 5, 100), {}, False),
        (80, (100,), {}, True),
        (79, (100,), {}, False),
        (71, (100,), {"tolerance": 0.29}, True),
        (10, (100, 100, 100, 10), {"days": 1}, True),
        (0, (0, 0), {}, True),
        (1, (0, 0), {}, False),
    ],
)
def test_a_row_count_must_be_near_the_recent_median(gating, rows, earlier, kwargs, passes):
    result = gating.result(ids(rows), check("row_count_to_be_near_recent", **kwargs), earlier=history(*earlier))

    assert result.passed == passes
    assert "against a median of" in result.observed


def test_a_row_count_with_no_history_passes_and_says_so(gating):
    result = gating.result(ids(3), check("row_count_to_be_near_recent"))

    assert result.passed
    assert "no history" in result.observed


@pytest.mark.parametrize(
    ("type_", "newest", "max_age_days", "passes", "told"),
    [
        ("DATE", "2025-05-01", 0, True, "from 2025-05-01"),
        ("DATE", "2025-04-30", 0, False, "1 day before"),
        ("TIMESTAMP", "2025-04-29 00:00", 2, True, "2 days before"),
        ("TIMESTAMPTZ", "2025-04-30 22:00:00Z", 0, True, "from 2025-05-01"),
        ("TIMESTAMPTZ", "2025-04-30 21:59:59Z", 0, False, "from 2025-04-30"),
        ("DATE", "2025-05-04", 2, False, "3 days after"),
        ("DATE", None, 9, False, "no value"),
        ("VARCHAR", "2025-05-01", 0, False, "needs dates"),
    ],
)
def test_freshness_is_measured_from_the_partitions_day(gating, type_, newest, max_age_days, passes, told):
    fresh = check("column_to_be_fresh", column="seen", max_age_days=max_age_days)

    result = gating.result(select(seen=(type_, [None, newest])), fresh)

    assert result.passed == passes
    assert told in result.observed


@pytest.mark.parametrize(
    ("header", "told"),
    [
        ([" NOTE", "Order ID", ""], "no change"),
        (["order_id", "note", "coupon"], "added coupon"),
        (["order_id", "remark"], "added remark; removed note"),
    ],
)
def test_a_sources_schema_is_its_delivered_header(gating, header, told):
    earlier = history(1, header=("order_id", "note"))

    result = gating.result(ids(1), check("schema_to_be_unchanged"), previous=earlier[-1], header=header)

    assert (result.passed, result.observed) == (told == "no change", f"{told} since 2025-04-30")


@pytest.mark.parametrize(
    ("before", "told"),
    [
        ((Column("ID", "BIGINT"),), "no change"),
        ((Column("id", "INTEGER"),), "changed id from INTEGER to BIGINT"),
        ((*ID, Column("note", "VARCHAR")), "removed note"),
    ],
)
def test_a_models_schema_is_its_columns_and_types(gating, before, told):
    result = gating.result(ids(1), check("schema_to_be_unchanged"), previous=history(1, columns=before)[-1])

    assert (result.passed, result.observed) == (told == "no change", f"{told} since 2025-04-30")


def test_checks_that_need_a_day_say_that_they_do_not_apply_to_an_unpartitioned_table(gating):
    results = gating.results(
        select(seen=("DATE", ["2025-05-01"])),
        check("row_count_to_be_near_recent"),
        check("schema_to_be_unchanged"),
        check("column_to_be_fresh", column="seen"),
        check("query_to_return_no_rows", query="FROM orders WHERE seen <> $date"),
        day=None,
    )

    assert [result.blocks and "does not apply to an unpartitioned table" in result.observed for result in results] == [
        True
    ] * 4


def in_products(**kwargs):
    return check("column_values_to_exist_in", **{"column": "id", "table": "products", "key": "sku"} | kwargs)


def test_values_must_exist_in_the_other_table_exactly(gating):
    products = gating.other("products", select(sku=("DECIMAL(38,0)", [9007199254740992, 1, 1, None])))
    rows = select(id=("BIGINT", [1, 9007199254740993, 7, None, 7]), parent=("INT", [None, 1, 1, 7, 7]))

    strict, lenient, own, misnamed = gating.results(
        rows,
        in_products(),
        in_products(mostly=0.25),
        in_products(column="parent", table="orders", key="id"),
        in_products(key="skus"),
        others=(products,),
    )

    assert (strict.blocks, strict.observed, strict.examples) == (True, "3 of 5 rows failed", ("9007199254740993", "7"))
    assert lenient.passed and own.passed
    assert "products has no column skus. Did you mean sku?" in misnamed.observed


def test_each_day_looks_in_its_own_day_of_the_other_table(gating):
    days = [
        day._replace(others=(gating.other("products", f"SELECT {sku} AS sku", day.period.first_day),))
        for day, sku in zip(gating.days(*["SELECT 1 AS id"] * 3), (1, 2, 1), strict=True)
    ]

    verdicts = validate_builds(gating.job([in_products()], days))

    assert [verdict.results[0].passed for verdict in verdicts] == [True, False, True]


def test_a_query_sees_this_build_the_other_tables_and_the_day(gating):
    ledger = gating.other("ledger", "SELECT 4 AS total", MAY_1)
    unbalanced = "SELECT $date AS day, sum(id) AS ours FROM orders HAVING ours <> (SELECT total FROM ledger); -- why"
    other_days = "SELECT * FROM orders, ledger WHERE ledger._partition <> $date OR orders._partition <> $date"

    failing, passing = gating.results(
        ids(3), *(check("query_to_return_no_rows", query=query) for query in (unbalanced, other_days)), others=(ledger,)
    )

    assert (failing.blocks, failing.observed) == (True, "it returned 1 row")
    assert failing.examples == ("(day=2025-05-01, ours=3)",)
    assert passing.passed


@pytest.mark.parametrize(
    ("query", "cause"),
    [
        ("SELECT nope FROM orders", "nope"),
        ("SELECT 1 WHERE false; SELECT 2", "not one SELECT"),
        ("DROP VIEW orders", "not one SELECT"),
        ("SELECT $day", "Only $date"),
    ],
)
def test_a_query_that_cannot_run_blocks(gating, query, cause):
    result = gating.result(ids(1), check("query_to_return_no_rows", "warning", query=query))

    assert result.blocks
    assert cause in result.observed

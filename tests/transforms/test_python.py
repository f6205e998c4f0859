from datetime import date
from decimal import ROUND_HALF_EVEN, Decimal, getcontext

import pandas as pd
import pytest

from partita.core.period import Period
from partita.core.schema import Column
from partita.jobs import BuildSpec
from tests.transforms.bench import may, python_model, seen

EVERY_TYPE = """
    select 9007199254740993 as big, 7::tinyint as tiny, 18446744073709551615::ubigint as huge,
        12345678901234567890123456789012.345678::decimal(38,6) as exact, 1.10::decimal(12,2) as price,
        5::decimal(38,0) as total, 1e-30::decimal(38,35) as small, date '9999-12-31' as day,
        timestamptz '2025-10-26 00:30:00.000001Z' as instant, timestamp '1500-01-01 10:00' as moment,
        timestamp_ns '2025-01-01 00:00:00.000000001' as nanos, time '10:00' as clock, '' as text, true as flag,
        0.1::double as share, 0.5::float as ratio, '\\x00'::blob as bytes, [9007199254740993, null] as list,
        {'a': 1.10} as nested, map {'k': 1} as pairs, '00000000-0000-0000-0000-000000000001'::uuid as id,
        '{"a": 1}'::json as doc, interval 90 minute as took, interval 1 month as term, null as nothing
"""
SALES = [(1, "a", 3, "1.10", may(1)), (2, "a", 2000000000, "2.25", may(2)), (3, "b", None, None, None)]


def sales(bench):
    return seen("rows", bench.piece(may(1), "id int, shop text, qty int, price decimal(12,2), day date", SALES))


def returning(expression, **settings):
    text = f"""
        import pandas as pd, numpy as np
        from decimal import Decimal
        def model(rows, date):
            return {expression}
    """
    return python_model(text, ["rows", "date"], **settings)


@pytest.mark.parametrize("which", ["union all by name select null as big", "", "limit 0"])
def test_every_type_survives_the_round_trip(bench, which):
    piece = bench.selected(may(1), f"{EVERY_TYPE} {which}")

    built = bench.build(returning("rows"), may(1), seen("rows", piece))

    assert bench.rows(built, "columns(*)::varchar") == bench.rows(piece, "columns(*)::varchar")
    assert built.file.columns == piece.file.columns


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("rows.qty * rows.qty", [9, 4 * 10**18, None]),
        ("rows.qty * rows.price * rows.price * Decimal('0.5')", [Decimal("1.815"), Decimal("5062500000"), None]),
        ("rows.price * 0.5", [0.55, 1.125, None]),
        ("(rows.price / 3).round(2)", [Decimal("0.37"), Decimal("0.75"), None]),
        ("rows.price / 3", [Decimal("0.366666666666666667"), Decimal("0.75"), None]),
        ("rows.price.cumsum()", [Decimal("1.10"), Decimal("3.35"), None]),
        ("rows.groupby('shop').price.transform(pd.Series.cumsum)", [Decimal("1.10"), Decimal("3.35"), None]),
        ("rows.price.fillna(0)", [Decimal("1.10"), Decimal("2.25"), 0]),
        ("rows.price > 2", [False, True, False]),
        ("rows.price >= 1.1", [True, True, False]),
        ("rows.price == 1.1", [True, False, False]),
        ("rows.price.isin([Decimal('1.1')])", [True, False, False]),
        ("rows.price.isin([1.1, 5])", [True, False, False]),
        ("rows.price.isin([1.1, *range(5, 500)])", [True, False, False]),
        ("rows.price.isin(values={1.1})", [True, False, False]),
        ("rows[['price']].isin([1.1]).price", [True, False, False]),
        ("rows.set_index('price').index.isin([1.1])", [True, False, False]),
        ("rows.price.astype(float).isin(rows.price[:1])", [True, False, False]),
        ("rows.id.isin(rows.query('price in [1.1]').id)", [True, False, False]),
        ("rows.price.map({1.1: 'low'})", ["low", None, None]),
        ("rows.price.map(pd.Series({1.1: 'low'}))", ["low", None, None]),
        ("rows.price.map(__import__('collections').defaultdict(str, {1.1: 'low'}))", ["low", "", ""]),
        ("rows.groupby('day').id.sum().get('2025-05-02', 0)", [2] * 3),
        ("rows.groupby('day').id.sum().get('total', 0)", [0] * 3),
        ("rows.groupby('price').id.sum().get(1.1, 0)", [1] * 3),
        ("1.1 in rows.set_index('price').index", [True] * 3),
        ("pd.Categorical(rows.price, categories=[2.25, 1.1]).codes", [1, 0, -1]),
        ("rows.groupby('qty').id.sum().sum()", [6] * 3),
        ("rows.groupby('qty', dropna=True).id.sum().sum()", [3] * 3),
        ("rows.qty.value_counts().sum()", [3] * 3),
        ("rows.value_counts('qty').sum()", [3] * 3),
        ("rows.groupby('day').qty.value_counts().sum()", [3] * 3),
        ("rows.qty.value_counts(dropna=True).sum()", [2] * 3),
        ("rows.qty.astype('string').describe()['count']", [2] * 3),
        ("rows.pivot_table('id', 'qty', aggfunc='sum', dropna=False).id.sum()", [6] * 3),
        ("rows.dropna(subset='qty').pivot_table('id', 'qty', aggfunc='sum').id.sum()", [3] * 3),
        ("rows.price.replace(1.1, 0)", [0, Decimal("2.25"), None]),
        ("rows.merge(pd.DataFrame({'price': [Decimal('1.1')], 'n': ['x']}), how='left').n", ["x", None, None]),
        ("rows.price.round(1)", [Decimal("1.1"), Decimal("2.2"), None]),
        ("(-rows[['price']] * 2).round().price", [-2, -5, None]),
        ("rows.round(1).price", [Decimal("1.1"), Decimal("2.3"), None]),
        ("rows.round({'price': 1}).price", [Decimal("1.1"), Decimal("2.3"), None]),
        ("rows.round({'qty': 1}).price", [Decimal("1.10"), Decimal("2.25"), None]),
        ("rows.sum(numeric_only=True).price", [Decimal("3.35")] * 3),
        ("rows[['shop', 'id', 'price']].sum(axis=1, numeric_only=True)", [Decimal("2.1"), Decimal("4.25"), 3]),
        ("rows.groupby('shop').sum(numeric_only=True).price['a']", [Decimal("3.35")] * 3),
        ("rows.groupby('shop').mean(numeric_only=True).price['a']", [1.675] * 3),
        ("rows.groupby('shop').price.sum(numeric_only=True)['a']", [Decimal("3.35")] * 3),
        ("rows.groupby('shop').price.quantile(0.5)['a']", [1.675] * 3),
        ("rows.groupby('shop').quantile(0.5, numeric_only=True).price['a']", [1.675] * 3),
        ("rows.groupby('shop').price.describe()['50%']['a']", [1.675] * 3),
        ("rows.groupby('shop').describe()['price', 'count']['a']", [2] * 3),
        ("rows.describe().price['max']", [2.25] * 3),
        ("' '.join(rows.select_dtypes('number'))", ["id qty price"] * 3),
        ("' '.join(rows.select_dtypes(exclude='number'))", ["shop day"] * 3),
        ("rows.price * Decimal('1e-20')", [Decimal("1.1e-20"), Decimal("2.25e-20"), None]),
        ("rows.day == '2025-05-01'", [True, False, None]),
        ("rows.day != pd.Timestamp('2025-05-01')", [False, True, None]),
        ("rows.day < pd.Timestamp('2025-05-01 10:00')", [True, False, None]),
        ("rows.day.replace({'2025-05-01': '2025-05-09'})", [may(9), may(2), None]),
        ("pd.Series([date, 'All', date]) != 'All'", [True, False, True]),
        ("rows.day.eq('2025-05-01')", [True, False, None]),
        ("rows.day.between('2025-05-02', '2025-05-09')", [False, True, None]),
        ("rows.day == pd.to_datetime(rows.day)", [True, True, None]),
        ("pd.to_datetime(rows.day) == date", [True, False, False]),
        ("pd.to_datetime(rows.day).dt.date == '2025-05-01'", [True, False, False]),
        ("rows.day.isin(['2025-05-01', pd.Timestamp('2025-05-02')])", [True, True, False]),
        ("rows.set_index(['day', 'price']).index.isin([('2025-05-01', 1.1)])", [True, False, False]),
        ("rows.set_index(['day', 'id']).index.isin(['2025-05-02'], level='day')", [False, True, False]),
        ("rows.day.map({'2025-05-01': 'holiday'})", ["holiday", None, None]),
        ("rows.id.isin(rows.query('day == \"2025-05-01\"').id)", [True, False, False]),
        ("rows[:2].apply(lambda row: row.day == '2025-05-01', axis=1)", [True, False, None]),
        ("[day == '2025-05-01' for day in rows.day]", [True, False, None]),
        ("rows.day.max() == '2025-05-02' and rows.day[0] == '2025-05-01'", [True] * 3),
        ("date == '2025-05-01' and date == pd.Timestamp('2025-05-01')", [True] * 3),
        ("pd.cut(rows.price, [0, 1.1, 3], labels=['low', 'high'])", ["low", "high", None]),
        ("rows.groupby('shop').price.transform('sum')", [Decimal("3.35"), Decimal("3.35"), 0]),
        ("rows.merge(rows.assign(id=rows.id + 1), on='id', how='left').qty_y", [None, 3, 2000000000]),
        ("7 // (rows.id - 1)", [None, 7, 3]),
        ("rows.qty % (rows.id - 1)", [None, 0, None]),
        ("divmod(rows.id, 0)[0]", [None] * 3),
        ("(rows.id // (rows.id - 1)).where(rows.id > 1, 0)", [0, 2, 1]),
        ("rows.day.dt.day", [1, 2, None]),
        ("rows.day == date", [True, False, None]),
        ("pd.to_datetime(rows.day).dt.date == rows.day", [True, True, None]),
        ("date", [may(1)] * 3),
        ("rows._partition", [may(1)] * 3),
        ("pd.to_datetime(rows.day).dt.to_period('M')", ["2025-05", "2025-05", None]),
        ("pd.cut(rows.id, [0, 1, 2])", ["(0, 1]", "(1, 2]", None]),
        ("rows.shop.astype('category')", ["a", "a", "b"]),
        ("[10**30, 1, None]", [10**30, 1, None]),
        ("np.where(rows.id > 1, 'x', 'y')", ["y", "x", "x"]),
    ],
)
def test_frames_behave_as_pandas_users_expect(bench, expression, expected):
    built = bench.build(returning(f"rows.assign(out={expression})"), may(1), sales(bench))

    assert [out for _, out in bench.rows(built, "id, out")] == expected


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("rows.groupby('shop')[['price']].sum()", [("a", Decimal("3.35")), ("b", 0)]),
        ("rows.groupby('day')[['id']].sum()", [(may(1), 1), (may(2), 2), (None, 3)]),
        ("rows.groupby(['shop', 'price'])[['id']].sum()[2:]", [("b", None, 3)]),
        ("rows[['id']].set_index('id', drop=False)", [(1,), (2,), (3,)]),
        ("rows[rows.id > 2][['shop']]", [("b",)]),
    ],
)
def test_a_named_index_is_kept_and_row_numbers_are_not(bench, expression, expected):
    assert bench.rows(bench.build(returning(expression), may(1), sales(bench))) == expected


def test_an_empty_result_takes_its_types_from_inputs_and_declarations(bench):
    model = returning("pd.DataFrame(columns=['vat', 'day', 'price'])", columns={"vat": "DECIMAL(9,4)"})

    built = bench.build(model, may(1), sales(bench))

    assert built.file.columns == (
        Column("vat", "DECIMAL(9,4)"),
        Column("day", "DATE"),
        Column("price", "DECIMAL(12,2)"),
    )


def test_a_quotient_has_the_same_type_whether_or_not_it_ends(bench):
    halves, thirds = (bench.build(returning(f"rows.assign(x=rows.price / {n})"), may(1), sales(bench)) for n in (2, 3))

    assert halves.file.columns[-1] == thirds.file.columns[-1] == Column("x", "DECIMAL(38,18)")


def test_a_modules_state_reaches_no_other_day(bench):
    text = "SEEN = []\ndef model(rows):\n    SEEN.append(1)\n    return rows[:1].assign(n=len(SEEN))[['n']]"
    specs = [BuildSpec(Period(may(n)), inputs=(sales(bench),)) for n in (1, 2, 3)]

    assert [bench.rows(day) for day in bench.build_days(python_model(text, ["rows"]), specs)] == [[(1,)]] * 3


def test_the_rounding_that_a_module_sets_holds_in_its_model_alone(bench):
    text = """
        import decimal
        decimal.getcontext().rounding = decimal.ROUND_HALF_UP
        def model(rows):
            return rows.price[1:2].map(lambda price: price.quantize(decimal.Decimal("0.1"))).to_frame()
    """
    built = bench.build(python_model(text, ["rows"]), may(1), sales(bench))

    assert bench.rows(built) == [(Decimal("2.3"),)]
    assert getcontext().rounding == ROUND_HALF_EVEN


def test_a_model_that_changes_an_input_harms_no_other_day(bench):
    rates = seen("rates", bench.piece(None, "rate double, since date", [(1, may(1))]))
    model = python_model("def model(rates):\n    rates.loc[0, 'rate'] += 1\n    return rates", ["rates"])

    built = bench.build_days(model, [BuildSpec(Period(may(n)), inputs=(rates,)) for n in (1, 2, 3)])

    assert [bench.rows(day) for day in built] == [[(2, date(2025, 5, 1))]] * 3


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("rows['qyt']", "models/out.py:4: KeyError: 'qyt'\n    return rows['qyt']"),
        ("__import__('sys').exit('stop')", "models/out.py:4: SystemExit: stop"),
        ("rows.groupby('shop').price.cumsum()", "Decimals are Python objects"),
        ("rows.assign(x=date - rows.day)", "negative interval"),
        ("rows.merge(pd.DataFrame({'price': [1.1]}))", "decimals never match floats"),
        ("pd.merge(rows, pd.DataFrame({'day': ['2025-05-01']}))", "dates never match text"),
        ("rows.set_index('price').join(pd.DataFrame({'n': 1}, [1.1]))", "decimals never match floats"),
        ("rows.pivot_table('id', 'qty')", "would drop the rows whose key is NULL"),
        ("pd.crosstab(rows.shop, rows.qty)", "would drop the rows whose key is NULL"),
        ("rows[rows.day == 'May Day']", "'May Day' is not a date"),
        ("rows.assign(x=rows.price * Decimal('1234.' + '1' * 34))", "more than 38 digits"),
        ("rows.set_index('price').reindex([1.1])", "decimals never match floats"),
        ("None", "models/out.py: the model returned NoneType"),
        ("rows[['id', 'id']]", "two columns are named id"),
        ("rows[['id']].describe()", "index has no name, but holds values such as count"),
        ("rows.groupby('shop').agg({'id': ['min', 'max']})", "columns have several levels"),
        ("rows.assign(x=[1, 'a', None])", "column x cannot be stored"),
        ("rows.assign(x=[date, pd.Timestamp('2025-05-01 10:00'), None])", "mixes times with dates"),
        ("rows.assign(x=Decimal(10**40))", "more than 38 digits"),
        ("pd.DataFrame()", "the frame has no columns"),
    ],
)
def test_a_bad_model_fails_with_its_file_and_cause(bench, expression, expected):
    assert expected in bench.build(returning(expression), may(1), sales(bench)).error


def test_a_nan_stays_apart_from_null(bench):
    piece = bench.selected(may(1), "select n, n::float as f from (values ('nan'::double), (null), (1)) t(n)")

    built = bench.build(returning("rows.assign(twice=rows.n * 2)"), may(1), seen("rows", piece))

    assert bench.rows(built, "columns(*)::varchar") == [("1.0", "1.0", "2.0"), ("nan",) * 3, (None,) * 3]


def test_pandas_is_unchanged_outside_a_models_call(bench):
    before = dict(vars(pd.Series)), dict(vars(pd.DataFrame))
    other_thread = "__import__('concurrent.futures').futures.ThreadPoolExecutor().submit(rows.price.isin, [1.1])"

    built = bench.build(returning(f"rows.assign(out={other_thread}.result())"), may(1), sales(bench))
    bench.build(returning("1 / 0"), may(1), sales(bench))

    assert bench.rows(built, "bool_or(out)") == [(False,)]
    assert (dict(vars(pd.Series)), dict(vars(pd.DataFrame))) == before


def test_a_module_that_cannot_load_fails_every_day(bench):
    failures = bench.build_days(
        python_model("x = 1\n1 / 0", []), [BuildSpec(Period(may(1))), BuildSpec(Period(may(2)))]
    )

    assert [failure.error.split(": ")[:2] for failure in failures] == [["models/out.py:2", "ZeroDivisionError"]] * 2


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("(rows.price * 13)[[0, 2, 1]].cumsum() - 43", ["-28.7", "0.55"]),
        ("(rows[['price']].iloc[[0, 2, 1]].cumprod().price) * 3", ["3.3", "7.425"]),
    ],
)
def test_a_running_total_of_decimals_stays_exact_after_a_null(bench, expression, expected):
    built = bench.build(returning(f"({expression}).to_frame()"), may(1), sales(bench))

    assert bench.rows(built) == [*((Decimal(each),) for each in expected), (None,)]


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("rows.day.dt.to_period('M').to_frame()", [("2025-05",), ("2025-05",), (None,)]),
        ("rows.dropna().groupby(pd.Grouper(key='day', freq='MS')).id.sum().to_frame()", [(may(1), 3)]),
        ("rows.dropna().groupby(['shop', pd.Grouper(key='day', freq='W')]).id.sum().to_frame()", [("a", may(4), 3)]),
        ("rows.dropna().resample('MS', on='day').id.sum().reset_index()", [(may(1), 3)]),
        ("rows.dropna().set_index('day').resample('ME').id.sum().reset_index()", [(may(31), 3)]),
    ],
)
def test_dates_are_grouped_by_week_and_month(bench, expression, expected):
    assert bench.rows(bench.build(returning(expression), may(1), sales(bench))) == expected

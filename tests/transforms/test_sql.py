import errno
import os
from decimal import Decimal

import duckdb
import pytest

from partita.core.build import Input
from partita.core.grain import Grain
from partita.core.period import Period
from partita.core.schema import Column
from partita.jobs import BuildSpec
from partita.pipeline.spec import Kind
from partita.transforms.failures import explain_failure
from tests.transforms.bench import Bench, may, seen, sql_model


def orders(bench, *days):
    return seen("orders", *(bench.piece(may(n), "day date, qty int", [(may(n), n), (may(n), 10)]) for n in days))


def test_each_day_sees_its_own_rows_and_all_of_an_unpartitioned_table(bench):
    rates = seen("rates", bench.piece(None, "qty int, rate int", [(n, 2) for n in range(1, 10)]))
    model = sql_model("select $date as day, qty * rate as amount from orders join rates using (qty) -- the end")

    built = bench.build_days(model, [BuildSpec(Period(may(n)), inputs=(orders(bench, n), rates)) for n in (1, 2, 3)])

    assert [bench.rows(day) for day in built] == [[(may(1), 2)], [(may(2), 4)], [(may(3), 6)]]
    assert [(day.rows_in, day.rows_dropped) for day in built] == [(2, 1)] * 3


def test_a_full_model_sees_every_day_and_sums_exactly(bench):
    built = bench.build(sql_model("select sum(qty) as qty from orders", Kind.FULL), None, orders(bench, 1, 2))

    assert bench.rows(built) == [(23,)]
    assert (built.file.columns, built.rows_in) == ((Column("qty", "DECIMAL(38,0)"),), 4)


def test_the_day_is_a_date_and_text_that_spells_it_stays_text(bench):
    model = sql_model(
        "select 'é$date' a, $date - 1 as \"$date\", count(*) n from range($date - 2, $date, interval 1 day)"
    )

    assert bench.rows(bench.build(model, may(3))) == [("é$date", may(2), 2)]


@pytest.mark.parametrize(
    "text",
    [
        "-- first\n(select $date as d) union (select $DATE)",
        "with recursive t(d) as (select $date - 2 union all select d + 1 from t where d < $date) select max(d) from t",
        "values ($date)",
        "select $date as d from orders group by $date",
        "select $date as d from orders group by 1 having count(*) = 2",
        "select list_transform([0], lambda n: $date + n)[1] as d",
        "select strftime($date, '%Y-%m-%d')::date as d order by $date",
        "select d from (unpivot (select $date as a) on a into name n value d)",
        "select d from (select $date as d, 1 as k) pivot (count(*) for k in (1))",
        "select distinct day from main.ORDERS where day between $date - interval 1 day and $date",
    ],
)
def test_the_day_works_in_every_form_of_select(bench, text):
    built = bench.build_days(sql_model(text), [BuildSpec(Period(may(n)), inputs=(orders(bench, n),)) for n in (1, 2)])

    assert [bench.rows(day) for day in built] == [[(may(1),)], [(may(2),)]]


def test_partition_is_visible_only_when_named_and_never_written(bench):
    unnamed = bench.build(sql_model("select count(columns(*)) from orders"), may(1), orders(bench, 1))
    twice = "select a._partition, b._partition, max(a._partition) as latest from orders a, orders b group by all"
    named = bench.build(sql_model(twice, Kind.FULL), None, orders(bench, 1, 2))

    assert bench.rows(unnamed) == [(2, 2)]
    assert bench.rows(named) == [(may(1),), (may(1),), (may(2),), (may(2),)]


def test_a_pivot_has_the_columns_of_each_days_data(bench):
    model = sql_model("pivot (select 'é$date' as k, qty from orders where day = $date) on qty using count(*)")

    first, second = bench.build_days(model, [BuildSpec(Period(may(n)), inputs=(orders(bench, n),)) for n in (1, 2)])

    assert [[name for name, _ in day.file.columns] for day in (first, second)] == [["k", "1", "10"], ["k", "10", "2"]]
    assert bench.rows(second) == [("é$date", 1, 1)]


def test_days_of_one_job_may_differ_in_their_columns(bench):
    wider = seen("orders", bench.piece(may(2), "day date, qty bigint, note text", [(may(2), 1, "x")]))

    built = bench.build_days(
        sql_model("from orders"),
        [BuildSpec(Period(may(1)), inputs=(orders(bench, 1),)), BuildSpec(Period(may(2)), inputs=(wider,))],
    )

    assert built[1].file.columns == wider.columns


def test_lookback_lets_a_window_see_earlier_days_and_keeps_only_the_day(bench):
    text = "select day, sum(sum(qty)) over (order by day) as total from orders group by day"

    built = bench.build(sql_model(text, lookback=2, date_column="day"), may(3), orders(bench, 1, 2, 3))

    assert bench.rows(built) == [(may(3), 36)]
    assert (built.rows_in, built.warnings) == (2, ())


def test_a_time_with_an_offset_belongs_to_its_day_in_the_pipelines_zone(bench):
    rows = [(1, "2025-05-01 21:59:59Z"), (2, "2025-05-01 22:00:00Z")]
    events = seen("events", bench.piece(may(2), "id int, seen_at timestamptz", rows))

    built = bench.build(sql_model("from events", lookback=1, date_column="seen_at"), may(2), events)

    assert bench.rows(built, "id") == [(2,)]


def test_without_lookback_a_row_of_another_day_fails_the_day_as_no_partition_would_hold_it(bench):
    late = seen("orders", bench.piece(may(2), "day date", [(may(1),), (may(2),)]))

    failure = bench.build(sql_model("from orders", date_column="day"), may(2), late)
    filtered = bench.build(sql_model("from orders where day = $date", date_column="day"), may(2), late)

    assert "day is another day, such as 2025-05-01, in 1 of" in failure.error
    assert bench.rows(filtered) == [(may(2),)]


@pytest.mark.parametrize("shape", ["{}", "[{}]", "{{'a b': [null, {}]}}", "map {{1: {}}}", "[{}]::interval[1]"])
def test_an_interval_is_stored_exactly_or_refused(bench, shape):
    whole, finer = (sql_model(f"select {shape.format(f'to_microseconds({n})')} took") for n in (1001000, 1000999))

    assert "00:00:01.001" in bench.rows(bench.build(whole, may(1)), "took::varchar")[0][0]
    assert (
        "took holds what Parquet cannot keep: an interval finer than a millisecond" in bench.build(finer, may(1)).error
    )


def test_declared_columns_keep_a_running_totals_type_from_creeping(bench):
    text = "select (select coalesce(sum(total), 0) from out) + sum(qty) * 1.5 as total, $date as day from orders"
    model = sql_model(text, reads_itself=True, columns={"day": "DATE", "total": "DECIMAL(12,2)"})

    first = bench.build(model, may(1), orders(bench, 1), Input("out", Grain.DAY, (), model.declared_columns))
    second = bench.build(model, may(2), orders(bench, 2), seen("out", first))

    assert bench.rows(second) == [(may(2), Decimal("34.50"))]
    assert first.file.columns == second.file.columns == model.declared_columns


@pytest.mark.parametrize(
    ("text", "settings", "expected"),
    [
        ("select day,\n  qyt\nfrom orders", {}, 'models/out.sql:2: Binder Error: Referenced column "qyt"'),
        ("select 1 as a,\n\n ('x' || qty)::int b from orders", {}, "models/out.sql:3: Conversion Error"),
        ("select * from orders a join orders b using (qty)", {}, "two columns are named day"),
        ("select qty, day as QTY, _partition from orders", {}, "two columns are named QTY"),
        ("select qty, qty, day from orders", {"lookback": 1, "date_column": "day"}, "two columns are named qty"),
        ("select _partition from orders", {}, "no column but _partition"),
        ("select qty / 4 as n from orders", {"columns": {"n": "INTEGER"}}, "cannot hold the DOUBLE 0.25"),
        ("select 1.005 as n", {"columns": {"n": "DECIMAL(9,2)"}}, "cannot hold the DECIMAL(4,3) 1.005"),
        ("select 3000000000 as n", {"columns": {"n": "INTEGER"}}, "cannot hold the BIGINT 3000000000"),
        ("select qty from orders", {"columns": {"qyt": "INTEGER"}}, "Did you mean qty?"),
        ("from orders", {"lookback": 1, "date_column": "qty"}, "names qty, which is INTEGER"),
        ("select '10:00:00+05'::timetz as t", {}, "cannot keep: a time with an offset"),
        ("select null::date as day", {"lookback": 1, "date_column": "day"}, "day is NULL in 1 of"),
    ],
)
def test_a_bad_model_fails_with_its_file_and_cause(bench, text, settings, expected):
    failure = bench.build(sql_model(text, **settings), may(1), orders(bench, 1))

    assert failure.error.startswith("models/out.sql")
    assert expected in failure.error


def test_a_day_with_bad_data_fails_alone(bench):
    model = sql_model("select 10 // (qty - 2) as n from orders")

    first, second, third = bench.build_days(
        model, [BuildSpec(Period(may(n)), inputs=(orders(bench, n),)) for n in (1, 2, 3)]
    )

    assert "zero" in second.error
    assert (bench.rows(first), bench.rows(third)) == ([(-10,), (1,)], [(1,), (10,)])


def test_running_out_of_memory_names_the_setting(tmp_path, monkeypatch):
    monkeypatch.setenv("PARTITA_MEMORY_LIMIT", "20MB")

    for bench in Bench.open(tmp_path):
        assert (
            "PARTITA_MEMORY_LIMIT" in bench.build(sql_model("select list(range) l from range(9999999)"), may(1)).error
        )


@pytest.mark.parametrize("kind", [duckdb.IOException, OSError])
def test_a_full_disk_is_called_that(kind):
    error = kind(f'Could not write file "0.parquet": {os.strerror(errno.ENOSPC)}')

    assert "disk that holds the store is full" in str(explain_failure(sql_model("select 1"), error))

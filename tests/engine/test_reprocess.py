import shutil

import duckdb
import pytest

from partita.core.errors import UsageError
from partita.core.schema import Column
from partita.engine.same_rows import same_rows
from partita.storage.relations import scan
from tests.support.project import failed, name_of, published
from tests.support.shop import DAYS, MAY_1, MAY_2, MAY_3, WatchedSteps, on

REFUND_DAYS = "select distinct order_date from orders where status = 'refunded'"


def test_the_shop_example_restates_its_refund_day_and_then_verifies_the_other(project):
    def sales():
        return project.query("select order_date::text, orders, revenue, _version from daily_sales order by 1")

    project.copy_example("shop").run()
    assert sales() == [("2026-01-10", 4, 1030000, "v1"), ("2026-01-11", 2, 960000, "v1")]
    project.edit("models/daily_sales.sql", "from orders", "from orders where status <> 'refunded'")

    project.reprocess(dates_from=REFUND_DAYS)
    assert sales() == [("2026-01-10", 3, 910000, "v2"), ("2026-01-11", 2, 960000, "v1")]
    assert project.states()["daily_sales/2026-01-11"] == "stale:code"
    assert project.reprocess(dates_from=REFUND_DAYS)["published"] == []

    assert project.reprocess()["published"] == []
    row = project.status()["daily_sales/2026-01-11"]
    assert (row["state"], row["version"], row["verified_by"]) == ("current", "v1", "v2")


def test_a_fix_needs_no_source_and_republishes_only_the_days_that_it_changes(shop):
    shutil.rmtree(shop.folder / "orders")
    shop.fix_refunds()
    steps = WatchedSteps()

    outcome = shop.reprocess(steps=steps)

    assert published(outcome) == [*on(MAY_2, "daily", "lines"), "total"]
    assert steps.built == [*(f"lines/{day}" for day in DAYS), f"daily/{MAY_2}", "total/None"]
    assert (outcome["verified"], shop.total(), shop.unsettled()) == (3, 40, {})


def test_a_dry_run_shows_the_diff_and_the_real_run_reuses_its_builds(shop):
    shop.fix_refunds()
    states = shop.states()

    dry = shop.reprocess(dry_run=True)

    assert (dry["published"], shop.states(), shop.total()) == ([], states, 45)
    assert dry["diff"][0] == {
        "table": "lines",
        "partition": MAY_2,
        "rows_before": 2,
        "rows_after": 1,
        "sums": {"id": [3, 1], "amount": [15, 10]},
    }
    assert "+select id, amount * rate as amount from orders, rates where" in dry["changes"][0]["code_diff"]

    steps = WatchedSteps()
    real = shop.reprocess(steps=steps)
    assert (steps.built, real["diff"], shop.total()) == ([], dry["diff"], 40)


def test_a_dry_runs_build_is_not_reused_once_its_file_is_damaged(shop):
    before = set(shop.folder.glob(".partita/store/builds/*/*"))
    shop.fix_refunds()
    shop.reprocess(dry_run=True)
    for path in set(shop.folder.glob(".partita/store/builds/*/*")) - before:
        path.write_bytes(b"damaged")

    assert shop.reprocess()["failed"] == []
    assert shop.total() == 40


def test_going_back_and_forth_builds_each_version_once_unless_it_is_damaged_or_refreshed(shop):
    def built_with(factor, **options):
        steps = WatchedSteps()
        shop.write("models/lines.sql", f"select id, amount * rate{factor} as amount from orders, rates")
        assert shop.reprocess(steps=steps, **options)["failed"] == []
        return steps.built, shop.total()

    first_files = list(shop.folder.glob(f".partita/store/builds/lines/{MAY_2}-*"))
    everything = [*(f"{table}/{day}" for table in ("lines", "daily") for day in DAYS), "total/None"]

    assert [built_with(" * 2"), built_with(""), built_with(" * 2")] == [(everything, 90), ([], 45), ([], 90)]
    first_files[0].write_bytes(b"damaged")
    assert built_with("") == ([f"lines/{MAY_2}"], 45)
    assert built_with(" * 2", full_refresh=True, select=("lines+",)) == (everything, 90)


def test_a_fix_that_fails_a_check_on_one_day_publishes_nothing_and_a_run_restates_nothing(shop):
    shop.deliver(MAY_3, "1,10,refunded")
    shop.expect("lines", {"type": "expect_table_row_count_to_be_between", "kwargs": {"min_value": 1}})
    shop.run()
    shop.fix_refunds()

    outcome = shop.reprocess()

    assert (list(failed(outcome)), outcome["published"]) == ([f"lines/{MAY_3}"], [])
    after = shop.run()
    assert (after["published"], after["failed"], shop.revenues()) == ([], [], [10, 15, 10, 10])

    assert published(shop.reprocess(atomic=False)) == [*on(MAY_2, "daily", "lines"), "total"]


def test_a_bad_delivery_that_a_run_has_reported_does_not_block_a_fix(shop):
    shop.deliver(MAY_1, "1,oops,paid")
    shop.run()
    shop.fix_refunds()

    outcome = shop.reprocess()

    assert (outcome["failed"], shop.total()) == ([], 40)
    assert any(f"lines {MAY_1}: waiting for orders" in warning for warning in outcome["warnings"])


def test_a_changed_var_is_a_new_version_on_the_days_reprocessed(new_shop):
    new_shop.configure(vars={"rate": 2})
    new_shop.write("models/lines.sql", "select id, amount * {{ var('rate') }} as amount from orders where id = 1")
    new_shop.run()
    new_shop.configure(vars={"rate": 3})

    new_shop.reprocess(day=MAY_2)

    assert new_shop.query("select amount, _version from lines order by _partition") == [
        (20, "v1"),
        (30, "v2"),
        (20, "v1"),
        (20, "v1"),
    ]


def test_a_change_in_a_sources_columns_is_followed_from_kept_raw(shop):
    shutil.rmtree(shop.folder / "orders")
    shop.declare_orders(columns={"id": "int", "amount": "decimal(9,2)"})

    [change, *_] = shop.reprocess()["changes"]

    assert (change["columns_removed"], change["columns_retyped"]) == (["status"], ["amount: INTEGER to DECIMAL(9,2)"])
    assert shop.query("select distinct typeof(amount) from orders") == [("DECIMAL(9,2)",)]


def test_the_same_rows_in_another_order_keep_their_file_and_wake_nothing(shop):
    shop.deliver(MAY_2, "2,5,refunded", "1,10,paid")
    steps = WatchedSteps()

    outcome = shop.run(steps=steps)

    assert (steps.built, outcome["published"], shop.unsettled()) == ([f"orders/{MAY_2}"], [], {})


@pytest.mark.parametrize("term", ["interval {}", "[interval {}]"])
def test_a_month_is_not_the_same_as_thirty_days(shop, term):
    shop.write("models/terms.sql", f"select {term.format('30 day')} as term, 0.5::double as rate")
    shop.run()
    shop.edit("models/terms.sql", "30 day", "1 month")

    shop.reprocess()

    assert shop.query("select term::varchar like '%1 month%' from terms") == [(True,)]


def test_summing_floats_in_another_order_is_no_change(shop):
    summed = """
        select list_reduce(list(amount / i order by i {}), lambda a, b: a + b) as amount from orders, range(1, 99) t(i)
    """
    shop.write("models/lines.sql", summed.format("asc"))
    shop.reprocess()
    shop.write("models/lines.sql", summed.format("desc"))
    one_way, other_way = (
        duckdb.sql(f"with orders as (select 10 amount) {summed.format(way)}") for way in ("asc", "desc")
    )
    assert one_way.fetchall() != other_way.fetchall()

    outcome = shop.reprocess()

    assert (outcome["published"], outcome["verified"]) == ([], 4)


@pytest.mark.parametrize(
    ("one", "other", "same"),
    [
        ("0.1::double + 0.2::double", "0.3", True),
        ("'nan'", "'nan'", True),
        ("null", "0", False),
        ("'inf'", "1e308", False),
        ("'nan'", "1", False),
        ("1e-20", "2e-20", False),
        ("1700000000000", "1700000000001", False),
        ("50000000000.01", "50000000000.02", False),
    ],
)
def test_only_rounding_is_forgiven(tmp_path, one, other, same):
    paths = [str(tmp_path / name) for name in ("one.parquet", "other.parquet")]
    for value, path in zip((one, other), paths, strict=True):
        duckdb.sql(f"select ({value})::double as x").write_parquet(path)

    assert same_rows(duckdb.connect(), *map(scan, paths), (Column("x", "DOUBLE"),), forgive_rounding=True) is same


def test_a_full_refresh_rebuilds_current_days_and_restores_a_lost_file(shop):
    next(shop.folder.glob(f".partita/store/builds/lines/{MAY_1}-*")).unlink()
    steps = WatchedSteps()

    outcome = shop.reprocess(full_refresh=True, end=MAY_1, select=("lines",), steps=steps)

    assert (steps.built, outcome["failed"]) == ([f"lines/{MAY_1}"], [])
    assert shop.query("select count(*) from lines") == [(5,)]


def test_a_dates_query_without_rows_picks_no_day(shop):
    shop.fix_refunds()

    assert shop.reprocess(dates_from="select _partition from orders where false")["diff"] == []
    assert name_of(shop.reprocess(dates_from="select '2025-05-02'")["diff"][0]) == f"lines/{MAY_2}"


@pytest.mark.parametrize("sql", ["select id from orders", "select day, day from daily", "copy orders to 'x'", "selec"])
def test_a_dates_query_must_be_one_select_of_dates(shop, sql):
    with pytest.raises(UsageError):
        shop.reprocess(dates_from=sql)

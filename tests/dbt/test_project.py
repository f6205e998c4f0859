"""The project in `project/`, on real dbt."""

import os
import shutil
import subprocess
from datetime import date, datetime, timedelta
from pathlib import Path

import duckdb
import pytest
import yaml

from partita import PartitaError, Pipeline, UsageError
from partita.inspect.diff import read_diff
from partita.pipeline.loader import load_pipeline
from tests.dbt.conftest import DbtProject
from tests.support.project import failed, published

pytestmark = pytest.mark.xdist_group("dbt")
PROJECT = Path(__file__).with_name("project")
TABLES = (
    *("products", "order_lines", "daily_sales", "customers", "customer_totals", "pairs", "categories"),
    *("category_sales", "order_log", "prices", "largest_order", "customer_history"),
    *("below_pivot", "below_python", "baskets_v1", "baskets_v2", "remarks"),
)
DAYS = ("2025-01-01", "2025-01-02", "2025-01-03")
SECOND_DAY = "../data/orders/2025-01-02.csv"


@pytest.fixture(scope="module")
def built(tmp_path_factory, dbt):
    root = tmp_path_factory.mktemp("dbt") / "work"
    shop = DbtProject(shutil.copytree(PROJECT, root), dbt)
    shop.found = shop.init("shop")
    shop.init_starts = shop.starts()
    shop.versions = {name: table.digest for name, table in load_pipeline(shop.folder).tables.items()}
    shop.first_run = shop.run()
    shutil.copytree(root, root.with_name("saved"), symlinks=True)
    return shop


@pytest.fixture
def shop(built):
    """As it was after its first run, and at the same path, so that what dbt has compiled still holds."""
    shutil.rmtree(built.root)
    shutil.copytree(built.root.with_name("saved"), built.root, symlinks=True)
    return built.on(None)


def files_of(folder):
    return {path.relative_to(folder): path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def rows_of(shop, table):
    return shop.query(f"select columns(lambda name: name[1] <> '_') from {table} order by all")


def stale(shop):
    return {name.partition("/")[0] for name, state in shop.states().items() if state == "stale:code"}


def with_new_code(shop):
    """The tables whose own version differs from that of the first run."""
    return {name for name, table in load_pipeline(shop.folder).tables.items() if table.digest != shop.versions[name]}


def run_dbt(shop, dbt, *arguments):
    variables = {**os.environ, "DBT_SEND_ANONYMOUS_USAGE_STATS": "false"}
    done = subprocess.run([dbt, *arguments], cwd=shop.root / "shop", env=variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout


def test_init_leaves_the_project_and_its_warehouse_alone_and_says_what_differs(shop):
    assert files_of(shop.root / "shop") == files_of(PROJECT / "shop")
    assert not (shop.root / "dbt.duckdb").exists()
    assert shop.init_starts == ["deps", "compile", "compile"]
    assert (shop.found["left_out"], shop.found["problems"]) == ([], [])
    assert [note.partition(":")[0] for note in shop.found["notes"]] == [
        *("order_log", "customer_history, city_history", "orders")
    ]


def test_nothing_starts_dbt_while_nothing_has_changed(shop):
    shop.edit("../data/customers.csv", "Rome", "Pisa")
    shop.configure(schedule="@daily")

    assert "customers" in published(shop.run())
    assert Pipeline(shop.folder).test()["passed"]
    assert shop.starts() == []


def test_each_kind_of_node_becomes_its_kind_of_table(shop):
    tables = load_pipeline(shop.folder).tables
    names = ("products", "customers", "order_log", "order_lines", "customer_history__scd2")

    assert [tables[name].kind for name in names] == ["source", "full", "full", "partitioned", "scd2"]
    assert "paid_orders" not in tables
    assert (tables["orders"].description, tables["daily_sales"].description) == ("One row an order.", "One row a day.")
    assert tables["daily_sales"].column_descriptions == {"revenue": "Before refunds."}


def test_the_rows_are_dbts_also_after_a_second_snapshot(shop, dbt, monkeypatch):
    def assert_same(*tables):
        with duckdb.connect(shop.root / "dbt.duckdb", read_only=True) as theirs:
            expected = {table: theirs.sql(f"from {table} order by all").fetchall() for table in tables}
        assert {table: rows_of(shop, table) for table in tables} == expected

    assert failed(shop.first_run) == {}
    monkeypatch.chdir(shop.root / "shop")  # dbt's views read files from there.
    (shop.root / "shop/dbt_packages").mkdir()
    (shop.root / "shop/dbt_packages/helpers").symlink_to(shop.root / "helpers")
    run_dbt(shop, dbt, "build", "--event-time-start", DAYS[0], "--event-time-end", "2025-01-04")
    assert_same(*TABLES)

    # One key is updated, one changes with an earlier time, one is deleted and one is new.
    shop.edit("../data/customers.csv", "Rome,a@example.com,true,2024-12-01", "Pisa,a@example.com,true,2025-01-04")
    shop.edit("../data/customers.csv", "b@example.com,true,2024-12-02", "x@example.com,true,2024-11-02")
    shop.edit("../data/customers.csv", "3,Bern", "4,Graz")
    shop.now += timedelta(1)
    run_dbt(shop, dbt, "snapshot")
    assert failed(shop.run()) == {}

    assert_same("customer_history")
    first, second = datetime(2025, 1, 3), datetime(2025, 1, 4)
    assert shop.query("select id, city, dbt_valid_from, until from city_history order by 1, 3") == [
        *((1, "Rome", first, second), (1, "Pisa", second, None), (2, "Oslo", first, None)),
        *((3, "Bern", first, second), (4, "Graz", second, None)),
    ]
    history = rows_of(shop, "city_history")
    shop.reprocess(full_refresh=True)
    assert rows_of(shop, "city_history") == history


def test_as_in_dbt_a_key_that_was_first_seen_with_no_time_gets_no_later_version(shop):
    rows = (shop.root / "data/customers.csv").read_text()

    for city, time in (("Graz", ""), ("Linz", "2025-01-04 08:00:00"), ("Wels", "2025-01-05 08:00:00")):
        shop.write("../data/customers.csv", f"{rows}4,{city},d@example.com,true,{time}\n")
        shop.now += timedelta(1)
        shop.run(select=("+customer_history",))

    assert shop.query("select max(_partition) from customer_history__daily where id = 4") == [(date(2025, 1, 6),)]
    assert shop.query("select city, dbt_valid_to from customer_history where id = 4") == [("Graz", None)]


def test_a_microbatch_model_heals_one_corrected_day(shop):
    shop.edit(SECOND_DAY, "3,4.25", "30,4.25")

    days = [name for name in published(shop.run()) if "/" in name]

    assert days == [f"{table}/2025-01-02" for table in ("daily_sales", "order_lines", "orders__batches")]
    assert shop.query("select revenue from daily_sales order by order_date") == [(9.25,), (130.0,), (4.0,)]


def test_a_table_has_the_rows_of_today_and_later_that_no_batch_has_yet(shop):
    header = (shop.folder / SECOND_DAY).read_text().splitlines()[0]
    [(items,)] = shop.query("select sum(items) from customer_totals")
    for number, day in enumerate(("2025-01-04", "2025-02-01"), 90):
        shop.write(f"../data/orders/{day}.csv", f"{header}\n{number},{day},1,2,3,4.25,paid\n")

    shop.run()

    assert shop.query("select sum(items) from customer_totals") == [(items + 6,)]
    assert shop.query("select max(order_date) from order_lines") == [(date(2025, 1, 3),)]


def test_a_sources_test_in_sql_counts_todays_rows_also_for_its_batches(shop):
    orders = "{{ source('app', 'orders') }}"
    shop.write("../shop/tests/is_recent.sql", f"select 1 from {orders} having max(order_date) < '2025-01-04'")
    shop.write("../shop/tests/is_small.sql", f"select * from {orders} o where o.quantity > 50")
    header = (shop.folder / SECOND_DAY).read_text().splitlines()[0]
    shop.write("../data/orders/2025-01-04.csv", f"{header}\n90,2025-01-04,1,2,3,4.25,paid\n")

    assert not [name for name in failed(shop.run()) if name.startswith("orders")]

    shop.edit(SECOND_DAY, "3,4.25", "60,4.25")
    assert [name for name in failed(shop.run()) if name.startswith("orders")] == [
        "orders",
        f"orders__batches/{DAYS[1]}",
    ]


@pytest.mark.parametrize(
    ("old", "new", "partition", "test"),
    [
        ("4.25,paid", "4.25,lost", "orders", "source_accepted_values_app_orders_status"),
        ("4.25,paid", "4.25,lost", "orders__batches/2025-01-02", "source_accepted_values_app_orders_status"),
        ("3,2025", "1,2025", "order_lines/2025-01-02", "unique_order_lines_order_id"),
        ("3,4.25", "-3,4.25", "order_lines/2025-01-02", "helpers_at_least_order_lines_amount"),
        ("1,2,3,4.25", "1,9,3,4.25", "order_log", "relationships_order_log_order_id"),
        ("1,2,3,4.25", "1,,3,4.25", "prices", "constraint_primary_key_prices"),
        ("3,4.25", "300,4.25", "customer_totals", "no_customer_buys_a_hundred"),
    ],
)
def test_a_data_test_blocks_its_table(shop, old, new, partition, test):
    shop.edit(SECOND_DAY, old, new)

    assert test in failed(shop.run())[partition]


def test_a_test_with_the_severity_warn_only_warns(shop):
    assert f"daily_sales/{DAYS[2]}" in published(shop.first_run)
    assert "helpers_at_least_daily_sales_revenue" in str(shop.first_run["warnings"])


def test_an_edited_macro_changes_only_its_models_and_is_reviewed_like_any_code(shop):
    before = rows_of(shop, "daily_sales")
    shop.edit("../shop/macros/amount.sql", "quantity * unit_price", "quantity * unit_price * 2")
    shop.edit("../shop/macros/amount.sql", "status = 'paid'", "status =  'paid' /* only the layout */")

    assert with_new_code(shop) == {"order_lines"}
    assert stale(shop) == {"order_lines", "daily_sales", "category_sales"}
    with pytest.raises(PartitaError, match="the_factor_scales_the_amount") as raised:
        Pipeline(shop.folder).test(select="order_lines")
    assert raised.value.result["tests"][0]["unexpected"] == [{"order_id": "1", "category": "tea", "amount": "60.0"}]

    shop.on("double").reprocess()
    with shop.on("double").open() as workspace:
        changed = {each["table"] for each in read_diff(workspace, "double", (), 0)["tables"]}
    assert changed == {"order_lines", "daily_sales", "category_sales"}
    assert rows_of(shop, "daily_sales") == before
    shop.publish("double")
    assert shop.query("select sum(revenue) from daily_sales") == [(57.0,)]

    shop.rollback()
    shop.edit(SECOND_DAY, "4.25,paid", "5.25,paid")
    shop.edit("../data/customers.csv", "Rome", "Pisa")
    assert "order_lines: the published code is used" in str(shop.run()["warnings"])
    assert shop.query("select sum(revenue) from daily_sales") == [(31.5,)]
    assert shop.starts() == ["compile"]

    shop.configure(protected=True)
    shop.run()
    assert "the pipeline is protected" in str(shop.reprocess()["warnings"])
    assert shop.query("select sum(revenue) from daily_sales") == [(31.5,)]


def test_a_schedule_leaves_an_uncommitted_edit_alone_and_needs_no_dbt_to_do_so(shop):
    def git(*arguments):
        subprocess.run(["git", "-c", "user.name=a", "-c", "user.email=a@b", *arguments], cwd=shop.root, check=True)

    git("init", "-q")
    git("add", ".")
    git("commit", "-qm", "first")
    shop.edit("../shop/models/largest_order.py", "// 2", "// 1")
    shop.edit("../shop/seeds/products.csv", "2024-03-01", "2024-04-01")

    outcome = shop.run(is_unattended=True)

    assert "largest_order: the published code is used, as the folder's is a draft" in str(outcome["warnings"])
    assert published(outcome) == ["products"]
    assert shop.starts() == ["compile"]
    shop.dbt.unlink()
    shop.edit("../shop/models/pairs.sql", "// 2", "// 3")
    shop.edit(SECOND_DAY, "3,4.25", "30,4.25")
    shop.run(is_unattended=True)
    shop.edit("../shop/models/pairs.sql", "// 3", "// 2")
    assert rows_of(shop, "largest_order") == [(16,)]
    assert rows_of(shop, "below_python") == [(5, 12)]


def test_sql_follows_the_columns_of_a_source_the_values_of_a_seed_and_the_environment(shop, monkeypatch):
    shop.edit("pipeline.yaml", "      city: text\n", "      city: text\n      zip: {type: text, optional: true}\n")
    shop.edit("../shop/seeds/products.csv", "coffee", "cocoa")

    assert with_new_code(shop) >= {"customers", "category_sales"}
    assert with_new_code(shop).isdisjoint({"order_log", "pairs"})
    monkeypatch.setenv("SHOP_REGION", "south")
    assert "order_log" in with_new_code(shop)
    shop.run()
    shop.reprocess()

    assert shop.query("select sum(cocoa) from category_sales") == [(17.0,)]
    assert shop.query("select min(region), count(zip) from order_log, customers") == [("south", 0)]
    assert shop.starts() == ["compile", "compile"]


def test_the_pipeline_can_give_a_model_a_kind_replace_it_and_build_on_it(shop):
    shop.edit("pipeline.yaml", "  executable:", "  exclude: [customers, city_history]\n  executable:")
    shop.write("models/customers.sql", "select id, upper(city) as city, email from app_customers")
    shop.write("models/best_day.sql", "select arg_max(order_date, revenue) as day from {{ ref('daily_sales') }}")
    models = {
        "order_log": "partitioned",
        "daily_sales": "full",
        "customers": {"columns": {"id": "int", "city": "text"}},
    }
    shop.configure(models=models)

    assert "all_columns_of_customers_are_declared" in failed(shop.reprocess())["customers"]
    shop.edit("models/customers.sql", ", email", "")
    assert failed(shop.reprocess()) == {}

    assert shop.states().keys() >= {"daily_sales", *(f"order_log/{day}" for day in DAYS)}
    assert shop.query("select min(city), (select day from best_day) from customer_totals") == [
        ("BERN", date(2025, 1, 2))
    ]


def test_models_see_only_the_newest_capture_of_a_source_and_snapshots_all_of_them(shop):
    shop.edit("pipeline.yaml", "allow_empty: true\n    verbatim: true\n    columns:", "capture: snapshot\n    columns:")
    shutil.rmtree(shop.folder / ".partita/store")
    for file in (*shop.folder.glob(".partita/registry.db*"), shop.folder / "warehouse.duckdb"):
        file.unlink()
    shop.run()
    shop.edit("../data/customers.csv", "Rome", "Pisa")
    shop.now += timedelta(1)

    assert failed(shop.run()) == {}

    assert shop.query("select city from customers order by id") == [("Pisa",), ("Oslo",), ("Bern",)]
    assert shop.query("select city from city_history where id = 1 order by dbt_valid_from") == [("Rome",), ("Pisa",)]


def test_a_late_row_in_a_daily_file_fails_its_batch_and_is_not_dropped(shop):
    sources = yaml.safe_load((shop.folder / "pipeline.yaml").read_text())["sources"]
    sources["orders__batches"] |= {"path": "../data/orders/{date}.csv", "date_column": None}
    shop.configure(sources=sources)
    shop.edit(SECOND_DAY, "4,2025-01-02", "4,2025-01-01")

    assert "lies in another period than its order_date" in failed(shop.run())["order_lines/2025-01-02"]


def test_a_project_that_dbt_cannot_parse_or_a_missing_dbt_changes_nothing(shop):
    before = rows_of(shop, "pairs")
    shop.edit("../shop/models/pairs.sql", "from {{ ref('customer_totals') }}", "from {{ ref('totals') }}")

    with pytest.raises(UsageError, match=r"(?s)dbt compile failed:.*models/pairs.sql.*'totals' which was not found"):
        shop.run()
    shop.dbt.unlink()
    with pytest.raises(UsageError, match="dbt is needed to compile the project"):
        shop.run()
    with pytest.raises(UsageError, match="was not found"):
        Pipeline(shop.root / "new").init(dbt=shop.root / "shop", dbt_executable=str(shop.dbt))

    assert not (shop.root / "new").exists()
    shop.edit("../shop/models/pairs.sql", "ref('totals')", "ref('customer_totals')")
    assert rows_of(shop, "pairs") == before


@pytest.mark.parametrize(
    ("tested", "blocks_both"),
    [("ref('customers')", False), ("source('app', 'customers')", True)],
)
def test_rows_that_fail_a_test_above_a_snapshot_stay_out_of_its_history(shop, tested, blocks_both):
    shop.write("../shop/tests/known_city.sql", f"select * from {{{{ {tested} }}}} where city = 'TBD'")
    shop.edit("../data/customers.csv", "Rome", "TBD")
    shop.now += timedelta(1)

    blocked = failed(shop.run())
    shop.edit("../data/customers.csv", "TBD", "Pisa")
    shop.now += timedelta(1)
    shop.run()
    assert shop.query("select city from city_history where id = 1") == [("Rome",)]
    shop.skip("city_history__daily", "2025-01-04")
    shop.run()

    assert shop.query("select city from city_history where id = 1 order by dbt_valid_from") == [("Rome",), ("Pisa",)]
    assert "known_city" in blocked["city_history__daily/2025-01-04"]
    assert ("customer_history__daily/2025-01-04" in blocked) == blocks_both

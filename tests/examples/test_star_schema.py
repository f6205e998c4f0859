import csv
import subprocess
import sys
from datetime import date
from decimal import Decimal

import pytest

from tests.support.project import Project, failed


@pytest.fixture(scope="module")
def star(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("star")).copy_example("star-schema")
    outcome = project.run()
    assert (outcome["failed"], outcome["warnings"]) == ([], [])
    return project


def test_one_run_builds_the_dimensions_and_the_facts(star):
    rows = {"dim_date": 365, "dim_store": 5, "dim_product": 12, "dim_customer": 12, "fact_orders": 32}

    assert {table: star.query(f"select count(*) from {table}")[0][0] for table in rows} == rows
    assert star.query("select count(*) from dim_customer where is_current") == [(10,)]
    assert set(star.states().values()) == {"current", "skipped"}


def test_a_total_is_quantity_times_price_less_discount(star):
    with (star.folder / "data/orders.csv").open() as file:
        totals = [
            (int(row["quantity"]) * Decimal(row["price"]) - Decimal(row["discount"]),) for row in csv.DictReader(file)
        ]

    assert star.query("select total from fact_orders order by order_id, line") == totals


def test_an_order_on_the_day_of_a_move_belongs_to_the_new_version(star):
    orders = star.query(
        """
        select distinct f.date_key, c.city, c.valid_to
        from fact_orders f join dim_customer c on c.sk = f.customer_sk
        where c.customer_id = 3 and f.date_key <= 20260204 order by 1
        """
    )

    assert orders == [(20260203, "Turin", date(2026, 2, 3)), (20260204, "Milan", date(9999, 12, 31))]


def test_the_warehouse_opens_in_plain_duckdb_from_any_folder(star, tmp_path):
    sql = "select count(*) from fact_orders join dim_date using (date_key) join dim_store using (store_key)"
    script = "import duckdb, sys; print(duckdb.connect(sys.argv[1]).sql(sys.argv[2]).fetchall()[0][0])"

    command = [sys.executable, "-c", script, star.folder / "warehouse.duckdb", sql]

    assert subprocess.check_output(command, cwd=tmp_path, text=True) == "32\n"


def test_each_of_the_five_checks_guards_the_facts(project):
    project.copy_example("star-schema").configure(end=date(2026, 2, 1))
    project.edit("models/fact_orders.sql", "o.price - o.discount", "o.price")
    with (project.folder / "data/orders.csv").open("a") as file:
        file.write("101,1,2026-02-01,99,99,99,1,5.00,1.00\n")

    error = failed(project.run())["fact_orders/2026-02-01"]

    for sign in ("columns_to_be_unique", "not_be_null", "dim_product", "dim_store", "return_no_rows"):
        assert sign in error

"""A pipeline with every kind of table, and the history that a release gives it. Runs on old code and on today's."""

import io
import json
import sqlite3
import uuid
from contextlib import closing, redirect_stdout
from datetime import UTC, datetime

from partita.cli.app import invoke

PIPELINE = """
    name: bakery
    start: 2025-06-01
    end: 2025-06-01
    timezone: Europe/Rome
    sources:
      orders:
        path: data/orders/{date}.csv
        columns: {id: int, customer: int, product: text, quantity: int, day: date, status: text}
      payments:
        path: data/payments/{date}.csv
        columns: {account: int, amount: "decimal(12,2)"}
      visits:
        path: data/visits.csv
        date_column: seen_at
        columns: {seen_at: timestamptz, people: int}
      products:
        path: data/products.csv
        columns: {product: text, price: "decimal(12,2)", shelf: text}
      customers:
        database: sqlite:///app.db
        table: customers
        capture: snapshot
        columns: {customer: int, city: text, tastes: json}
      stock_changes:
        database: sqlite:///app.db
        table: stock
        capture: changes
        cursor: revision
        columns: {product: text, units: int, revision: int}
    models:
      daily_sales: partitioned
      price_per_extra: partitioned
      daily_customers: partitioned
      daily_stock: partitioned
      busy_days: partitioned
      open_orders: partitioned
      recent_sales: {kind: partitioned, lookback: 1, date_column: day}
      balances: {kind: partitioned, columns: {account: int, balance: "decimal(18,2)"}}
      stock: {kind: upsert, from: stock_changes, key: product}
      latest_orders: {kind: upsert, from: orders, key: id, date_column: day}
      customer_history: {kind: scd2, from: customers, key: customer, feed: snapshot}
    targets:
      - {type: duckdb, path: warehouse.duckdb}
      - {type: parquet, path: out, tables: [daily_sales, total_sales]}
      - {type: postgres, database: "${WAREHOUSE_URL}", tables: [daily_sales, total_sales, stock, customer_history]}
      - {type: postgres, database: "${WAREHOUSE_URL}", schema: archive, mode: append, tables: [daily_sales]}
"""
FILES = {
    "models/daily_sales.sql": """
        select $date as day, sum(quantity * price) as revenue from orders join products using (product)
    """,
    "models/total_sales.sql": "select sum(revenue) as revenue from daily_sales",
    "models/recent_sales.sql": """
        select day, sum(revenue) over (order by day range interval 1 day preceding) as revenue from daily_sales
    """,
    "models/balances.sql": """
        select account, sum(balance) as balance
        from (select account, balance from balances union all select account, amount from payments)
        group by account
    """,
    "models/price_per_extra.sql": """
        select id, (price / (quantity - 1))::decimal(12,2) as price from orders join products using (product)
    """,
    "models/daily_customers.sql": "select * from customer_history where is_current",
    "models/daily_stock.sql": "select * from stock",
    "models/open_orders.sql": "select count(*) as orders from latest_orders where status = 'paid'",
    "models/price_list.sql": "select product, price from products",
    "models/shelves.sql": "select product, shelf::int as shelf from products",
    "models/busy_days.py": """
        def model(visits, date):
            return visits.assign(day=date, is_busy=visits.people > 20)
    """,
    "expectations/orders.yaml": """
        expectations:
          - {type: expect_column_values_to_be_between, kwargs: {column: quantity, min_value: 1, max_value: 50}}
          - {type: expect_column_values_to_exist_in, kwargs: {column: product, table: products, key: product}}
          - {type: expect_row_count_to_be_near_recent, kwargs: {tolerance: 0.1}, severity: warning}
    """,
    "expectations/daily_sales.yaml": """
        expectations:
          - type: expect_column_values_to_be_between
            kwargs: {column: revenue, min_value: 0, row_condition: 'day >= "2025-06-01"', condition_parser: pandas}
    """,
    "data/products.csv": "product,price,shelf\nbread,2.50,1\ncake,12.00,top\n",
    "data/visits.csv": "seen_at,people\n",
}
ORDERS = {
    1: ["1,1,bread,2,2025-06-01,paid", "2,2,cake,3,2025-06-01,paid"],
    2: ["3,1,bread,1,2025-06-02,paid", "4,2,cake,2,2025-06-02,refunded"],
    3: ["5,1,bread,80,2025-06-03,paid", "2,2,cake,3,2025-06-01,refunded"],
    4: ["6,3,cake,2,2025-06-04,paid", "7,1,bread,4,2025-06-04,paid", "8,1,bread,2,2025-06-04,paid"],
    5: ["9,3,cake,4,2025-06-05,paid", "7,1,bread,4,2025-06-04,refunded"],
}
APP = {
    1: """
        create table customers (customer integer, city text, tastes text);
        create table stock (product text, units integer, revision integer);
        insert into customers values (1, 'Rome', '{"sweet": false, "flour": ["rye"]}'), (2, 'Turin', null);
        insert into stock values ('bread', 40, 1), ('cake', 5, 2);
    """,
    2: "update stock set units = 30, revision = 3 where product = 'bread'",
    3: "update customers set city = 'Milan' where customer = 2; update stock set units = 4, revision = 4",
    4: """
        delete from customers where customer = 2;
        insert into customers values (3, 'Bari', '{"sweet": true}');
        update stock set units = 9, revision = 5 where product = 'cake';
    """,
    5: """
        update customers set city = 'Pisa' where customer = 3;
        update stock set units = 7, revision = 6 where product = 'bread';
    """,
}


def run_id(name):
    return str(uuid.uuid5(uuid.NAMESPACE_OID, name))


def morning_after(day):
    return datetime(2025, 6, day + 1, 6, tzinfo=UTC)


def deliver(project, day):
    project.now = morning_after(day)
    project.edit("pipeline.yaml", f"end: 2025-06-0{max(day - 1, 1)}", f"end: 2025-06-0{day}")
    lines = ["id,customer,product,quantity,day,status", *ORDERS[day], ""]
    project.write(f"data/orders/2025-06-0{day}.csv", "\n".join(lines))
    if day != 2:
        project.write(f"data/payments/2025-06-0{day}.csv", f"account,amount\n1,{day}0.25\n2,{day}\n")
    with (project.folder / "data/visits.csv").open("a") as visits:
        visits.write(f"2025-06-0{day}T00:30:00+02:00,{day}0\n")
    with closing(sqlite3.connect(project.folder / "app.db")) as app:
        app.executescript(APP[day])


def live_four_days(project):
    """Ends with nothing to do: each failure has been skipped or accepted, and two runs are rolled back."""
    project.write("pipeline.yaml", PIPELINE)
    for name, text in FILES.items():
        project.write(name, text)

    def run(name, *failures):
        outcome = project.run(run_id=run_id(name))
        assert {entry["table"] for entry in outcome["failed"]} == set(failures), outcome["failed"]

    deliver(project, 1)
    run("day 1", "shelves")
    project.skip("shelves", None)
    deliver(project, 2)
    run("day 2", "payments", "price_per_extra")
    project.skip("payments", "2025-06-02")
    project.skip("price_per_extra", "2025-06-02")
    deliver(project, 3)
    run("day 3", "orders")
    project.accept("orders", "2025-06-03")
    run("accepted")
    deliver(project, 4)
    run("day 4")

    project.edit("models/daily_sales.sql", "using (product)", "using (product) where status = 'paid'")
    assert project.reprocess(run_id=run_id("second version"))["published"]

    project.write("data/payments/2025-06-03.csv", "account,amount\n1,3025\n2,300\n")
    run("bad file")
    assert project.rollback(run_id("bad file"))["published"]
    project.edit("models/price_list.sql", "price from", "price * 100 as price from")
    run("bad code")
    assert project.rollback(run_id("bad code"))["published"]


def ask(project, *arguments):
    """A command's JSON."""
    with redirect_stdout(io.TextIOWrapper(io.BytesIO(), encoding="utf-8")) as out:
        status = invoke([*arguments, "--pipeline", str(project.folder), "--json"])
        out.seek(0)
        answer = json.load(out)
    assert status == 0, answer
    return answer


def published_rows(project, *options):
    partitions = ask(project, "status")["partitions"]
    tables = sorted({row["table"] for row in partitions if row["version"]})
    return {table: ask(project, "query", f"from {table} order by all", *options) for table in tables}


def explanations(project):
    names = ["/".join(filter(None, (row["table"], row["partition"]))) for row in ask(project, "status")["partitions"]]
    return {name: ask(project, "explain", name) for name in names}

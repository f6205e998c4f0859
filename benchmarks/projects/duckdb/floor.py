"""The floor: the same SQL into a Parquet file for each table and day, with no gate, registry or orchestrator."""

import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import duckdb

DATA = Path(os.environ["SHOP_YEAR"])
TYPES = {
    "order_id": "bigint",
    "order_date": "date",
    "customer_id": "integer",
    "product_id": "integer",
    "quantity": "integer",
    "unit_price": "decimal(12,2)",
    "status": "text",
}
LINES = """
    select order_id, order_date, customer_id, category, quantity * unit_price as amount
    from 'orders-{day}.parquet' join products using (product_id)
"""
SALES = """
    select order_date, category, count(*) as orders, sum(amount) as revenue from 'lines-{day}.parquet' group by 1, 2
"""


def build_day(path: Path) -> None:
    cursor, day = db.cursor(), path.stem
    cursor.read_csv(str(path), header=True, auto_detect=False, columns=TYPES).write_parquet(f"orders-{day}.parquet")
    cursor.sql(LINES.format(day=day)).write_parquet(f"lines-{day}.parquet")
    cursor.sql(SALES.format(day=day)).write_parquet(f"sales-{day}.parquet")


db = duckdb.connect()
db.read_csv(str(DATA / "products.csv")).create("products")
with ThreadPoolExecutor(os.cpu_count()) as pool:
    list(pool.map(build_day, DATA.glob("orders/*.csv")))

"""Makes docs/report.png from invented sales: python -m tests.report.picture"""

import json
import random
import tempfile
from datetime import UTC, date, datetime
from pathlib import Path
from unittest.mock import patch

from partita.core.grain import Grain
from partita.core.period import periods_between
from partita.reports.html.write import write_report
from tests.report.chromium import open_browser
from tests.support.project import ROOT, Project
from tests.support.shop import NOT_NEGATIVE

DAYS = [period.first_day for period in periods_between(date(2026, 1, 1), date(2026, 3, 31), Grain.DAY, "UTC")]
SALES = "select $date as day, store, sum(amount) as revenue from paid_orders join stores using (store_id) group by all"


def deliver(shop, day, chance, *more):
    count = (40 if day.weekday() > 4 else 24) + day.month * 4 + chance.randrange(12)
    lines = [f"{n},{chance.randrange(1, 3)},{chance.randrange(5, 90)}.50,paid" for n in range(count)]
    refunds = ["900,1,35.00,refunded"] if chance.random() < 0.2 else []
    shop.write(f"data/orders/{day}.csv", "\n".join(["order_id,store_id,amount,status", *lines, *refunds, *more, ""]))


def live_through_a_quarter(shop):
    """Refunds were counted as sales. March has been restated, lacks two rejected rows, and ends in a bad delivery."""
    columns = {"order_id": "int", "store_id": "int", "amount": "decimal(9,2)", "status": "text"}
    sources = {
        "orders": {"path": "data/orders/{date}.csv", "columns": columns, "bad_rows": 5},
        "stores": {"path": "data/stores.csv", "columns": {"store_id": "int", "store": "text"}},
    }
    models = {"paid_orders": "partitioned", "daily_sales": "partitioned"}
    shop.configure(name="shop", start=DAYS[0], sources=sources, models=models)
    shop.write("data/stores.csv", "store_id,store\n1,Harbour\n2,Station\n")
    shop.write("models/paid_orders.sql", "select * from orders")
    shop.write("models/daily_sales.sql", SALES)
    shop.write("models/schema.yml", "models: [{name: paid_orders, description: The orders that count as sales.}]")
    unique = {"type": "expect_column_values_to_be_unique", "kwargs": {"column": "order_id"}}
    shop.write("expectations/orders.json", json.dumps({"expectations": [unique, NOT_NEGATIVE]}))
    chance = random.Random(1)
    for day in DAYS[:-1]:
        deliver(shop, day, chance, *(["902,1,n/a,paid", "903,2,n/a,paid"] if day == date(2026, 3, 12) else []))
    shop.now = datetime(2026, 3, 31, 6, tzinfo=UTC)
    shop.run()
    shop.edit("models/paid_orders.sql", "orders", "orders where status <> 'refunded'")
    shop.reprocess(start="2026-02-16", end="2026-03-30")
    shop.now = datetime(2026, 4, 1, 7, tzinfo=UTC)
    deliver(shop, DAYS[-1], chance, "901,2,-420.00,paid")
    shop.run()


def main():
    with tempfile.TemporaryDirectory() as folder, open_browser() as browser:
        shop, report = Project(Path(folder)), Path(folder) / "report.html"
        with patch("partita.registry.writer._now", lambda: shop.now):
            live_through_a_quarter(shop)
        with shop.open() as workspace:
            write_report(workspace, report)
        page = browser.new_page(viewport={"width": 1280, "height": 1500})
        page.goto(report.as_uri())
        page.get_by_role("button", name=f"orders/{DAYS[-1]}: failed").click()
        page.screenshot(path=ROOT / "docs" / "report.png")


if __name__ == "__main__":
    main()

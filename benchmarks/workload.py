"""The shop year: a CSV file of orders a day, with refunds on every 20th day, and the revenue that they add up to."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import date, timedelta
from decimal import Decimal
from pathlib import Path

import numpy
import pyarrow
import pyarrow.csv

LAST_DAY = date(2025, 12, 31)
CORRECTED_DAY = date(2025, 3, 14)
CORRECTION = Decimal("123.45")
_PRODUCTS = 500


@dataclass(frozen=True)
class Workload:
    folder: Path
    days: int
    rows: int

    @property
    def first_day(self) -> date:
        return LAST_DAY - timedelta(self.days - 1)

    def revenue(self, through: date = LAST_DAY, refunds: bool = True) -> Decimal:
        """Summed in whole cents by the generator, with none of the tools under test."""
        cents = json.loads((self.folder / "cents.json").read_text())
        total = sum(paid + refunds * refunded for day, (paid, refunded) in cents.items() if day <= str(through))
        return Decimal(total).scaleb(-2)

    @contextmanager
    def corrected(self) -> Iterator[None]:
        """An old day's file gains an order worth `CORRECTION`."""
        path = self.folder / "orders" / f"{CORRECTED_DAY}.csv"
        original = path.read_bytes()
        path.write_bytes(original + f"0,{CORRECTED_DAY},1,1,1,{CORRECTION},paid\n".encode())
        try:
            yield
        finally:
            path.write_bytes(original)


def generate(parent: Path, days: int = 365, rows: int = 20_000) -> Workload:
    """Kept for the next sitting."""
    workload = Workload(parent / f"data-{days}-days-{rows}-rows", days, rows)
    if not (workload.folder / "cents.json").exists():
        (workload.folder / "orders").mkdir(parents=True, exist_ok=True)
        products = [f"{number},category_{number % 20:02}" for number in range(1, _PRODUCTS + 1)]
        (workload.folder / "products.csv").write_text("\n".join(["product_id,category", *products, ""]))
        cents = {str(workload.first_day + timedelta(number)): _write_day(workload, number) for number in range(days)}
        (workload.folder / "cents.json").write_text(json.dumps(cents))
    return workload


def _write_day(workload: Workload, number: int) -> tuple[int, int]:
    """Returns the cents paid and refunded."""
    day, rows, random = workload.first_day + timedelta(number), workload.rows, numpy.random.default_rng(number)
    ids = numpy.arange(1, rows + 1) + number * rows
    quantities, prices = random.integers(1, 6, rows), random.integers(100, 50_000, rows)
    refunded = (ids % 50 == 0) & (number % 20 == 10)
    orders = {
        "order_id": ids,
        "order_date": pyarrow.repeat(day, rows),
        "customer_id": random.integers(1, 200_001, rows),
        "product_id": random.integers(1, _PRODUCTS + 1, rows),
        "quantity": quantities,
        "unit_price": pyarrow.array(prices).view(pyarrow.decimal64(12, 2)),
        "status": numpy.where(refunded, "refunded", "paid"),
    }
    plain = pyarrow.csv.WriteOptions(quoting_style="none", quoting_header="none")
    pyarrow.csv.write_csv(pyarrow.table(orders), workload.folder / "orders" / f"{day}.csv", plain)
    amounts = quantities * prices
    return int(amounts[~refunded].sum()), int(amounts[refunded].sum())

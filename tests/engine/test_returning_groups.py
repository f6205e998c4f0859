"""A group that comes back after a long time still needs its earlier rows."""

from datetime import date, timedelta

import pytest

from tests.support.project import failed
from tests.support.recurring_customers import days_with

DAYS = [date(2025, 1, 1) + timedelta(at) for at in range(8)]
MODELS = [
    ("sql", "select id, row_number() over (partition by customer order by ts) as n from orders"),
    ("sql", "select id, lag(ts) over (partition by who order by ts) as n from (select *, customer as who from orders)"),
    ("sql", "select o.id, b.id as n from orders o asof left join orders b on b.customer = o.customer and b.ts < o.ts"),
    ("py", "def model(orders):\n    return orders.assign(n=orders.sort_values('ts').groupby('customer').cumcount())"),
]


@pytest.mark.parametrize(("suffix", "code"), MODELS)
@pytest.mark.parametrize(("limit", "value"), [("window_history._ROWS", 4), ("short_windows._HISTORY_ROWS", 3)])
def test_only_the_day_on_which_a_group_returns_fails(project, monkeypatch, suffix, code, limit, value):
    monkeypatch.setattr(f"partita.transforms.{limit}", value)
    orders = {"path": "{date}.csv", "columns": {"id": "int", "ts": "timestamp", "customer": "text"}}
    project.configure(start=DAYS[0], end=DAYS[-1], sources={"orders": orders}, models={"out": {"kind": "partitioned"}})
    project.write(f"models/out.{suffix}", code)
    for at, day in enumerate(DAYS):
        name = "ann" if at in (1, 7) else f"b{at}"
        project.write(
            f"{day}.csv", f"id,ts,customer\n{2 * at},{day} 08:00:00,a{at}\n{2 * at + 1},{day} 09:00:00,{name}\n"
        )

    assert days_with(failed(project.run())) == [str(DAYS[7])]

"""Each kind of model through the engine, from delivered files to published rows."""

import tempfile
from collections import Counter
from decimal import Decimal
from itertools import permutations
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.project import Project, failed, published
from tests.transforms import reference
from tests.transforms.bench import may
from tests.transforms.reference import OPEN, Row


def configure(project, sources, models, last_day=5):
    sources = {
        name: {"path": f"{name}/{{date}}.csv", "missing": "skip", "allow_empty": True, "columns": columns}
        for name, columns in sources.items()
    }
    project.configure(start=may(1), end=may(last_day), sources=sources, models=models, targets=[])


def deliver(project, source, header, rows_by_day):
    for day, rows in rows_by_day.items():
        project.write(f"{source}/{may(day)}.csv", "\n".join([header, *rows, ""]))


def run(project):
    outcome = project.run()
    assert not failed(outcome)
    return outcome


def days_published(outcome, table):
    return [int(name[-2:]) for name in published(outcome) if name.startswith(f"{table}/")]


def days_stale(project, table):
    states = project.states()
    return [int(name[-2:]) for name, state in states.items() if name.startswith(f"{table}/") and state != "current"]


def column(project, table, name):
    return [value for (value,) in project.query(f"select {name} from {table} order by _partition")]


@pytest.mark.parametrize("order", list(permutations([1, 2, 3])))
def test_a_history_is_the_same_in_any_order_of_loading(project, order):
    tiers = {"kind": "scd2", "from": "feed", "key": "id", "feed": "snapshot"}
    configure(project, {"feed": {"id": "int", "tier": "text"}}, {"tiers": tiers})

    for day in order:
        deliver(project, "feed", "id,tier", {day: ["7,blue" if day == 2 else "7,red"]})
        run(project)

    assert published(run(project)) == []
    assert project.query("select tier, valid_from, valid_to from tiers order by 2") == [
        ("red", may(1), may(2)),
        ("blue", may(2), may(3)),
        ("red", may(3), OPEN),
    ]


def test_a_refused_day_leaves_the_table_unchanged(project):
    stock = {"kind": "upsert", "from": "feed", "key": ["shop", "sku"]}
    configure(project, {"feed": {"shop": "text", "sku": "text", "qty": "int"}}, {"stock": stock})
    deliver(project, "feed", "shop,sku,qty", {1: ["north,a,1"]})
    run(project)
    deliver(project, "feed", "shop,sku,qty", {2: ["north,a,2", "north,,4"]})

    assert "sku is NULL" in failed(project.run())["stock"]
    assert project.query("select shop, sku, qty from stock") == [("north", "a", 1)]


@pytest.mark.parametrize(
    ("settings", "current"),
    [
        ({"kind": "upsert"}, "true"),
        ({"kind": "scd2", "feed": "changes"}, "is_current"),
        ({"kind": "scd2", "feed": "changes", "valid_to": "inclusive"}, "$date between valid_from and valid_to"),
    ],
)
def test_facts_stay_current_after_a_new_version_and_are_rebuilt_after_a_backdated_one(project, settings, current):
    sources = {"feed": {"id": "int", "city": "text"}, "orders": {"id": "int"}}
    configure(project, sources, {"customers": {"from": "feed", "key": "id", **settings}, "facts": "partitioned"})
    project.write("models/facts.sql", f"select city from orders join customers using (id) where {current}")
    deliver(project, "orders", "id", {1: ["7"], 2: ["7"], 3: ["8"], 4: ["7"], 5: ["7"]})
    deliver(project, "feed", "id,city", {1: ["7,Rome", "8,Bari"]})
    run(project)

    deliver(project, "feed", "id,city", {5: ["7,Milan"]})
    assert days_published(run(project), "facts") == [5]
    assert days_stale(project, "facts") == []

    deliver(project, "feed", "id,city", {2: ["7,Turin"]})
    project.run(select=("+customers",))
    assert set(days_stale(project, "facts")) >= {2, 3, 4}
    assert 1 not in days_stale(project, "facts")
    assert days_published(run(project), "facts") == [2, 4]
    assert column(project, "facts", "city") == ["Rome", "Turin", "Bari", "Turin", "Milan"]


def test_a_late_return_corrects_the_revenue_of_its_own_day(project):
    orders = {"kind": "upsert", "from": "feed", "key": "id", "date_column": "ordered"}
    feed = {"id": "int", "ordered": "date", "amount": "int"}
    configure(project, {"feed": feed}, {"orders": orders, "revenue": "partitioned"}, last_day=8)
    project.write("models/revenue.sql", "select sum(amount) as total from orders having count(*) > 0")
    deliver(project, "feed", "id,ordered,amount", {1: ["1,2025-05-01,10", "2,2025-05-01,5"], 2: ["3,2025-05-02,7"]})
    run(project)

    deliver(project, "feed", "id,ordered,amount", {8: ["1,2025-05-01,0"]})
    outcome = run(project)

    assert {1, 2} & set(days_published(outcome, "revenue")) == {1}
    assert column(project, "revenue", "total") == [5, 7]

    deliver(project, "feed", "id,ordered,amount", {8: ["3,2025-05-01,7"]})
    run(project)

    assert column(project, "revenue", "total") == [22]


def test_a_lookback_carries_a_correction_as_far_as_its_window(project):
    rolling = {"kind": "partitioned", "lookback": 1, "date_column": "day"}
    configure(project, {"sales": {"qty": "int"}}, {"rolling": rolling})
    window = "sum(qty) over (order by _partition range interval 1 day preceding)"
    project.write("models/rolling.sql", f"select _partition as day, {window} as qty from sales")
    deliver(project, "sales", "qty", {n: [str(n)] for n in range(1, 6)})
    run(project)

    deliver(project, "sales", "qty", {2: ["20"]})

    assert days_published(run(project), "rolling") == [2, 3]
    assert column(project, "rolling", "qty") == [1, 21, 23, 7, 9]


@pytest.mark.parametrize(
    ("file", "code"),
    [
        ("stock.sql", "select greatest(0, sum(qty)) as qty from (from stock union all from moves)"),
        (
            "stock.py",
            "import pandas as pd\ndef model(stock, moves):\n"
            "    return pd.DataFrame({'qty': [max(0, stock.qty.sum() + moves.qty.sum())]})",
        ),
    ],
)
def test_a_running_total_carries_a_correction_forward_until_it_makes_no_difference(project, file, code):
    configure(project, {"moves": {"qty": "int"}}, {"stock": {"kind": "partitioned", "columns": {"qty": "bigint"}}}, 6)
    project.write(f"models/{file}", code)
    deliver(project, "moves", "qty", {1: ["5"], 2: ["1"], 4: ["1"], 5: ["-99"], 6: ["3"]})
    run(project)

    deliver(project, "moves", "qty", {2: ["2"]})

    assert days_published(run(project), "stock") == [2, 4]
    assert column(project, "stock", "qty") == [5, 7, 8, 0, 3]


def test_a_python_model_keeps_exact_values_and_uses_the_pipelines_modules(project):
    columns = {"id": "bigint", "price": "decimal(12,2)", "paid": "timestamptz"}
    configure(project, {"orders": columns}, {"taxed": "partitioned"})
    project.configure(timezone="Europe/Rome")
    project.write("lib/tax.py", "from decimal import Decimal\nRATE = Decimal('1.22')")
    project.write("models/_hours.py", "def hour(times):\n    return times.dt.hour")
    project.write(
        "models/taxed.py",
        """
        from lib.tax import RATE
        from _hours import hour

        def model(orders, date):
            return orders.assign(gross=orders.price * RATE, hour=hour(orders.paid), day=date)
        """,
    )
    deliver(project, "orders", "id,price,paid", {1: ["9007199254740993,1.10,2025-04-30T22:30:00Z", ",2,"], 2: []})

    run(project)

    assert project.query("select id, gross, hour, day, paid::text from taxed order by id") == [
        (9007199254740993, Decimal("1.342"), 0, may(1), "2025-05-01 00:30:00+02"),
        (None, Decimal("2.44"), None, may(1), None),
    ]


def test_a_sum_over_a_python_models_empty_day_keeps_its_type(project):
    configure(project, {"orders": {"price": "decimal(12,2)"}}, {"refunds": "partitioned", "totals": "partitioned"})
    project.write(
        "models/refunds.py", "def model(orders):\n    return orders.assign(loss=-orders.price).query('price < 0')"
    )
    project.write("models/totals.sql", "select coalesce(sum(loss), 0) as loss from refunds")
    deliver(project, "orders", "price", {1: ["5"], 2: ["-1.25"], 3: ["5"]})

    run(project)

    assert column(project, "totals", "loss") == [0, Decimal("1.25"), 0]


ROWS = st.dictionaries(st.integers(1, 3), st.sampled_from(["red", "blue", None]), max_size=3)


@settings(max_examples=3)
@given(loads=st.lists(st.tuples(st.integers(1, 4), ROWS), min_size=4, max_size=5))
def test_any_order_of_loads_and_corrections_gives_the_references_tables(loads):
    keyed = {"from": "feed", "key": "id"}
    models = {"latest": {"kind": "upsert", **keyed}, "history": {"kind": "scd2", "feed": "snapshot", **keyed}}
    with tempfile.TemporaryDirectory() as folder:
        project = Project(Path(folder))
        configure(project, {"feed": {"id": "int", "tier": "text"}}, models)
        for day, tiers in loads:
            deliver(project, "feed", "id,tier", {day: [f"{key},{tier or ''}" for key, tier in tiers.items()]})
            run(project)
        latest = project.query("select id, tier from latest")
        history = project.query("select id, tier, valid_from, valid_to from history")

    feed = [
        (may(day), [Row(*pair, None, None, None, None) for pair in tiers.items()], True)
        for day, tiers in sorted(dict(loads).items())
    ]
    versions = reference.scd2(feed, {"feed": "snapshot", "effective": None, "deleted": None, "order_by": []})
    assert Counter(latest) == Counter(row[:2] for row in reference.upsert(feed, []))
    assert Counter(history) == Counter((*row[:2], start, end or OPEN) for row, start, end in versions)

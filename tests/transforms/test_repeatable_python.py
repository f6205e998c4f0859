"""A Python model's rows follow from its inputs, as a SQL model's do."""

import socket

import pytest

from partita.core.errors import UsageError
from tests.support.project import failed

SETTINGS = """
    name: shop
    start: 2025-05-01
    end: 2025-05-02
    sources:
      orders: {path: "orders/{date}.csv", columns: {amount: integer}}
    models:
      taxed: {kind: partitioned}
"""
IMPORTS = "import datetime, functools, json, pathlib, random, time, uuid, numpy as np, pandas as pd\n"


@pytest.fixture
def shop(project, monkeypatch):
    project.write("pipeline.yaml", SETTINGS)
    for day in (1, 2):
        project.write(f"orders/2025-05-0{day}.csv", f"amount\n{day}\n")
    project.write("rates/tax.csv", "rate\n3\n")
    project.write("rates/tax.json", "3")
    monkeypatch.chdir(project.folder)
    return project


def with_rate(shop, expression, before=""):
    shop.write("models/taxed.py", f"{IMPORTS}{before}\ndef model(orders):\n    return orders.assign(rate={expression})")


@pytest.mark.parametrize(
    ("expression", "call"),
    [
        ("datetime.date.today().year", "datetime.date.today()"),
        ("pd.Timestamp.now('UTC')", "pd.Timestamp.now()"),
        ("pd.to_datetime('today')", "pd.to_datetime()"),
        ("time.time()", "time.time()"),
        ("time.strftime('%Y')", "time.strftime()"),
        ("str(uuid.uuid4())", "uuid.uuid4()"),
        ("random.random()", "random.random()"),
        ("np.random.normal(size=1)", "np.random.normal()"),
        ("np.random.default_rng().random()", "np.random.default_rng()"),
        ("orders.dropna().sample(frac=1).amount", "sample()"),
    ],
)
def test_the_clock_and_chance_are_refused_with_their_line(shop, expression, call):
    with_rate(shop, expression)

    with pytest.raises(UsageError) as raised:
        shop.run()

    assert f"models/taxed.py:4: {call} can give another result on each run" in str(raised.value)


@pytest.mark.parametrize(
    "before",
    [
        "from time import time as clock\ndef f(): return clock()",
        "def f():\n now = time.time()\n print(now)\n age = now - 5\n return age",
        "NOW = time.time()\ndef f(): return NOW",
        "f = time.time",
        "def f():\n now = datetime.datetime.now\n return now().year",
        "def f(clock=time.time): return clock()",
        "f = functools.partial(pd.Timestamp.now, 'UTC')",
        "t = time\nshow = t.strftime\ndef f(): return show('%Y')",
        "from datetime import date as D\ndef f(): return D.today().year",
        "f = {'draw': random.random}['draw']",
    ],
)
def test_the_clock_is_followed_through_imports_and_variables(shop, before):
    with_rate(shop, "f()", before)

    with pytest.raises(UsageError, match="can give another result on each run"):
        shop.run()


def test_no_day_is_built_by_a_model_that_connects_to_a_server(shop):
    with socket.create_server(("127.0.0.1", 0)) as server:
        with_rate(shop, f"socket.create_connection({server.getsockname()}).close() or 3", "import socket")
        errors = failed(shop.run())

    assert len(errors) == 2
    assert all("models/taxed.py:4: the model connects to a server" in error for error in errors.values())


def test_a_product_of_two_sums_does_not_wrap_around(shop):
    with_rate(shop, "orders.amount.sum() * 2**62")

    [(name, error)] = failed(shop.run()).items()

    assert name == "taxed/2025-05-02"
    assert "does not fit" in error


def test_only_what_the_model_uses_of_a_shared_module_counts(shop):
    shop.write("shared.py", "from datetime import date\nYEAR = date.today().year\nRATE = 3\ndef age(): return YEAR")
    with_rate(shop, "shared.RATE", "import shared")
    assert not failed(shop.run())

    with_rate(shop, "years()", "from shared import age as years")

    with pytest.raises(UsageError, match=r"shared\.py:2: date\.today\(\)"):
        shop.run()


@pytest.mark.parametrize(
    ("expression", "before"),
    [
        ("random.Random(1).sample([3, 3], 1)", ""),
        ("np.random.default_rng(1).integers(3, 4)", ""),
        ("orders.sample(1, random_state=1).amount * 0 + 3", ""),
        ("(day := 3)", "if __name__ == '__main__': day = datetime.date.today()"),
        ("3 if time.strftime('%Y', time.gmtime(0)) else 0", ""),
        ("f()", "def f():\n start = time.time()\n took = time.time() - start\n print(f'{took}s')\n return 3"),
        ("int(f(datetime.time(3)))", "def f(time): return time.strftime('%H')"),
        ("3 if time.monotonic() else 3", ""),
        ("f()", "clock = time.time\ndef f():\n start = clock()\n print(clock() - start)\n return 3"),
        ("f(1).integers(3, 4)", "f = np.random.default_rng"),
        ("f(pd.Series({'today': 3}))", "def f(date): return date.today"),
        ("3 if pd.Timestamp('2025-01-01', tz='Asia/Tokyo') else 0", "LABEL = 'rates/tax.csv'"),
        ("pd.read_csv('own.csv').rate", "pd.DataFrame({'rate': [3]}).to_csv('own.csv')"),
    ],
)
def test_what_gives_the_same_each_time_runs(shop, expression, before):
    with_rate(shop, expression, before)

    assert not failed(shop.run())
    assert shop.query("select sum(rate) from taxed") == [(6,)]


@pytest.mark.parametrize(
    ("expression", "before"),
    [
        ("pd.read_csv('rates/tax.csv').rate", ""),
        ("RATE", "RATE = int((pathlib.Path(__file__).resolve().parents[1] / 'rates' / 'tax.json').read_text())"),
        ("rate('tax')", "rate = functools.cache(lambda name: json.load(open(f'rates/{name}.json')))"),
    ],
)
def test_no_day_is_built_from_a_file_that_is_not_a_source(shop, expression, before):
    with_rate(shop, expression, before)

    outcome = shop.run()

    assert [entry["partition"] for entry in outcome["failed"]] == ["2025-05-01", "2025-05-02"]
    assert all("rates/tax." in entry["error"] and "as a source" in entry["error"] for entry in outcome["failed"])

"""Three days of orders, whose customers come back each day and whose visits do not."""

from tests.support.project import failed

DAYS = [f"2025-05-0{day}" for day in (1, 2, 3)]
COLUMNS = {"id": "int", "ts": "timestamp", "day": "date", "customer": "text", "visit": "text", "amount": "int"}
PYTHON = """import numpy as np, pandas as pd
def model(orders, date, start):
    o = orders.sort_values("ts")
    by = o.groupby("{key}")
    return {code}
"""
BY = "over (partition by {key} order by ts)"
TOTAL = "select $date as day, count(*) filter (n = 1) as n from (select {} as n from orders)"
CUT = "window in time order"


def orders_of(place, times=("08:00", "08:10", "12:00", "18:00")):
    """Ann and Bob order every day, and each visit lies within one."""
    day, rows = DAYS[place], zip(times, ("ann", "ann", "bob", f"new{place}"), (5, 20, 10, 1), strict=True)
    return [
        f"{10 * place + at},{day} {time}:00,{day},{name},{name}{day},{amount + place}"
        for at, (time, name, amount) in enumerate(rows)
    ]


def run(project, code, key="customer", lookback=0, rows=orders_of, sources=None, **model):
    settings = {"lookback": lookback, "date_column": "day"} if lookback else {}
    sources = {"orders": {"path": "{date}.csv", "columns": COLUMNS}, **(sources or {})}
    models = {"out": {"kind": "partitioned", **settings, **model}}
    project.configure(start=DAYS[0], end=DAYS[-1], sources=sources, models=models)
    if code.startswith(("select", "with")):
        project.write("models/out.sql", code.format(key=key))
    else:
        project.write("models/out.py", code if "def model" in code else PYTHON.format(key=key, code=code))
    for place, day in enumerate(DAYS):
        project.write(f"{day}.csv", "\n".join([",".join(COLUMNS), *rows(place), ""]))
    return failed(project.run())


def days_with(errors, cause=CUT):
    assert all(cause in each for each in errors.values()), errors
    return [name.removeprefix("out/") for name in errors]

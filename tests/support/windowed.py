"""One model with a `lookback` over a source with a row a day."""

from tests.support.project import failed

DAYS = [f"2025-05-0{day}" for day in (1, 2, 3)]
WEEK = [f"2025-05-0{day}" for day in range(1, 7)]
PYTHON = """import datetime as dt, pandas as pd
def model(sales, date):
    daily = sales.groupby("day").n.sum()
    return pd.DataFrame(dict(day=[date], n={}))
"""


def run(project, code, lookback, every="day", days=DAYS, type_="date", keys=None, columns=None, **more):
    """Each day has a row for the shop in `keys`. `0` is a file with no rows, and a space is no file."""
    source = {"path": "{date}.csv", "every": every, "columns": {"day": type_, "n": "int", "shop": "text"}, **more}
    time = " 00:30:00" * (type_ == "timestamp")
    rates = {"path": "rates.csv", "columns": {"since": "date", "rate": "int"}}
    settings = {"lookback": lookback, "date_column": "day"} if lookback else {}
    models = {"out": {"kind": "partitioned", "every": every, "columns": columns or {}, **settings}}
    end = "2025-05-31" if every == "month" else days[-1]
    project.configure(start=days[0], end=end, sources={"sales": source, "rates": rates}, models=models)
    project.write("rates.csv", "since,rate\n" + "".join(f"{day},2\n" for day in days))
    python = PYTHON.format(code).replace("(sales,", "(sales, out," if columns else "(sales,")
    project.write(*(("models/out.sql", code) if code.startswith("select") else ("models/out.py", python)))
    for place, day in enumerate(days, 1):
        if (shop := keys[place - 1] if keys else "a") != " ":
            project.write(f"{day}.csv", "day,n,shop\n" + f"{day}{time},{place},{shop}\n" * (shop != "0"))
    return failed(project.run())

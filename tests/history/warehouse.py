"""A pipeline with every kind of model, and the same tables worked out from scratch in plain Python."""

import json
from datetime import date, timedelta

from tests.support.project import Project

DAYS = [date(2025, 5, 1) + timedelta(n) for n in range(4)]
OPEN = date(9999, 12, 31)
DATED = {"kind": "partitioned"}
MODELS = {
    "lines": DATED,
    "rolling": DATED | {"lookback": 1, "date_column": "day"},
    "balance": DATED | {"columns": {"amount": "bigint"}},
    "latest": {"kind": "upsert", "from": "lines", "key": "id"},
    "by_day": {"kind": "upsert", "from": "lines", "key": "id", "date_column": "placed"},
    "history": {"kind": "scd2", "from": "lines", "key": "id", "feed": "snapshot", "track": ["amount"]},
    "facts": DATED,
    "doubled": DATED,
}
FIXED_CODE = {
    "rolling.sql": "select $date as day, coalesce(sum(amount), 0) as amount from lines",
    "facts.sql": """
        select (select count(*) from history) as versions, (select coalesce(sum(amount), 0) from latest) as amount
        from (select count(*) from orders)
    """,
    "doubled.py": "def model(by_day):\n    return by_day.assign(amount=by_day.amount * 2)\n",
}
COLUMNS = {
    "orders": "id, amount",
    "rates": "rate",
    "lines": "id, amount",
    "rolling": "amount",
    "balance": "amount",
    "latest": "id, amount",
    "by_day": "id, amount",
    "history": "id, amount, valid_from, valid_to",
    "facts": "versions, amount",
    "doubled": "id, amount",
    "total": "amount",
}
WHOLE = {"rates", "latest", "history", "total"}


class Warehouse(Project):
    def __init__(self, folder):
        super().__init__(folder)
        self.files = {}
        orders = {"path": "orders/{date}.csv", "missing": "skip", "columns": {"id": "int", "amount": "int"}}
        rates = {"path": "rates.csv", "columns": {"rate": "int"}}
        self.configure(start=DAYS[0], end=DAYS[-1], sources={"orders": orders, "rates": rates}, models=MODELS)
        for name, code in FIXED_CODE.items():
            self.write(f"models/{name}", code)
        self.set_rate(1)
        self.set_code(ignored_id=9, fee=0, bonus=0)

    def deliver(self, day, amounts):
        self.files[day] = amounts
        self.write(f"orders/{day}.csv", "id,amount\n" + "".join(f"{id_},{n}\n" for id_, n in amounts.items()))

    def remove(self, day):
        del self.files[day]
        (self.folder / f"orders/{day}.csv").unlink()

    def set_rate(self, rate):
        self.rate = rate
        self.write("rates.csv", f"rate\n{rate}\n")

    def set_code(self, **constants):
        vars(self).update(constants)
        placed = f"date '{DAYS[0]}' + id as placed"
        lines = f"select id, amount * rate as amount, {placed} from orders, rates where id <> {self.ignored_id}"
        balance = f"select coalesce(sum(amount), 0) - {self.fee} as amount"
        self.write("models/lines.sql", lines)
        self.write("models/balance.sql", f"{balance} from (select amount from lines union all from balance)")
        self.write("models/total.sql", f"select sum(amount) + {self.bonus} as amount from rolling")

    def set_suite(self, table, least):
        check = {"type": "expect_column_values_to_be_between", "kwargs": {"column": "amount", "min_value": least}}
        self.write(f"expectations/{table}.json", json.dumps({"expectations": [check]}))

    def from_scratch(self):
        """Each partition's sorted rows, by "table/day" or "table"."""
        tables, balance, latest, versions, lines, rolling = {"rates": [(self.rate,)]}, 0, {}, [], {}, []
        for day, amounts in sorted(self.files.items()):
            today = lines[day] = {id_: n * self.rate for id_, n in amounts.items() if id_ != self.ignored_id}
            balance += sum(today.values()) - self.fee
            rolling.append(sum(today.values()) + sum(lines.get(day - timedelta(1), {}).values()))
            latest |= today
            versions = [(*v[:3], day) if v[3] == OPEN and today.get(v[0]) != v[1] else v for v in versions]
            live = {id_ for id_, _, _, valid_to in versions if valid_to == OPEN}
            versions += [(id_, n, day, OPEN) for id_, n in today.items() if id_ not in live]
            tables |= {
                f"orders/{day}": sorted(amounts.items()),
                f"lines/{day}": sorted(today.items()),
                f"rolling/{day}": [(rolling[-1],)],
                f"balance/{day}": [(balance,)],
                f"facts/{day}": [(len(versions), sum(latest.values()))],
            }
        for id_, n in latest.items():
            placed = DAYS[0] + timedelta(id_)
            tables |= {f"by_day/{placed}": [(id_, n)], f"doubled/{placed}": [(id_, n * 2)]}
        if self.files:
            tables |= {
                "latest": sorted(latest.items()),
                "history": sorted(versions),
                "total": [(sum(rolling) + self.bonus,)],
            }
        return tables

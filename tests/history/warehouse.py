"""A pipeline with every kind of table, whose files and code a history changes."""

import json
import re
from datetime import date, timedelta
from types import SimpleNamespace

import pyarrow.parquet as pq

from partita.workspace.catalog import read_catalog
from tests.support.project import Project

DAYS = [date(2025, 5, 1) + timedelta(n) for n in range(4)]
PARTITIONED = {"kind": "partitioned"}
MODELS = {
    "lines": PARTITIONED,
    "rolling": PARTITIONED | {"lookback": 1, "date_column": "day"},
    "balance": PARTITIONED | {"columns": {"amount": "bigint"}},
    "latest": {"kind": "upsert", "from": "lines", "key": "id"},
    "by_day": {"kind": "upsert", "from": "lines", "key": "id", "date_column": "placed"},
    "history": {"kind": "scd2", "from": "lines", "key": "id", "feed": "snapshot", "track": ["amount"]},
    "facts": PARTITIONED,
    "doubled": PARTITIONED,
}
FIXED_CODE = {
    "facts.sql": """
        select (select count(*) from history) as versions, (select coalesce(sum(amount), 0) from latest) as amount
        from (select count(*) from orders)
    """,
    "doubled.py": "def model(by_day):\n    return by_day.assign(amount=by_day.amount * 2)\n",
}
COLUMNS = {
    "orders": ["id", "amount"],
    "rates": ["rate"],
    "payments": ["id"],
    "lines": ["id", "amount"],
    "rolling": ["amount"],
    "balance": ["amount"],
    "latest": ["id", "amount"],
    "by_day": ["id", "amount"],
    "history": ["id", "amount", "valid_from", "valid_to"],
    "facts": ["versions", "amount"],
    "doubled": ["id", "amount"],
    "total": ["amount"],
}


class Warehouse(Project):
    def __init__(self, folder):
        super().__init__(folder)
        self.files, self.payments, self.id_type = {}, {}, "int"
        self.declare()
        for name, code in FIXED_CODE.items():
            self.write(f"models/{name}", code)
        self.set_rate(1)
        self.set_code(ignored_id=9, fee=0, bonus=0, sum_name="amount")
        for id_, day in enumerate(DAYS[:3]):
            self.date_payment(id_, day)

    def declare(self):
        optional = {"missing": "skip"}
        sources = {
            "orders": {"path": "orders/{date}.csv", "columns": {"id": self.id_type, "amount": "int"}} | optional,
            "rates": {"path": "rates.csv", "columns": {"rate": "int"}},
            "payments": {"path": "paid.csv", "date_column": "day", "columns": {"id": "int", "day": "date"}} | optional,
        }
        self.configure(start=DAYS[0], end=DAYS[-1], sources=sources, models=MODELS)

    def deliver(self, day, amounts):
        self.files[day] = amounts
        self.write(f"orders/{day}.csv", "id,amount\n" + "".join(f"{id_},{n}\n" for id_, n in sorted(amounts.items())))

    def remove(self, day):
        del self.files[day]
        (self.folder / f"orders/{day}.csv").unlink()

    def date_payment(self, id_, day):
        self.payments[id_] = day
        self.write("paid.csv", "id,day\n" + "".join(f"{id_},{day}\n" for id_, day in self.payments.items()))

    def set_rate(self, rate):
        self.rate = rate
        self.write("rates.csv", f"rate\n{rate}\n")

    def set_code(self, **constants):
        vars(self).update(constants)
        placed = f"date '{DAYS[0]}' + id::int as placed"
        lines = f"select id, amount * rate as amount, {placed} from orders, rates where id <> {self.ignored_id}"
        balance = f"select coalesce(sum(amount), 0) - {self.fee} as amount"
        self.write("models/lines.sql", lines)
        self.write("models/rolling.sql", f"select $date as day, coalesce(sum(amount), 0) as {self.sum_name} from lines")
        self.write("models/balance.sql", f"{balance} from (select amount from lines union all from balance)")
        self.write("models/total.sql", f"select sum({self.sum_name}) + {self.bonus} as amount from rolling")

    def set_suite(self, table, least):
        check = {"type": "expect_column_values_to_be_between", "kwargs": {"column": "amount", "min_value": least}}
        self.write(f"expectations/{table}.json", json.dumps({"expectations": [check]}))

    def code(self):
        """The folder's text of each model that a history edits."""
        return {
            name: (self.folder / f"models/{name}.sql").read_text() for name in ("lines", "rolling", "balance", "total")
        }

    def running_code(self):
        """The constants of the code that a run would use, which is not the folder's after a rollback or a publish."""
        with self.open() as workspace:
            sql = {name: table.sql.text for name, table in workspace.pipeline.tables.items() if table.sql}
        constants = SimpleNamespace(
            ignored_id=int(sql["lines"].split()[-1]),
            fee=int(re.search(r"- (\d)", sql["balance"])[1]),
            bonus=int(re.search(r"\+ (\d)", sql["total"])[1]),
        )
        constants.by_table = {name: sql[name] for name in ("lines", "rolling", "balance", "total")}
        return constants

    def published_files(self):
        """Paths by table and day."""
        with self.open() as workspace:
            tables, store = read_catalog(workspace).tables, workspace.context.store
        return {
            (name, each.period and each.period.first_day): store.folder / each.file.key
            for name, builds in tables.items()
            for each in builds
        }

    def published_rows(self, known):
        """Sorted rows by table and day. `known` has those of the files read so far, which never change."""
        found = {table: {} for table in COLUMNS}
        for (table, day), path in self.published_files().items():
            if path not in known:
                rows = pq.ParquetFile(path).read().to_pylist()
                known[path] = sorted(tuple(row.get(name, row.get("sum")) for name in COLUMNS[table]) for row in rows)
            found[table][day] = known[path]
        return found

"""A pipeline with every kind of table, whose files and code a history changes."""

import json
import re
from datetime import UTC, date, timedelta
from types import SimpleNamespace

import duckdb

from partita.core.grain import Grain
from partita.core.period import Period
from partita.storage.relations import scan_file
from partita.workspace.catalog import read_catalog
from tests.support.project import Project

ZONE = "Europe/Rome"
DAYS = [date(2025, 3, 29) + timedelta(n) for n in range(4)]
"""They lie in two weeks and two months, and the clocks go forward on the second."""
HOURS = Period(DAYS[1]).overlapping(Grain.HOUR, ZONE)
MONTHS = [Period.parse("2025-03"), Period.parse("2025-04")]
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
    "charged": PARTITIONED,
}
FIXED_CODE = {
    "facts.sql": """
        select (select count(*) from history) as versions, (select coalesce(sum(amount), 0) from latest) as amount
        from (select count(*) from orders)
    """,
    "charged.sql": "select (select coalesce(sum(amount), 0) from clicks) * price + price as amount from prices",
    "summary.sql": "select coalesce(sum(amount), 0) as amount from lines",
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
    "clicks": ["amount"],
    "prices": ["price"],
    "charged": ["amount"],
    "summary": ["amount"],
}
EDITED = ("lines", "rolling", "balance", "total")


def key_of(period):
    """A day's key is its date, and any other's the period itself."""
    return period.first_day if period and period.grain is Grain.DAY else period


class Warehouse(Project):
    def __init__(self, folder):
        super().__init__(folder)
        self.files, self.payments, self.id_type = {}, {}, "int"
        self.clicks, self.prices, self.every = {}, {}, Grain.MONTH
        self.declare()
        for name, code in FIXED_CODE.items():
            self.write(f"models/{name}", code)
        self.set_rate(1)
        self.click(HOURS[2], 1)
        for month in MONTHS:
            self.set_price(month, 1)
        self.set_code(ignored_id=9, fee=0, bonus=0, sum_name="amount")
        for id_, day in enumerate(DAYS[:3]):
            self.date_payment(id_, day)

    def declare(self):
        optional = {"missing": "skip"}
        sources = {
            "orders": {"path": "orders/{date}.csv", "columns": {"id": self.id_type, "amount": "int"}} | optional,
            "rates": {"path": "rates.csv", "columns": {"rate": "int"}},
            "payments": {"path": "paid.csv", "date_column": "day", "columns": {"id": "int", "day": "date"}} | optional,
            "clicks": {"path": "clicks/{utc:%Y-%m-%dT%H}.csv", "every": "hour", "columns": {"amount": "int"}}
            | {"start": DAYS[1], "end": DAYS[1]}
            | optional,
            "prices": {"path": "prices/{date:%Y-%m}.csv", "every": "month", "columns": {"price": "int"}},
        }
        models = MODELS | {"summary": PARTITIONED | {"every": str(self.every)}}
        self.configure(timezone=ZONE, start=DAYS[0], end=DAYS[-1], sources=sources, models=models)

    def click(self, hour, amount):
        self.clicks[hour] = amount
        self.write(f"clicks/{hour.value.astimezone(UTC):%Y-%m-%dT%H}.csv", f"amount\n{amount}\n")

    def set_price(self, month, price):
        self.prices[month] = price
        self.write(f"prices/{month}.csv", f"price\n{price}\n")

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
        return {name: (self.folder / f"models/{name}.sql").read_text() for name in EDITED}

    def published_files(self):
        with self.open() as workspace:
            return files_in(workspace)

    def published_paths(self):
        with self.open() as workspace:
            builds = [build for each in read_catalog(workspace).tables.values() for build in each]
            return sorted(workspace.context.store.folder / key for build in builds for key in build.file.keys)

    def published_rows(self, known):
        return rows_in(self.published_files(), known)


def running_code(workspace):
    """The constants of the code that a run would use, which is not the folder's after a rollback or a publish."""
    tables = workspace.pipeline.tables
    return SimpleNamespace(
        ignored_id=int(tables["lines"].sql.text.split()[-1]),
        fee=int(re.search(r"- (\d)", tables["balance"].sql.text)[1]),
        bonus=int(re.search(r"\+ (\d)", tables["total"].sql.text)[1]),
        every=tables["summary"].grain,
    )


def files_in(workspace):
    """By table and key, a FROM clause's reader of the rows."""
    tables, store = read_catalog(workspace).tables, workspace.context.store
    return {(name, key_of(each.period)): scan_file(store, each.file) for name in tables for each in tables[name]}


def rows_in(files, known):
    """Sorted rows by table and key. `known` has those of the files read so far, which never change."""
    found = {table: {} for table in COLUMNS}
    for (table, key), reader in files.items():
        if (table, reader) not in known:
            rows = duckdb.sql(f"FROM {reader}").to_arrow_table().to_pylist()
            known[table, reader] = sorted(
                tuple(row.get(name, row.get("sum")) for name in COLUMNS[table]) for row in rows
            )
        found[table][key] = known[table, reader]
    return found

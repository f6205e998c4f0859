"""A small pipeline with one table of each plain kind, over four days of May 2025."""

import json

from partita.engine.executor import LocalExecutor
from tests.support.project import Project

DAYS = ["2025-05-01", "2025-05-02", "2025-05-03", "2025-05-04"]
MAY_1, MAY_2, MAY_3, MAY_4 = DAYS
NOT_NEGATIVE = {"type": "expect_column_values_to_be_between", "kwargs": {"column": "amount", "min_value": 0}}


class Shop(Project):
    """orders and rates -> lines -> daily -> total. Each day has a paid order of 10; May 2 also has a refund of 5."""

    def __init__(self, folder):
        super().__init__(folder)
        self.configure(
            start=MAY_1, end=MAY_4, models={"lines": {"kind": "partitioned"}, "daily": {"kind": "partitioned"}}
        )
        self.declare_orders()
        self.write("rates.csv", "rate\n1\n")
        self.write("models/lines.sql", "select id, amount * rate as amount from orders, rates\n")
        self.write("models/daily.sql", "select $date as day, sum(amount) as revenue from lines\n")
        self.write("models/total.sql", "select sum(revenue) as revenue from daily\n")
        for day in DAYS:
            self.deliver(day, "1,10,paid", *(["2,5,refunded"] if day == MAY_2 else []))

    def declare_orders(self, **keys):
        orders = {"path": "orders/{date}.csv", "columns": {"id": "int", "amount": "int", "status": "text"}}
        self.configure(sources={"orders": orders | keys, "rates": {"path": "rates.csv", "columns": {"rate": "int"}}})

    def add_model(self, name, settings, sql=None):
        self.configure(models={"lines": "partitioned", "daily": "partitioned", name: settings})
        if sql:
            self.write(f"models/{name}.sql", sql)

    def deliver(self, day, *rows):
        return self.write(f"orders/{day}.csv", "\n".join(["id,amount,status", *rows, ""]))

    def remove(self, day):
        (self.folder / f"orders/{day}.csv").unlink()

    def expect(self, table, *checks):
        self.write(f"expectations/{table}.json", json.dumps({"expectations": checks}))

    def fix_refunds(self):
        self.edit("models/lines.sql", "orders, rates", "orders, rates where status <> 'refunded'")

    def revenues(self, as_of=None):
        return [revenue for (revenue,) in self.query("select revenue from daily order by day", as_of)]

    def total(self):
        [(revenue,)] = self.query("select revenue from total")
        return revenue

    def unsettled(self):
        return {name: state for name, state in self.states().items() if state != "current"}


def on(day, *tables):
    return [f"{table}/{day}" for table in tables]


class WatchedSteps(LocalExecutor):
    """Lists what is built anew, and calls `before_gate` with each gated table."""

    def __init__(self, before_gate=lambda table: None):
        self.built, self._before_gate = [], before_gate

    def build(self, jobs):
        self.built += [f"{job.table.name}/{period}" for job in jobs for period in job.periods]
        return super().build(jobs)

    def gate(self, jobs):
        self._before_gate(jobs[0].table.name)
        return super().gate(jobs)


class FailingLoad(LocalExecutor):
    def __init__(self, error):
        self.error = error

    def load(self, job):
        raise self.error

"""A table of sales that is captured day by day."""

from datetime import UTC, datetime, timedelta

from tests.support.project import failed

COLUMNS = {"id": "int", "shop_id": "int", "amount": "int", "sold": "timestamp"}
REVENUE = "select sum(amount) as n from sales"
CORRECTION = "update sales set amount = 1 where amount = 10"
UPDATE = "update sales set sold = '2025-05-02 10:00:00', amount = 1 where amount = 10"


class Sales:
    """Starts with three rows whose sum is 70, which one run has read."""

    def __init__(self, project, database, ids=(1, 2, 3), models=None, reader=REVENUE, **keys):
        self.project, self.database, self.models = project, database, models or {}
        if reader:
            project.write("models/revenue.sql", reader)
            self.models |= {"revenue": "full"}
        self.source = {"database": database.url, "query": "select * from sales", "columns": COLUMNS}
        self.declare(**{"capture": "changes", "cursor": "sold"} | keys)
        database.run("create table sales (id int, shop_id int, amount int, sold timestamp)")
        for id_, shop, amount, hour in zip(ids, (1, 2, 1), (10, 20, 40), (10, 10, 15), strict=True):
            database.run(f"insert into sales values ({id_}, {shop}, {amount}, '2025-05-01 {hour}:00:00')")
        project.now = datetime(2025, 5, 1, 6, tzinfo=UTC)
        assert self.total() == 70

    def declare(self, **keys):
        self.source |= keys
        sources = {"sales": self.source}
        self.project.configure(start="2025-05-01", timezone="Europe/Rome", sources=sources, models=self.models)

    def total(self, script="select 1"):
        self.database.run(script)
        self.project.now += timedelta(1)
        outcome = self.project.run()
        assert not outcome["failed"]
        self.warnings = " ".join(outcome["warnings"])
        return self.project.query("select sum(amount) from sales")[0][0]

    def refusal(self, script="select 1"):
        before = self.project.query("select sum(amount) from sales")
        self.database.run(script)
        self.project.now += timedelta(1)
        [error] = failed(self.project.run()).values()
        assert self.project.query("select sum(amount) from sales") == before
        return error

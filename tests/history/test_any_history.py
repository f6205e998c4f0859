"""Rule 5: whatever happened before, what is `current` equals a build from scratch.

HISTORY_EXAMPLES sets how many histories are tried."""

import os
import tempfile
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

import duckdb
from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from partita.engine.collecting import collect
from partita.errors import PartitaError
from tests.history.warehouse import COLUMNS, DAYS, WHOLE, Warehouse

days = st.sampled_from(DAYS)
# Id 4 is placed on the day after the pipeline's end. A negative amount fails a suite, if there is one.
amounts = st.dictionaries(st.integers(0, 4), st.sampled_from([1, 2, 3, 5, 8, -1]), min_size=1, max_size=3)
selections = st.sampled_from([(), (), (), ("orders",), ("+lines",), ("lines+",), ("+facts",)])


class AnyHistory(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.scratch = tempfile.TemporaryDirectory()
        self.warehouse = Warehouse(Path(self.scratch.name))
        self.publishers = []

    def remember(self, outcome):
        assert all(entry["stage"] == "gate" for entry in outcome["failed"]), outcome["failed"]
        if outcome["published"]:
            self.publishers.append(outcome["run_id"])

    @initialize(files=st.dictionaries(days, amounts, min_size=2))
    def first_load(self, files):
        for day, rows in files.items():
            self.warehouse.deliver(day, rows)
        self.remember(self.warehouse.run())

    @rule(day=days, rows=amounts, then_run=st.booleans())
    def deliver_or_correct(self, day, rows, then_run):
        self.warehouse.deliver(day, rows)
        if then_run:
            self.remember(self.warehouse.run())

    @rule(day=days, accepted=st.booleans())
    def remove(self, day, accepted):
        if day in self.warehouse.files:
            self.warehouse.remove(day)
        if accepted:
            self.accept_losses()

    @rule(rate=st.integers(1, 3))
    def change_the_lookup(self, rate):
        self.warehouse.set_rate(rate)

    @rule(constant=st.sampled_from(["ignored_id", "fee", "bonus"]), value=st.integers(0, 2))
    def edit_a_model(self, constant, value):
        self.warehouse.set_code(**{constant: value})

    @rule(table=st.sampled_from(["orders", "lines"]), least=st.sampled_from([0, -9]))
    def edit_a_suite(self, table, least):
        self.warehouse.set_suite(table, least)

    @rule(select=selections, atomic=st.booleans())
    def run(self, select, atomic):
        self.remember(self.warehouse.run(select=select, atomic=atomic))

    @rule(one=days, other=days, select=selections)
    def backfill(self, one, other, select):
        self.remember(self.warehouse.backfill(min(one, other), max(one, other), select=select))

    @rule(day=st.none() | days, select=selections, mode=st.sampled_from(["atomic", "dry_run", "full_refresh"]))
    def reprocess(self, day, select, mode):
        self.remember(self.warehouse.reprocess(day=day, select=select, **({"atomic": False} | {mode: True})))

    @precondition(lambda self: self.publishers)
    @rule(back=st.integers(1, 3), force=st.booleans())
    def roll_back(self, back, force):
        before = self.warehouse.status()
        try:
            outcome = self.warehouse.rollback(self.publishers[-back:][0], force=force)
        except PartitaError:
            assert self.warehouse.status() == before
        else:
            self.remember(outcome)

    @rule()
    def collect_garbage(self):
        collect(self.warehouse.folder, keep_days=0)

    def accept_losses(self):
        for row in self.warehouse.status().values():
            if "vanished" in row.get("detail", ""):
                self.warehouse.accept("orders", row["partition"])

    def is_lost(self, row):
        return row["rows"] is not None and not (self.warehouse.folder / f"orders/{row['partition']}.csv").exists()

    def published_rows(self):
        """As a reader of the target sees them."""
        found = defaultdict(list)
        with duckdb.connect(self.warehouse.folder / "warehouse.duckdb", read_only=True) as db:
            for table, columns in COLUMNS.items():
                name = f"'{table}'" if table in WHOLE else f"'{table}/' || _partition"
                with suppress(duckdb.CatalogException):
                    for partition, *row in db.sql(f"select {name}, {columns} from {table} order by all").fetchall():
                        found[partition].append(tuple(row))
        return found

    @invariant()
    def what_is_published_is_whole_and_what_is_current_is_right(self):
        status, found = self.warehouse.status(), self.published_rows()
        assert {name: len(rows) for name, rows in found.items()} == {
            n: r["rows"] for n, r in status.items() if r["rows"]
        }
        # A table is rightly current while it agrees with inputs that are held back, or that it does without.
        lost = any(row["table"] == "orders" and self.is_lost(row) for row in status.values())
        if not lost and {row["state"] for row in status.values()} <= {"current", "skipped", "stale", "unchecked"}:
            expected = self.warehouse.from_scratch()
            # A dated upsert cannot know which day a pending correction will reach.
            pending = status["latest"]["state"] == "stale"
            for name, row in status.items():
                if row["state"] == "current" and not (pending and row["table"] in ("by_day", "doubled")):
                    assert found[name] == expected.get(name, []), name

    def teardown(self):
        with self.scratch:
            self.settle()
            assert set(self.warehouse.states().values()) <= {"current", "skipped"}
            assert self.published_rows() == {name: rows for name, rows in self.warehouse.from_scratch().items() if rows}

    def settle(self):
        warehouse = self.warehouse
        for day, rows in list(warehouse.files.items()):
            warehouse.deliver(day, {id_: abs(amount) for id_, amount in rows.items()})
        self.accept_losses()
        warehouse.run()
        assert warehouse.reprocess(select=tuple(COLUMNS))["failed"] == []


TestAnyHistory = AnyHistory.TestCase
# Shrinking would take many minutes, and a history of 12 steps can be read as it is.
TestAnyHistory.settings = settings(
    max_examples=int(os.environ.get("HISTORY_EXAMPLES", 10)), stateful_step_count=12, phases=[Phase.generate]
)

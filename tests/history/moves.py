"""Random things that happen to a warehouse, and what must hold after each."""

import random
import re
from collections import Counter
from contextlib import suppress
from functools import partial

import duckdb

from partita.core.errors import PartitaError, UsageError
from partita.core.grain import Grain
from partita.core.request import Command
from partita.inspect.status import status_rows
from partita.inspect.status_cache import read_status
from partita.maintenance.gc import collect
from partita.workspace.state import read_state
from tests.history import oracle
from tests.history.warehouse import (
    COLUMNS,
    DAYS,
    EDITED,
    HOURS,
    MONTHS,
    Warehouse,
    files_in,
    key_of,
    rows_in,
    running_code,
)
from tests.support.project import as_period, published

SELECTIONS = [(), (), (), (), ("orders",), ("+lines",), ("lines+",), ("+facts",)]
# The only reasons, besides a check, for which a partition may fail here.
REFUSALS = ("was rejected by the rollback", "would be read as NULL", "would count twice", "have moved", "been altered")
REFUSALS += ("Binder Error", "closed and damaged", "replace all that is published")
EDITS = {"ignored_id": [0, 1, 9], "fee": [0, 1, 2], "bonus": [0, 1, 2], "sum_name": ["amount", "sum"]}


def with_edited_rates(command, **options):
    """A selection that parts the rates from their edited code is refused, so this takes the advice."""
    try:
        return command(**options)
    except UsageError as error:
        if "Add `--select rates+`" not in str(error):
            raise
        return command(**options | {"select": (*options["select"], "rates+")})


class History:
    def __init__(self, folder, seed):
        self.random, self.warehouse = random.Random(seed), Warehouse(folder)
        self.known, self.tables, self.rows, self.runs = {}, {}, [], []
        self.code_of = {}
        """By table and version."""
        self.rejected_code, self.rejected_files = set(), {}
        self.is_damaged = False
        self.code = self.closed = self.reviewed = None
        """The last closed day, and the rows that the branch showed where it differed from main."""
        *earlier, newest = sorted(self.random.sample(DAYS, self.random.randint(2, 4)))
        # A day that is added to the keyed tables leaves them in segments.
        for days in earlier, [newest]:
            for day in days:
                self.warehouse.deliver(day, self.amounts())
            self.execute(Command.RUN)

    def pick(self, *choices):
        return self.random.choice(choices)

    def amounts(self):
        """Id 4 is placed on the day after the pipeline's end. A negative amount fails a suite, if there is one."""
        return {id_: self.pick(1, 2, 3, 5, 8, -1) for id_ in self.random.sample(range(5), self.random.randint(1, 3))}

    def play(self):
        for _ in range(self.random.randint(4, 12)):
            self.move()

    def move(self):
        edits = [self.deliver, self.deliver, self.remove, self.set_rate, self.edit_model, self.edit_model]
        edits += [self.edit_suite, self.edit_source, self.redate, self.damage, self.skip]
        edits += [self.click, self.set_price, self.change_grain]
        commands = [self.run, self.run, self.backfill, self.reprocess, self.reprocess, self.roll_back, self.roll_back]
        commands += [self.retry, self.collect_garbage, self.publish_and_regret, self.publish_and_regret]
        commands += [self.build_branch, self.publish, self.review_and_publish, self.review_and_publish, self.close]
        move = self.pick(*edits, *commands)
        print(move.__name__)
        move()
        if move in edits or move == self.close:
            with self.warehouse.open() as workspace:
                assert read_status(workspace) == status_rows(read_state(workspace))
        if move in edits and self.pick(True, False):
            self.run()

    def deliver(self):
        self.warehouse.deliver(self.pick(*DAYS), self.amounts())

    def remove(self):
        if (day := self.pick(*DAYS)) in self.warehouse.files:
            self.warehouse.remove(day)
        if self.pick(True, False):
            self.accept_losses()

    def set_rate(self):
        self.warehouse.set_rate(self.pick(1, 2, 3))

    def click(self):
        self.warehouse.click(self.pick(*HOURS[:3], HOURS[-1]), self.pick(1, 2, 3))

    def set_price(self):
        self.warehouse.set_price(self.pick(*MONTHS), self.pick(1, 2, 3))

    def change_grain(self):
        self.warehouse.every = Grain.WEEK if self.warehouse.every is Grain.MONTH else Grain.MONTH
        self.warehouse.declare()

    def edit_model(self):
        constant = self.pick(*EDITS)
        others = [value for value in EDITS[constant] if value != getattr(self.warehouse, constant)]
        self.warehouse.set_code(**{constant: self.pick(*others)})

    def edit_source(self):
        self.warehouse.id_type = "bigint" if self.warehouse.id_type == "int" else "int"
        self.warehouse.declare()

    def edit_suite(self):
        self.warehouse.set_suite(self.pick("orders", "lines"), self.pick(0, -9))

    def redate(self):
        self.warehouse.date_payment(self.pick(*self.warehouse.payments), self.pick(*DAYS))

    def damage(self):
        if files := self.warehouse.published_paths():
            self.pick(*files).write_bytes(self.pick(*files).read_bytes()[:-1])
            self.is_damaged = True

    def skip(self):
        if failing := [row for row in self.rows if row["state"] == "failed" and row["table"] == "orders"]:
            with suppress(PartitaError):
                self.warehouse.skip("orders", self.pick(*failing)["partition"])

    def run(self):
        self.execute(Command.RUN, select=self.pick(*SELECTIONS), atomic=self.pick(False, False, True))

    def backfill(self):
        start, end = sorted([self.pick(*DAYS), self.pick(*DAYS)])
        self.execute(Command.BACKFILL, start=start, end=end, select=self.pick(*SELECTIONS))

    def reprocess(self):
        mode = {self.pick("atomic", "dry_run", "full_refresh"): True}
        self.execute(
            Command.REPROCESS,
            day=self.pick(None, None, None, *DAYS[:2], "2025-03"),
            select=self.pick(*SELECTIONS),
            **mode,
        )

    def retry(self):
        run_id, command, options = self.pick(*self.runs[-2:])
        before = self.tables
        self.execute(command, run_id=run_id, **options)
        assert command is not Command.ROLLBACK or self.tables["orders"] == before["orders"]

    def publish_and_regret(self):
        """The story in which most faults have been: something bad goes out, is rolled back, and life goes on."""
        self.pick(self.deliver, self.deliver, self.edit_model, self.edit_model, self.change_grain)()
        self.execute(Command.RUN)
        self.execute(Command.REPROCESS)
        self.roll_back(back=1)
        self.pick(self.deliver, self.edit_source)()
        self.execute(Command.RUN)

    def roll_back(self, back=None):
        run_id, command, _ = self.runs[-(back or self.pick(1, 2, 3)) :][0]
        before, versions = self.tables, self.versions()
        try:
            self.execute(Command.ROLLBACK, undo_run_id=run_id, force=self.pick(True, False))
        except PartitaError:
            assert self.warehouse.published_rows(self.known) == before
            return
        if command is not Command.ROLLBACK:
            kept = self.versions()
            gone = {each for each in versions - kept if any(table == each[0] for table, _ in kept)}
            self.rejected_code |= {(table, self.code_of[table, label]) for table, label in gone}
            undone = {day: rows for day, rows in before["orders"].items() if rows != self.tables["orders"].get(day)}
            self.rejected_files |= undone

    def build_branch(self):
        branch, main = self.warehouse.on("fix"), self.warehouse.published_files()
        select = self.pick((), (), ("lines+",))
        print("  branch", select)
        try:
            outcome = with_edited_rates(branch.reprocess, select=select)
        except UsageError as error:
            assert "nothing to branch from" in str(error)
            return
        self.check_failures(outcome)
        assert self.warehouse.published_files() == main
        shown = branch.published_rows(self.known)
        changed = {(entry["table"], key_of(as_period(entry["partition"]))) for entry in outcome["diff"]}
        differing = {(table, day) for table in shown for day in {*shown[table], *self.tables[table]}}
        assert changed >= {
            (table, day) for table, day in differing if shown[table].get(day) != self.tables[table].get(day)
        }
        self.reviewed = {(table, day): shown[table].get(day) for table, day in changed}
        self.reviewed_at = len(self.runs)

    def publish(self):
        restate, before, reviewed = self.pick(True, False), self.tables, self.reviewed
        try:
            outcome = self.execute(Command.PUBLISH, branch="fix", restate_closed=restate, reason="audit" * restate)
        except PartitaError:
            outcome = None
        # A target is loaded after the transaction.
        if outcome is None or any(entry["stage"] != "load" for entry in outcome["failed"]):
            assert self.warehouse.published_rows(self.known) == before
            return
        self.reviewed = None
        # An unpartitioned table follows the days that main has gained.
        has_moved = self.reviewed_at != len(self.runs) - bool(outcome["published"])
        for (table, day), rows in reviewed.items():
            assert self.tables[table].get(day) == rows or (day is None and has_moved), (table, day)

    def review_and_publish(self):
        self.pick(self.edit_model, self.edit_model, self.change_grain)()
        self.build_branch()
        if self.pick(True, False):
            self.deliver()
            self.execute(Command.RUN, is_unattended=True)
        self.publish()

    def close(self):
        day = self.pick(*DAYS[:3])
        with suppress(PartitaError):
            if self.closed and self.pick(True, False):
                self.warehouse.reopen(DAYS[0])
                self.closed = None
            else:
                self.warehouse.close(day)
                self.closed = max(day, self.closed or day)

    def collect_garbage(self):
        collect(self.warehouse.location, keep_days=self.pick(0, 0, 1))

    def accept_losses(self):
        for row in self.warehouse.status().values():
            if "vanished" in row.get("detail", ""):
                self.warehouse.accept(row["table"], row["partition"])

    def versions(self):
        """The versions of the edited models that stand behind published rows."""
        rows = [row for row in self.rows if row["table"] in EDITED and row["version"]]
        return {(row["table"], row["verified_by"] or row["version"]) for row in rows}

    def execute(self, command, run_id=None, **options):
        print(" ", command, run_id or "", options)
        outcome = with_edited_rates(partial(self.warehouse.execute, command, run_id=run_id), **options)
        self.check_failures(outcome)
        if outcome["published"] and not run_id:
            self.runs.append((outcome["run_id"], command, options))
        before, versions = self.tables, self.versions()
        with self.warehouse.open() as workspace:
            self.tables, self.rows = rows_in(files_in(workspace), self.known), status_rows(read_state(workspace))
            assert read_status(workspace) == self.rows
            self.code = running_code(workspace)
            for table, label in self.versions() - self.code_of.keys():
                self.code_of[table, label] = workspace.registry.definitions(table)[label].code
        if not options.get("restate_closed"):
            self.check_closed_rows_have_not_moved(before)
        overrides = (
            command in (Command.BACKFILL, Command.ROLLBACK, Command.PUBLISH)
            or options.get("select")
            or options.get("day")
        )
        if overrides and not run_id:
            self.rejected_code, self.rejected_files = set(), {}
        assert len({key.grain for key in self.tables["summary"]}) <= 1
        self.check_nothing_rejected_is_back(before, self.versions() - versions)
        self.check_each_table_against_its_inputs([] if command is Command.ROLLBACK else published(outcome))
        if command is not Command.ROLLBACK:
            self.check_no_payment_is_doubled(before)
        return outcome

    def check_failures(self, outcome):
        for entry in outcome["failed"]:
            assert entry["stage"] in ("gate", "review") or any(text in entry["error"] for text in REFUSALS), entry

    def check_closed_rows_have_not_moved(self, before):
        def closed(tables):
            keys = ((name, key) for name in tables for key in tables[name] if key)
            return {(name, key): tables[name][key] for name, key in keys if as_period(key).last_day <= self.closed}

        assert self.closed is None or closed(self.tables) == closed(before)

    def check_nothing_rejected_is_back(self, before, new_versions):
        code = self.warehouse.code()
        self.rejected_code = {(table, rejected) for table, rejected in self.rejected_code if code[table] == rejected}
        assert not self.rejected_code & {(table, self.code_of[table, label]) for table, label in new_versions}
        for day, rows in list(self.rejected_files.items()):
            if sorted(self.warehouse.files.get(day, {}).items()) != rows:
                del self.rejected_files[day]
            else:
                assert self.tables["orders"].get(day) == before["orders"].get(day), day

    def check_each_table_against_its_inputs(self, published):
        """In any state of the others: what is called current follows from the published rows that it reads."""
        states = {(row["table"], key_of(as_period(row["partition"]))): row for row in self.rows}
        expected = oracle.sources(self.warehouse)
        expected |= {name: oracle.model(name, self.tables, self.code) for name in oracle.MODELS}
        # A day that reads a keyed table, or its own past, answers to that and not to the feed behind it.
        is_settled = all(states[name, None]["state"] == "current" for name in ("latest", "history"))
        is_settled &= all(
            row["state"] in ("current", "skipped", "closed") for row in self.rows if row["table"] == "lines"
        )
        is_settled &= self.closed is None or not any(row["reason"] for row in self.rows if row["table"] == "balance")
        is_held = any(row["state"] == "held" for row in self.rows if row["table"] == "balance")
        # The row of a partitioned upsert as a whole shows only while that has failed.
        states.pop(("by_day", None), None)
        for (table, day), row in states.items():
            assert row["rows"] == (len(self.tables[table][day]) if day in self.tables[table] else None)
            is_direct = table not in ("by_day", "facts", "balance") or is_settled
            # What follows a held day builds on the rows that the rollback restored.
            is_direct &= not (table == "balance" and is_held)
            if row["state"] == "current" and is_direct and "vanished" not in row.get("detail", ""):
                assert self.tables[table][day] == expected[table].get(day, []), (table, day)
        # Built just now, an unpartitioned table is right for its inputs though they are stale.
        if "total" in published and states["total", None]["version"]:
            bonus = int(re.search(r"\+ (\d)", self.code_of["total", states["total", None]["version"]])[1])
            assert self.tables["total"][None][0][0] - bonus == expected["total"][None][0][0] - self.code.bonus

    def check_no_payment_is_doubled(self, before):
        def doubled(tables):
            counts = Counter(row for rows in tables.get("payments", {}).values() for row in rows)
            return {row for row, count in counts.items() if count > 1}

        assert doubled(self.tables) <= doubled(before)

    def settle(self):
        warehouse = self.warehouse
        if self.closed:
            warehouse.reopen(DAYS[0])
        for day, rows in list(warehouse.files.items()):
            warehouse.deliver(day, {id_: 10 + abs(amount) for id_, amount in rows.items()})
        self.accept_losses()
        warehouse.backfill(DAYS[0], DAYS[-1])
        outcome = warehouse.reprocess(select=tuple(COLUMNS), full_refresh=self.is_damaged, atomic=False)
        assert outcome["failed"] == [], outcome["failed"]
        assert set(warehouse.states().values()) <= {"current", "skipped"}, warehouse.states()
        expected = oracle.from_scratch(warehouse)
        with duckdb.connect(warehouse.folder / "warehouse.duckdb", read_only=True) as db:
            for table, columns in COLUMNS.items():
                fields = warehouse.sum_name if table == "rolling" else ", ".join(columns)
                day = "null" if table in ("rates", "latest", "history", "total") else "_partition"
                day = "epoch(_partition)" if table == "clicks" else day
                labels = {key: key and (as_period(key).instant or as_period(key).first_day) for key in expected[table]}
                rows = [(labels[key], *row) for key, some in expected[table].items() for row in some]
                if rows or expected[table]:
                    assert sorted(db.sql(f"select {day}, {fields} from {table}").fetchall()) == sorted(rows), table
                else:
                    assert not warehouse.published_rows(self.known)[table]

"""A pipeline folder under test, driven through the engine with plain steps: real parts, no Prefect."""

import copy
import shutil
import textwrap
import uuid
from datetime import UTC, date, datetime
from pathlib import Path

import yaml

from partita.core.location import Location
from partita.core.period import Period
from partita.core.period_keys import check_key
from partita.core.request import Command, Request
from partita.engine.executor import LocalExecutor
from partita.engine.run import execute
from partita.inspect.query import open_published
from partita.inspect.status import status_rows
from partita.maintenance.close import close, reopen
from partita.maintenance.overrides import Asked, decide
from partita.workspace.state import read_state
from partita.workspace.workspace import open_workspace

ROOT = Path(__file__).parents[2]


def as_day(day):
    return date.fromisoformat(day) if isinstance(day, str) else day


def as_period(key):
    return Period.parse(str(key)) if key else None


def day_of(period):
    return period and period.first_day


class Project:
    def __init__(self, folder):
        self.folder = folder
        self.now = self.branch = None
        self.captures_before = {}
        folder.mkdir(parents=True, exist_ok=True)

    @property
    def location(self):
        return Location(self.folder, branch=self.branch)

    def copy_example(self, name):
        leftovers = shutil.ignore_patterns(".partita", "*.duckdb")
        shutil.copytree(ROOT / "examples" / name, self.folder, ignore=leftovers, dirs_exist_ok=True)
        return self

    def write(self, name, text):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text).lstrip("\n"))
        return path

    def edit(self, name, old, new):
        path = self.folder / name
        assert old in path.read_text()
        path.write_text(path.read_text().replace(old, new))

    def configure(self, **keys):
        """Set top-level keys of pipeline.yaml."""
        path = self.folder / "pipeline.yaml"
        settings = yaml.safe_load(path.read_text()) if path.exists() else {"name": "test"}
        path.write_text(yaml.safe_dump(settings | keys, sort_keys=False))

    def request(self, command, **options):
        days = {name: check_key(options[name]) for name in ("day", "start", "end") if options.get(name)}
        return Request(command, self.now or datetime.now(UTC), **(options | days))

    def execute(self, command, steps=None, run_id=None, observer=None, **options):
        request = self.request(command, **options)
        return execute(self.location, request, steps or LocalExecutor(), run_id or str(uuid.uuid4()), observer)

    def run(self, day=None, **options):
        return self.execute(Command.RUN, day=day, **options)

    def backfill(self, start, end, **options):
        return self.execute(Command.BACKFILL, start=start, end=end, **options)

    def reprocess(self, atomic=True, **options):
        return self.execute(Command.REPROCESS, atomic=atomic, **options)

    def rollback(self, run_id=None, **options):
        return self.execute(Command.ROLLBACK, undo_run_id=run_id, last=run_id is None, **options)

    def on(self, branch):
        """The same folder, working on a branch."""
        other = copy.copy(self)
        other.branch = branch
        return other

    def publish(self, branch, **options):
        return self.execute(Command.PUBLISH, branch=branch, **options)

    def close(self, through, **options):
        return close(self.location, through, "books closed", now=self.now, **options)

    def reopen(self, first_day, **options):
        return reopen(self.location, first_day, "an audit", now=self.now, **options)

    def open(self):
        return open_workspace(self.location, self.now)

    def accept(self, table, day=None):
        return decide("accept", self.location, Asked(table, day and str(day)), "reviewed", self.now).message

    def skip(self, table, day):
        return decide("skip", self.location, Asked(table, day and str(day)), "given up", self.now).message

    def status(self):
        """The rows of `status --json`, by "table/day" or "table"."""
        with self.open() as workspace:
            return {name_of(row): row for row in status_rows(read_state(workspace))}

    def states(self):
        """Each partition's state, with its reason if stale: "current", "stale:code"."""
        return {
            name: f"stale:{row['reason']}" if row["state"] == "stale" else row["state"]
            for name, row in self.status().items()
        }

    def query(self, sql, as_of=None, blocked=False):
        with self.open() as workspace, open_published(workspace, sql, as_of, blocked) as relation:
            return relation.fetchall()


def name_of(entry):
    return f"{entry['table']}/{entry['partition']}" if entry["partition"] else entry["table"]


def published(outcome):
    return sorted(name_of(entry) for entry in outcome["published"])


def failed(outcome):
    """Errors by "table/day"."""
    return {name_of(entry): entry["error"] for entry in outcome["failed"]}

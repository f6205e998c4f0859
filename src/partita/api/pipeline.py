"""`Pipeline`: a method for each command. Each imports what it needs, so that none pays for another's libraries."""

import json
import os
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from partita.api import results
from partita.api.arguments import (
    Names,
    make_request,
    optional_key,
    parse_partition,
    parse_rows,
    parse_states,
)
from partita.api.results import unless_failed
from partita.api.starting import AnyPath, start_pipeline
from partita.core.diff import NamedDiff, without_samples
from partita.core.errors import PartitaError, UsageError
from partita.core.location import BRANCH_VARIABLE, REGISTRY_VARIABLE, STORE_VARIABLE, Location
from partita.core.observer import Observer
from partita.core.outcome import Cleanup, ClosureResult, Outcome, QualityReport
from partita.core.partition import describe_problem
from partita.core.period_keys import Key, check_key
from partita.core.redaction import redact, remember
from partita.core.request import Command, Request, parse_select
from partita.core.secret_blocks import blocks
from partita.flows.service.served_blocks import read_block_beside_serve

if TYPE_CHECKING:
    import duckdb
    import pyarrow

    from partita.inspect.explain import Explanation
    from partita.registry.history import History
    from partita.workspace.workspace import Workspace


class Pipeline:
    """A pipeline's folder and its state. It holds nothing open, and each call reads the folder anew.

    A method returns what its command prints with `--json`. Where the command would exit with an error, the method
    raises `PartitaError`, whose `result` is that same value, or None if the request was refused.

    Args:
        folder: The folder that holds pipeline.yaml.
        registry: A database URL, in place of PARTITA_REGISTRY_URL.
        store: A folder or an s3:// prefix, in place of PARTITA_STORE.
        branch: The branch to work on, in place of PARTITA_BRANCH. `reprocess` creates it.
        observer: Is told of progress, and of waiting for another writer.
    """

    def __init__(
        self,
        folder: str | os.PathLike[str] = ".",
        registry: str | None = None,
        store: str | os.PathLike[str] | None = None,
        *,
        branch: str | None = None,
        observer: Observer | None = None,
    ) -> None:
        self._given_folder = _path(folder)
        branch = os.environ.get(BRANCH_VARIABLE) or None if branch is None else branch
        store = None if store is None else os.fspath(store)
        self._location = Location(self._given_folder.absolute(), registry, store, branch)
        self._observer = observer or Observer()
        remember({"database": registry})
        blocks.read = read_block_beside_serve

    def __repr__(self) -> str:
        return f"Pipeline({str(self.folder)!r})"

    @property
    def folder(self) -> Path:
        return self._location.folder

    @property
    def timezone(self) -> str:
        """The zone in which the pipeline's days are cut."""
        from partita.pipeline.loader import read_settings

        return read_settings(self.folder).timezone

    def init(
        self, from_: AnyPath | None = None, *, dbt: AnyPath | None = None, dbt_executable: str = "dbt"
    ) -> results.InitResult:
        """Write a small pipeline, or one for the data in `from_` or the project in `dbt`. It overwrites nothing."""
        folder = self._given_folder if self._given_folder.absolute() == self.folder else self.folder
        return start_pipeline(folder, from_, dbt, dbt_executable, self._observer)

    def run(self, date: Key | None = None, *, select: Names | None = None, atomic: bool = False) -> Outcome:
        """Build what is missing or corrected. With `date`, read that period's sources again and make it current."""
        return self._launch(make_request(Command.RUN, date, None, None, select, atomic=atomic))

    def backfill(self, start: Key, end: Key, *, select: Names | None = None, atomic: bool = False) -> Outcome:
        """Read the sources of a range of periods again, and make those current. `end` is included."""
        return self._launch(make_request(Command.BACKFILL, None, start, end, select, atomic=atomic))

    def reprocess(
        self,
        *,
        dry_run: bool = False,
        date: Key | None = None,
        start: Key | None = None,
        end: Key | None = None,
        dates_from: str | None = None,
        select: Names | None = None,
        full_refresh: bool = False,
        atomic: bool = True,
        rows: int = 0,
    ) -> Outcome:
        """Rebuild what is stale with today's code. The result's `tables` say what changes, with `rows` samples each."""
        if dates_from is not None and not dates_from.strip():
            raise UsageError("the query is empty", "Give a SELECT of days, or leave the option out.", "--dates-from")
        more = {"dry_run": dry_run, "dates_from": dates_from, "full_refresh": full_refresh, "atomic": atomic}
        return self._launch(
            make_request(Command.REPROCESS, date, start, end, select, sample_rows=parse_rows(rows), **more)
        )

    def publish(self, branch: str, *, restate_closed: bool = False, reason: str | None = None) -> Outcome:
        """Make a branch's tables and code main's, in one transaction. `restate_closed` needs a `reason`."""
        request = Request(Command.PUBLISH, branch=branch, restate_closed=restate_closed, reason=reason)
        return self._launch(request, self._main)

    def branches(self) -> results.BranchesResult:
        """`partita branch list`."""
        from partita.maintenance.branches import list_branches

        return {"branches": list_branches(self._main)}

    def drop_branch(self, name: str) -> results.DropResult:
        """`partita branch drop`."""
        from partita.maintenance.branches import drop_branch

        drop_branch(self._main, name, self._observer)
        return {"dropped": name}

    def close(self, through: Key, *, reason: str, select: Names | None = None) -> ClosureResult:
        """Freeze every partition that ends by the end of this day, or other period."""
        from partita.maintenance.close import close

        key = check_key(through, "--through")
        return redact(close(self._location, key, reason, parse_select(select), observer=self._observer))

    def reopen(self, first_day: Key, *, reason: str, select: Names | None = None) -> ClosureResult:
        """Lift the close from this day, or other period, on."""
        from partita.maintenance.close import reopen

        key = check_key(first_day, "--from")
        return redact(reopen(self._location, key, reason, parse_select(select), observer=self._observer))

    def rollback(self, run_id: str | None = None, *, last: bool = False, force: bool = False) -> Outcome:
        """Undo what a run published. `force` also discards later runs' changes to the same days."""
        return self._launch(Request(Command.ROLLBACK, undo_run_id=run_id, last=last, force=force))

    def check(
        self, date: Key | None = None, *, start: Key | None = None, end: Key | None = None, select: Names | None = None
    ) -> QualityReport:
        """Validate published data with today's suites. Nothing is rebuilt."""
        from partita.engine.run import check

        report = check(self._location, make_request(Command.CHECK, date, start, end, select), self._observer)
        return unless_failed(report, [describe_problem(entry, entry["error"]) for entry in report["failed"]])

    def test(self, *, select: Names | None = None) -> results.UnitTestsResult:
        """Run the models' unit tests. It needs no registry, server or data."""
        from partita.inspect.unit_tests.run import run_unit_tests

        tests = redact(run_unit_tests(self.folder, parse_select(select)))
        failed = [f"{each['name']}: {each.get('error', 'its rows differ')}" for each in tests if not each["passed"]]
        return unless_failed(results.UnitTestsResult(passed=not failed, tests=tests), failed)

    def plan(
        self, date: Key | None = None, *, start: Key | None = None, end: Key | None = None, select: Names | None = None
    ) -> results.PlanResult:
        """What `run` would do, and why. With `start` and `end`, what `backfill` would do."""
        from partita.inspect.plan import plan

        request = make_request(Command.BACKFILL if start and end else Command.RUN, date, start, end, select)
        with self._open() as workspace:
            planned = plan(workspace, request)
        return redact(results.PlanResult(pipeline=workspace.pipeline.name, **planned))

    def status(self, *, select: Names | None = None, fail_on: Names | None = None) -> results.StatusResult:
        """The state of every partition. Raises if one is in a state that `fail_on` names."""
        from partita.inspect.status_cache import read_status
        from partita.planning.scope import select_tables

        watched = parse_states(fail_on)
        with self._open() as workspace:
            tables = select_tables(workspace.pipeline, parse_select(select))
            rows = [row for row in read_status(workspace) if row["table"] in tables]
        warnings = redact(list(workspace.code.warnings))
        result = results.StatusResult(pipeline=workspace.pipeline.name, partitions=rows, warnings=warnings)
        return unless_failed(result, [describe_problem(row, row["state"]) for row in rows if row["state"] in watched])

    def history(self, limit: int | None = None) -> "History":
        """Past runs and decisions, newest first."""
        from partita.registry.history import read_history

        if limit is not None and limit < 1:
            raise UsageError(f"{limit} is no number of runs", "Give 1 or more, or leave the option out.", "--limit")
        with self._open(self._main) as workspace:
            return redact(read_history(workspace.registry, limit))

    def explain(self, table: str, date: Key | None = None) -> "Explanation":
        """Trace a partition back to the files that were delivered."""
        from partita.inspect.explain import explain

        partition = parse_partition(table, date)
        with self._open() as workspace:
            # Through JSON, which turns its tuples into the lists that the command prints.
            explanation: Explanation = json.loads(json.dumps(explain(workspace, *partition)))
        return redact(explanation)

    def diff(
        self,
        name: str,
        *,
        select: Names | None = None,
        rows: int | None = None,
        format: str | None = None,
        output: str | os.PathLike[str] | None = None,
        full_diff: bool = False,
    ) -> NamedDiff:
        """Which rows and columns a branch changes, or a run changed. The result has samples only with `rows`.

        With `output`, the diff is also written there, as `format` or else as the file's suffix says.
        """
        from partita.inspect.branches import branch_named
        from partita.inspect.diff import read_diff
        from partita.reports.diff_formats import format_of

        if not name.strip():
            raise UsageError(
                "it names no branch or run", "`partita branch list` and `partita history` show them.", "NAME"
            )
        chosen = format_of(format, output)
        wanted = parse_rows(rows if rows is not None else chosen.sample_rows if output else 0)
        with self._open(replace(self._location, branch=branch_named(self._location, name))) as workspace:
            diff = redact(read_diff(workspace, name, parse_select(select), wanted))
        if output:
            chosen.write(diff, _path(output), full_diff)
        return diff if rows else without_samples(diff)

    def query(self, sql: str, *, as_of: str | None = None, blocked: bool = False) -> "pyarrow.Table":
        """Run one SELECT over what is published, or was when the run `as_of` ended, or with the `blocked` builds."""
        with self.open_query(sql, as_of=as_of, blocked=blocked) as relation:
            return relation.to_arrow_table()

    @contextmanager
    def open_query(
        self, sql: str, *, as_of: str | None = None, blocked: bool = False
    ) -> Iterator["duckdb.DuckDBPyRelation"]:
        """`query` as a DuckDB relation, to stream rows that do not fit in memory. It is valid within the block."""
        from partita.inspect.query import open_published

        if as_of == "":
            raise UsageError("it names no run", "`partita history` lists the runs and their ids.", "--as-of")
        with self._open() as workspace, open_published(workspace, sql, as_of, blocked) as relation:
            yield relation

    def report(self, output: str | os.PathLike[str] = "report.html") -> results.ReportResult:
        """Write one HTML file with calendars, lineage, checks and runs."""
        from partita.reports.html.write import write_report

        with self._open() as workspace:
            write_report(workspace, _path(output))
        return {"output": str(_path(output).absolute())}

    def accept(
        self, table: str, date: Key | None = None, *, start: Key | None = None, end: Key | None = None, reason: str
    ) -> results.DecisionResult:
        """Let a failed check, a vanished delivery or a table's removal through. In a range, each that there is."""
        return self._decide("accept", table, (date, start, end), reason)

    def skip(
        self,
        table: str,
        date: Key | None = None,
        *,
        start: Key | None = None,
        end: Key | None = None,
        reason: str,
        undo: bool = False,
    ) -> results.DecisionResult:
        """Give up on a partition that has failed or is missing, or on each in a range. `undo` takes that back."""
        return self._decide("unskip" if undo else "skip", table, (date, start, end), reason)

    def verify(
        self,
        *,
        recompute: bool = False,
        sources: bool = False,
        date: Key | None = None,
        start: Key | None = None,
        end: Key | None = None,
        select: Names | None = None,
    ) -> results.VerifyResult:
        """Prove that published files and their deliveries are intact. `recompute` also rebuilds and compares.
        `sources` also asks databases, APIs and functions again."""
        from partita.maintenance.verify import verify

        request = make_request(Command.CHECK, date, start, end, select)
        with self._open() as workspace:
            found = redact(verify(workspace, request, recompute, self._observer, sources))
        entries = list(found["problems"])
        if compared := found.get("sources"):
            entries += [*compared["differences"], *compared["unanswered"]]
        problems = [describe_problem(entry, entry["problem"]) for entry in entries]
        return unless_failed(results.VerifyResult(passed=not problems, **found), problems)

    def gc(self, *, keep_days: int | None = None, dry_run: bool = False) -> Cleanup:
        """Free old builds and deliveries. What was published in the last `keep_days`, by default 30, is kept."""
        from partita.maintenance.gc import DEFAULT_KEEP_DAYS, collect

        days = DEFAULT_KEEP_DAYS if keep_days is None else keep_days
        return redact(collect(self._location, days, dry_run, observer=self._observer))

    def adopt(self) -> results.AdoptResult:
        """Take over a store and targets that this registry did not write last."""
        from partita.maintenance.adopt import adopt

        return {"adopted": redact(adopt(self._location, self._observer))}

    def serve(self, port: int | None = None) -> None:
        """Run `partita serve` until interrupted. It is a child process, as it sets its own variables and signals."""
        import subprocess

        command = [sys.executable, "-P", "-m", "partita", "serve", "--pipeline", str(self.folder)]
        command += [] if port is None else ["--port", str(port)]
        state = {REGISTRY_VARIABLE: self._location.registry, STORE_VARIABLE: self._location.store}
        variables = {**os.environ, **{name: value for name, value in state.items() if value}}
        with subprocess.Popen(command, env=variables) as service:
            try:
                with suppress(KeyboardInterrupt):
                    if status := service.wait():
                        raise PartitaError(f"partita serve ended with status {status}", "Its output says why.")
            finally:
                service.terminate()

    @property
    def _main(self) -> Location:
        return replace(self._location, branch=None)

    def _open(self, location: Location | None = None) -> AbstractContextManager["Workspace"]:
        from partita.workspace.workspace import open_workspace

        return open_workspace(location or self._location)

    def _launch(self, request: Request, location: Location | None = None) -> Outcome:
        from partita.flows.launch import launch

        location = location or self._location
        request = replace(request, branch=request.branch or location.branch)
        outcome = redact(launch(location, request, self._observer))
        return unless_failed(outcome, [describe_problem(entry, entry["error"]) for entry in outcome["failed"]])

    def _decide(self, decision: str, table: str, keys: tuple[Key | None, ...], reason: str) -> results.DecisionResult:
        from partita.maintenance.overrides import Asked, decide

        date, start, end = keys
        asked = Asked(*parse_partition(table, date), optional_key(start, "--start"), optional_key(end, "--end"))
        made = decide(decision, self._location, asked, reason, observer=self._observer)
        entry = made.partition.to_json()
        result = results.DecisionResult(
            table=entry["table"], partition=entry["partition"], decision=decision, reason=reason, message=made.message
        )
        if made.periods:
            result["partitions"] = list(map(str, made.periods))
        return redact(result)


def _path(given: AnyPath) -> Path:
    """No shell has expanded its `~`."""
    return Path(os.path.expanduser(given))

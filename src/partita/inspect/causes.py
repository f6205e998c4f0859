"""Why a published partition is out of date: the edit, file or upstream partition at the root of it."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from typing import NamedTuple

from partita.core.build import Build
from partita.core.partition import public_name
from partita.core.period import PartitionKey
from partita.inspect.diff.code import diff_lines
from partita.pipeline.spec import Definition, Table
from partita.pipeline.versions import MAIN_MODULE
from partita.planning.reads import Read
from partita.planning.state import State
from partita.planning.status import PartitionState, PartitionStatus, RebuildReason
from partita.registry.lineage import Archive
from partita.registry.reader import Registry

_NAMED = 3
"""So many files or partitions of one table. The rest are "and more", so that a long chain costs no more than that."""
_SETTINGS = "pipeline.yaml"


class Cause(NamedTuple):
    table: str
    period: PartitionKey
    text: str
    """It follows the name of the table or partition."""
    since: str = ""
    """For an edit, the version before it."""
    code_diff: str = ""
    """For an edit, the lines of SQL and settings around what it changed."""


Causes = tuple[Cause, ...]
_MORE = "has more changes than these"


def merge_causes(groups: Iterable[Causes]) -> Causes:
    distinct = dict.fromkeys(cause for group in groups for cause in group)
    named, kept = Counter[str](), []
    for cause in distinct:
        is_counted = not cause.since and cause.text != _MORE
        named[cause.table] += is_counted
        kept.append(Cause(cause.table, None, _MORE) if is_counted and named[cause.table] > _NAMED else cause)
    return tuple(sorted(dict.fromkeys(kept), key=lambda cause: cause.text == _MORE))


def find_causes(state: State, registry: Registry) -> dict[str, dict[PartitionKey, Causes]]:
    """By table, for each partition that has any."""
    finder = _Finder(state, registry)
    for table in state.pipeline.tables.values():
        finder.add(table)
    return finder.found


class _Finder:
    def __init__(self, state: State, registry: Registry) -> None:
        self.found: dict[str, dict[PartitionKey, Causes]] = {}
        self._state = state
        self._archive = Archive(registry)
        self._definitions = cache(registry.definitions)
        self._merge = cache(merge_causes)
        self._edit = cache(self._describe_edit)

    def add(self, table: Table) -> None:
        """After its inputs."""
        found = self.found[table.name] = {}
        for period, status in self._state.statuses(table.name).items():
            if status.reason or (status.published and status.own_reason):
                own = tuple(self._own(table, period, status)) if status.own_reason else ()
                groups = own, *self._inherited(table, status)
                if causes := self._merge(groups):
                    found[period] = causes

    def _own(self, table: Table, period: PartitionKey, status: PartitionStatus) -> Iterator[Cause]:
        build = status.published
        if build is None and status.own_reason is RebuildReason.CODE:
            yield Cause(table.public_name, None, f"has another `every` or time zone in {_SETTINGS}")
        if build and build.version != status.wanted.version:
            yield self._edit(table.name, build.version)
        if table.source and build and not table.source.spans(period):
            yield Cause(table.name, None, f"has a `start` or `end` in {_SETTINGS} that leaves out published periods")
        elif table.source and status.wanted.delivery != (build.fingerprint.delivery if build else ""):
            yield from (Cause(table.name, period, text) for text in self._delivery_changes(table, period, build))
        elif build:
            before = dict((*build.fingerprint.inputs, *build.fingerprint.lookups))
            for read in status.inputs.reads:
                if before.get(read.dependency.name, read.digest) != read.digest:
                    yield from self._changed_inputs(table, build, read)

    def _inherited(self, table: Table, status: PartitionStatus) -> list[Causes]:
        is_closed, groups = status.state is PartitionState.CLOSED, []
        for read in status.inputs.reads if status.reason else ():
            if not (read.behind_close if is_closed else read.inherited):
                continue
            name = read.table
            statuses, found = self._state.statuses(name), self.found[name]
            for period in found if read.triggers is None else read.triggers:
                # A failed input keeps its rows, so it outdates only the later periods of its own table.
                is_passed_on = period in found and (statuses[period].reason or name == table.name)
                if is_passed_on and (statuses[period].state is PartitionState.CLOSED) == is_closed:
                    groups.append(found[period])
        return groups

    def _describe_edit(self, name: str, version: str) -> Cause:
        table = self._state.pipeline.tables[name]
        files = ", ".join(_edited_files(table, self._definitions(name)[version]))
        text = f"was edited in {files} ({version} to {self._state.table(name).version})"
        return Cause(table.public_name, None, text, version, self._code_diff(table.public_name, version))

    def _code_diff(self, name: str, since: str) -> str:
        today = self._state.table(name).version
        definitions = self._definitions(name) | {today: self._state.pipeline.tables[name].definition}
        # Python may hold a credential in plain text.
        if since not in definitions or any(each.language == "python" for each in definitions.values()):
            return ""
        lines = list(diff_lines(definitions, since, today))[2:]
        return "\n".join(line for line in lines if line.strip() and not line.startswith("@@"))

    def _delivery_changes(self, table: Table, period: PartitionKey, build: Build | None) -> list[str]:
        snapshot = self._state.table(table.name)
        deliveries = build and snapshot.deliveries.behind(build), snapshot.delivered.get(period)
        before, now = ({part.location: part.sha256 for part in each.parts} if each else {} for each in deliveries)
        changes = [
            f"has a changed file, {path}" if path in before else f"has a new file, {path}"
            for path, sha256 in now.items()
            if before.get(path) != sha256
        ]
        changes += [f"no longer has the file {path}" for path in before if path not in now]
        has_files = table.source and table.source.path
        return changes if changes and has_files else ["has a new delivery" if now else "has lost its delivery"]

    def _changed_inputs(self, table: Table, build: Build, read: Read) -> list[Cause]:
        periods = self._state.statuses(read.table) if read.triggers is None else read.triggers
        if len(periods) > 1:
            periods = self._published_since(table, build, read.table, periods)
        text = "has changed since this was built"
        return [Cause(public_name(read.table), period, text) for period in periods or [None]]

    def _published_since(
        self, table: Table, build: Build, name: str, periods: Iterable[PartitionKey]
    ) -> list[PartitionKey]:
        """A build is published together with what it read. One that only a branch has leaves no such trace."""
        if (number := self._archive.log(table.name).first_published.get(build.id)) is None:
            return []
        log, snapshot = self._archive.log(name), self._state.table(name)
        writers = ((period, snapshot.head(period).build) for period in periods)
        return [period for period, now in writers if log.build_id(period, number) != (now and now.id)]


def _edited_files(table: Table, before: Definition) -> list[str]:
    now = table.definition
    files = [table.sql.file] if table.sql and before.code != now.code else []
    if table.python and not table.source:
        old: Mapping[str, str] = json.loads(before.code) if before.language == "python" else {}
        for name, module in table.python.modules.items():
            if old.get(MAIN_MODULE if name == table.python.module else name, "") != module.text:
                files.append(module.file)
    return [*files, _SETTINGS] if before.settings != now.settings or not files else files

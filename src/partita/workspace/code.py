"""Which code a command runs: its folder's, or for some tables the published code or a branch's."""

import os
import socket
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace

from partita.core.branch import Branch, views_file
from partita.core.code import PROTECTION, Retirement, TableCode, is_same_code
from partita.core.digest import digest_of
from partita.core.errors import UsageError
from partita.core.location import Location
from partita.core.request import Command, Request
from partita.pipeline.loader import load_pipeline
from partita.pipeline.settings import TargetSettings
from partita.pipeline.spec import PipelineSpec
from partita.pipeline.stored_code import StoredTable, extras_digest, extras_of, with_stored_code
from partita.planning.published_code import Code, Published, code_in, differing, retirements
from partita.planning.scope import selector_terms
from partita.registry.code import code_history, definitions_of, published_code, was_only_previewed
from partita.registry.reader import Registry
from partita.workspace.closed import closed_removals
from partita.workspace.git import committed_pipeline, has_had_table
from partita.workspace.source_drafts import without_source_drafts

_PROTECTED = "the pipeline is protected. `partita reprocess --branch NAME` and `partita publish NAME` change its code"
_DRAFT = "the folder's is a draft, which a scheduled run leaves alone. Commit it, publish it, or run it yourself"
_CLOSED = (
    "the folder lacks it and it has closed periods. To remove it, build a branch and "
    "`partita publish NAME --restate-closed --reason TEXT`"
)
_NEEDED = "the folder's cannot run beside the other published code"


@dataclass(frozen=True)
class ChosenCode:
    pipeline: PipelineSpec
    published: Published
    stored: Code = field(default_factory=dict)
    """The tables that do not run the folder's code, each with what it runs instead."""
    rejected: Mapping[str, str] = field(default_factory=dict)
    """The folder's versions that a rollback has rejected."""
    warnings: Collection[str] = ()
    newest_id: int = 0
    """The id of the newest row of published code when `published` was read."""


def checkout_of(location: Location) -> str:
    return digest_of([socket.gethostname(), ascii(str(location.folder.resolve()))])


def code_of(pipeline: PipelineSpec, registry: Registry) -> dict[str, TableCode]:
    tables = pipeline.public_tables
    labels = registry.labels(tables.values())
    code = {name: TableCode(labels[name], extras_digest(table), extras_of(table)) for name, table in tables.items()}
    return code | ({PROTECTION: TableCode("on", extras="")} if pipeline.protected else {})


class CodeChooser:
    def __init__(self, location: Location, registry: Registry, request: Request | None) -> None:
        self._location = location
        self._registry = registry
        self._request = request or Request(Command.RUN)
        self._own: PipelineSpec | None = None
        self._error: UsageError | None = None
        try:
            self._own = load_pipeline(location.folder)
        except UsageError as error:
            self._error = error
        self._folder = code_of(self._own, registry) if self._own else {}

    def for_main(
        self, published: Published | None = None, also: Code | None = None, keeps_tables: bool = False
    ) -> ChosenCode:
        """`also` gives tables that must be there although `published` does not have them. With `keeps_tables`, and in
        a rollback, so are the published tables that the folder lacks, which it may just not have pulled."""
        published = published_code(self._registry) if published is None else published
        code = code_in(published)
        names = differing(self._folder, code)
        retired = retirements(self._folder, published, self._named())
        rejected = {}
        if PROTECTION in code:
            reasons = dict.fromkeys(names, _PROTECTED)
        else:
            drafts = self._drafts(names) if names and code and self._request.is_unattended else []
            if self._error and not drafts:
                raise self._error
            removed = closed_removals(self._registry, code.keys() - self._folder.keys())
            reasons = {partition.table: _CLOSED for partition in removed}
            reasons |= dict.fromkeys(drafts, _DRAFT) | self._retirement_reasons(retired)
            rejected = {
                name: own.version
                for name, each in retired.items()
                if each.command == Command.ROLLBACK and (own := self._folder.get(name))
            }
        keeps_tables |= self._request.command is Command.ROLLBACK
        kept = code.keys() - self._folder.keys() if keeps_tables else ()
        chosen = self._with(published, {**code, **(also or {})}, reasons, {*kept, *(also or ())})
        if self._request.is_unattended:
            pipeline, warnings = without_source_drafts(chosen.pipeline, self._registry)
            chosen = replace(chosen, pipeline=pipeline, warnings=[*chosen.warnings, *warnings])
        return replace(chosen, pipeline=replace(chosen.pipeline, folder=self._location.home), rejected=rejected)

    def reading(self, published: Published, names: Collection[str]) -> PipelineSpec:
        """The folder's pipeline, with these tables and what they cannot run without as `published` has them."""
        return self._with(published, code_in(published), {}, names).pipeline

    def to_publish(self, branch: Branch) -> ChosenCode:
        published = published_code(self._registry)
        code = {**code_in(published), **branch.code}
        chosen = self._with(published, code, {}, differing(self._folder, code))
        return replace(chosen, pipeline=replace(chosen.pipeline, folder=self._location.home), warnings=())

    def for_branch(self, name: str, branch: Branch | None, is_writing: bool) -> ChosenCode:
        """A write starts from today's main. The folder's code counts if it built the branch, or for `reprocess`."""
        published = published_code(self._registry, None if is_writing or not branch else branch.base_code)
        code = {**code_in(published), **(branch.code if branch else {})}
        is_own = branch is None or branch.checkout == checkout_of(self._location)
        if is_own or (is_writing and self._request.command is Command.REPROCESS):
            if self._error:
                raise self._error
            chosen = self._with(published, code, self._outdated(published, code, branch))
        else:
            chosen = replace(self._with(published, code, {}, differing(self._folder, code)), warnings=())
        return replace(chosen, pipeline=replace(chosen.pipeline, targets=(_views_target(name, chosen.pipeline),)))

    def _outdated(self, published: Published, code: Code, branch: Branch | None) -> dict[str, str]:
        """A checkout that has not pulled must not take back what main has gained."""
        named, names = self._named(), differing(self._folder, code)
        known = code_in(published_code(self._registry, branch.first_code) if branch else published)
        reasons = {}
        for name in (name for name in names if name not in named and not (branch and name in branch.code)):
            own = self._folder.get(name)
            history = code_history(self._registry, name) if name != PROTECTION else []
            was_published = any(is_same_code(own, each) for each in history)
            if was_published or (own is None and not (name in known and self._has_dropped(name))):
                reasons[name] = "main has newer code than this folder. Pull it"
                reasons[name] += f", or go back with `--select {name}+`" if own else ""
                if own is None and name in known:
                    reasons[name] += ". To remove a table, delete it in a full git clone that has had it"
        retired = retirements(self._folder, published, named)
        return reasons | self._retirement_reasons({name: each for name, each in retired.items() if name in names})

    def _has_dropped(self, name: str) -> bool:
        """Whether the folder lacks a published table on purpose, and not for want of a pull."""
        location = self._location
        is_home = location.home == location.folder.resolve()
        if name == PROTECTION or (is_home and not location.registry_url):
            return True
        has_had = has_had_table(location.folder, name)
        return is_home and not location.shared_store if has_had is None else has_had

    def _retirement_reasons(self, retired: Mapping[str, Retirement]) -> dict[str, str]:
        reasons = {}
        for name, (command, run_id) in retired.items():
            verb = "rejected" if command == Command.ROLLBACK else "replaced"
            if own := self._folder.get(name):
                remedy = f"Edit it, or let it in with `partita reprocess --select {name}+`"
                reasons[name] = f"the folder's {own.version} was {verb} by the {command} {run_id}. {remedy}"
            else:
                reasons[name] = f"the {command} {run_id} brought it in, and the folder does not have it yet"
        return reasons

    def _named(self) -> set[str]:
        terms = selector_terms(self._request.select) if self._request.command is Command.REPROCESS else []
        return {name for name in self._folder if name.lower() in {term.strip("+").lower() for term in terms}}

    def _drafts(self, names: Collection[str]) -> list[str]:
        try:
            committed = committed_pipeline(self._location.folder)
        except UsageError:
            return list(names)
        if committed:
            return [name for name in names if _identity(committed, name) != _identity(self._own, name)]
        own = {name: self._folder[name].version for name in names if name in self._folder}
        return [name for name, version in own.items() if was_only_previewed(self._registry, name, version)]

    def _with(
        self, published: Published, code: Code, reasons: Mapping[str, str], silently: Collection[str] = ()
    ) -> ChosenCode:
        """The tables in `reasons` and `silently` run their entry in `code`."""
        wanted = {*reasons, *silently} - {PROTECTION}
        protection = {PROTECTION: code.get(PROTECTION)} if PROTECTION in reasons or PROTECTION in silently else {}
        if self._own and not wanted:
            return ChosenCode(self._own, published, protection, warnings=_warnings(reasons))
        present = {name: each for name, each in code.items() if each and name != PROTECTION}
        definitions = definitions_of(self._registry, {name: each.version for name, each in present.items()})
        stored = {name: StoredTable(definitions[name], each.extras) for name, each in present.items()}
        pipeline, chosen = with_stored_code(self._location.folder, self._own, stored, wanted)
        needed = dict.fromkeys(sorted(chosen.intersection(differing(self._folder, code)) - wanted), _NEEDED)
        warnings = _warnings({**reasons, **needed})
        if self._error:
            warnings = [f"The published code runs, as the folder's cannot be read: {self._error}"]
        return ChosenCode(
            pipeline, published, {name: code.get(name) for name in chosen} | protection, warnings=warnings
        )


def _views_target(branch: str, pipeline: PipelineSpec) -> TargetSettings:
    def place(path: str) -> str:
        return str((pipeline.folder / os.path.expanduser(os.path.expandvars(path))).resolve()).lower()

    file = views_file(branch)
    if any(target.path and place(target.path) == place(file) for target in pipeline.targets):
        raise UsageError(f"the branch {branch} would write its views over main's, in {file}", "Choose another name.")
    return TargetSettings(type="duckdb", path=file)


def _warnings(reasons: Mapping[str, str]) -> list[str]:
    names: dict[str, list[str]] = {}
    for name, reason in reasons.items():
        names.setdefault(reason, []).append("`protected`" if name == PROTECTION else name)
    return [f"{', '.join(some)}: the published code is used, as {reason}." for reason, some in names.items()]


def _identity(pipeline: PipelineSpec | None, name: str) -> object:
    """Not a label, as two versions that have never run would both get the next one."""
    table = pipeline.tables.get(name) if pipeline else None
    return (table.digest, extras_digest(table)) if table else (name == PROTECTION and pipeline and pipeline.protected)

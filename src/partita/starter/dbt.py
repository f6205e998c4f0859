"""The pipeline that `partita init --dbt` writes."""

import json
import os
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import date, timedelta
from pathlib import Path

from partita.core.errors import UsageError
from partita.core.location import STATE_FOLDER
from partita.core.outcome import DbtImport, LeftOut
from partita.pipeline.dbt.compiler import Compiler
from partita.pipeline.dbt.nodes import Manifest
from partita.pipeline.dbt.own_tables import OwnTables
from partita.pipeline.dbt.project import Checkout
from partita.pipeline.dbt.refusals import CompileError, DbtRefusal
from partita.pipeline.dbt.tables import IN_BATCHES
from partita.pipeline.errors import DefinitionErrors
from partita.pipeline.loader import load_pipeline
from partita.pipeline.settings import DbtSettings, PipelineSettings
from partita.starter.dbt_sources import SourceEntry, source_entries
from partita.starter.folder import name_for, refuse_existing, write_pipeline, yaml_text

_HEAD = """\
name: {name}
timezone: UTC
start: {start}
# schedule: "30 6 * * *"  # A cron line, for `partita serve`.

dbt:
  project: {project}
  executable: {executable}
"""
_TARGETS = """
targets:
  - {{type: duckdb, path: {file}}}
"""


def write_dbt_pipeline(folder: Path, project: Path, executable: str, today: date) -> tuple[list[Path], DbtImport]:
    """Nothing is written unless dbt compiles the whole project."""
    refuse_existing([folder / "pipeline.yaml", folder / "prefect.yaml"])
    home = folder.resolve()
    dbt = DbtSettings(
        project=os.path.relpath(project.resolve(), home),
        executable=os.path.abspath(executable) if os.sep in executable and "${" not in executable else executable,
    )
    settings = PipelineSettings(name=name_for(folder), start=today, dbt=dbt)
    with tempfile.TemporaryDirectory(prefix="partita-") as scratch:
        checkout = Checkout(home, cache=Path(scratch, "cache"))
        compiler = Compiler(settings, checkout, "--dbt")
        manifest = compiler.compile(OwnTables(settings, ()).for_plugin(), with_origins=True)
        sources = source_entries(manifest, compiler.project.root, home)
        begins = [
            date.fromisoformat(node.config["begin"][:10]) for node in manifest.nodes.values() if node.is_microbatch
        ]
        start = min([today - timedelta(1), *begins, *filter(None, (each.first_day for each in sources))])
        head = _HEAD.format(
            name=yaml_text(settings.name),
            start=start,
            **{key: _path(getattr(dbt, key)) for key in ("project", "executable")},
        )
        # The project's own warehouse may have the usual name.
        tail = _sources(sources) + _TARGETS.format(
            file="partita.duckdb" if _may_be_dbts(home, compiler) else "warehouse.duckdb"
        )
        refusals, problems = _try_out(head, tail, Path(scratch), checkout)
        files = write_pipeline(folder, {"pipeline.yaml": head + _exclude(refusals) + tail})
        with suppress(OSError):
            # So that the first run need not compile again.
            shutil.copytree(
                Path(scratch, "cache"), home / STATE_FOLDER / "cache" / "dbt", symlinks=True, dirs_exist_ok=True
            )
    left_out = [LeftOut(exclude=each.term, reason=str(each.reason), below=list(each.below)) for each in refusals]
    gone = {name for each in refusals for name in (each.term.removesuffix("+"), *each.below)}
    notes = [*_notes(manifest, gone, sources), *_target_note(compiler)]
    return files, DbtImport(left_out=left_out, problems=list(map(str, problems)), notes=notes)


def _path(text: str) -> str:
    return (
        text if text.replace("/", "").replace(".", "").replace("_", "").isalpha() or text == "." else json.dumps(text)
    )


def _may_be_dbts(home: Path, compiler: Compiler) -> bool:
    return home == compiler.project.root or os.path.lexists(home / "warehouse.duckdb")


def _sources(entries: Sequence[SourceEntry]) -> str:
    return (
        "".join(f"{line}\n" for line in ["", "sources:", *(line for each in entries for line in each.lines())])
        if entries
        else ""
    )


def _exclude(refusals: Sequence[DbtRefusal]) -> str:
    lines = [f"    - {each.term}  # {each.cause.partition(': ')[2].splitlines()[0]}\n" for each in refusals]
    return "  exclude:  # A + takes along all that reads it.\n" + "".join(lines) if lines else ""


def _try_out(head: str, tail: str, scratch: Path, checkout: Checkout) -> tuple[list[DbtRefusal], list[UsageError]]:
    """What must be excluded, and the errors that are left after that."""
    refusals: dict[str, DbtRefusal] = {}
    while True:
        (scratch / "pipeline.yaml").write_text(head + _exclude(list(refusals.values())) + tail, encoding="utf-8")
        try:
            load_pipeline(scratch, checkout=checkout)
        except UsageError as error:
            errors = error.errors if isinstance(error, DefinitionErrors) else [error]
        else:
            errors = []
        if fatal := [each for each in errors if isinstance(each, CompileError)]:
            raise fatal[0] if len(fatal) == 1 else DefinitionErrors(fatal)
        new = {each.term: each for each in errors if isinstance(each, DbtRefusal) and each.term not in refusals}
        if not new:
            return list(refusals.values()), errors
        refusals |= new


def _notes(manifest: Manifest, gone: set[str], sources: Sequence[SourceEntry]) -> Iterator[str]:
    nodes = [node for node in manifest.nodes.values() if node.name not in gone]
    incremental = [
        node.name for node in nodes if node.config.get("materialized") == "incremental" and not node.is_microbatch
    ]
    if incremental:
        yield f"{', '.join(incremental)}: built whole, as a full refresh. Accumulated history is not carried over."
    if snapshots := [node.name for node in nodes if node.type == "snapshot"]:
        yield f"{', '.join(snapshots)}: history starts with the first run. That in dbt's table is not carried over."
    for source in (each for each in sources if each.settings and each.event_time):
        yield (
            f"{source.name}: microbatch models read it as {source.name}{IN_BATCHES}, "
            f"cut into days by {source.event_time}, each read once it is over."
        )
    for source in (each for each in sources if each.obstacle):
        yield f"{source.name}: not filled in, as {source.obstacle}."
    for source in (each for each in sources if each.unnamed):
        yield f"{source.name}: the columns with no header are not read ({', '.join(source.unnamed)})."
    daily = {source.node.id for source in sources if source.event_time or not source.settings}
    for node in (node for node in nodes if node.is_microbatch):
        parents = [manifest.nodes[key] for key in node.parents if key not in daily]
        if whole := [each.name for each in parents if "event_time" in each.config and not each.is_microbatch]:
            yield (
                f"{node.name}: reads {', '.join(whole)}, built whole, so a corrected day waits for `reprocess`. "
                "For `run` to heal it, give the sources a date_column, and the models between kind: partitioned."
            )
    for sort, names in manifest.unused.items():
        yield f"Not carried over, as it makes no rows: {sort.replace('_', ' ')} ({', '.join(names)})."


def _target_note(compiler: Compiler) -> Iterator[str]:
    project = compiler.project
    if files := [file for file in project.files() if b"target.name" in (project.root / file).read_bytes()]:
        yield f"{', '.join(files)}: target.name is {DbtSettings().target}. Set dbt.target for another."

"""The commands that start, serve and look after a pipeline."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from partita.cli.options import HERE, AsJson, End, Folder, OnBranch, OneDay, Reason, Select, Start, TableDay, TableName
from partita.cli.output import answer, complain, result_of, stdout_reserved
from partita.cli.progress import watching
from partita.reports import maintenance, problems
from partita.reports.dbt import import_lines
from partita.reports.inference import inference_lines


def init(
    new_folder: Annotated[
        Path | None, typer.Argument(metavar="[DIR]", help="Where to write it. Default: as --pipeline.")
    ] = None,
    from_: Annotated[
        str | None, typer.Option("--from", metavar="PATH", help="Read this file, folder or database URL.")
    ] = None,
    dbt: Annotated[Path | None, typer.Option(metavar="DIR", help="Build the dbt project in this folder.")] = None,
    dbt_executable: Annotated[str, typer.Option(metavar="PATH", help="The dbt that compiles it.")] = "dbt",
    folder: Folder = HERE,
    as_json: AsJson = False,
) -> None:
    """Write a pipeline that runs as it is, for your data or for a sample.

    \b
    Example:
      partita init demo && partita run --pipeline demo
      partita init sales --from ~/exports
      partita init shop --dbt transform
    """
    folder = new_folder or folder
    with watching(folder, as_json) as pipeline:
        written = pipeline.init(from_, dbt=dbt, dbt_executable=dbt_executable)
    there = "" if folder == HERE else f" --pipeline {shlex.quote(str(folder))}"
    lines = ["Wrote", *(f"  {file}" for file in written["files"]), f"Next: `partita run{there}`"]
    if "dbt" in written:
        lines[-1:-1] = import_lines(written["dbt"])
    if "inferred" in written:
        lines[:0] = inference_lines(written["inferred"])
    answer(as_json, written, lines)


def serve(
    port: Annotated[
        int | None, typer.Option(min=0, max=65535, metavar="N", help="The Prefect server's port. Default: 4200.")
    ] = None,
    folder: Folder = HERE,
    as_json: AsJson = False,
) -> None:
    """Run the pipeline as a service: Prefect, its deployments and its schedule.

    While it runs, commands on this pipeline hand it their work. Ctrl-C stops it.

    \b
    Example:
      partita serve --port 4300
    """
    from partita.flows.service import serve

    with stdout_reserved(as_json):
        serve.serve(folder, port)
    answer(as_json, {"stopped": True}, [])


def accept(
    table: TableName,
    day: TableDay = None,
    start: Start = None,
    end: End = None,
    *,
    reason: Reason,
    branch: OnBranch = None,
    folder: Folder = HERE,
    as_json: AsJson = False,
) -> None:
    """Let a failed check, a vanished delivery or a table's removal through.

    The next run publishes it. The decision lasts until the partition's data changes. For a table that has left
    the pipeline or a target's `tables`, it removes the rows that the targets have kept, at once. A range, or a
    DATE that covers several partitions, accepts each of them that has something to accept.

    \b
    Example:
      partita accept orders 2026-01-10 --reason "a real peak: the January sale"
    """
    with watching(folder, as_json, branch) as pipeline:
        decided = pipeline.accept(table, day, start=start, end=end, reason=reason)
    answer(as_json, decided, [decided["message"]])


def skip(
    table: TableName,
    day: TableDay = None,
    start: Start = None,
    end: End = None,
    *,
    reason: Reason,
    undo: Annotated[bool, typer.Option("--undo", help="Take a skip back, so that the next run tries again.")] = False,
    folder: Folder = HERE,
    as_json: AsJson = False,
) -> None:
    """Give up on a partition that has failed or is missing.

    What waits for it goes on. The decision lasts until the partition's data changes. A range, or a DATE that covers
    several partitions, skips those of them that have failed or lack their delivery.

    \b
    Examples:
      partita skip orders 2026-01-10 --reason "the shop was closed"
      partita skip orders --start 2026-08-10 --end 2026-08-23 --reason "the summer break"
    """
    with watching(folder, as_json) as pipeline:
        decided = pipeline.skip(table, day, start=start, end=end, reason=reason, undo=undo)
    answer(as_json, decided, [decided["message"]])


def verify(
    recompute: Annotated[
        bool, typer.Option("--recompute", help="Also rebuild from the kept deliveries and compare. Publishes nothing.")
    ] = False,
    sources: Annotated[
        bool, typer.Option("--sources", help="Also ask databases, APIs and functions again, and name what differs.")
    ] = False,
    day: OneDay = None,
    start: Start = None,
    end: End = None,
    select: Select = None,
    branch: OnBranch = None,
    folder: Folder = HERE,
    as_json: AsJson = False,
) -> None:
    """Prove that published files, and the deliveries behind them, are intact.

    \b
    Examples:
      partita verify
      partita verify --recompute --date 2026-01-10
      partita verify --sources --start 2026-01-01 --end 2026-01-31
    """
    with watching(folder, as_json, branch) as pipeline:
        found = result_of(
            lambda: pipeline.verify(recompute=recompute, sources=sources, date=day, start=start, end=end, select=select)
        )
    complain(maintenance.damage_lines(found))
    answer(as_json, found, maintenance.verification_lines(found, recompute), failed=not found["passed"])


def adopt(folder: Folder = HERE, as_json: AsJson = False) -> None:
    """Take over a store and targets that this registry did not write last.

    Use it after restoring a backup. The next run replaces the targets' rows with what this registry has published.

    \b
    Example:
      partita adopt && partita run
    """
    with watching(folder, as_json) as pipeline:
        result = pipeline.adopt()
    lines = [f"Adopted {name}." for name in result["adopted"]]
    answer(as_json, result, lines or ["Nothing to adopt: the store and targets are this registry's."])


def gc(
    keep_days: Annotated[
        int | None, typer.Option(metavar="N", help="Keep what was published in the last N days. Default: 30.")
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Say what would be freed, and free nothing.")] = False,
    folder: Folder = HERE,
    as_json: AsJson = False,
) -> None:
    """Free the space of old builds and deliveries.

    What is published, and the deliveries behind it, are always kept. A run whose earlier builds are freed can no
    longer be rolled back.

    \b
    Example:
      partita gc --keep-days 7 --dry-run
    """
    with watching(folder, as_json) as pipeline:
        freed = pipeline.gc(keep_days=keep_days, dry_run=dry_run)
    complain(problems.warning_lines(freed["warnings"]))
    answer(as_json, freed, maintenance.collection_lines(freed))

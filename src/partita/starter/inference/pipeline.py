"""`partita init --from`."""

from collections.abc import Iterator
from datetime import date
from pathlib import Path

from partita.core.errors import PartitaError, UsageError
from partita.core.observer import Observer
from partita.core.outcome import Inference, InferredSource
from partita.starter.folder import name_for, refuse_existing, write_pipeline
from partita.starter.inference.columns import plain_name, unused_name
from partita.starter.inference.drafts import Draft, described, listed
from partita.starter.inference.families import note_stray_files
from partita.starter.inference.files import drafts_of_files
from partita.starter.inference.rendering import render
from partita.starter.inference.settling import settle

_REMEDY = "Name a CSV, JSON, Parquet or xlsx file, a folder of them, a SQLite file or a database's URL."


def write_inferred(folder: Path, data: str, today: date, observer: Observer) -> tuple[list[Path], Inference]:
    refuse_existing([folder / "pipeline.yaml", folder / "prefect.yaml"])
    drafts: dict[str, Draft] = {}
    skipped, variables = list[str](), list[str]()
    try:
        for draft in _drafts(folder, data, today, observer, skipped, variables):
            draft.name = unused_name(plain_name(draft.name) or "data", drafts)
            try:
                settle(draft, today, observer)
                drafts[draft.name] = draft
            except PartitaError as error:
                skipped.append(described(error))
    except OSError as error:
        raise UsageError(f"cannot read {error.filename or data}: {error.strerror}", _REMEDY, "--from") from None
    if not drafts:
        raise UsageError(
            f"it has no table that can be read{': ' * bool(skipped)}{listed(skipped, 3)}", _REMEDY, "--from"
        )
    note_stray_files(list(drafts.values()))
    files = write_pipeline(folder, render(name_for(folder), list(drafts.values()), today))
    return files, {"sources": list(map(_summary, drafts.values())), "skipped": skipped, "variables": variables}


def _drafts(
    folder: Path, data: str, today: date, observer: Observer, skipped: list[str], variables: list[str]
) -> Iterator[Draft]:
    if data.startswith(("http://", "https://", "s3://")) or not data:
        raise UsageError("it reads only this machine's files, and databases", _REMEDY, "--from")
    if "://" not in data:
        path = Path(data).expanduser()
        if not _is_sqlite(path):
            return drafts_of_files(path, folder, today, observer, skipped)
        data = f"sqlite:///{path}"
    if data.startswith("sqlite:///") and "${" not in data:
        data = f"sqlite:///{Path(data.removeprefix('sqlite:///')).expanduser().absolute()}"
    from partita.starter.inference.databases import drafts_of_database, without_passwords

    written_url, variables[:] = without_passwords(data)
    return drafts_of_database(data, written_url, observer, skipped)


def _is_sqlite(path: Path) -> bool:
    if path.is_dir():
        return False
    with path.open("rb") as stream:
        return stream.read(16) == b"SQLite format 3\0"


def _summary(draft: Draft) -> InferredSource:
    periods = sorted({file.period for file in draft.files if file.period})
    return {
        "name": draft.name,
        "files": len(draft.files) if "path" in draft.settings else 0,
        "every": periods[0].grain.value if periods else None,
        "first": str(periods[0]) if periods else None,
        "last": str(periods[-1]) if periods else None,
        "rows": draft.rows,
        "columns": {column.name: column.type for column in draft.columns},
        "choices": draft.choices,
        "unsettled": draft.unsettled,
    }

"""Which pipeline `init` writes."""

import os
from datetime import UTC, datetime
from pathlib import Path

from partita.api.results import InitResult
from partita.core.errors import UsageError
from partita.core.observer import Observer
from partita.core.redaction import redact

AnyPath = str | os.PathLike[str]


def start_pipeline(
    folder: Path, from_: AnyPath | None, dbt: AnyPath | None, dbt_executable: str, observer: Observer
) -> InitResult:
    today = datetime.now(UTC).date()
    if from_ is not None and dbt is not None:
        raise UsageError("--from and --dbt each write the whole pipeline", "Give one of them.")
    if from_ is not None:
        from partita.starter.inference.pipeline import write_inferred

        files, found = write_inferred(folder, os.fspath(from_), today, observer)
        return {"folder": str(folder), "files": list(map(str, files)), "inferred": redact(found)}
    if dbt is not None:
        from partita.starter.dbt import write_dbt_pipeline

        files, imported = write_dbt_pipeline(folder, Path(dbt), dbt_executable, today)
        return {"folder": str(folder), "files": list(map(str, files)), "dbt": redact(imported)}
    from partita.starter.sample import write_starter

    return {"folder": str(folder), "files": list(map(str, write_starter(folder, today)))}

"""Names of flow runs, such as `backfill shop 2026-01-10..01-31`."""

import re
from collections.abc import Mapping
from datetime import datetime
from pathlib import Path
from typing import Any

from partita.core.errors import PartitaError
from partita.core.grain import Grain
from partita.core.period import Period, describe_range
from partita.core.request import Command
from partita.pipeline.loader import read_settings
from partita.pipeline.settings import PipelineSettings
from partita.planning.calendar import TableCalendar

_REFUSED_BY_PREFECT = re.compile(r"[/%&<>]")


def run_name(command: Command, folder: Path, parameters: Mapping[str, Any], moment: datetime) -> str:
    try:
        settings = read_settings(folder)
    except PartitaError:
        # The run is about to fail with this error, and needs a name to do so.
        pipeline, otherwise = folder.name, ""
    else:
        pipeline, otherwise = settings.name, f"up to {_last_period(settings, moment)}"
    subject = _subject(parameters) or (otherwise if command is Command.RUN else "")
    words = [command, pipeline, subject, "(dry run)" if parameters.get("dry_run") else ""]
    if branch := (parameters.get("branch") or "").strip():
        words.append(branch[:100] if command is Command.PUBLISH else f"on {branch[:100]}")
    return _REFUSED_BY_PREFECT.sub("-", " ".join(word for word in words if word))


def _last_period(settings: PipelineSettings, moment: datetime) -> Period:
    """An hour if any table has them, so that a day's runs differ in name."""
    grains = {each.every for each in settings.sources.values()} | {each.every for each in settings.models.values()}
    grain = Grain.HOUR if Grain.HOUR in grains else Grain.DAY
    return TableCalendar(grain, settings.timezone, settings.start, settings.end, moment).last


def _subject(parameters: Mapping[str, Any]) -> str:
    day, start, end = (parameters.get(name) for name in ("date", "start", "end"))
    if day:
        return str(day)
    if start and end:
        try:
            return describe_range([Period.parse(str(each)) for each in (start, end)])
        except ValueError:
            return f"{start}..{end}"
    if start or end:
        return f"from {start}" if start else f"up to {end}"
    if parameters.get("dates_from"):
        return "days from a query"
    if "full_refresh" in parameters:
        return "all days" if parameters["full_refresh"] else "stale days"
    return "last run" if parameters.get("last") else (parameters.get("run_id") or "").strip()[:36]

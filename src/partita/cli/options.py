"""The options that several commands share."""

import re
from datetime import date
from pathlib import Path
from typing import Annotated, Any

import typer

from partita.core.errors import UsageError
from partita.core.period import PartitionKey, Period
from partita.core.request import Command, Request

HERE = Path()

Folder = Annotated[
    Path,
    typer.Option("--pipeline", envvar="PARTITA_PIPELINE", metavar="DIR", help="The folder that holds pipeline.yaml."),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object, and nothing else, on standard output.")]
Select = Annotated[
    list[str] | None,
    typer.Option(
        "--select",
        "-s",
        metavar="TABLE",
        help="Only this table. TABLE+ adds its dependants, +TABLE its inputs. May be repeated.",
    ),
]
OneDay = Annotated[str | None, typer.Option("--date", metavar="DAY", help="One day, as YYYY-MM-DD.")]
Start = Annotated[str | None, typer.Option("--start", metavar="DAY", help="The first day, as YYYY-MM-DD.")]
End = Annotated[str | None, typer.Option("--end", metavar="DAY", help="The last day, which is included.")]
Atomic = Annotated[bool, typer.Option("--atomic/--no-atomic", help="Publish nothing if any partition fails.")]
TableName = Annotated[str, typer.Argument(metavar="TABLE", help="A source or a model.")]
TableDay = Annotated[str | None, typer.Argument(metavar="[DATE]", help="The day, as YYYY-MM-DD, of a dated table.")]


def parse_day(text: str | None, where: str) -> date | None:
    if text is None:
        return None
    try:
        # Python would also take 2026-W02, for its Monday.
        if re.fullmatch(r"\d{4}-\d\d-\d\d", text):
            return date.fromisoformat(text)
    except ValueError:
        pass
    raise UsageError(f"{text!r} is not a day", "Write it as YYYY-MM-DD, such as 2026-01-10.", where)


def parse_partition(table: str, day: str | None) -> tuple[str, PartitionKey]:
    """Also takes TABLE/DATE, which is how messages name a partition."""
    if day is None and "/" in table:
        table, _, day = table.partition("/")
    parsed = parse_day(day, "DATE")
    return table, Period(parsed) if parsed else None


def make_request(
    command: Command, day: str | None, start: str | None, end: str | None, select: list[str] | None, **more: Any
) -> Request:
    days = parse_day(day, "--date"), parse_day(start, "--start"), parse_day(end, "--end")
    return Request(command, day=days[0], start=days[1], end=days[2], select=parse_select(select), **more)


def parse_select(select: list[str] | None) -> tuple[str, ...]:
    """An unset shell variable must not widen a command to every table."""
    for selector in select or ():
        if not selector.replace(",", " ").strip():
            raise UsageError("it names no table", "Name one, or leave the option out.", "--select")
    return tuple(select or ())

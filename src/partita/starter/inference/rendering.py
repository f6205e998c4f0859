"""Drafts as the text of a pipeline's files."""

import textwrap
from collections.abc import Iterator, Sequence
from datetime import date, timedelta

from partita.starter.folder import yaml_text, yaml_value
from partita.starter.inference.drafts import Draft

_ENDS = "  # Remove this once new files arrive on time."


def render(name: str, drafts: Sequence[Draft], today: date) -> dict[str, str]:
    start = min(
        (draft.settings["start"] for draft in drafts if "start" in draft.settings), default=today - timedelta(1)
    )
    end = max((draft.settings["end"] for draft in drafts if "end" in draft.settings), default=None)
    lines = [
        f"name: {yaml_text(name)}",
        "timezone: UTC  # Where days begin, and times with no offset are.",
        f"start: {start}",
    ]
    lines += [f"end: {end}{_ENDS}"] if end else []
    lines += ['# schedule: "30 6 * * *"  # A cron line, for `partita serve`.', "", "sources:"]
    for draft in drafts:
        lines += [*_source(draft, {"start": start, "end": end}), ""]
    lines += ["targets:", "  - {type: duckdb, path: warehouse.duckdb}"]
    suites = {f"expectations/{draft.name}.yaml": _suite(draft) for draft in drafts if draft.checks}
    return {"pipeline.yaml": "\n".join(lines) + "\n"} | suites


def _source(draft: Draft, inherited: dict[str, date | None]) -> Iterator[str]:
    yield f"  {yaml_text(draft.name)}:"
    for note in draft.unsettled:
        text = "".join(letter if letter.isprintable() else " " for letter in f"Check: {note}.")
        yield from textwrap.wrap(
            text, 120, initial_indent="    # ", subsequent_indent="    #   ", break_on_hyphens=False
        )
    for key, value in draft.settings.items():
        # In a series with gaps, the days since the last file are one more gap.
        if inherited.get(key) != value and not (key == "end" and "missing" in draft.settings):
            yield f"    {key}: {yaml_value(value)}{_ENDS * (key == 'end')}"
    yield "    columns:"
    for column in draft.columns:
        entry = column.entry()
        yield f"      {yaml_text(column.name)}: {column.type if len(entry) == 1 else yaml_value(entry)}"


def _suite(draft: Draft) -> str:
    lines = [
        "# The data passed these when the pipeline was written. Without `severity`, a check blocks.",
        "expectations:",
    ]
    for check in draft.checks:
        lines += [f"  {'-' if key == 'type' else ' '} {key}: {yaml_value(value)}" for key, value in check.items()]
    return "\n".join(lines) + "\n"

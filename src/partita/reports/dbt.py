"""What `partita init --dbt` has found, as text."""

from collections.abc import Iterator

from partita.core.outcome import DbtImport
from partita.reports.text import indented, wrapped


def import_lines(found: DbtImport) -> Iterator[str]:
    if found["left_out"]:
        yield "Left out, under dbt.exclude in pipeline.yaml"
    for entry in found["left_out"]:
        yield from indented([entry["reason"]])
        yield from wrapped(f"With it: {', '.join(entry['below'])}.", "    ") if entry["below"] else ()
    if found["notes"]:
        yield "Notes"
    for note in found["notes"]:
        yield from wrapped(note)
    if found["problems"]:
        yield "To correct before the first run"
        yield from indented(found["problems"])

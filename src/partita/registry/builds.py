"""A `Build` and its `Fingerprint` as the text that the registry keeps. Released registries hold this format."""

import json
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from partita.core.build import Build, BuildFile, Digests, Fingerprint, KeyedDetails, Segment, SourceDetails, Timeline
from partita.core.marks import Mark
from partita.core.period import Period
from partita.core.schema import Column, Columns

FIELDS = (
    *("id", "day", "version", "dated_inputs", "lookup_inputs", "file_key", "sha256", "rows_out", "columns_json"),
    *("run_id", "rows_in", "rows_dropped", "seconds", "incomplete", "delivery_id", "timeline_json", "details_json"),
)
_Layout = tuple[tuple[Segment, ...], tuple[str, ...]]
_KEYED_NOTES = ("date_column", "valid_to", "changes_applied", "changes_skipped", "is_amendable")


def to_json(value: object) -> str:
    return json.dumps(value, default=str, separators=(",", ":"))


def fingerprint_texts(fingerprint: Fingerprint) -> tuple[str, str, str]:
    """The version, then a delivery's digest or `NAME=DIGEST` terms, then such terms for the lookups."""
    inputs, lookups = (" ".join(map("=".join, digests)) for digests in (fingerprint.inputs, fingerprint.lookups))
    return fingerprint.version, fingerprint.delivery or inputs, lookups


def parse_fingerprint(version: str, data: str, lookups: str) -> Fingerprint:
    if "=" in data:
        return Fingerprint(version, "", _parse_digests(data), _parse_digests(lookups))
    return Fingerprint(version, data, (), _parse_digests(lookups))


def _parse_digests(text: str) -> Digests:
    return tuple([term.partition("=")[::2] for term in text.split()]) if text else ()


def build_values(build: Build) -> dict[str, Any]:
    version, data, lookups = fingerprint_texts(build.fingerprint)
    return {
        "day": build.period,
        "version": version,
        "dated_inputs": data,
        "lookup_inputs": lookups,
        "delivery_id": build.delivery_id,
        "file_key": build.file.key,
        "sha256": build.file.sha256,
        "rows_in": build.rows_in,
        "rows_out": build.file.rows,
        "rows_dropped": build.rows_dropped,
        "incomplete": build.incomplete,
        "columns_json": to_json(build.file.columns),
        "timeline_json": to_json(_timeline_texts(build.timeline)) if build.timeline else None,
        "details_json": to_json(_details(build)),
        "seconds": build.seconds,
    }


def _details(build: Build) -> dict[str, Any]:
    source, keyed = build.source, build.keyed
    notes: dict[str, Any] = {"delivered_columns": source.delivered_columns, "copies": source.copies}
    notes |= {"marks": source.marks, "warnings": build.warnings, "partial_columns": dict(build.partial_columns)}
    details: dict[str, Any] = {"companion": _file_values(source.rejects)}
    if keyed:
        notes |= {name: getattr(keyed, name) for name in _KEYED_NOTES} | {"schemas": _timeline_texts(keyed.schemas)}
        notes["columns_since"] = keyed.columns_since and _timeline_texts([keyed.columns_since])[0]
        details = {"companion": _file_values(keyed.history), "days": keyed.feed_partitions}
    details["layout"] = _layout(build.file)
    details["notes"] = {name: value for name, value in notes.items() if value}
    return {name: value for name, value in details.items() if value}


def _file_values(file: BuildFile | None) -> list[object]:
    return [file.key, file.sha256, file.rows, file.columns, *_layout(file)] if file else []


def _layout(file: BuildFile) -> list[object]:
    return [file.segments, file.order] if file.segments else []


def _parse_layout(segments: Sequence[Sequence[Any]] = (), order: Sequence[str] = ()) -> _Layout:
    return tuple(Segment(*each) for each in segments), tuple(order)


def parse_build(row: Sequence[Any]) -> Build:
    """`row` has the `FIELDS`."""
    id_, period, version, data, lookups, key, sha256, rows, columns, run_id, rows_in, dropped, *rest = row
    seconds, incomplete, delivery_id, timeline, details = rest
    source, keyed, warnings, partial_columns, layout = _parse_details(details)
    if keyed and timeline:
        keyed = keyed._replace(timeline=_parse_timeline(json.loads(timeline)))
    file = BuildFile(key, sha256, rows, _parse_columns(columns), *layout)
    fingerprint = parse_fingerprint(version, data, lookups)
    made = period, file, rows_in, dropped, source, keyed, warnings, partial_columns
    return Build(*made, fingerprint, id_, run_id, seconds, incomplete, delivery_id)


# Most builds of a table have the same details and columns, and planning reads thousands.
@lru_cache(maxsize=4096)
def _parse_details(text: str) -> tuple[SourceDetails, KeyedDetails | None, tuple[str, ...], Digests, _Layout]:
    details = json.loads(text)
    notes, side_file = details.get("notes", {}), None
    if "companion" in details:
        key, sha256, rows, columns, *layout = details["companion"]
        side_file = BuildFile(key, sha256, rows, _parse_columns(to_json(columns)), *_parse_layout(*layout))
    warnings, partial_columns = tuple(notes.get("warnings", ())), tuple(notes.get("partial_columns", {}).items())
    shared = warnings, partial_columns, _parse_layout(*details.get("layout", ()))
    if "schemas" not in notes:
        copies = tuple((copy, original) for copy, original in notes.get("copies", ()))
        marks = tuple(Mark(*each) for each in notes.get("marks", ()))
        return SourceDetails(side_file, tuple(notes.get("delivered_columns", ())), copies, marks), None, *shared
    keyed = KeyedDetails(
        schemas=_parse_timeline(notes["schemas"]),
        history=side_file,
        feed_partitions=details.get("days", 0),
        columns_since=_parse_timeline([notes["columns_since"]])[0] if "columns_since" in notes else None,
        **{name: notes[name] for name in _KEYED_NOTES if name in notes},
    )
    return SourceDetails(), keyed, *shared


@lru_cache(maxsize=4096)
def _parse_columns(text: str) -> Columns:
    return tuple(Column(*column) for column in json.loads(text))


def _parse_timeline(entries: Sequence[Sequence[str]]) -> Timeline:
    return tuple((Period.parse(key), digest) for key, digest in entries)


def _timeline_texts(entries: Sequence[tuple[Period, str]]) -> list[tuple[str, str]]:
    return [(str(period), digest) for period, digest in entries]

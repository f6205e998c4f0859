"""Drafts of the sources in a file or a folder."""

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import date
from pathlib import Path
from typing import Any

from partita.core.errors import PartitaError
from partita.core.observer import Observer
from partita.core.period import PartitionKey
from partita.sources.formats.headers import loose
from partita.starter.folder import yaml_value
from partita.starter.inference.columns import declare_columns, plain_name
from partita.starter.inference.drafts import DataFile, Draft, described, listed
from partita.starter.inference.families import families_of, find_files, single
from partita.starter.inference.layouts import Field, Layout, common_encoding, encoding_of, is_value, layouts_of

Layouts = dict[DataFile, list[Layout]]


def drafts_of_files(data: Path, folder: Path, today: date, observer: Observer, skipped: list[str]) -> Iterator[Draft]:
    """With their columns' names, and no types yet. `folder` is the new pipeline's."""
    data = Path(os.path.abspath(data))
    root = data if data.is_dir() else data.parent
    if data.is_dir():
        paths, others = find_files(root, folder)
        skipped += [f"{listed(others)}: not named as CSV, JSON, Parquet or xlsx"] if others else []
        families = families_of(root, paths, today)
    else:
        families = [single(root, data.name)]
    if len(families) == 1 and len(families[0].files) > 1 and len(root.name) < len(families[0].name) / 2:
        families[0].name = root.name
    inside = Path(os.path.abspath(folder))
    start = root.relative_to(inside) if root.is_relative_to(inside) else root
    for family in families:
        family.settings["path"] = (start / family.settings["path"]).as_posix()
        try:
            yield from _with_columns(family, observer)
        except PartitaError as error:
            skipped.append(described(error))


def _with_columns(family: Draft, observer: Observer) -> Iterator[Draft]:
    encoding = common_encoding(map(encoding_of, family.files)).replace("ascii", "utf-8")
    if encoding != "utf-8":
        family.settings["encoding"] = encoding
        notes = family.choices if encoding == "utf-16" else family.unsettled
        notes.append(f"encoding: {encoding}, as it is not UTF-8. If letters come out wrong, name another")
    layouts: Layouts = {}
    errors = []
    for done, file in enumerate(family.files):
        observer.progress(f"find the columns of {family.name}", done, len(family.files))
        try:
            layouts[file] = layouts_of(file, encoding)
        except PartitaError as error:
            errors.append(error)
    if not any(layouts.values()):
        raise errors[0] if errors else PartitaError("it is empty", where=family.files[0].label)
    has_sheets = any(len({each.settings.get("sheet") for each in some}) > 1 for some in layouts.values())
    by_sheet: dict[Any, list[tuple[DataFile, Layout]]] = defaultdict(list)
    firsts: dict[tuple[PartitionKey, Any], Layout] = {}
    for file, layout in ((file, layout) for file, some in layouts.items() for layout in some):
        sheet = layout.settings.get("sheet") if has_sheets else None
        by_sheet[sheet].append((file, layout))
        if _are_other_tables(firsts.setdefault((file.period, sheet), layout), layout):
            cause = "the files in it, or named like it, hold different tables. Unpack or rename them"
            raise PartitaError(cause, where=file.label)
    for sheet, some in by_sheet.items():
        draft = replace(
            family, settings=dict(family.settings), choices=[*family.choices], unsettled=[*family.unsettled]
        )
        if sheet:
            draft.name, draft.settings["sheet"] = f"{family.name} {sheet}", sheet
        _declare(draft, [layout for _, layout in some])
        _note_stray_headers(draft, some)
        yield draft


def _are_other_tables(one: Layout, other: Layout) -> bool:
    """Of two files of one period. Orders and customers share a column or two, and must not become one table."""
    ours, theirs = ({loose(plain_name(field.name)) for field in each.fields} for each in (one, other))
    return one.settings.keys() == other.settings.keys() and len(ours & theirs) <= min(len(ours), len(theirs)) / 2


def _declare(draft: Draft, layouts: list[Layout]) -> None:
    """The settings that most files need are the source's."""
    needs = [{key: value for key, value in each.settings.items() if key != "sheet"} for each in layouts]
    usual = max((dict(each) for each in {tuple(need.items()): None for need in needs}), key=needs.count)
    draft.settings |= usual
    if "header" in usual:
        draft.unsettled.append("header: false, as the first row looks like the others. Give the columns their names")
    elif figures := [field.name for field in layouts[0].fields if is_value(field.name)]:
        advice = "If it is a row of data, set `header: false`"
        draft.unsettled.append(f"The first row is taken for the header, though it has {listed(figures, 3)}. {advice}")
    elif all(each.may_lack_header for each in layouts) and _differ_in_first_row(layouts):
        names = listed([field.name for field in layouts[0].fields], 3)
        advice = "If it is a row of data, set `header: false` and name the columns"
        draft.unsettled.append(f"The first row ({names}) is taken for the header, though all rows are text. {advice}")
    if second := next((each.second_header for each in layouts if each.second_header), None):
        advice = "If it belongs to the header, join the two rows into one and run `init` again"
        draft.unsettled.append(f"The second row ({listed(list(second), 3)}) is taken for data. {advice}")
    if "records" in usual:
        draft.choices.append(f"records: {yaml_value(usual['records'])}, its longest list of objects")
    if unread := sorted({path for each in layouts for path in each.other_lists} - {usual.get("records")}):
        draft.unsettled.append(f"Its other lists are not read: {listed(unread)}. Declare a source for each")
    headers = [tuple(each.fields) for each, need in zip(layouts, needs, strict=True) if need == usual]
    newest_last = list(dict.fromkeys(reversed(headers)))[::-1]
    spellings = [{loose(field.name) for field in header} for header in newest_last]
    if any(not spellings[-1] & other for other in spellings):
        raise PartitaError("its files have no column in common", where=draft.files[0].label.partition(".zip")[0])
    declare_columns(draft, newest_last)
    if any(not field.name for header in newest_last for field in _inner(header)):
        draft.unsettled.append("A column with no name, other than the first, cannot be read")


def _note_stray_headers(draft: Draft, layouts: Sequence[tuple[DataFile, Layout]]) -> None:
    """`header: false` holds for all of a source's files."""
    headed = {file.label: None for file, layout in layouts if "header" not in layout.settings}
    if headed and "header" in draft.settings:
        cause = f"The first row of {listed(list(headed), 3)} looks like a header, but is read as a row of data"
        draft.unsettled.append(f"{cause}, as the other files have none. If it is a header, remove it")


def _differ_in_first_row(layouts: Sequence[Layout]) -> bool:
    return len({tuple(each.fields) for each in layouts}) == len(layouts)


def _inner(header: Sequence[Field]) -> Sequence[Field]:
    last = max((at for at, field in enumerate(header) if field.name), default=0)
    return header[1:last]

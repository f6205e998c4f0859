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
from partita.sources.formats.headers import loose
from partita.starter.folder import yaml_value
from partita.starter.inference.columns import declare_columns
from partita.starter.inference.drafts import DataFile, Draft, described, listed
from partita.starter.inference.families import families_of, find_files, single
from partita.starter.inference.layouts import Field, Layout, common_encoding, encoding_of, layouts_of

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
    by_sheet: dict[Any, list[Layout]] = defaultdict(list)
    for layout in (layout for some in layouts.values() for layout in some):
        by_sheet[layout.settings.get("sheet") if has_sheets else None].append(layout)
    for sheet, some in by_sheet.items():
        draft = replace(
            family, settings=dict(family.settings), choices=[*family.choices], unsettled=[*family.unsettled]
        )
        if sheet:
            draft.name, draft.settings["sheet"] = f"{family.name} {sheet}", sheet
        _declare(draft, some)
        yield draft


def _declare(draft: Draft, layouts: list[Layout]) -> None:
    """The settings that most files need are the source's."""
    needs = [{key: value for key, value in each.settings.items() if key != "sheet"} for each in layouts]
    usual = max((dict(each) for each in {tuple(need.items()): None for need in needs}), key=needs.count)
    draft.settings |= usual
    if "header" in usual:
        draft.unsettled.append("header: false, as the first row looks like the others. Give the columns their names")
    if "records" in usual:
        draft.choices.append(f"records: {yaml_value(usual['records'])}, its longest list of objects")
    headers = [tuple(each.fields) for each, need in zip(layouts, needs, strict=True) if need == usual]
    newest_last = list(dict.fromkeys(reversed(headers)))[::-1]
    names = [{loose(field.name) for field in header} for header in newest_last]
    if any(not names[-1] & other for other in names):
        raise PartitaError("its files have no column in common", where=draft.files[0].label.partition(".zip")[0])
    declare_columns(draft, newest_last)
    if any(not field.name for header in newest_last for field in _inner(header)):
        draft.unsettled.append("A column with no name, other than the first, cannot be read")


def _inner(header: Sequence[Field]) -> Sequence[Field]:
    last = max((at for at, field in enumerate(header) if field.name), default=0)
    return header[1:last]

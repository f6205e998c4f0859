"""The types that each column may have, by its profile, and the settings that they need."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from typing import Any

import pyarrow as pa

from partita.pipeline.settings import SourceSettings
from partita.sources.casting.columns import Caster
from partita.sources.casting.dates import YEAR_LAST
from partita.sources.casting.numbers import Unfit
from partita.sources.formats.batches import quoted
from partita.starter.inference import dates, numbers
from partita.starter.inference.drafts import DraftColumn, listed
from partita.starter.inference.profiles import Profile

_TRUTHS = ({"true", "false"}, {"yes", "no"})
_LETTERS = ({"t", "f"}, {"y", "n"})
_TIMES = ("timestamp", "timestamp_ns", "timestamptz", "time")
_MOSTLY = 0.8


@dataclass
class Typing:
    candidates: dict[str, list[str]] = field(default_factory=dict)
    """By column, the likeliest first. Only a reading of all the rows can confirm one. Failing all, it is text."""
    formats: dict[str, list[str]] = field(default_factory=dict)
    """By column, the entries of `date_format` that it needs."""
    settings: dict[str, Any] = field(default_factory=dict)
    choices: list[str] = field(default_factory=list)
    unsettled: list[str] = field(default_factory=list)


def propose(columns: Sequence[DraftColumn], profiles: Mapping[str, Profile], today: date) -> Typing:
    typing = Typing({column.name: list(column.stated) for column in columns})
    open_ = [column for column in columns if not column.stated and not profiles[column.name].is_prose]
    samples = {column.name: profiles[column.name].samples for column in open_}
    if empty := [column.name for column in open_ if not samples[column.name] and not column.is_stated_text]:
        typing.unsettled.append(f"text for now, as they have no values: {listed(empty)}")
    orders = {order for column in open_ for order in profiles[column.name].orders}
    figures, codes = {}, []
    for column in (column for column in open_ if samples[column.name]):
        name, own = column.name, samples[column.name]
        if not all(map(numbers.is_figure, own)):
            _propose_other(typing, column, profiles[name], orders, today)
        elif column.is_stated_text:
            continue
        elif unit := dates.epoch_of(name, own):
            typing.candidates[name], typing.formats[name] = ["timestamptz"], [unit]
        elif dates.are_compact_days(name, own):
            typing.candidates[name] = ["date", "bigint"]
        elif numbers.is_code(name, own):
            codes.append(name)
        elif spaced := numbers.unproven_spacing(name, own):
            advice = 'If it is a number, declare its type and set `thousands: " "`'
            typing.unsettled.append(f"{name} is text, as {quoted(spaced)} may be a code or a list. {advice}")
        elif column.has_mixed_separators and (unclear := numbers.settled_elsewhere(own)):
            advice = "If they all write numbers alike, declare its type and set `decimal` and `thousands`"
            cause = f"{quoted(unclear)} has two readings, and its files differ in their separator"
            typing.unsettled.append(f"{name} is text, as {cause}. {advice}")
        elif numbers.signs_of_decimal_commas(column, own) == 0:
            advice = 'If it is a number, declare its type and set `decimal: ","`'
            typing.unsettled.append(f"{name} is text, as {_with_comma(own)} may be a list. {advice}")
        else:
            figures[name] = profiles[name]
    _drop_opposite_formats(typing)
    if codes:
        typing.choices.append(f"text, as they hold codes: {listed(codes)}")
    typing.settings, notations = numbers.settle_marks(figures, [each.name for each in columns if each.has_own_points])
    for name in figures:
        try:
            typing.candidates[name] = numbers.number_types(name, samples[name], typing.settings, notations[name])
        except Unfit as unfit:
            typing.unsettled.append(f"{name} is text, as a value {unfit.cause}. {unfit.remedy.rstrip('.')}")
    for column in (column for column in open_ if column.name in figures and typing.candidates[column.name]):
        if numbers.signs_of_decimal_commas(column, own := samples[column.name]) == 1:
            advice = "If it is a list, declare the column as text"
            typing.unsettled.append(f"{column.name} is a number, with a decimal comma in {_with_comma(own)}. {advice}")
        if not typing.settings.keys() & {"decimal", "thousands"} and (point := numbers.unproven_point(column, own)):
            advice = 'If it marks thousands, set `thousands: "."` and `decimal: ","`, or else `thousands: ","`'
            typing.unsettled.append(f"{column.name} may have a decimal point in {quoted(point)}. {advice}")
    if signs := [
        f"{name} ({''.join(each.currencies)})" for name, each in notations.items() if len(each.currencies) == 1
    ]:
        typing.choices.append(f"read without their currency sign: {listed(signs)}")
    return typing


def _with_comma(samples: list[str]) -> str:
    return quoted(next(text for text in samples if "," in text))


def _drop_opposite_formats(typing: Typing) -> None:
    """`date_format` holds for all the columns. With none, each goes by its own values in each file."""
    starts = {name: {each[:5] for each in own if "%" in each} for name, own in typing.formats.items()}
    found = {start for own in starts.values() for start in own}
    if any(start[3:] + start[2] + start[:2] in found for start in found):
        names = [name for name, own in starts.items() if own]
        typing.formats |= {name: [] for name in names}
        typing.unsettled.append(
            f"No `date_format` fits all of {listed(names)}, as they differ in the order of day and month. "
            "Each file must show the order of each"
        )


def _propose_other(
    typing: Typing, column: DraftColumn, profile: Profile, orders: set[tuple[str, bool]], today: date
) -> None:
    name, samples = column.name, profile.samples
    words = {text.lower() for text in samples}
    # With no yes beside it, NO is as likely Norway.
    is_truth = words in _LETTERS or (any(words <= each for each in _TRUTHS) and samples != ["NO"])
    if is_truth and not column.is_stated_text:
        typing.candidates[name] = ["boolean"]
        return
    formats = []
    if all(YEAR_LAST.match(text) or _fitting([text], []) for text in samples):
        try:
            formats = dates.year_last_formats(profile, orders, today)
        except Unfit as unfit:
            example = next(filter(YEAR_LAST.match, samples))
            typing.unsettled.append(f"{name} is text, as {quoted(example)} {unfit.cause}. {unfit.remedy}")
            return
        typing.candidates[name], typing.formats[name] = _fitting(samples, formats), formats
    elif not column.is_stated_text and (odd := _odd_one_out(profile)):
        advice = "If it stands for no value, list it under `nulls` and declare the column's type"
        typing.unsettled.append(f"{name} is text, as {quoted(odd)} is unlike its other values. {advice}")


def _fitting(samples: list[str], formats: list[str]) -> list[str]:
    """The types of dates and times that hold all the samples. `10:30` alone is as often a duration."""
    if not all(re.search(r"\d{4}|\d:\d\d:\d\d|\d[-/.]\d\d?[-/.]\d", text) for text in samples):
        return []
    source = SourceSettings.model_validate({"columns": {}, "date_format": formats or None})
    types = _TIMES if any(":" in text for text in samples) else ("date",)
    return [type_ for type_ in types if not Caster(type_, source, "UTC").cast(pa.array(samples)).unfit]


def _odd_one_out(profile: Profile) -> str | None:
    """A value that keeps a column from being numbers or dates."""
    texts = {shape: least.strip() for shape, (least, _) in profile.ranges.items()}
    if any(re.match(r"0\d+$", text) for text in texts.values()):
        return None
    odd = [shape for shape, text in texts.items() if text and not (numbers.is_figure(text) or _fitting([text], []))]
    is_rare = sum(profile.counts[shape] for shape in odd) <= (1 - _MOSTLY) * sum(profile.counts.values())
    return texts[odd[0]] if odd and is_rare else None


def declare_nulls(columns: Sequence[DraftColumn], profiles: Mapping[str, Profile]) -> list[str]:
    """The markers that the typed columns need. Among codes such as `NZ` or `EMEA`, `NA` is one more."""
    typed = [column for column in columns if column.type != "text"]
    markers = sorted({marker for column in typed for marker in profiles[column.name].markers})
    for column in columns:
        profile = profiles[column.name]
        has_codes = any(re.fullmatch("A{2,5}", shape) for shape in profile.ranges)
        codes = {each for each in profile.markers if has_codes and re.fullmatch("[A-Z]{2,3}", each)}
        is_exempt = column.type == "text" and codes & set(markers)
        column.nulls = [marker for marker in markers if marker not in codes] if is_exempt else None
    return markers


def texts_made_null(columns: Sequence[DraftColumn], profiles: Mapping[str, Profile], markers: list[str]) -> list[str]:
    """`None` may be a category like any other."""
    return [
        f"{column.name} ({', '.join(sorted(found))})"
        for column in columns
        if column.type == "text"
        and (found := profiles[column.name].markers.intersection(markers if column.nulls is None else column.nulls))
    ]

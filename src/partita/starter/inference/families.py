"""The files of a folder, in families that each become a source."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import date
from itertools import permutations
from pathlib import Path

from partita.core.grain import Grain
from partita.core.period import PartitionKey, Period, describe_periods, periods_between
from partita.pipeline.date_fields import FIELD
from partita.sources.files.listing import Listing
from partita.sources.files.patterns import CLUTTER_ENDS, CLUTTER_STARTS
from partita.sources.formats.archives import DOCUMENT
from partita.sources.formats.suffixes import FORMATS, format_of
from partita.starter.inference.drafts import DataFile, Draft, listed
from partita.starter.inference.name_dates import Dated, coarsest_grain, readings

_SUFFIXES = {*FORMATS, "csv", "txt", "psv", "dat", "zip"}
_DOCUMENT = re.compile(rf"(?i){DOCUMENT}|(changelog|requirements)(\.txt)?|.*\.md")
_SUFFIX = re.compile(r"(?i)\.\w+(\.gz)?$")
_SERIAL = r"[0-9a-f]{8}-[-0-9a-f]{27}|\d+"
_FIELD_OR_SERIAL = re.compile(f"{FIELD.pattern}|(?P<serial>{_SERIAL})")
_PIECE = re.compile(r"(?i)(?<![a-z])(part|chunk|page|batch|shard|split)[-_]?\d[-_0-9a-f]*(?![a-z])|(?<![^/])\d+(?=\.)")


def find_files(root: Path, new_folder: Path) -> tuple[list[str], list[str]]:
    """The data files and the others, by their paths from `root`."""
    data, others, seen = list[str](), list[str](), {new_folder.resolve()} - {root.resolve()}
    for top, folders, names in os.walk(root, followlinks=True, onerror=_raise):
        if (real := Path(top).resolve()) in seen:
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted((name for name in folders if name[0] != "."), key=lambda name: Path(top, name).is_symlink())
        for name in names:
            if not (name.startswith(CLUTTER_STARTS) or name.endswith(CLUTTER_ENDS) or _DOCUMENT.fullmatch(name)):
                path = Path(top, name)
                is_data = name.lower().removesuffix(".gz").rpartition(".")[2] in _SUFFIXES and path.is_file()
                (data if is_data else others).append(path.relative_to(root).as_posix())
    return sorted(data), sorted(others)


def _raise(error: OSError) -> None:
    raise error


def families_of(root: Path, paths: Sequence[str], today: date) -> list[Draft]:
    """Each with a `path` that starts at `root`."""
    series: dict[str, dict[str, Dated]] = defaultdict(dict)
    for path in paths:
        for dated in readings(path):
            series[_without_serials(dated.template)][path] = dated
    drafts, left, unclear = [], dict.fromkeys(paths), set[str]()
    # A day's reading comes before an hour's, unless the hours show that they are hours.
    for _, members in sorted(series.items(), key=lambda item: (-len(item[1]), not _is_hourly(item[1].values()))):
        if members.keys() - left.keys() or members.keys() & unclear or not _is_series(members.values(), today):
            continue
        if _has_rival(members, series.values()):
            unclear |= members.keys()
        elif draft := _series(root, members, today):
            drafts.append(draft)
            left = {path: None for path in left if path not in members}
    pieces: dict[str, list[str]] = defaultdict(list)
    for path in left:
        key = _without_serials(path) if path in unclear else _PIECE.sub(lambda match: f"{match[1] or ''}*", path)
        pieces[key].append(path)
    for template, some in pieces.items():
        if len(some) > 1 and _matches(root, template, {None: some}):
            drafts.append(_draft(root, template, dict.fromkeys(some)))
            if some[0] in unclear:
                advice = "Write {date:%d-%m-%Y} or the like in `path`, and set `start`"
                drafts[-1].unsettled.append(f"The files' names do not show whether day or month comes first. {advice}")
        else:
            drafts += [single(root, path) for path in some]
    return sorted(drafts, key=lambda draft: draft.files[0].label)


def single(root: Path, path: str) -> Draft:
    return _draft(root, path, {path: None})


def note_stray_files(drafts: Sequence[Draft]) -> None:
    """A file that was sent again as `_v2`, or was compressed, becomes another source, and its series lacks it."""
    dated = [draft for draft in drafts if draft.files and draft.files[0].period]
    stems = [_SUFFIX.sub("", draft.settings["path"]).lower() for draft in dated]
    for (series, stem), (other, other_stem) in permutations(zip(dated, stems, strict=True), 2):
        if other_stem.startswith(stem) and _table_of(series) == _table_of(other):
            series.unsettled.append(
                f"{other.files[0].label} is named like these files and has their columns, but is read by {other.name}. "
                "If it replaces or continues them, name it as they are, and remove that source"
            )


def _table_of(draft: Draft) -> tuple[str | None, set[str]]:
    return draft.settings.get("sheet"), {column.name for column in draft.columns}


def _without_serials(template: str) -> str:
    """In the file's own name only: folders such as `store1` and `store2` are told apart by nothing else."""
    folder, slash, name = FIELD.sub(lambda match: match[0].replace("/", "\0"), template).rpartition("/")
    wild = _FIELD_OR_SERIAL.sub(lambda match: "*" if match["serial"] else match[0], name)
    return re.sub(r"\*(?:[-_:]?\*)+", "*", folder + slash + wild).replace("\0", "/")


def _is_hourly(members: Iterable[Dated]) -> bool:
    """With no midnight and no gap, `_01`, `_02` and so on number a day's files."""
    hours = {each.period for each in members if each.period.grain is Grain.HOUR}
    return len(hours) > len({hour.first_day for hour in hours}) and (
        any("T%H" in each.template or "hour=" in each.template for each in members)
        or len({hour.instant % 86_400 for hour in hours}) == 24
    )


def _is_series(members: Iterable[Dated], today: date) -> bool:
    periods = {each.period for each in members}
    if (grain := min(periods).grain) is Grain.HOUR:
        return _is_hourly(members)
    return min(periods).first_day <= today and (grain is Grain.DAY or len(periods) > 1)


def _has_rival(members: dict[str, Dated], series: Iterable[dict[str, Dated]]) -> bool:
    """Whether the same files can be other days too."""
    days = [each.period.first_day for each in members.values()]
    return any(
        other.keys() == members.keys() and [each.period.first_day for each in other.values()] != days
        for other in series
    )


def _series(root: Path, members: dict[str, Dated], today: date) -> Draft | None:
    grain = coarsest_grain([each.period for each in members.values()])
    periods = {
        path: each.period if grain is Grain.HOUR else Period.on(each.period.first_day, grain)
        for path, each in members.items()
    }
    by_period: dict[PartitionKey, list[str]] = defaultdict(list)
    for path, period in periods.items():
        by_period[period].append(path)
    [template, *others] = {each.template for each in members.values()}
    wild = _without_serials(template)
    options = (wild, wild.replace("*", "[0-9]*")) if others else (template,)
    if not (fitting := next((each for each in options if _matches(root, each, by_period)), None)):
        return None
    draft = _draft(root, fitting, dict(periods))
    first, last = min(periods.values()), max(periods.values())
    draft.settings |= ({} if grain is Grain.DAY else {"every": grain.value}) | {
        "start": first.first_day,
        "end": last.last_day,
    }
    if gaps := sorted({*periods_between(first.first_day, last.last_day, grain, "UTC")} - by_period.keys()):
        draft.settings["missing"] = "skip"
        draft.choices.append(f"missing: skip, as there is no file for {describe_periods(gaps)}")
    if waiting := sorted(period for period in set(periods.values()) if period.last_day >= today):
        draft.unsettled.append(f"A run reads {describe_periods(waiting)} only once it is over")
    if shared := [str(period) for period, paths in by_period.items() if len(paths) > 1]:
        draft.unsettled.append(
            f"{listed(shared, 3)}: several files are read together, and fail their period if they repeat "
            "each other. If one replaces another, narrow `path`"
        )
    return draft


def _matches(root: Path, template: str, wanted: dict[PartitionKey, list[str]]) -> bool:
    """Whether a run would find just these files."""
    found = Listing(template, root, list(wanted), "UTC").paths
    return all(found.get(key) == sorted(f"{root}/{path}" for path in paths) for key, paths in wanted.items())


def _draft(root: Path, template: str, periods: dict[str, PartitionKey]) -> Draft:
    files = [DataFile(root / path, path, format_of(path), period) for path, period in periods.items()]
    files.sort(key=lambda file: file.period.first_mark if file.period else ())
    return Draft(next(_names(template), root.name), files, {"path": template})


def _names(template: str) -> Iterator[str]:
    """The file's name without its date and suffix, or else a folder's."""
    levels = FIELD.sub("", template).replace("[0-9]", "").split("/")
    levels[-1] = re.sub(r"(?i)(\.(snappy|zstd|csv|tsv|jsonl?))?\.\w+(\.gz)?$", "", levels[-1])
    levels[-1] = re.sub(r"(?i)(part|chunk|page|batch|shard|split)?[-_]?\*", "", levels[-1])
    return (level for level in reversed(levels) if re.search(r"[^\W\d_]{2}", level) and not level.endswith("="))

"""Files that are named for a moment inside a period, such as daily files of a monthly source. No period reads them."""

import re
from collections.abc import Sequence
from pathlib import Path

from partita.core.errors import PartitaError
from partita.core.grain import Grain
from partita.core.period import Period
from partita.pipeline.date_fields import UTC_FORMAT, DateField, fields_of, replace_fields
from partita.pipeline.period_names import names_less_than
from partita.sources.files.listing import Listing

_HOUR_OF_KEY = re.compile(r"-[0-9]{2}T[0-9]{2}(:[0-9]{2})?[+-][0-9]")
_MINUTES_OR_SECONDS = re.compile("%[MS]")


def refuse_inner_files(template: str, folder: Path, periods: Sequence[Period], zone: str) -> None:
    fields = fields_of(template)
    if periods and periods[0].grain is Grain.HOUR and fields and not any(each.format or each.is_utc for each in fields):
        _refuse_daily_files(template, folder, periods, zone)
    if not (periods and fields and names_less_than(fields, periods[0].grain, zone)):
        return
    grain = periods[0].grain
    finer = Grain.HOUR if grain is Grain.HOUR or any(field.has_time for field in fields) else Grain.DAY
    inner = [each for period in periods for each in period.overlapping(finer, zone)]
    found = Listing(replace_fields(template, lambda field: _widened(field, grain)), folder, inner, zone, lists=True)
    around = [min(periods).shift(-1, zone), *periods, max(periods).shift(1, zone)]
    read = {path for paths in Listing(template, folder, around, zone).paths.values() for path in paths}
    for moment in inner:
        for path in found.paths.get(moment, ()):
            if path not in read and found.has_file(path):
                raise _unread(found.location(path), grain, finer)


def _refuse_daily_files(template: str, folder: Path, hours: Sequence[Period], zone: str) -> None:
    """A bare `{date}` is an hour's whole key, which a file named for a day does not have."""
    days = [Period(day) for day in dict.fromkeys(hour.first_day for hour in hours)]
    found = Listing(template, folder, days, zone, lists=True)
    for path in (path for day in days for path in found.paths.get(day, ())):
        if not _HOUR_OF_KEY.search(path) and found.has_file(path):
            raise PartitaError(
                f"it would never be read, as `{{date}}` stands for an hour here, such as {hours[0]}",
                "For files that hold several hours, write * in place of the date and name a `date_column`.",
                found.location(path),
            )


def _widened(field: DateField, grain: Grain) -> str:
    """The field for the moment itself, with any minute and second."""
    name = field.name.removeprefix("next_")
    bare = UTC_FORMAT if field.is_utc else "" if grain is Grain.HOUR else "%Y-%m-%d"
    format_ = (field.format or bare).replace("%T", "%H:%M:%S").replace("%R", "%H:%M")
    if not format_:
        return f"{{{name}}}"
    return "??".join(piece and f"{{{name}:{piece}}}" for piece in _MINUTES_OR_SECONDS.split(format_))


def _unread(location: str, grain: Grain, finer: Grain) -> PartitaError:
    every = f"For a file each {finer}, write every: {finer}. " if finer is not grain else ""
    return PartitaError(
        f"it would never be read, as `path` takes only the file that is named for the start of each {grain}",
        f"{every}To read all the files of each {grain} together, write * for the part of the name that varies. "
        "To read only the first, write {first_date} or spell that part out.",
        location,
    )

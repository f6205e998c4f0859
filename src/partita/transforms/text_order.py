"""Finds where text sorts against what it stands for: 9 after 10, 10:00+02:00 after 09:00Z, or 30/04 after 01/05."""

from partita.core.schema import Column
from partita.core.sql import identifier, literal
from partita.storage.session import DuckDBSession

_TIMES = ("", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %I:%M %p", " %I:%M:%S %p")
_NUMBERED_DAY = r"\d\d?[/.-]\d\d?[/.-]\d{4}.*"
_SHORT_DAY = r"\d\d?/\d\d?/\d\d( .*)?"
_COUNTED = r"[A-Za-z]+[ _-]?\d+(\.\d+)*|\d+(\.\d+)+|\d+-W?\d+|\d\d?(:\d\d){1,2}"
"""Numbers that count from the left: rev-9, version 1.9, 2025-W9 or 9:00."""
_DAYS = (
    (_NUMBERED_DAY, ("%d/%m/%Y", "%d.%m.%Y", "%d-%m-%Y")),
    (_NUMBERED_DAY, ("%m/%d/%Y", "%m-%d-%Y")),
    (_SHORT_DAY, ("%d/%m/%y",)),
    (_SHORT_DAY, ("%m/%d/%y",)),
    (r"\d{4}/.*|\d{4}-.*[AP]M", ("%Y/%m/%d", "%Y-%m-%d")),
    (r"[A-Za-z]{3},? \d.*", ("%a %d %b %Y", "%a, %d %b %Y")),
    (r".*[A-Za-z]{3}.*\d{4}.*", ("%d %b %Y", "%d-%b-%Y", "%b %d, %Y", "%d %B %Y", "%B %d, %Y")),
)


def find_misordered(
    session: DuckDBSession, rows: str, column: Column, rivals: str, delivered: str, shown: str
) -> list[tuple[str, str, str]]:
    """At most one group of `rivals`: `shown`, the text that would win, and the one that is newer.

    Each delivery is judged with those before it, so the answer is the same however the feed is loaded.
    """
    text = identifier(column.name)
    for pattern, value in _readings(text):
        fits = f"regexp_full_match({text}, {literal(pattern)})"
        if not session.db.execute(f"SELECT 1 FROM ({rows}) WHERE {fits} LIMIT 1").fetchall():
            continue
        found = session.db.execute(
            f"""SELECT {shown}, max({text}) OVER so_far, arg_max({text}, _partita_value) OVER so_far
            FROM (SELECT *, CASE WHEN {fits} THEN {value} END AS _partita_value FROM ({rows}))
            WINDOW so_far AS (PARTITION BY {rivals} ORDER BY {delivered})
            QUALIFY count(_partita_value) OVER so_far = count({text}) OVER so_far
                AND arg_max(_partita_value, {text}) OVER so_far < max(_partita_value) OVER so_far
            ORDER BY ALL LIMIT 1"""
        ).fetchall()
        if found:
            return found
    return []


def _readings(text: str) -> list[tuple[str, str]]:
    """Each pattern with the value of the text that fits it. Nothing tells 04/05 from 05/04, so both must agree."""
    parts = rf"list_transform(regexp_extract_all({text}, '\d+'), lambda part: lpad(part, 20, '0'))"
    is_date = f"regexp_full_match({text}, {literal(_NUMBERED_DAY)})"
    readings = [
        (r"-?\d+", f"TRY_CAST({text} AS HUGEINT)"),
        (r"-?\d+(\.\d+)?", f"TRY_CAST({text} AS DECIMAL(38, 12))"),
        (_COUNTED, f"if({is_date}, NULL, regexp_extract({text}, '^\\D*') || array_to_string({parts}, '.'))"),
        (r"\d{4}-\d\d?-\d.*", f"epoch_us(TRY_CAST({text} AS TIMESTAMPTZ))"),
    ]
    for pattern, days in _DAYS:
        formats = ", ".join(literal(day + time) for day in days for time in _TIMES)
        readings.append((pattern, f"try_strptime({text}, [{formats}])"))
    return readings

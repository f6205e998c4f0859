"""Both keyed kinds in plain Python, a day at a time. A feed is a list of (day, rows, whether it is complete)."""

from collections import namedtuple
from datetime import date, timedelta

Row = namedtuple("Row", "id tier note rev since gone")
COLUMNS = "id int, tier text, note text, rev int, since date, gone boolean"
OPEN = date(9999, 12, 31)


class TieError(Exception):
    pass


def rank(row, day, order_by):
    values = [day if name == "_partition" else getattr(row, name) for name in order_by]
    return [(value is not None, value) for value in values]


def offer(best, slot, candidates, place, compared):
    """Let one day's candidates for a slot challenge the row that holds it."""
    top = max(map(place, candidates))
    rows = {row for row in candidates if place(row) == top}
    if slot in best and top < best[slot][0]:
        return
    if len({compared(row) and row for row in rows}) > 1:
        raise TieError
    row = rows.pop()
    if slot not in best or top > best[slot][0]:
        best[slot] = (top, row)
    elif compared(row) != compared(best[slot][1]):
        raise TieError


def upsert(feed, order_by):
    best = {}
    for day, rows, _ in feed:
        for key in {row.id for row in rows}:
            candidates = [row for row in rows if row.id == key]
            offer(best, key, candidates, lambda row, day=day: rank(row, day, order_by or ["_partition"]), tuple)
    return {row for _, row in best.values()}


def scd2(feed, settings):
    """Versions as (row, valid_from, the first day after it or None)."""

    def state(row):
        return None if row is None or (settings["deleted"] and row.gone) else (row.tier,)

    versions = []
    for key in {row.id for _, rows, _ in feed for row in rows}:
        current = None
        for start, (_, row) in sorted(events_of(key, feed, settings, state).items()):
            if state(row) != state(current):
                if state(current):
                    versions[-1][2] = start
                if state(row):
                    versions.append([row, start, None])
                current = row
    return versions


def events_of(key, feed, settings, state):
    events, live, left, returned = {}, False, date.min, None
    for day, rows, complete in feed:
        listed = [row for row in rows if row.id == key]
        if not listed and live and complete and settings["feed"] == "snapshot":
            events = {start: event for start, event in events.items() if start < day} | {day: ([], None)}
            live, left = False, day
        if listed and not live:
            live, returned = True, day
        starts = {
            row: day if not settings["effective"] else row.since if row.since > left else returned for row in listed
        }
        order_by = ["since"] * bool(settings["effective"]) + settings["order_by"]
        for start in set(starts.values()):
            candidates = [row for row in listed if starts[row] == start]
            offer(events, start, candidates, lambda row, day=day, by=order_by: rank(row, day, by), state)
    return events


def versions_as_of(versions, day, style):
    """(*row, valid_from, valid_to, is_current) of each version, as the table stood on the day."""
    back = timedelta(style == "inclusive")
    return {
        (*row, start, OPEN, True) if end is None or end > day else (*row, start, end - back, False)
        for row, start, end in versions
        if start <= day
    }

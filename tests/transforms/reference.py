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
        for start, row in events_of(key, feed, settings, state):
            if state(row) != state(current):
                if state(current):
                    versions[-1][2] = start
                if state(row):
                    versions.append([row, start, None])
                current = row
    return versions


def events_of(key, feed, settings, state):
    """(start, row or None), in order. An absence, or a date that goes backwards or is postponed, ends a spell."""
    is_snapshot = settings["feed"] == "snapshot"
    order_by = ["since"] * bool(settings["effective"]) + settings["order_by"]
    ended, run, spell, live, left, returned, top = [], {}, {}, False, date.min, None, date.min

    def start_of(row, day):
        return day if not settings["effective"] else row.since if row.since > left else returned

    def list_rows(listed, day):
        for start in {start_of(row, day) for row in listed}:
            candidates = [row for row in listed if start_of(row, day) == start]
            offer(spell, start, candidates, lambda row: rank(row, day, order_by), state)

    def events():
        return [(start, row) for start, (_, row) in sorted((run | spell).items())]

    def is_postponed(listed, day, was):
        if max(row.since for row in listed) <= was or was <= day or any(row.since == was for row in listed):
            return False
        earlier = [(row, then) for then, rows, _ in feed if then < day for row in rows if row.id == key]
        announced, _ = max((each for each in earlier if each[0].since == was), key=lambda each: rank(*each, order_by))
        return any(row.since < was or row.tier == announced.tier for row in listed)

    def is_withdrawn(listed, day, announced):
        dates = {row.since for row in listed}
        return any(max(day, min(dates)) < each < min(max(dates), max(announced)) for each in announced - dates)

    for day, rows, complete in feed:
        listed = [row for row in rows if row.id == key]
        if not listed and live and complete and is_snapshot:
            ended += [event for event in events() if event[0] < day]
            for start, row in [event for event in events() if event[0] >= day][:1]:
                eve = day - timedelta(1)
                ended.append((eve if start == day and eve not in run | spell else day, row))
            ended.append((day, None))
            run, spell, live, left, top = {}, {}, False, day, date.min
        if not listed:
            continue
        if not live:
            live, returned = True, day
        announced = {row.since for _, row in spell.values()}
        list_rows(listed, day)
        before, top = top, max(row.since for row in listed)
        if is_snapshot and settings["effective"] and complete and is_withdrawn(listed, day, announced):
            first = max((row.since for row in listed if row.since <= day), default=min(row.since for row in listed))
            run = {start: event for start, event in (run | spell).items() if start < max(first, day)}
            spell, left, returned = {}, day, day
            list_rows([row for row in listed if row.since >= first], day)
        elif is_snapshot and settings["effective"] and top < before:
            run = {start: event for start, event in (run | spell).items() if start < max(top, day)}
            spell, left, returned = {}, day, day
            list_rows([row for row in listed if row.since == top], day)
        elif is_snapshot and settings["effective"] and complete and is_postponed(listed, day, before):
            run = {start: event for start, event in (run | spell).items() if start < before}
            spell, left, returned = {}, day, day
            list_rows([row for row in listed if row.since > before], day)
    return ended + events()


def versions_as_of(versions, day, style):
    """(*row, valid_from, valid_to, is_current) of each version, as the table stood on the day."""
    back = timedelta(style == "inclusive")
    return {
        (*row, start, OPEN, True) if end is None or end > day else (*row, start, end - back, False)
        for row, start, end in versions
        if start <= day
    }

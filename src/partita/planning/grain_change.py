"""A change of `every`: a table's new periods replace all its old ones together, or none."""

from collections.abc import Collection

from partita.core.period import Period, describe_periods, periods_between
from partita.core.snapshot import Stage, TableSnapshot
from partita.planning.closed import RESTATE_REMEDY
from partita.planning.overrides import is_skipped
from partita.planning.state import State


def unreplaced_error(name: str, built: State, dropped: Collection[Period], overrides_hold: bool) -> str:
    """Why the old periods cannot go yet, or nothing. `built` has the new heads beside the old.

    `dropped` are those whose rows have left a file that is still there.
    """
    table, statuses, calendar = built.table(name), built.statuses(name), built.calendar[name]
    cause = f"its new {calendar.grain}s replace all that is published in one step"
    old_periods, lacking = built.planner(name).old_periods, set[Period]()
    if closed := list(filter(table.is_closed, old_periods)):
        return f"{cause}, and these are closed: {describe_periods(closed)}\n  {RESTATE_REMEDY}"
    if not overrides_hold and (held := _with_rejected_deliveries(name, built)):
        return (
            f"{cause}, and a rollback has rejected the delivery of these: {describe_periods(held)}\n"
            f"  Once that is corrected, or to publish it after all, use `partita reprocess --select {name}+`."
        )
    if vanished := sorted({*_without_their_files(name, built), *dropped}):
        return (
            f"{cause}, and the rows or the files of these have vanished: {describe_periods(vanished)}\n"
            "  Restore them, or take the loss with `partita accept` and `partita run` before you change `every`."
        )
    for old in old_periods:
        overlapping = periods_between(old.first_day, old.last_day, calendar.grain, calendar.zone)
        new = {key: statuses[key] for key in overlapping if key in statuses}
        undecided = [key for key, status in new.items() if not is_skipped(table, key, status.wanted)]
        lacking.update(key for key in undecided if not (new[key].published or new[key].is_empty))
        has_rows = (build := table.head(old).latest) is not None and build.file.rows > 0
        # A source's path may find nothing under its new `every`. A model's inputs say whether the rows have gone.
        if has_rows and built.pipeline.tables[name].source and not any(status.published for status in new.values()):
            lacking.update(undecided)
    if not lacking:
        return ""
    return (
        f"{cause}, and these are not built: {describe_periods(sorted(lacking))}\n"
        "  Deliver, correct or skip them. Then run `partita reprocess`, with no days picked."
    )


def _with_rejected_deliveries(name: str, built: State) -> list[Period]:
    grains = {old.grain for old in built.planner(name).old_periods}
    heads = built.table(name).heads.items()
    return sorted(
        key
        for key, head in heads
        if key and key.grain in grains and head.rejected_deliveries
        if (head.hold and head.hold.delivery in head.rejected_deliveries) or _has_come_back(key, built.table(name))
    )


def _has_come_back(old: Period, table: TableSnapshot) -> bool:
    """Whether the source has a rejected delivery again, after a correction had ended its hold."""
    head, kept = table.head(old), table.deliveries.by_period[old]
    present = {part.sha256 for delivery in table.delivered.values() for part in delivery.parts}
    published = table.deliveries.behind(head.latest) if head.latest else None
    own = {part.sha256 for part in published.parts} if published else set()
    rejected = {part.sha256 for each in kept if each.digest in head.rejected_deliveries for part in each.parts}
    if present & rejected - own:
        return True
    newest = kept[-1].digest
    is_held = newest in head.rejected_deliveries or table.is_withheld(old, Stage.HOLD, newest)
    return is_held and not (own and own <= present)


def _without_their_files(name: str, built: State) -> list[Period]:
    """Where the same files are cut anew, the old periods that have outlived one of theirs."""
    table, source, calendar = built.table(name), built.pipeline.tables[name].source, built.calendar[name]
    if not (source and source.path):
        return []
    parts = [part for delivery in table.delivered.values() for part in delivery.parts]
    present = {part.sha256 for part in parts} | {part.location for part in parts}
    found: dict[Period, set[bool]] = {}
    for old in built.planner(name).old_periods:
        build, last = table.head(old).latest, periods_between(old.last_day, old.last_day, calendar.grain, calendar.zone)
        if build and build.delivery_id and source.spans(old) and not calendar.is_to_come(last[-1]):
            own = table.deliveries.by_digest[old, build.fingerprint.delivery].parts
            found[old] = {part.sha256 in present or part.location in present for part in own if part.size}
    is_cut_anew = any(True in each for each in found.values())
    return [old for old, each in found.items() if is_cut_anew and False in each]

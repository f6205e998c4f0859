"""Which days of a source a run reads."""

from partita.core.partition import Day, Partition
from partita.pipeline.spec import Table
from partita.planning.deliveries import is_on_record
from partita.planning.facts import Stage, TableFacts
from partita.planning.planner import Planner
from partita.planning.selection import Scope


def days_to_ask(planner: Planner, table: Table) -> list[Day]:
    scope, facts = planner.scope, planner.snapshot.tables[table.name]
    if table.source is None or not scope.reads_sources or table.name not in scope.tables:
        return []
    covered = [day for day in planner.days(table) if scope.covers(table.name, day)]
    if table.source.is_watched:
        return _changed_files(planner, table, covered)
    if table.source.capture:
        due = _capture(scope, facts, covered, once=table.source.capture == "snapshot")
        return [facts.unfinished, *due] if facts.unfinished and facts.unfinished not in due else due
    if scope.names_days or not table.dated:
        return covered
    # After an outage, the days that were still open when it began are asked for too.
    asked = max((day for day in facts.newest if day), default=scope.last_day)
    settled = Partition.shift(min(asked, scope.last_day), -table.source.late_days)
    return [day for day in covered if day and (day > settled or _is_unanswered(scope, facts, day))]


def _is_unanswered(scope: Scope, facts: TableFacts, day: Day) -> bool:
    kept = facts.newest.get(day)
    return kept is None or kept.early or _fetch_failed(facts, day) or (day == scope.last_day and not kept.digest)


def _fetch_failed(facts: TableFacts, day: Day) -> bool:
    return day in facts.failures and facts.failures[day].stage is Stage.FETCH


def _changed_files(planner: Planner, table: Table, covered: list[Day]) -> list[Day]:
    facts, arrivals = planner.snapshot.tables[table.name], planner.arrivals(table)
    if facts.seen is None:
        return []
    days = []
    for day in covered:
        kept, present, published = facts.newest.get(day), arrivals.present(day), facts.proof(day)
        if present != (kept.digest if kept else ""):
            sight = arrivals.look(day)
            if not (sight.lost and kept and kept.digest == sight.dated):
                days.append(day)
        elif kept and present and not is_on_record(table, facts.seen[day], kept):
            days.append(day)
        elif present and planner.scope.names_days and (not published or published.recipe.version != facts.version):
            # About to be built from raw, which this restores if it is gone.
            days.append(day)
    return days


def _capture(scope: Scope, facts: TableFacts, covered: list[Day], once: bool) -> list[Day]:
    day = scope.capture_day
    if day is None or day not in covered or any(other and other > day for other in facts.newest):
        return []
    kept = facts.newest.get(day)
    done = once and kept is not None and kept.digest != "" and day not in facts.failures
    return [] if done and not scope.names_days else [day]

"""What a run reports: its outcome, and its quality report on disk."""

import json
from collections.abc import Callable, Iterator

from partita.core.changeset import Move
from partita.core.outcome import Outcome, PublishedEntry
from partita.core.partition import Partition, is_public
from partita.core.period import key_text
from partita.core.request import Command
from partita.engine.context import Run
from partita.engine.log import RunLog
from partita.planning.scope import Scope
from partita.planning.state import State
from partita.planning.warnings import count_unchanged


def outcome_of(
    run_id: str | None,
    state: State,
    scope: Scope,
    log: RunLog,
    is_published: bool,
    is_partial: Callable[[Partition], bool],
) -> Outcome:
    moves = [move for move in state.changes.moves(state.base) if is_public(move.partition.table)]
    is_rollback = scope.request.command is Command.ROLLBACK
    has_new_periods = any(move.partition.period for move in moves)
    return Outcome(
        run_id=run_id,
        pipeline=state.pipeline.name,
        command=str(scope.request.command),
        dry_run=scope.request.dry_run,
        published=[_entry(move, is_partial(move.partition)) for move in moves if move.changes_rows and is_published],
        unchanged=count_unchanged(state, scope),
        verified=0 if is_rollback else sum(move.action == "verified" for move in moves),
        warnings=log.warnings,
        failed=log.failed(state.changes),
        notes=log.notes if has_new_periods else [*log.notes, *_passed_end(state, scope)],
        checks=log.check_summaries(),
    )


def _passed_end(state: State, scope: Scope) -> Iterator[str]:
    end, request = state.pipeline.end, scope.request
    if end and end < state.calendar.last_complete_day and request.command is Command.RUN and not request.day:
        yield f"The pipeline ends on {end}. To read later days, move or remove `end` in pipeline.yaml."


def _entry(move: Move, is_partial: bool) -> PublishedEntry:
    build = move.after.build
    version, rows = (build.version, build.file.rows) if build else (None, None)
    name, period = move.partition
    entry = PublishedEntry(table=name, partition=key_text(period), version=version, rows=rows)
    if is_partial:
        entry["partial"] = True
    return entry


def advise_for_branch(outcome: Outcome, branch: str) -> None:
    """What fails or is stale under a branch's code is not fixed by a plain `reprocess`, which works on main."""
    on_main, on_branch = "`partita reprocess`", f"`partita reprocess --branch {branch}`"
    outcome["warnings"] = [warning.replace(on_main, on_branch) for warning in outcome["warnings"]]
    for entry in outcome["failed"]:
        entry["error"] = entry["error"].replace(on_main, on_branch)


def write_quality_report(run: Run, outcome: Outcome) -> None:
    path = run.workspace.location.state_folder / "quality" / f"{run.id}.json"
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(run.log.quality_report(outcome["pipeline"], run.id, outcome["failed"])))
    except OSError as error:
        outcome["warnings"].append(f"The quality report {path} was not written: {error.strerror}.")

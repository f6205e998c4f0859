"""`history` for people."""

import shlex
from collections.abc import Iterator
from typing import TYPE_CHECKING

from partita.reports.outcome import published_rows
from partita.reports.text import aligned, count, extent, grouped, indented, local_time, name_of, one_line

if TYPE_CHECKING:
    from partita.registry.history import History, PastClosure, PastDecision, PastRun

_TABLES_SHOWN = 12
_CLOSURES = {
    "close": "closed {tables} through {day}",
    "reopen": "reopened {tables} from {day}",
    "restate": "restated closed periods of {tables}, up to {day}",
}
_DECISIONS = {
    "accept": "accepted",
    "accept-loss": "accepted the loss in",
    "skip": "skipped",
    "unskip": "took back the skip of",
}


def history_lines(history: "History", zone: str) -> Iterator[str]:
    events = [(run["started_at"], list(_run_lines(run, zone))) for run in history["runs"]]
    events += [(each["decided_at"], [decision_line(each, zone)]) for each in history["decisions"]]
    events += [(each["decided_at"], [closure_line(each, zone)]) for each in history["closures"]]
    if not events:
        yield f"{history['pipeline']} has had no run yet. `partita run` starts one."
        return
    for _, lines in sorted(events, key=lambda event: event[0], reverse=True):
        yield from [*lines, ""]
    yield f"Times are in {zone}." + " There are older runs: raise --limit." * history["more"]


def decision_line(decision: "PastDecision", zone: str) -> str:
    ended = f" (until {local_time(decision['ended_at'], zone)})" if decision["ended_at"] else ""
    what = f"{_DECISIONS[decision['decision']]} {name_of(decision)}{ended}"
    return f"{local_time(decision['decided_at'], zone)}  {what}: {one_line(decision['reason'])}"


def closure_line(closure: "PastClosure", zone: str) -> str:
    what = _CLOSURES[closure["action"]].format(tables=", ".join(closure["tables"]), day=closure["day"])
    return (
        f"{local_time(closure['decided_at'], zone)}  {one_line(closure['user'])} {what}: {one_line(closure['reason'])}"
    )


def _run_lines(run: "PastRun", zone: str) -> Iterator[str]:
    by = f"  by {one_line(run['user'])}" if run["user"] and run["command"] in ("publish", "rollback") else ""
    took = f"  {run['seconds']:.1f} s" if run["seconds"] is not None else ""
    yield f"{local_time(run['started_at'], zone)}  {run['run_id']}  {run['status']}{took}  {_command_line(run)}{by}"
    yield from indented(_details(run))


def _command_line(run: "PastRun") -> str:
    words = [run["command"]]
    for name, value in run["options"].items():
        flag = f"--{name.replace('_', '-')}"
        if name == "atomic" and run["command"] == "reprocess":
            words += [] if value else ["--no-atomic"]
        elif value is True:
            words.append(flag)
        else:
            for each in value if isinstance(value, list) else [value]:
                words += (
                    [each]
                    if (run["command"], name) in (("rollback", "run_id"), ("publish", "branch"))
                    else [flag, each]
                )
    return one_line(" ".join(map(_quoted, words)))


def _quoted(word: str) -> str:
    """SQL is full of single quotes, which `shlex` makes hard to read."""
    return f'"{word}"' if "'" in word and not set(word) & set('"$`\\!') else shlex.quote(word)


def _details(run: "PastRun") -> Iterator[str]:
    if run["undoes"]:
        yield f"{'undid' if run['status'] == 'completed' or run['published'] else 'was to undo'} run {run['undoes']}"
    rows = published_rows(run["published"])
    yield from aligned([["restored" if run["undoes"] else "published", *row] for row in rows[:_TABLES_SHOWN]], {3})
    if len(rows) > _TABLES_SHOWN:
        yield f"and more, {count(len(run['published']), 'partition')} in all"
    if not rows:
        yield "nothing published" + " so far" * (run["status"] == "running")
    if run["verified"]:
        yield f"verified {count(run['verified'], 'partition')} to have the same rows"
    for table, some in list(grouped(run["failed"], lambda entry: entry["table"]).items())[:_TABLES_SHOWN]:
        yield f"failed on {table} ({extent(some)}): " + some[0]["error"].partition("\n")[0]
    if run["error"]:
        yield f"ended by: {'Ctrl-C' if run['error'] == 'KeyboardInterrupt' else run['error']}"
    if run["warnings"]:
        yield count(len(run["warnings"]), "warning")
    if run["rolled_back_by"]:
        yield f"rolled back by run {run['rolled_back_by']}"

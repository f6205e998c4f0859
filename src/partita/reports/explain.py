"""`explain` for people."""

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from partita.core.checks import CheckResult, FailingRow
from partita.planning.source_planner import describe_rows_outside
from partita.reports.history import decision_line
from partita.reports.status import REASONS, is_warning, state_of, state_rows, version_of
from partita.reports.text import (
    aligned,
    arguments_of,
    count,
    extent,
    grouped,
    indented,
    local_time,
    name_of,
    one_line,
    unit_of,
)

if TYPE_CHECKING:
    from partita.inspect.explain import Explanation, PastBuild
    from partita.inspect.lineage import LineageStage, Rejects
    from partita.inspect.row_counts import Departure

_MOST_LISTED = 10
_REJECTS_SHOWN = 20
_STAGES_IN_FULL = 2
_ROLES = {"as_of": ", seen as they stood then", "own_rows": ", of which it takes those of its period"}
_FATES = {"verified": "gave the same rows", "blocked": "blocked by a check", "unpublished": "never published"}


def explanation_lines(explanation: "Explanation", zone: str) -> Iterator[str]:
    departures = list(_departure_lines(explanation))
    if "overview" in explanation:
        yield from [*aligned(state_rows(explanation["overview"]), right={3, 4}), ""]
        yield from [*departures, ""] if departures else ()
        unit = unit_of([explanation["partition"]])
        yield from [f"Its newest {unit} follows. `partita explain {explanation['table']} DATE` shows another.", ""]
    yield from _headline(explanation, zone)
    yield from (f"Warning: {describe_rows_outside(name, rows)}" for name, rows in explanation["rows_outside"].items())
    if departures and "overview" not in explanation:
        yield from ["", *departures]
    for title, lines in (
        ("Lineage, from the delivery on", list(_chain_lines(explanation, zone))),
        ("Builds of this partition, newest first", _build_lines(explanation["builds"], zone)),
        ("Decisions", _first([decision_line(each, zone) for each in explanation["decisions"]])),
    ):
        if lines:
            yield from ["", title, *indented(lines)]


def _headline(explanation: "Explanation", zone: str) -> Iterator[str]:
    why = f", as {REASONS[explanation['reason']]}" if explanation["reason"] else ""
    yield f"{name_of(explanation)}: {state_of(explanation)}{why}"
    for cause in explanation["causes"]:
        yield f"  {name_of(cause)} {one_line(cause['change'])}"
        yield from (f"    {line}" for line in cause["code_diff"].splitlines() if line.startswith(("+", "-")))
    if explanation["version"]:
        yield f"Published: {count(explanation['rows'] or 0, 'row')}, written by {version_of(explanation)}."
    else:
        yield "Nothing of it is published."
    if explanation["state"] == "partial":
        yield "More is to come: these rows are not the whole period's."
    if explanation["state"] == "held":
        yield "A rollback rejected what today's code and inputs would give."
    if is_warning(explanation):
        yield f"Warning: {explanation['detail']}."
    if failure := explanation["failure"]:
        run = f" in run {failure['run_id']}" if failure["run_id"] else ""
        label = "Missing" if failure["stage"] == "delivery" else "Failed"
        yield f"{label}: {name_of(failure)}{run}: {failure['error']}"
    if (blocked := explanation["blocked"]) and blocked not in explanation["chain"]:
        yield from ["", "The build that was blocked", *indented(_stage_lines(blocked, zone))]


def _departure_lines(explanation: "Explanation") -> Iterator[str]:
    departures = explanation["departures"]
    largest = sorted(departures, key=lambda each: -abs(each["difference"]))[:_MOST_LISTED]
    yield from (f"Unusual: {_departure(each)}" for each in departures if each in largest)
    for table, some in grouped((each for each in departures if each not in largest), lambda it: it["table"]).items():
        yield f"  Smaller ones in {table} on {extent(some)}"
    if departures and departures[0]["partition"] != explanation["partition"]:
        yield f"  `partita explain {arguments_of(largest[0])}` shows the largest."
    if not departures and any(stage["partition"] for stage in explanation["chain"]):
        yield "No unusual row count was found at any stage."


def _departure(each: "Departure") -> str:
    rows, fewer = count(abs(each["difference"]), "row"), each["difference"] < 0
    expected = (
        f"where {count(each['days_compared'], unit_of([each['partition']]))} nearby would suggest {each['expected']:,}"
    )
    if each["kind"] == "source":
        return f"{name_of(each)} is {rows} {'short' if fewer else 'over'}: it has {each['rows_out']:,}, {expected}."
    flow = f"{each['rows_in']:,} in and {each['rows_out']:,} out"
    return f"{name_of(each)} {'lost' if fewer else 'gained'} {rows}: {flow}, {expected}."


def _chain_lines(explanation: "Explanation", zone: str) -> Iterator[str]:
    for table, stages in grouped(explanation["chain"], lambda stage: stage["table"]).items():
        own_day = [stage for stage in stages if stage["partition"] == explanation["partition"]]
        in_full = stages if len(stages) <= _STAGES_IN_FULL else own_day[-_STAGES_IN_FULL:]
        if rest := [stage for stage in stages if stage not in in_full]:
            yield from _summary_lines(table, rest)
        for stage in in_full:
            yield from _stage_lines(stage, zone)


def _stage_lines(stage: "LineageStage", zone: str) -> Iterator[str]:
    verified = f", verified by {stage['verified_by']}" if stage["verified_by"] else ""
    outdated = "" if stage["published"] else "; not the build that is published"
    state = f"; now {stage['state']}" if stage["state"] not in ("current", None) else ""
    yield f"{name_of(stage)} ({stage['kind']}, {stage['version']}{verified}{outdated}{state})"
    files = [f"{one_line(part['path'])}  sha256 {part['sha256']}" for part in stage["deliveries"]]
    dropped = f"{stage['rows_dropped']:,} {'rejected' if stage['kind'] == 'source' else 'fewer'}"
    when = f"{local_time(stage['built_at'], zone)}, {stage['seconds']:.2f} s"
    facts = {
        "from": _first(files),
        "reads": [_read(read) for read in stage["inputs"]],
        "rows": [f"{stage['rows_in']:,} in, {stage['rows_out']:,} out" + f", {dropped}" * bool(stage["rows_dropped"])],
        "rejects": list(_reject_lines(stage["set_aside"])) if stage["set_aside"] else [],
        "checks": list(_check_lines(stage["checks"])),
        "run": [f"{stage['run_id']}, {when}"],
        "commit": [stage["git_commit"]] if stage["git_commit"] else [],
    }
    for label, lines in facts.items():
        yield from (f"  {'' if position else label:<7} {line}" for position, line in enumerate(lines))


def _read(read: Mapping[str, Any]) -> str:
    first, last = read["first_day"], read["last_day"]
    days = f"/{first}" if first and first == last else f" {first}..{last}" if first else ""
    absent = f", with {count(read['absent'], unit_of([first]) if first else 'period')} absent" if read["absent"] else ""
    size = count(read["rows"], "row") if read["partitions"] else "nothing"
    return f"{read['table']}{days}: {size}{absent}{_ROLES.get(read['role'], '')}"


def _check_lines(checks: Sequence[Mapping[str, Any]]) -> Iterator[str]:
    yield f"{sum(check['passed'] for check in checks)} of {len(checks)} passed" if checks else "none"
    for check in checks:
        if not check["passed"]:
            headline = str(CheckResult(**{**check, "failing_rows": ()}))
            yield f"{'FAILED' if check['blocks'] else 'WARNED'} {one_line(headline)}"
            yield from (one_line(f"  at {FailingRow(**row)}") for row in check["failing_rows"])


def _reject_lines(rejects: "Rejects") -> Iterator[str]:
    shown = rejects["rows"][:_REJECTS_SHOWN]
    for row in shown:
        yield one_line(f"{row['file']}:{row['line']}: {row['reason']}")
        yield f"  {one_line(row['row'] or '')}"
    if not shown:
        yield f"their file is gone or damaged: {rejects['file']}"
    elif rejects["count"] > len(shown):
        yield f"and {rejects['count'] - len(shown):,} more; all are in the store's {rejects['file']}"


def _summary_lines(table: str, stages: Sequence["LineageStage"]) -> Iterator[str]:
    versions = ", ".join(dict.fromkeys(stage["version"] for stage in stages))
    scope = extent(stages) if stages[0]["partition"] else count(len(stages), "earlier build")
    yield f"{table}, {scope} ({stages[0]['kind']}, {versions})"
    if files := {part["sha256"] for stage in stages for part in stage["deliveries"]}:
        yield f"  from    {count(len(files), 'file')}; --json lists each"
    yield f"  rows    {sum(each['rows_in'] for each in stages):,} in, {sum(each['rows_out'] for each in stages):,} out"
    for label, some in (
        ("rows were rejected", [stage for stage in stages if stage["set_aside"]]),
        ("checks did not pass", [stage for stage in stages if not all(each["passed"] for each in stage["checks"])]),
        (
            "another build is published now",
            [stage for stage in stages if stage["partition"] and not stage["published"]],
        ),
    ):
        if some:
            yield f"  note    {label} on {extent(some)}"


def _build_lines(builds: Sequence["PastBuild"], zone: str) -> list[str]:
    rows = [
        [
            local_time(each["built_at"], zone),
            each["version"],
            count(each["rows_out"], "row"),
            each["run_id"],
            _fate(each),
        ]
        for each in builds
    ]
    return _first(aligned(rows, right={2}))


def _fate(build: "PastBuild") -> str:
    fate = (
        f"replaced by run {build['replaced_by']}" if build["replaced_by"] else _FATES.get(build["fate"], build["fate"])
    )
    return f"{fate}; freed by gc" if build["freed"] else fate


def _first(lines: list[str]) -> list[str]:
    rest = len(lines) - _MOST_LISTED
    return [*lines[:_MOST_LISTED], f"and {rest:,} more; --json lists them all"] if rest > 0 else lines

"""How a run's outcome shows in Prefect: its message, log lines, artifacts and events."""

import logging
import re
from collections.abc import Collection, Iterator

import httpx
from prefect import get_run_logger
from prefect.artifacts import create_markdown_artifact
from prefect.events import emit_event

from partita.core.diff import without_samples
from partita.core.errors import first_failures
from partita.core.outcome import FailedEntry, Outcome, working_branch
from partita.core.partition import describe_problem
from partita.reports.text import count

GATE_FAILED = "partita.gate.failed"
_PARTITIONS_IN_AN_EVENT = 400


def summary(outcome: Outcome) -> str:
    if branch := working_branch(outcome):
        done = f"Branch {branch}: {count(len(outcome.get('diff', [])), 'partition')} would change"
    elif outcome["dry_run"]:
        done = f"Dry run: {count(len(outcome.get('diff', [])), 'partition')} would change"
    else:
        done = f"Published {count(len(outcome['published']), 'partition')}"
    if partial := sum("partial" in entry for entry in outcome["published"]):
        done += f" ({partial:,} partial)"
    warnings = count(len(outcome["warnings"]), "warning")
    return f"{done}; {outcome['unchanged']:,} unchanged, {len(outcome['failed']):,} failed, {warnings}."


def failure_message(outcome: Outcome) -> str:
    return first_failures([describe_problem(entry, entry["error"]) for entry in outcome["failed"]])


def log_lines(outcome: Outcome, already_logged: Collection[str] = ()) -> Iterator[tuple[int, str]]:
    """Each with its level."""
    yield from ((logging.INFO, note) for note in outcome["notes"] if note not in already_logged)
    yield from ((logging.WARNING, warning) for warning in outcome["warnings"])
    if outcome["failed"]:
        yield logging.ERROR, failure_message(outcome)
    yield logging.INFO, summary(outcome)


def report_to_prefect(outcome: Outcome, already_logged: Collection[str]) -> None:
    logger = get_run_logger()
    for level, line in log_lines(outcome, already_logged):
        logger.log(level, "%s", line)
    if not (outcome["dry_run"] or working_branch(outcome)):
        _announce_failed_gates(outcome)
    try:
        for key, description, markdown in render(outcome):
            create_markdown_artifact(markdown, key=key, description=description)
    except httpx.HTTPError as error:
        # The data is published by now, and the run's state must go on saying so.
        logger.warning("The run's artifacts were not saved: %s", error)


def render(outcome: Outcome) -> Iterator[tuple[str, str, str]]:
    """The key, description and Markdown of each artifact."""
    from partita.reports.diff.markdown import diff_markdown
    from partita.reports.outcome_markdown import checks_markdown, partitions_markdown

    prefix = re.sub(r"[^a-z0-9]+", "-", outcome["pipeline"].lower())
    for topic, description, wanted, to_markdown in (
        ("partitions", "Partitions written", outcome["published"] or outcome["failed"], partitions_markdown),
        ("checks", "Checks", outcome["checks"], checks_markdown),
        ("diff", "What changes", "diff" in outcome, diff_markdown),
    ):
        if wanted:
            yield f"{prefix}-{topic}", description, to_markdown(without_samples(outcome))


def _announce_failed_gates(outcome: Outcome) -> None:
    """One event for each table, so that a bad backfill is one alert."""
    by_table: dict[str, list[FailedEntry]] = {}
    for entry in outcome["failed"]:
        if entry["stage"] == "gate":
            by_table.setdefault(entry["table"], []).append(entry)
    pipeline = outcome["pipeline"]
    for table, entries in by_table.items():
        emit_event(
            GATE_FAILED,
            resource={
                "prefect.resource.id": f"partita.table.{pipeline}.{table}",
                "prefect.resource.name": f"{pipeline}.{table}",
                "partita.pipeline": pipeline,
                "partita.table": table,
            },
            payload={
                "run_id": outcome["run_id"],
                "pipeline": pipeline,
                "table": table,
                "partitions": [entry["partition"] for entry in entries[:_PARTITIONS_IN_AN_EVENT]],
                "message": first_failures([describe_problem(entry, entry["error"]) for entry in entries]),
            },
        )


def _is_no_repeat(record: logging.LogRecord) -> bool:
    """Drop Prefect's last line, which repeats ours as a Python literal."""
    repeats = record.getMessage().startswith(("Finished in state Completed", "Finished in state Failed"))
    return not (repeats and getattr(record, "flow_name", "").startswith("partita-"))


logging.getLogger("prefect.flow_runs").addFilter(_is_no_repeat)

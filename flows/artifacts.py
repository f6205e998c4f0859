"""How a run's outcome shows in Prefect: its message, log lines, artifacts and events."""

import logging
import re
from collections.abc import Collection

import httpx
from prefect import get_run_logger
from prefect.artifacts import create_markdown_artifact
from prefect.events import emit_event

from partita.core.outcome import FailedEntry, Outcome
from partita.tasks.retries import count, first_failures

GATE_FAILED = "partita.gate.failed"
_DAYS_IN_AN_EVENT = 400


def summary(outcome: Outcome) -> str:
    if outcome["dry_run"]:
        done = f"Dry run: {count(len(outcome.get('diff', [])), 'partition')} would change"
    else:
        done = f"Published {count(len(outcome['published']), 'partition')}"
    warnings = count(len(outcome["warnings"]), "warning")
    return f"{done}; {outcome['unchanged']:,} unchanged, {len(outcome['failed']):,} failed, {warnings}."


def failure_message(outcome: Outcome) -> str:
    return first_failures([_describe(entry) for entry in outcome["failed"]])


def tell(outcome: Outcome, already_logged: Collection[str]) -> None:
    logger = get_run_logger()
    for note in outcome["notes"]:
        if note not in already_logged:
            logger.info("%s", note)
    for warning in outcome["warnings"]:
        logger.warning("%s", warning)
    if outcome["failed"]:
        logger.error("%s", failure_message(outcome))
    logger.info("%s", summary(outcome))
    if not outcome["dry_run"]:
        _announce_failed_gates(outcome)
    try:
        _attach_artifacts(outcome)
    except httpx.HTTPError as error:
        # The data is published by now, and the run's state must go on saying so.
        logger.warning("The run's artifacts were not saved: %s", error)


def _describe(entry: FailedEntry) -> str:
    subject = "/".join(filter(None, (entry["table"], entry["partition"])))
    return entry["error"] if entry["error"].startswith(f"{subject}:") else f"{subject}: {entry['error']}"


def _attach_artifacts(outcome: Outcome) -> None:
    from partita.reports.outcome_markdown import checks_markdown, diff_markdown, partitions_markdown

    prefix = re.sub(r"[^a-z0-9]+", "-", outcome["pipeline"].lower())
    for topic, description, wanted, render in (
        ("partitions", "Partitions written", outcome["published"] or outcome["failed"], partitions_markdown),
        ("checks", "Checks", outcome["checks"], checks_markdown),
        ("diff", "What changes", "diff" in outcome, diff_markdown),
    ):
        if wanted:
            create_markdown_artifact(render(outcome), key=f"{prefix}-{topic}", description=description)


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
                "partitions": [entry["partition"] for entry in entries[:_DAYS_IN_AN_EVENT]],
                "message": first_failures([_describe(entry) for entry in entries]),
            },
        )


def _is_news(record: logging.LogRecord) -> bool:
    """Drop Prefect's last line, which repeats ours as a Python literal."""
    repeats = record.getMessage().startswith(("Finished in state Completed", "Finished in state Failed"))
    return not (repeats and getattr(record, "flow_name", "").startswith("partita-"))


logging.getLogger("prefect.flow_runs").addFilter(_is_news)

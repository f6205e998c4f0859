"""How a run's outcome shows in Prefect: its message, log lines and artifacts."""

import logging
import re
from collections.abc import Collection, Iterator
from typing import NamedTuple

import httpx
from prefect import State, get_run_logger
from prefect.artifacts import create_markdown_artifact
from prefect.states import Completed, Failed

from partita.core.diff import without_samples
from partita.core.outcome import Outcome, working_branch
from partita.core.request import Command
from partita.flows.events import announce_failed_gates
from partita.registry.flow_runs import RecordedRun
from partita.reports import outcome_markdown
from partita.reports.outcome import failure_message, summary


class Artifact(NamedTuple):
    key: str
    description: str
    markdown: str


def state_of(outcome: Outcome) -> State[None]:
    if not outcome["failed"]:
        return Completed(message=summary(outcome))
    return Failed(message=f"{failure_message(outcome['failed'])}\n{summary(outcome)}")


def log_lines(outcome: Outcome, already_logged: Collection[str] = ()) -> Iterator[tuple[int, str]]:
    """Each with its level."""
    yield from ((logging.INFO, note) for note in outcome["notes"] if note not in already_logged)
    yield from ((logging.WARNING, warning) for warning in outcome["warnings"])
    if outcome["failed"]:
        yield logging.ERROR, failure_message(outcome["failed"])
    yield logging.INFO, summary(outcome)


def report_to_prefect(outcome: Outcome, already_logged: Collection[str]) -> None:
    logger = get_run_logger()
    for level, line in log_lines(outcome, already_logged):
        logger.log(level, "%s", line)
    if not (outcome["dry_run"] or working_branch(outcome)):
        announce_failed_gates(outcome)
    try:
        for key, description, markdown in render(outcome):
            create_markdown_artifact(markdown, key=key, description=description)
    except httpx.HTTPError as error:
        # The data is published by now, and the run's state must go on saying so.
        logger.warning("The run's artifacts were not saved: %s", error)


def render(outcome: Outcome) -> Iterator[Artifact]:
    outcome, pipeline = without_samples(outcome), outcome["pipeline"]
    may_change_only_code = outcome["command"] in (Command.ROLLBACK, Command.PUBLISH)
    if outcome["published"] or outcome["failed"] or may_change_only_code:
        markdown = outcome_markdown.partitions_markdown(outcome)
        yield Artifact(_key(pipeline, "partitions"), summary(outcome), markdown)
    if outcome["checks"]:
        yield Artifact(_key(pipeline, "checks"), "Checks", outcome_markdown.checks_markdown(outcome))
    if "diff" in outcome:
        markdown = outcome_markdown.changes_markdown(outcome)
        yield Artifact(_key(pipeline, "diff"), outcome_markdown.diff_heading(outcome), markdown)


def render_stopped(pipeline: str, run: RecordedRun, cause: str) -> Artifact:
    markdown = outcome_markdown.stopped_markdown(cause, run.published, run.command, run.undoes)
    return Artifact(_key(pipeline, "partitions"), f"{run.status.capitalize()} before its end", markdown)


def _key(pipeline: str, topic: str) -> str:
    return f"{re.sub(r'[^a-z0-9]+', '-', pipeline.lower())}-{topic}"


def _is_no_repeat(record: logging.LogRecord) -> bool:
    """Drop Prefect's last line, which repeats ours as a Python literal."""
    repeats = record.getMessage().startswith(("Finished in state Completed", "Finished in state Failed"))
    return not (repeats and getattr(record, "flow_name", "").startswith("partita-"))


logging.getLogger("prefect.flow_runs").addFilter(_is_no_repeat)

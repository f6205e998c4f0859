"""What all of partita's tasks share: retries on transient faults only, no caching, and one log line."""

import logging
import time
import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from prefect import State, Task, get_run_logger
from prefect.cache_policies import NO_CACHE
from prefect.context import TaskRunContext
from prefect.states import Completed, Failed

from partita.core.redaction import redact
from partita.tasks.attempts import Report, Work

RETRY_DELAYS_SECONDS = (1.0, 2.0, 4.0)
_TASK_NAMES = ("extract", "transform", "gate", "load")
_FAILURES_SHOWN = 5
_NARRATION = ("Finished in state", "Task run failed with %s: %r", "Task run failed with state")

StepTask = Task[[Work], State[Report]]


def step_task(name: str, description: str) -> StepTask:
    return Task(
        _attempt,
        name=name,
        description=description,
        task_run_name="{work.name}",
        cache_policy=NO_CACHE,
        persist_result=False,
        retries=len(RETRY_DELAYS_SECONDS),
        retry_delay_seconds=list(RETRY_DELAYS_SECONDS),
        retry_jitter_factor=0.2,
        retry_condition_fn=_may_pass,
    )


def report_of(state: State[Any]) -> Report:
    """Raises what a task's bug raised."""
    result = state.result(raise_on_failure=False)
    if isinstance(result, Report):
        return result
    raise result if isinstance(result, BaseException) else RuntimeError(f"a task ended as {state!r}")


def first_failures(failures: Sequence[str]) -> str:
    rest = len(failures) - _FAILURES_SHOWN
    return redact("\n".join([*failures[:_FAILURES_SHOWN], *([f"and {rest:,} more"] if rest > 0 else [])]))


@contextmanager
def bugs_redacted() -> Iterator[None]:
    """Prefect would keep an exception's own words in the state of the run."""
    try:
        yield
    except Exception:
        trace = traceback.format_exc()
        if (redacted := redact(trace)) == trace:
            raise
        raise RuntimeError(redacted) from None


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def _attempt(work: Work) -> State[Report]:
    # A returned state, unlike an exception, fails the task without a traceback and keeps the days that went well.
    started = time.perf_counter()
    with bugs_redacted():
        report = work.attempt()
    if report.failures:
        message = first_failures(report.failures)
        context = TaskRunContext.get()
        if report.transient and context and context.task_run.run_count <= len(RETRY_DELAYS_SECONDS):
            get_run_logger().warning("%s will be tried again: %s", work.name, message)
        else:
            get_run_logger().error("%s failed: %s", work.name, message)
        return Failed(message=message, data=report)
    get_run_logger().info("%s: %s (%.2f s)", work.name, report.summary, time.perf_counter() - started)
    return Completed(message=redact(report.summary), data=report)


def _may_pass(task: Any, task_run: Any, state: State[Any]) -> bool:
    return isinstance(state.data, Report) and state.data.transient


def _is_news(record: logging.LogRecord) -> bool:
    """Drop Prefect's account of states, which would repeat each of our lines in its own terms."""
    return not (getattr(record, "task_name", "") in _TASK_NAMES and str(record.msg).startswith(_NARRATION))


def _redact_line(record: logging.LogRecord) -> bool:
    """Also the lines that users' code sends to Prefect's loggers."""
    line = logging.Formatter().format(record)
    if (redacted := redact(line)) != line:
        record.msg, record.args, record.exc_info, record.exc_text, record.stack_info = redacted, (), None, None, None
    return True


logging.getLogger("prefect.task_runs").addFilter(_is_news)
for _logger in ("prefect.task_runs", "prefect.flow_runs"):
    logging.getLogger(_logger).addFilter(_redact_line)

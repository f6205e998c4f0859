"""A step as a Prefect task: the retry policy, no caching, and one log line for each attempt."""

import logging
import time
from functools import cache
from typing import Any

from prefect import State, Task, get_run_logger
from prefect.cache_policies import NO_CACHE
from prefect.context import TaskRunContext
from prefect.states import Completed, Failed

from partita.core.errors import PartitaError, bugs_redacted, first_failures
from partita.core.redaction import redact
from partita.tasks.attempts import AttemptResult, Step, Work
from partita.tasks.retries import RETRY_DELAYS_SECONDS, RETRY_JITTER

_TASK_NAMES = ("extract", "transform", "gate", "load")
_STATE_LINES = ("Finished in state", "Task run failed with %s: %r", "Task run failed with state")


@cache
def task_of(step: Step) -> Task[[Work], State[AttemptResult]]:
    return Task(
        _attempt,
        name=step.name,
        description=step.description,
        task_run_name="{work.name}",
        cache_policy=NO_CACHE,
        persist_result=False,
        retries=len(RETRY_DELAYS_SECONDS),
        retry_delay_seconds=list(RETRY_DELAYS_SECONDS),
        retry_jitter_factor=RETRY_JITTER,
        retry_condition_fn=_is_transient,
    )


def run_as_task(step: Step, work: Work) -> AttemptResult:
    try:
        state = task_of(step)(work, return_state=True)
    except Exception as error:
        # A task's own errors, bugs too, come back as its state. This is an error of Prefect's.
        raise PartitaError(
            f"Prefect could not run a task: {error!r}",
            "Check the Prefect server, then run this again. Finished builds are reused.",
        ) from error
    return result_of(state)


def result_of(state: State[Any]) -> AttemptResult:
    """Raises what a task's bug raised."""
    result = state.result(raise_on_failure=False)
    if isinstance(result, AttemptResult):
        return result
    raise result if isinstance(result, BaseException) else RuntimeError(f"a task ended as {state!r}")


def _attempt(work: Work) -> State[AttemptResult]:
    # A returned state, unlike an exception, fails the task without a traceback and keeps the days that went well.
    started = time.perf_counter()
    with bugs_redacted():
        result = work.attempt()
    if result.failures:
        message = first_failures(result.failures)
        context = TaskRunContext.get()
        if result.transient and context and context.task_run.run_count <= len(RETRY_DELAYS_SECONDS):
            get_run_logger().warning("%s will be tried again: %s", work.name, message)
        else:
            get_run_logger().error("%s failed: %s", work.name, message)
        return Failed(message=message, data=result)
    get_run_logger().info("%s: %s (%.2f s)", work.name, result.summary, time.perf_counter() - started)
    return Completed(message=redact(result.summary), data=result)


def _is_transient(task: Any, task_run: Any, state: State[Any]) -> bool:
    return isinstance(state.data, AttemptResult) and state.data.transient


def _is_no_repeat(record: logging.LogRecord) -> bool:
    """Drop Prefect's lines about our tasks' states, which would repeat ours. A caller's task may have the same name."""
    is_ours = getattr(record, "task_name", "") in _TASK_NAMES and getattr(record, "flow_name", "").startswith(
        "partita-"
    )
    return not (is_ours and str(record.msg).startswith(_STATE_LINES))


def _redact_line(record: logging.LogRecord) -> bool:
    """Also the lines that users' code sends to Prefect's loggers."""
    line = logging.Formatter().format(record)
    if (redacted := redact(line)) != line:
        record.msg, record.args, record.exc_info, record.exc_text, record.stack_info = redacted, (), None, None, None
    return True


logging.getLogger("prefect.task_runs").addFilter(_is_no_repeat)
for _logger in ("prefect.task_runs", "prefect.flow_runs"):
    logging.getLogger(_logger).addFilter(_redact_line)

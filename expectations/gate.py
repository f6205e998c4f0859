"""Judge builds with a table's suite."""

import threading
import warnings
from collections.abc import Mapping
from typing import Any

from partita.jobs import GateJob
from partita.records import CheckResult, Verdict
from partita.storage.relations import scan
from partita.storage.workbench import open_workbench

_LOCK = threading.Lock()


def warm_up() -> None:
    """Import Great Expectations."""
    with _LOCK:
        import great_expectations  # noqa: F401


def judge(job: GateJob) -> list[Verdict]:
    """One verdict for each of the job's days, with one result for each check, both in order."""
    warm_up()
    import pandas as pd

    verdicts = []
    with open_workbench(job.site) as bench:
        for day in job.days:
            rows = bench.db.sql(f"FROM {scan(bench.store.local(day.file.key))}").to_arrow_table()
            frame = rows.to_pandas(types_mapper=pd.ArrowDtype)
            verdicts.append(Verdict(day.day, tuple(_judge_one(check, frame) for check in job.table.suite.checks)))
    return verdicts


def _judge_one(check: Mapping[str, Any], frame: Any) -> CheckResult:
    from great_expectations.execution_engine import PandasExecutionEngine
    from great_expectations.expectations.expectation_configuration import ExpectationConfiguration
    from great_expectations.validator.validator import Validator

    kwargs, severity = dict(check.get("kwargs", {})), check.get("severity", "critical")
    head = check["type"], kwargs.get("column"), severity
    try:
        with _LOCK, warnings.catch_warnings(action="ignore"):
            validator = Validator(PandasExecutionEngine(batch_data_dict={"day": frame}))
            validator._determine_progress_bars = lambda: False  # type: ignore[method-assign]
            validator.metrics_calculator.show_progress_bars = False
            configuration = ExpectationConfiguration(check["type"], kwargs)
            [result] = validator.graph_validate([configuration], {"catch_exceptions": False})
    except Exception as error:
        return CheckResult(*head, False, True, len(frame), "", f"could not run: {error}")
    passed, found = bool(result.success), result.result
    observed = f"observed {found.get('observed_value')}"
    if "unexpected_count" in found:
        observed = f"{found['unexpected_count']} of {len(frame)} rows failed"
    examples = tuple(map(str, found.get("partial_unexpected_list", ())[:5]))
    return CheckResult(*head, passed, not passed and severity == "critical", len(frame), "", observed, examples)

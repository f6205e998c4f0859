"""Hand Great Expectations one expectation and one frame. Every verdict comes from here."""

import hashlib
import pickle
import threading
from collections.abc import Mapping
from typing import Any, NamedTuple

import pandas as pd
from great_expectations.execution_engine.pandas_execution_engine import PandasExecutionEngine
from great_expectations.expectations.registry import get_expectation_impl
from great_expectations.validator.metrics_calculator import MetricsCalculator
from numpy.typing import NDArray

from partita.expectations.custom import FACTS_KEY, Facts

_RESULT_FORMAT = {"result_format": "SUMMARY", "partial_unexpected_count": 50, "return_unexpected_index_query": False}
_REMEMBERED_CELLS = 10_000
_REMEMBERED_OUTCOMES = 2_000


class Frame(NamedTuple):
    """A data frame not yet built: a remembered outcome needs none."""

    rows: int
    columns: Mapping[str, NDArray[Any]] = {}


class Outcome(NamedTuple):
    passed: bool
    result: Mapping[str, Any]


_LOCK = threading.Lock()
_outcomes: dict[bytes, Outcome] = {}


def validate(name: str, kwargs: Mapping[str, Any], frame: Frame, facts: Facts | None = None) -> Outcome:
    """Raises whatever the expectation raises. Small frames repeat from day to day, so their outcomes are kept."""
    with _LOCK:
        if sum(map(len, frame.columns.values())) > _REMEMBERED_CELLS:
            return _validate(name, kwargs, frame, facts)
        key = hashlib.sha256(pickle.dumps((name, kwargs, frame, facts))).digest()
        if key not in _outcomes:
            if len(_outcomes) >= _REMEMBERED_OUTCOMES:
                _outcomes.clear()
            _outcomes[key] = _validate(name, kwargs, frame, facts)
        return _outcomes[key]


def _validate(name: str, kwargs: Mapping[str, Any], frame: Frame, facts: Facts | None) -> Outcome:
    # A Validator's own steps, without the suite around them, which merges checks and swallows their errors.
    series = {column: pd.Series(values, dtype=values.dtype) for column, values in frame.columns.items()}
    engine = PandasExecutionEngine(batch_data_dict={"rows": pd.DataFrame(series, index=pd.RangeIndex(frame.rows))})
    expectation = get_expectation_impl(name)(**kwargs)
    runtime = {"catch_exceptions": False, "result_format": dict(_RESULT_FORMAT), FACTS_KEY: facts}
    needed = expectation.get_validation_dependencies(engine, runtime).get_metric_configurations()
    metrics, _ = MetricsCalculator(engine, show_progress_bars=False).compute_metrics(needed, runtime)
    validated = expectation.metrics_validate(metrics, runtime, engine)
    return Outcome(bool(validated.success), validated.result)

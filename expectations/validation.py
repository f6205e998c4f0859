"""Hand Great Expectations one built-in expectation and one frame, and remember the outcome."""

import hashlib
import pickle
import threading
from collections.abc import Mapping
from typing import Any, NamedTuple

import pandas as pd
from numpy.typing import NDArray

from partita.expectations.adapter import Outcome, built_in_expectation, validate_frame
from partita.expectations.custom import FACTS_KEY, Facts

_REMEMBERED_CELLS = 10_000
_REMEMBERED_OUTCOMES = 2_000


class Frame(NamedTuple):
    """A data frame not yet built: a remembered outcome needs none."""

    rows: int
    columns: Mapping[str, NDArray[Any]] = {}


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
    series = {column: pd.Series(values, dtype=values.dtype) for column, values in frame.columns.items()}
    rows = pd.DataFrame(series, index=pd.RangeIndex(frame.rows))
    kind = built_in_expectation(name)
    assert kind, name
    return validate_frame(kind(**kwargs), rows, {FACTS_KEY: facts})

"""Dates that compare with text and timestamps as they do in SQL."""

import operator
from collections.abc import Callable
from datetime import date, datetime, time
from typing import Any, Self

import numpy as np
import pandas as pd

COMPARISONS = ("eq", "ne", "lt", "le", "gt", "ge")


class FrameDate(date):
    """A plain date is unequal to every string and every timestamp, with no error."""

    __slots__ = ()

    @classmethod
    def of(cls, day: date) -> Self:
        return cls(day.year, day.month, day.day)

    def __repr__(self) -> str:
        return repr(date(self.year, self.month, self.day))


def read_date(text: str) -> date:
    try:
        return datetime.fromisoformat(text).date()
    except ValueError:
        raise ValueError(f"{text!r} is not a date; write it as YYYY-MM-DD") from None


def midnight(day: date, zone: Any) -> pd.Timestamp:
    return pd.Timestamp(datetime.combine(day, time(), zone))


def _comparison(name: str) -> Callable[[date, object], Any]:
    def compare(self: date, other: object) -> Any:
        if isinstance(other, datetime | np.datetime64):
            moment = pd.Timestamp(other)
            return getattr(operator, name)(midnight(self, moment.tzinfo), moment)
        if isinstance(other, str):
            try:
                other = read_date(other)
            except ValueError:
                # pandas compares dates with labels such as "All".
                return NotImplemented
        return getattr(date, f"__{name}__")(self, other)

    return compare


for _name in COMPARISONS:
    setattr(FrameDate, f"__{_name}__", _comparison(_name))

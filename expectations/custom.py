"""partita's own expectations. Importing this module registers them with Great Expectations."""

import statistics
from abc import ABC, abstractmethod
from collections.abc import Mapping
from datetime import date, datetime, timedelta
from fractions import Fraction
from typing import Any, ClassVar, NamedTuple

import pandas as pd
from great_expectations.execution_engine.pandas_execution_engine import PandasExecutionEngine
from great_expectations.expectations.expectation import (
    BatchExpectation,
    ColumnAggregateExpectation,
    ColumnMapExpectation,
)
from great_expectations.expectations.metrics.map_metric_provider.column_condition_partial import (
    column_condition_partial,
)
from great_expectations.expectations.metrics.map_metric_provider.column_map_metric_provider import (
    ColumnMapMetricProvider,
)
from pydantic.v1 import Field, StrictStr

from partita.core.build import Build
from partita.core.errors import PartitaError
from partita.core.period import Period
from partita.expectations.messages import counted, listed

FACTS_KEY = "partita_facts"
"""Where the runtime configuration holds the `Facts`."""


class Facts(NamedTuple):
    today: Build
    earlier: tuple[Build, ...]
    previous: Build | None
    is_short: bool

    @property
    def period(self) -> Period:
        assert self.today.period is not None
        return self.today.period


class DatedExpectation(BatchExpectation, ABC):
    """An expectation that needs the partition's period, or those before it."""

    @abstractmethod
    def _compare(self, metrics: Mapping[str, Any], facts: Facts) -> tuple[bool, str]:
        """Whether it passes, and what was observed."""

    def _validate(self, metrics: Any, runtime_configuration: Any = None, execution_engine: Any = None) -> Any:
        facts = (runtime_configuration or {}).get(FACTS_KEY)
        if facts is None:
            raise PartitaError(
                "it does not apply to an unpartitioned table, which has no day and no days before it",
                "Remove it, or move it to the suite of a table with days.",
            )
        passed, observed = self._compare(metrics, facts)
        return {"success": passed, "result": {"observed_value": observed}}


class ExpectRowCountToBeNearRecent(DatedExpectation):
    """Failed periods count towards the median too, so a lasting change in volume becomes the norm."""

    tolerance: float = Field(default=0.2, ge=0)
    days: int = Field(default=7, ge=1)
    periods: int | None = Field(default=None, ge=1)
    """Another name for `days`, which counts the table's periods too."""

    metric_dependencies: ClassVar[tuple[str, ...]] = ("table.row_count",)
    success_keys: ClassVar[tuple[str, ...]] = ("tolerance", "days", "periods")

    def _compare(self, metrics: Mapping[str, Any], facts: Facts) -> tuple[bool, str]:
        rows, recent = metrics["table.row_count"], facts.earlier[-(self.periods or self.days) :]
        unit = facts.period.grain
        if facts.is_short:
            return True, f"saw {counted(rows, 'row')} in part of a {unit}, which is not compared with whole ones"
        if not recent:
            return True, f"saw {counted(rows, 'row')}, with no history to compare them with"
        median = statistics.median(Fraction(build.file.rows) for build in recent)
        shown = f"{float(median):,.1f}".removesuffix(".0")
        return (
            abs(rows - median) <= median * Fraction(str(self.tolerance)),
            f"saw {counted(rows, 'row')}, against a median of {shown} over {counted(len(recent), f'earlier {unit}')}",
        )


class ExpectColumnToBeFresh(DatedExpectation, ColumnAggregateExpectation):
    """The column holds days of the pipeline's time zone, or times if the partition is an hour."""

    max_age_days: int = Field(default=0, ge=0)

    metric_dependencies: ClassVar[tuple[str, ...]] = ("column.max",)
    success_keys: ClassVar[tuple[str, ...]] = ("max_age_days",)
    domain_keys: ClassVar[tuple[str, ...]] = ColumnAggregateExpectation.domain_keys

    def _compare(self, metrics: Mapping[str, Any], facts: Facts) -> tuple[bool, str]:
        newest = metrics["column.max"]
        if not isinstance(newest, date):
            return facts.is_short, f"saw {counted(facts.today.file.rows, 'row')} and no value"
        period, start = facts.period, facts.period.value
        if isinstance(newest, datetime) and isinstance(start, datetime):
            age = -((newest - (start if newest.tzinfo else start.replace(tzinfo=None))) // timedelta(hours=1))
            unit, limit, mark = "hour", 24 * self.max_age_days, "hour"
        else:
            # Part of a period may end on any of its days.
            due = min(max(newest, period.first_day), period.last_day) if facts.is_short else period.last_day
            age, unit, limit = (due - newest).days, "day", self.max_age_days
            mark = "day" if period.first_day == period.last_day else "last day" if due == period.last_day else "start"
        gap = f", {counted(abs(age), unit)} {'before' if age > 0 else 'after'} the partition's {mark}" if age else ""
        return abs(age) <= limit, f"the newest value is from {newest}{gap}"


class ExpectSchemaToBeUnchanged(DatedExpectation):
    """Compares a source's delivered header, or else the columns and their types."""

    def _compare(self, metrics: Mapping[str, Any], facts: Facts) -> tuple[bool, str]:
        if (previous := facts.previous) is None:
            return True, f"there is no earlier {facts.period.grain} to compare with"
        # An empty JSON delivery has no header.
        delivered = bool(previous.source.delivered_columns and facts.today.source.delivered_columns)
        old, new = _schema(previous, delivered), _schema(facts.today, delivered)
        changes = {
            "added": [name for key, (name, _) in new.items() if key not in old],
            "removed": [name for key, (name, _) in old.items() if key not in new],
            "changed": [
                f"{name} from {old[key][1]} to {type_}"
                for key, (name, type_) in new.items()
                if key in old and old[key][1] != type_
            ],
        }
        found = "; ".join(f"{verb} {listed(names)}" for verb, names in changes.items() if names)
        return not found, f"{found or 'no change'} since {previous.period}"


def _schema(build: Build, delivered: bool) -> dict[str, tuple[str, str]]:
    """Name and type, by a key that is blind to case and, in a header, to spaces."""
    if not delivered:
        return {column.name.lower(): column for column in build.file.columns}
    names = (name.strip() for name in build.source.delivered_columns)
    return {"".join(name.casefold().replace("_", " ").split()): (name, "") for name in names if name}


class ColumnValuesFound(ColumnMapMetricProvider):
    condition_metric_name = "column_values.found_in_other_table"

    @column_condition_partial(engine=PandasExecutionEngine)
    def _pandas(cls, column: "pd.Series[float]", **kwargs: Any) -> "pd.Series[bool]":
        return column > 0


class ExpectColumnValuesToExistIn(ColumnMapExpectation):
    """DuckDB does the join: the column holds 1 for each value that the other table has, and 0 for the rest."""

    # Neither is a success key, since Great Expectations would take `table` for the batch's own.
    table: StrictStr
    key: StrictStr

    map_metric: ClassVar[str] = ColumnValuesFound.condition_metric_name


class ExpectQueryToReturnNoRows(BatchExpectation):
    """DuckDB runs the query: the batch is what it returned."""

    query: StrictStr

    metric_dependencies: ClassVar[tuple[str, ...]] = ("table.row_count",)

    def _validate(self, metrics: Any, runtime_configuration: Any = None, execution_engine: Any = None) -> Any:
        rows = metrics["table.row_count"]
        return {"success": rows == 0, "result": {"observed_value": f"it returned {counted(rows, 'row')}"}}

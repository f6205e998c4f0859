"""The periods that a pipeline has at one moment."""

from dataclasses import dataclass
from datetime import date, datetime, timedelta
from functools import cached_property

from partita.core.period import Period, day_at, periods_between
from partita.pipeline.spec import PipelineSpec


@dataclass(frozen=True)
class Calendar:
    start: date
    end: date | None
    last_complete_day: date
    named: frozenset[Period] = frozenset()
    """The periods that `run --date` or `backfill` names, which need not be over."""

    @classmethod
    def of(cls, pipeline: PipelineSpec, moment: datetime, named: frozenset[Period] = frozenset()) -> "Calendar":
        return cls(pipeline.start, pipeline.end, day_at(moment, pipeline.timezone) - timedelta(1), named)

    @cached_property
    def last(self) -> Period:
        """The last period that is over, at most the pipeline's end."""
        return Period(min(self.last_complete_day, self.end or date.max))

    @cached_property
    def periods(self) -> frozenset[Period]:
        return self.named.union(periods_between(self.start, self.last.last_day))

    @property
    def capture_period(self) -> Period | None:
        """The period that a capture made now is filed under. None once the pipeline's end has passed."""
        return self.last if self.last.last_day == self.last_complete_day else None

    def is_over(self, period: Period) -> bool:
        return period.last_day <= self.last_complete_day

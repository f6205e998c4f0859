"""`capture: changes`: the rows of an answer that the captures so far do not account for.

The cursor does not decide which those are, as a late commit, a restore or a careless update leaves it low."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import reduce
from itertools import takewhile

from partita.core.delivery import FIRST_CAPTURE, SEEN, Delivery, Part
from partita.core.digest import digest_of
from partita.core.errors import PartitaError, is_transient
from partita.core.period import Period
from partita.jobs import FetchJob
from partita.sources.remote.answers import Rows
from partita.sources.remote.filed_rows import FiledRows
from partita.sources.remote.late_answers import Asking, may_be_missed
from partita.storage.session import DuckDBSession


@dataclass(frozen=True)
class Changes:
    job: FetchJob
    period: Period

    @classmethod
    def of(cls, job: FetchJob) -> "Changes | None":
        source, period = job.table.source, job.periods[-1]
        return cls(job, period) if source and source.capture == "changes" and period else None

    @property
    def since(self) -> Period:
        """The first period that no capture has covered, as no later run asks for one that was missed."""
        previous = self.job.previous
        if not (previous and previous.period and previous.period.grain is self.period.grain):
            return self.period
        seen = _seen_of(previous.parts)
        is_known = not seen or seen.without == self._without
        lost = () if is_known else self.job.given_up
        return min([previous.period.shift(1, self.job.context.timezone), self.period, *lost])

    @property
    def first(self) -> Period:
        """From here on a source is asked, if that gives the same rows as asking for each period would."""
        start, zone = self.job.start or self.since.first_day, self.job.context.timezone
        return min(Period(start).overlapping(self.period.grain, zone)[0], self.since)

    @property
    def uncovered(self) -> list[Period]:
        """From `since` on, for a source that can be asked for only one period at a time."""
        periods = [self.since]
        while periods[-1] < self.period:
            periods.append(periods[-1].shift(1, self.job.context.timezone))
        return periods

    @property
    def late(self) -> list[Period]:
        """Those that captures have covered, and whose `late_days` had not passed then. The newest comes first."""
        source, zone = self.job.table.source, self.job.context.timezone
        assert source is not None
        covered = [each.period for each in self.job.captured if each.period and _seen_of(each.parts)]
        unsettled = Period.at(self.since.bounds(zone)[0] - timedelta(source.late_days), self.period.grain, zone)
        first = max(unsettled, self.first, min(covered, default=self.since))
        periods = [self.since]
        while periods[-1] > first:
            periods.append(periods[-1].shift(-1, zone))
        return periods[1:]

    def capture(self, answers: Sequence[Rows], session: DuckDBSession) -> Delivery:
        """The answers come oldest first, and may hold some of the same rows. Each is of all periods so far."""
        return self.deliver(self.compare(answers, session, 0), session)

    def capture_by_period(
        self,
        ask: Callable[[Period], Rows | None],
        periods: Sequence[Period],
        session: DuckDBSession,
        is_open: bool,
    ) -> Delivery:
        """Asks for these periods, which no capture has covered, and again for the `late` ones.

        One at a time, as a wider range may give other groups. If `is_open`, each answer takes in all later periods."""
        answers = [replace(rows, asked_for=period) for period in periods if (rows := ask(period))]
        warnings = []
        for period in self.late:
            try:
                answers[:0] = [replace(rows, asked_for=period)] if (rows := ask(period)) else []
            except PartitaError as error:
                if is_transient(error):
                    raise
                warnings.append(may_be_missed(period, f"asking for it again failed: {error.cause}"))
                break
        # A frame with no rows may have other columns than the rest.
        answers = [rows for rows in answers if len(answers) == 1 or not rows.is_empty()]
        delivery = self.deliver(self.compare(answers, session, None, Asking(self.since, is_open)), session)
        return replace(delivery, warnings=(*delivery.warnings, *warnings))

    def compare(
        self, answers: Sequence[Rows], session: DuckDBSession, unsent: int | None, asking: Asking | None = None
    ) -> FiledRows:
        earlier = [*self.job.dated, *(part for each in self._earlier for part in _rows_of(each))]
        return FiledRows(self.job, session, earlier, _rows_of(self._so_far), answers, unsent, asking)

    def deliver(self, filed: FiledRows, session: DuckDBSession, label: str = "", notes: str = "") -> Delivery:
        """`notes` is a query whose rows `notes_under` will give back for that label."""
        if filed.fault:
            raise filed.fault
        so_far = self._so_far
        kept = [rows.keep(self.period) for rows in filed.select_remaining()] if filed.replaces else [so_far]
        kept += [rows.keep(self.period) for rows in filed.added]
        digests = [each.digest for each in kept if each.digest]
        digest = reduce(lambda *both: digest_of(both), digests) if digests else ""
        written = session.write(notes or "SELECT 0 AS nothing LIMIT 0").path
        changed_by = next((part.changed_by for part in so_far.parts if part.changed_by), tuple(filed.changed_by))
        seen = Part(label or "a capture of changes", *session.store.keep_written(written), SEEN)
        seen = seen._replace(without=self._without, changed_by=changed_by)
        parts = (*(part for each in kept for part in each.parts if part.format != SEEN), seen)
        return replace(so_far, digest=digest, parts=parts, warnings=filed.warnings)

    def notes_under(self, label: str, with_own: bool) -> list[Part]:
        """Those of the last unbroken run of captures with this label, with or without this period's."""
        captures = [*self._earlier, *([self._so_far] if with_own else [])]
        notes = filter(None, (_seen_of(each.parts) for each in reversed(captures)))
        return list(takewhile(lambda part: (part.location, part.without) == (label, self._without), notes))

    @property
    def _without(self) -> tuple[str, ...]:
        return tuple(map(str, self.job.given_up))

    @property
    def _so_far(self) -> Delivery:
        """A period that was captured as a snapshot is replaced."""
        previous = self.job.previous
        is_own = previous and previous.period == self.period and _seen_of(previous.parts)
        return (
            previous if previous and is_own else Delivery(self.period, "", cursor=None if previous else FIRST_CAPTURE)
        )

    @property
    def _earlier(self) -> list[Delivery]:
        """The captures of other periods, oldest first, since the last that was a snapshot."""
        captures = [each for each in self.job.captured if each.parts]
        run = list(takewhile(lambda each: _seen_of(each.parts), reversed(captures)))[::-1]
        return run[:-1] if self._so_far.parts else run


def _rows_of(capture: Delivery) -> list[Part]:
    """A part that names no period answered for the capture's own."""
    parts = (part for part in capture.parts if part.format != SEEN)
    return [part._replace(asked_for=part.asked_for or str(capture.period)) for part in parts]


def _seen_of(parts: Iterable[Part]) -> Part | None:
    return next((part for part in parts if part.format == SEEN), None)

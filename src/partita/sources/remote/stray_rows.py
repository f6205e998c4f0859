"""Rows that come in one period's answer and lie in another. Leaving them out is right only if that one has them."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any

import pyarrow.compute as pc

from partita.core.build import Failed
from partita.core.column_names import ID_OR_CODE
from partita.core.delivery import Delivery, Part
from partita.core.errors import PartitaError, is_transient
from partita.core.grain import Grain
from partita.core.period import PartitionKey, Period
from partita.pipeline.settings import SourceSettings
from partita.sources.formats.batches import Batch
from partita.sources.formats.reader import read_batches
from partita.sources.remote.answers import failure
from partita.sources.typed_rows import Typer
from partita.storage.session import DuckDBSession

_INSTANT = "TIMESTAMP WITH TIME ZONE"

Ask = Callable[[Period], Sequence[Part]]


class Strays:
    def __init__(self, source: SourceSettings, session: DuckDBSession, ask: Ask, may_restate: bool = True) -> None:
        self._source, self._session, self._ask, self._may_restate = source, session, ask, may_restate
        self._typer = Typer(source, session.timezone)
        self._short: dict[PartitionKey, PartitaError] = {}
        """The periods whose own answer lacks rows that another has."""

    def check(self, period: Period, parts: Sequence[Part], is_own: Callable[[Period], bool]) -> None:
        """Asks for the nearest other period on each side, as an answer may reach back for years."""
        others = {each for each in self._periods_in(parts, self._typer) if not is_own(each)}
        before = max((each for each in others if each < period), default=None)
        after = min((each for each in others if each > period), default=None)
        fault = None
        for other in filter(None, (before, after)):
            if (theirs := self._answer_for(other)) and self._lacks(other, theirs, parts):
                fault = self._fault(period, other)
                self._short |= {each: fault for each in others if each.first_day == other.first_day}
        if fault:
            raise fault

    def without_short(
        self,
        results: Sequence[Delivery | Failed],
        question_for: Callable[[Period], object],
        location_of: Callable[[Period], str],
        seek: Ask,
    ) -> list[Delivery | Failed]:
        """A source that cuts its days in another zone gives a day's evening only with the next day. So the periods
        beside those of the results are asked for too, with `seek`, whose failure shows nothing."""
        asked = {question_for(each.period) for each in results if each.period}
        for result in results if self._has_instants() else ():
            if not (isinstance(result, Delivery) and (period := result.period)):
                continue
            for step in (-1, 1):
                neighbour = period.shift(step, self._session.timezone)
                if question_for(neighbour) in asked or period in self._short or self._reaches_edge(result, step):
                    continue
                with suppress(PartitaError):
                    theirs = seek(neighbour)
                    if period in self._periods_in(theirs, self._typer) and self._lacks(period, result.parts, theirs):
                        self._short[period] = self._fault(neighbour, period)
        return [
            failure(each.period, self._short[each.period], location_of(each.period))
            if isinstance(each, Delivery) and each.period and each.period in self._short
            else each
            for each in results
        ]

    def _has_instants(self) -> bool:
        name = self._source.date_column
        return name is not None and self._source.columns[name].type == _INSTANT

    def _reaches_edge(self, delivery: Delivery, step: int) -> bool:
        """Whether a row is in its first or last hour. A busy day's are, and its neighbour would cost the most."""
        assert delivery.period is not None
        zone = self._session.timezone
        hours = list(delivery.period.overlapping(Grain.HOUR, zone))
        by_hour = Typer(self._source.model_copy(update={"every": Grain.HOUR}), zone)
        return hours[0 if step < 0 else -1] in self._periods_in(delivery.parts, by_hour)

    def _periods_in(self, parts: Sequence[Part], typer: Typer) -> set[Period]:
        found = (each for _, labels in self._batches(parts, typer) for each in pc.unique(labels).drop_null())
        return {typer.periods.period(each.as_py()) for each in found}

    def _lacks(self, period: Period, own: Sequence[Part], other: Sequence[Part]) -> bool:
        """The same times and ids with other values are the period restated, not rows that it lacks."""
        (rows, keys), (own_rows, own_keys) = self._rows_on(period, other), self._rows_on(period, own)
        return bool(rows - own_rows) and not (self._may_restate and keys == own_keys)

    def _fault(self, asked: Period, short: Period) -> PartitaError:
        return PartitaError(
            f"the answer for {asked} has rows whose {self._source.date_column} lies on {short}, "
            f"and the answer for {short} lacks them, so no {asked.grain} would have them",
            "Ask by that column, in the pipeline's time zone. "
            f"Or remove `date_column`, to file each answer under the {asked.grain} that it was asked for.",
        )

    def _answer_for(self, period: Period) -> Sequence[Part]:
        try:
            return self._ask(period)
        except PartitaError as error:
            if is_transient(error):
                raise
            return ()  # If that period is ever wanted, it fails by itself.

    def _rows_on(self, period: Period, parts: Sequence[Part]) -> tuple[Counter[int], Counter[int]]:
        """The hashes of the rows, and of just their times and ids."""
        rows, keys = Counter[int](), Counter[int]()
        names = [name for name in self._source.columns if name == self._source.date_column or ID_OR_CODE.search(name)]
        for batch, labels in self._batches(parts, self._typer):
            table, _ = self._typer.typed(batch, pc.indices_nonzero(pc.equal(labels, self._typer.periods.label(period))))
            rows.update(hash(repr(row)) for row in table.to_pylist())
            keys.update(hash(repr(row)) for row in table.select(names).to_pylist())
        return rows, keys

    def _batches(self, parts: Sequence[Part], typer: Typer) -> Iterator[tuple[Batch, Any]]:
        for part in parts:
            with self._session.store.raw(part.sha256).open("rb") as stream:
                for batch in read_batches(stream, part, self._source):
                    if batch.lines:
                        yield batch, typer.labels(batch)[0]

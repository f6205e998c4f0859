"""Rows that come in one period's answer and lie in another. Leaving them out is right only if that one has them."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import pyarrow.compute as pc

from partita.core.delivery import Part
from partita.core.errors import PartitaError, is_transient
from partita.core.period import Period
from partita.pipeline.settings import SourceSettings
from partita.sources.formats.batches import Batch
from partita.sources.formats.reader import read_batches
from partita.sources.identifiers import IDENTIFIER
from partita.sources.typed_rows import Typer
from partita.storage.session import DuckDBSession


class Strays:
    def __init__(self, source: SourceSettings, session: DuckDBSession, ask: Callable[[Period], Sequence[Part]]) -> None:
        self._source, self._session, self._ask = source, session, ask
        self._typer = Typer(source, session.timezone)

    def check(
        self, period: Period, parts: Sequence[Part], is_own: Callable[[Period], bool], may_restate: bool = True
    ) -> None:
        """Asks for the nearest other period on each side, as an answer may reach back for years."""
        found = {each for _, labels in self._batches(parts) for each in pc.unique(labels).drop_null().to_pylist()}
        others = {each for each in map(self._typer.periods.period, found) if not is_own(each)}
        before = max((each for each in others if each < period), default=None)
        after = min((each for each in others if each > period), default=None)
        for other in filter(None, (before, after)):
            if not (theirs := self._answer_for(other)):
                continue
            (here, keys), (there, their_keys) = self._rows_on(other, parts), self._rows_on(other, theirs)
            # The same times and ids with other values are that period restated, not rows that it lacks.
            if here - there and not (may_restate and keys == their_keys):
                raise PartitaError(
                    f"the answer for {period} has rows whose {self._source.date_column} lies on {other}, "
                    f"and the answer for {other} lacks them, so no {period.grain} would have them",
                    "Ask by that column, in the pipeline's time zone. "
                    f"Or remove `date_column`, to file each answer under the {period.grain} that it was asked for.",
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
        names = [name for name in self._source.columns if name == self._source.date_column or IDENTIFIER.search(name)]
        for batch, labels in self._batches(parts):
            table, _ = self._typer.typed(batch, pc.indices_nonzero(pc.equal(labels, self._typer.periods.label(period))))
            rows.update(hash(repr(row)) for row in table.to_pylist())
            keys.update(hash(repr(row)) for row in table.select(names).to_pylist())
        return rows, keys

    def _batches(self, parts: Sequence[Part]) -> Iterator[tuple[Batch, Any]]:
        for part in parts:
            with self._session.store.raw(part.sha256).open("rb") as stream:
                for batch in read_batches(stream, part, self._source):
                    if batch.lines:
                        yield batch, self._typer.labels(batch)[0]

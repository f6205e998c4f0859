"""A second reading of a file, for a value that can be read only in the light of the others."""

from collections.abc import Callable, Iterable
from functools import cache

import pyarrow as pa

from partita.core.period import Period
from partita.pipeline.settings import SourceSettings
from partita.sources.casting.columns import casters_of
from partita.sources.casting.evidence import DateEvidence, NumberEvidence, names_own_date, settle, shows_commas
from partita.sources.casting.notation import Notation, NotationOf
from partita.sources.formats.batches import Batch


def notation_of(read: Callable[[], Iterable[Batch]], source: SourceSettings, named: Period | None) -> NotationOf:
    """`named` is the period that the whole file was delivered for. That of a capture says nothing of its rows."""
    notations = cache(lambda: _survey(read(), source, None if source.capture else named))
    return lambda name: notations().get(name, Notation())


def only_doubts(notation: NotationOf, source: SourceSettings) -> NotationOf:
    """For Parquet, in which a database's rows are kept once they are sorted into periods. Which of them share a file
    depends on what was asked for, and must not give a value its meaning."""
    has_brackets = source.negatives == "brackets"
    return lambda name: Notation(doubtful_mark=notation(name).doubtful_mark.strip(","), has_brackets=has_brackets)


def _survey(batches: Iterable[Batch], source: SourceSettings, named: Period | None) -> dict[str, Notation]:
    casters = casters_of(source, "UTC")
    numbers = {name: NumberEvidence(each.type.places) for name, each in casters.items() if each.type.is_number}
    dates = {
        name: DateEvidence(names_own_date(name), name == source.date_column)
        for name, each in casters.items()
        if each.type.is_moment
    }
    has_semicolons = has_commas = False
    for batch in (batch for batch in batches if not batch.is_footnote):
        has_semicolons |= batch.has_semicolons and not source.verbatim
        has_commas = has_commas or (not source.verbatim and any(map(shows_commas, batch.other_cells)))
        for name in batch.values.keys() & {*numbers, *dates}:
            texts = casters[name].delivered_texts(batch.values[name])
            if not pa.types.is_string(texts.type):
                continue
            if name in numbers:
                numbers[name].add(texts, name in batch.own_points)
            else:
                dates[name].add(texts, named)
    # Neither says what a point is, but either is reason to ask.
    is_suspect = has_commas or (has_semicolons and not any("." in each.decimals for each in numbers.values()))
    return settle({**numbers, **dates}, source, is_suspect)

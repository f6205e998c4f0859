"""All of a source's rows, cast as a run will cast them: what fails, and what holds of the rest."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping
from functools import partial
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from partita.core.period import PartitionKey
from partita.pipeline.settings import SourceSettings
from partita.sources.casting.columns import casters_of
from partita.sources.formats.batches import Batch, Fault, quoted
from partita.sources.typed_rows import mask_of
from partita.starter.inference.drafts import Batches, DataFile

_ID = re.compile(r"(^|_)(id|key|uuid|no|number|code)$")
_MOST_KEY_BYTES = 128 * 2**20
_CHECKS_OF_A_KIND = 10


Faults = Mapping[DataFile, Mapping[tuple[str, int], Fault]]


class Trial:
    def __init__(self, source: SourceSettings, known: Faults) -> None:
        """`known` are the faults of an earlier trial. Those rows need not fit the types."""
        self._known = known
        self._casters = casters_of(source, "UTC")
        self.rows = Counter[PartitionKey]()
        self.faults: dict[DataFile, dict[tuple[str, int], Fault]] = defaultdict(dict)
        """The rows that no type would save, by their file inside a zip and their line."""
        self.misfits: dict[str, str] = {}
        """By column, a value that its type cannot hold, and why."""
        self._filled = dict.fromkeys(source.columns)
        self._positive = {name: None for name, caster in self._casters.items() if caster.type.is_number}
        self._seen = set[str]()
        may_be_key = (
            name for name, caster in self._casters.items() if _ID.search(name) and _is_plain(caster.type.arrow)
        )
        self._key = None if source.key else next(may_be_key, None)

    def add(self, batches: Batches) -> None:
        """Those of one period. Threads share a trial, so it only ever adds or drops entries."""
        keys: list[Any] = []
        for file, batch in batches:
            columns = self._typed(file, batch)
            for name in self._casters:
                self._observe(name, columns.get(name))
            if (values := columns.get(self._key or "")) is not None:
                keys.append(values)
                if sum(each.nbytes for each in keys) > _MOST_KEY_BYTES:
                    self._key, keys = None, []
        if keys and not _are_distinct(pa.concat_arrays(keys)):
            self._key = None

    def _typed(self, file: DataFile, batch: Batch) -> dict[str, Any]:
        """Without the rows that a run would reject."""
        casts = {
            name: self._casters[name].cast(values, partial(batch.notation, name))
            for name, values in batch.values.items()
        }
        unfit = {row for cast in casts.values() for row in cast.unfit}
        faults = {row: fault for row, fault in rows_among(batch, self._known.get(file, {})).items() if row in unfit}
        faults |= {**batch.unfit, **batch.faults}
        self.faults[file] |= {(batch.member, batch.lines[row]): fault for row, fault in faults.items()}
        self.rows[file.period] += len(batch.lines) - len(faults)
        for name, cast in casts.items():
            if (row := min(cast.unfit.keys() - faults.keys(), default=None)) is not None:
                text, why = cast.unfit[row]
                self.misfits.setdefault(
                    name, f"{quoted(text)} at {batch.within(file.label)}:{batch.lines[row]} {why.cause}"
                )
        return {name: without(cast.values, faults) for name, cast in casts.items()}

    def _observe(self, name: str, values: Any) -> None:
        if values is None or values.null_count:
            self._filled.pop(name, None)
        if name in self._positive and values is not None and values.null_count < len(values):
            self._seen.add(name)
            has_nan = pa.types.is_floating(values.type) and pc.is_nan(values).true_count
            if has_nan or pc.min(values).as_py() < 0:
                self._positive.pop(name, None)

    def checks(self, key: tuple[str, ...]) -> list[dict[str, Any]]:
        """Those of a key block. The others are habits of the data so far, and only warn."""
        if not self.rows.total():
            return []
        key = key or ((self._key,) if self._key in self._filled and max(self.rows.values()) > 1 else ())
        checks = [_check("values_to_not_be_null", name) for name in key if name in self._filled]
        checks += [_check("values_to_be_unique", name) for name in key if len(key) == 1]
        filled = [name for name in self._filled if name not in key][:_CHECKS_OF_A_KIND]
        positive = [name for name in self._positive if name in self._seen and not _ID.search(name)][:_CHECKS_OF_A_KIND]
        habits = [_check("values_to_not_be_null", name) for name in filled]
        habits += [_check("values_to_be_between", name, min_value=0) for name in positive]
        return checks + [habit | {"severity": "warning"} for habit in habits]


def rows_among(batch: Batch, faults: Mapping[tuple[str, int], Fault]) -> dict[int, Fault]:
    places = ((batch.member, line) for line in batch.lines) if faults else ()
    return {row: faults[place] for row, place in enumerate(places) if place in faults}


def without(values: Any, rows: Mapping[int, object]) -> Any:
    return values.filter(pc.invert(mask_of(rows, len(values)))) if rows else values


def _are_distinct(keys: Any) -> bool:
    """Ids that only rise need no table of those seen."""
    return bool(pc.less(keys[:-1], keys[1:]).true_count >= len(keys) - 1 or len(pc.unique(keys)) == len(keys))


def _is_plain(arrow: Any) -> bool:
    return bool(pa.types.is_integer(arrow) or pa.types.is_string(arrow))


def _check(kind: str, column: str, **more: int) -> dict[str, Any]:
    return {"type": f"expect_column_{kind}", "kwargs": {"column": column, **more}}

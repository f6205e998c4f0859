"""All the values of a source's columns, reduced by DuckDB to the least and the greatest of each shape."""

import re
import string
import threading
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

import duckdb
import pyarrow as pa
import pyarrow.compute as pc

from partita.core.period import PartitionKey
from partita.sources.casting.evidence import DateEvidence, names_own_date, shapes_of

_WORDS = ("na", "n/a", "nan", "null", "none", "nil", "#n/a", "#div/0!", "#value!", "<na>", "(null)")
MARKERS = {form for word in _WORDS for form in (word, word.upper(), word.title())}
MARKERS |= {"NaN", "NaT", "\\N", "-", "--", "\u2013", "\u2014", ".", "..", "?"}
_MARKERS = pa.array(sorted(MARKERS))
_SHAPE = bytes.maketrans((string.digits + string.ascii_letters).encode(), b"9" * 10 + b"a" * 26 + b"A" * 26)
_SHORT_YEAR = r"^(?P<start>\s*\d\d?[-/.]\d\d?[-/.])(?P<year>\d\d)\b"
_MOST_SHAPES = 2_000
_LONGEST_VALUE = 100
_WAITING_VALUES = 500_000
_YEAR_LAST = re.compile(r"\s*\d\d?[-/.]\d\d?[-/.]\d\d")
_SHAPES = "SELECT name, shape, count(*), min(value), max(value) FROM waiting GROUP BY ALL"


@dataclass
class Profile:
    ranges: dict[str, tuple[str, str]] = field(default_factory=dict)
    """By shape, such as `99.99` or `Aaa 9`, the least and the greatest text that has it."""
    counts: dict[str, int] = field(default_factory=lambda: defaultdict(int))
    """By shape, roughly how many values have it."""
    markers: set[str] = field(default_factory=set)
    """Texts that often stand for no value. They have no shape."""
    dates: DateEvidence | None = None
    """Over all the files, as one may fit its name by chance."""
    short_years: set[int] = field(default_factory=set)
    """The years that dates give in two digits."""
    is_prose: bool = False
    """Too long or too varied to be anything but text."""

    @property
    def orders(self) -> set[tuple[str, bool]]:
        return self.dates.orders if self.dates else set()

    @property
    def counted_samples(self) -> list[tuple[str, int]]:
        """Each stands for half of the values of its shape."""
        return [(text.strip(), self.counts[shape]) for shape, both in self.ranges.items() for text in both]

    @property
    def samples(self) -> list[str]:
        return sorted({text.strip() for both in self.ranges.values() for text in both} - {""})


class Profiler:
    """Threads may share it."""

    def __init__(self, db: duckdb.DuckDBPyConnection) -> None:
        self._db = db
        self._profiles: dict[str, Profile] = defaultdict(Profile)
        self._waiting: dict[str, list[Any]] = defaultdict(list)
        self._size = 0
        self._lock = threading.Lock()
        self._varied = set[str]()
        """Columns with too few repeats to be worth removing."""

    def add(self, name: str, texts: Any, named: PartitionKey) -> None:
        values = (texts if name in self._varied else pc.unique(texts)).drop_null()
        if len(values) > len(texts) / 2:
            self._varied.add(name)
        is_marker = pc.is_in(values, _MARKERS)
        markers = pc.unique(values.filter(is_marker)).to_pylist() if is_marker.true_count else []
        values = values.filter(pc.invert(is_marker)) if markers else values
        is_long = (pc.max(pc.binary_length(values)).as_py() or 0) > _LONGEST_VALUE
        dates, years = None, []
        if any(map(_YEAR_LAST.match, values[:10].to_pylist())):
            dates = pc.replace_substring_regex(texts, _SHORT_YEAR, r"\120\2")
            years = pc.unique(pc.struct_field(pc.extract_regex(values, _SHORT_YEAR), "year").drop_null()).to_pylist()
        with self._lock:
            profile = self._profiles[name]
            profile.markers.update(markers)
            if dates is not None:
                profile.dates = profile.dates or DateEvidence(names_own_date(name))
                profile.dates.add(dates, named)
            profile.short_years.update(map(int, years))
            profile.is_prose |= is_long
            if not profile.is_prose:
                self._waiting[name].append(values)
                self._size += len(values)
            if self._size > _WAITING_VALUES:
                self._reduce()

    def finish(self) -> dict[str, Profile]:
        self._reduce()
        return self._profiles

    def _reduce(self) -> None:
        if not self._waiting:
            return
        names = list(self._waiting)
        columns = [pa.concat_arrays(self._waiting.pop(name)) for name in names]
        tables = [
            pa.table({"name": pa.repeat(number, len(values)), "shape": shapes_of(values, _SHAPE), "value": values})
            for number, values in enumerate(columns)
        ]
        self._db.register("waiting", pa.concat_tables(tables))
        found = self._db.sql(_SHAPES).to_arrow_table()
        self._size = 0
        for number, name in enumerate(names):
            profile, own = self._profiles[name], found.filter(pc.equal(found["name"], number))
            for _, shape, count, least, most in zip(*own[: _MOST_SHAPES + 1].to_pydict().values(), strict=True):
                low, high = profile.ranges.get(shape, (least, most))
                profile.ranges[shape] = min(low, least), max(high, most)
                profile.counts[shape] += count
            profile.is_prose |= len(profile.ranges) > _MOST_SHAPES

"""Compares rows by key: batch by batch, and then only the unmatched rows across batches."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from partita.inspect.diff.sides import PARTITION, Side, Sides, same
from partita.inspect.diff.tally import ONLY_ON, Found, Kind, Tally

_HASHES_AT_ONCE = 10_000_000


class _Group(NamedTuple):
    """The differing rows that go from one partition to one. None stands for rows that are not on that side."""

    before: int | None
    after: int | None
    rows: int
    by_column: Sequence[int]

    @property
    def kind(self) -> Kind:
        return Kind.ADDED if self.before is None else Kind.REMOVED if self.after is None else Kind.CHANGED

    @property
    def position(self) -> int:
        return (self.before if self.after is None else self.after) or 0


def key_problem(sides: Sides, key: Sequence[str]) -> str | None:
    """Why the key cannot tell these rows apart."""
    fields = _key_fields(sides, key)
    if len(fields) < len(key):
        return f"The key ({', '.join(key)}) is not among the columns of both sides"
    if sides.is_one_table and "p" in fields:
        return f"The key ({', '.join(key)}) names a partition that is cut otherwise"
    for side in Side:
        if _repeats(sides, side, fields):
            return f"The key ({', '.join(key)}) is not unique {side.name.lower()} the change"
    return None


def _repeats(sides: Sides, side: Side, key: Sequence[str]) -> bool:
    """Sorting hashes is several times faster than grouping the keys, and distinct hashes prove them unique."""
    fields, rows = ", ".join(key), sides.select(side, range(len(sides.pairs)))
    passes = 1 + sum(build.file.rows for pair in sides.pairs if (build := pair.build(side))) // _HASHES_AT_ONCE
    for number in range(passes):
        share = f"FROM {rows} WHERE hash({fields}) % {passes} = {number}" if passes > 1 else f"FROM {rows}"
        hashes = np.asarray(sides.db.execute(f"SELECT hash({fields}) AS h {share}").fetchnumpy()["h"])
        hashes.sort()
        repeated = f"SELECT 1 {share} GROUP BY {fields} HAVING count(*) > 1 LIMIT 1"
        if (hashes[1:] == hashes[:-1]).any() and sides.db.execute(repeated).fetchall():
            return True
    return False


def compare_by_key(sides: Sides, tally: Tally) -> None:
    """The key must be unique on each side."""
    key = _key_fields(sides, tally.key)
    groups: list[_Group] = []
    unmatched: list[list[int]] = []
    for batch in sides.batches(range(len(sides.pairs))):
        found = _join(sides, key, sides.select(Side.BEFORE, batch), sides.select(Side.AFTER, batch))
        groups += found
        if any(group.kind is not Kind.CHANGED for group in found):
            unmatched.append(batch)
    if len(unmatched) > 1 and "p" not in key and {Kind.ADDED, Kind.REMOVED} <= {group.kind for group in groups}:
        groups = [group for group in groups if group.kind is Kind.CHANGED] + _join_unmatched(sides, key, unmatched)
    groups.sort(key=lambda group: (group.position, group.before or 0))
    for group in groups:
        tally.counts[group.kind][group.position] += group.rows
        if group.kind is Kind.CHANGED:
            tally.moved += group.rows if group.before != group.after and not sides.is_one_table else 0
            tally.columns.update(dict(zip(sides.fields, group.by_column, strict=True)))
    _sample_changed(sides, tally, key, groups)
    for side in Side:
        _sample_unmatched(sides, tally, key, groups, side)


def _key_fields(sides: Sides, key: Sequence[str]) -> list[str]:
    fields = {name.lower(): field for name, field in sides.fields.items()} | {PARTITION: "p"}
    return [fields[name.lower()] for name in key if name.lower() in fields]


def _join(sides: Sides, key: Sequence[str], before: str, after: str) -> list[_Group]:
    fields = sides.fields.values()
    counts = ["0" if field in key else f"count_if(a.{field} IS DISTINCT FROM b.{field})" for field in fields]
    found = sides.db.execute(
        f"SELECT {', '.join(['b.p', 'a.p', 'count(*)', *counts])} FROM {before} b FULL JOIN {after} a ON {same(key)} "
        f"WHERE {_differs(sides, key)} GROUP BY 1, 2"
    ).fetchall()
    return [_Group(row[0], row[1], row[2], row[3:]) for row in found]


def _differs(sides: Sides, key: Sequence[str]) -> str:
    values = [field for field in sides.fields.values() if field not in key]
    if sides.is_one_table:
        return f"(a.p IS NULL OR b.p IS NULL OR NOT ({same(values) or 'true'}))"
    return f"NOT ({same(['p', *values])})"


def _join_unmatched(sides: Sides, key: Sequence[str], batches: Sequence[Sequence[int]]) -> list[_Group]:
    for side in Side:
        sides.db.execute(f"CREATE OR REPLACE TEMP TABLE only_{side.name} AS FROM {sides.select(side, [])}")
        for batch in batches:
            own, other = sides.select(side, batch), sides.select(Side(1 - side), batch)
            sides.db.execute(f"INSERT INTO only_{side.name} SELECT a.* FROM {own} a ANTI JOIN {other} b ON {same(key)}")
    groups = _join(sides, key, "only_before", "only_after")
    sides.db.execute("DROP TABLE only_before; DROP TABLE only_after")
    return groups


def _first(groups: Iterable[_Group], kind: Kind, rows: int) -> Iterator[_Group]:
    """Just enough groups to hold so many rows of this kind."""
    for group in groups:
        if group.kind is kind and rows > 0:
            rows -= group.rows
            yield group


def _sample_changed(sides: Sides, tally: Tally, key: Sequence[str], groups: Sequence[_Group]) -> None:
    wanted = tally.samples_wanted(Kind.CHANGED)
    if not (chosen := list(_first(groups, Kind.CHANGED, wanted))):
        return
    old, new = {group.before or 0 for group in chosen}, {group.position for group in chosen}
    pairs = f"{sides.select(Side.BEFORE, old)} b JOIN {sides.select(Side.AFTER, new)} a ON {same(key)}"
    keys = _first_keys(f"{pairs} WHERE {_differs(sides, key)}", key, wanted)
    before, after = _rows_with(sides, Side.BEFORE, old, key, keys), _rows_with(sides, Side.AFTER, new, key, keys)
    for pair in zip(before, after, strict=True):
        tally.add_changed_sample(*pair)


def _sample_unmatched(sides: Sides, tally: Tally, key: Sequence[str], groups: Sequence[_Group], side: Side) -> None:
    wanted = tally.samples_wanted(ONLY_ON[side])
    if not (own := {group.position for group in _first(groups, ONLY_ON[side], wanted)}):
        return
    # The partitions that the rows of `own` come from or go to.
    related = own | {group[1 - side] for group in groups if group.kind is Kind.CHANGED and group[side] in own}
    if sides.is_one_table:
        related = set(range(len(sides.pairs)))
    other = sides.select(Side(1 - side), [each for each in related if isinstance(each, int)])
    keys = _first_keys(f"{sides.select(side, own)} a ANTI JOIN {other} b ON {same(key)}", key, wanted)
    for found in _rows_with(sides, side, own, key, keys):
        tally.add_sample(side, found)


def _first_keys(source: str, key: Sequence[str], limit: int) -> str:
    fields = ", ".join(dict.fromkeys(f"a.{field}" for field in ("p", *key)))
    return f"(SELECT {fields} FROM {source} ORDER BY ALL LIMIT {limit})"


def _rows_with(sides: Sides, side: Side, positions: Iterable[int], key: Sequence[str], keys: str) -> list[Found]:
    """In the order of `keys`. Finding these first keeps the texts of all other rows out of the join."""
    order = ", ".join(f"b.{field}" for field in ("p", *key))
    rows = sides.select(side, positions, with_texts=True)
    found = sides.db.execute(f"SELECT a.p, a.texts FROM {rows} a JOIN {keys} b ON {same(key)} ORDER BY {order}")
    return list(map(Found._make, found.fetchall()))

"""Compares whole rows, partition by partition. A row that is there twice counts twice."""

from collections.abc import Sequence

from partita.inspect.diff.sides import Side, Sides, same
from partita.inspect.diff.tally import ONLY_ON, Found, Tally

_LOST_AND_GAINED = "sum(greatest(-net, 0)) AS lost, sum(greatest(net, 0)) AS gained"


def compare_multisets(sides: Sides, tally: Tally) -> None:
    if sides.is_one_table:
        _compare_batch(sides, tally, range(len(sides.pairs)))
        return
    on_both = [position for position, pair in enumerate(sides.pairs) if pair.before and pair.after]
    for batch in sides.batches(on_both):
        _compare_batch(sides, tally, batch)
    for side in Side:
        for position, pair in enumerate(sides.pairs):
            if (build := pair.build(side)) and len(pair.builds) == 1:
                tally.counts[ONLY_ON[side]][position] = build.file.rows
                if build.file.rows and (wanted := tally.samples_wanted(ONLY_ON[side])):
                    rows = sides.select(side, [position], with_texts=True)
                    _add_samples(sides, tally, side, f"SELECT p, texts FROM {rows} LIMIT {wanted}")


def _compare_batch(sides: Sides, tally: Tally, batch: Sequence[int]) -> None:
    before, after, suspects = _candidates(sides, batch)
    # Across partitions, a row counts in the first that has it on the side with more copies.
    across = "if(sum(sign) > 0, min(p) FILTER (sign > 0), min(p) FILTER (sign < 0)) AS p"
    fields = ", ".join([across if sides.is_one_table else "p", *sides.fields.values()])
    # `net` is how many copies of the row the partition gains.
    sides.db.execute(
        f"CREATE OR REPLACE TEMP TABLE surplus AS SELECT {fields}, sum(sign)::BIGINT AS net "
        f"FROM (SELECT *, -1 AS sign FROM {before} UNION ALL SELECT *, 1 FROM {after}) GROUP BY ALL HAVING net <> 0"
    )
    counts = sides.db.execute(f"SELECT p, {_LOST_AND_GAINED} FROM surplus GROUP BY p").fetchall()
    for side in Side:
        found = {row[0]: row[1 + side] for row in counts if row[1 + side]}
        tally.counts[ONLY_ON[side]].update(found)
        if found and (wanted := tally.samples_wanted(ONLY_ON[side])):
            _sample(sides, tally, side, sorted(found)[:wanted], wanted)
    replaces = (
        [(any(row[1] for row in counts), any(row[2] for row in counts))]
        if sides.is_one_table
        else [row[1:] for row in counts]
    )
    if any(map(all, replaces)):
        for name in suspects:
            tally.columns[name] += _values_replaced(sides, sides.fields[name])
    sides.db.execute("DROP TABLE surplus; DROP TABLE IF EXISTS unlike")


def _candidates(sides: Sides, batch: Sequence[int]) -> tuple[str, str, list[str]]:
    """Each side's rows that may differ, and the names of the columns that may.

    A rebuild mostly keeps the order of rows. Equal rows in the same place cancel, at far less cost than in a grouping.
    """
    before, after = sides.select(Side.BEFORE, batch), sides.select(Side.AFTER, batch)
    if sides.is_one_table or any(
        len({build.file.rows for build in sides.pairs[position].builds}) > 1 for position in batch
    ):
        return before, after, list(sides.fields)
    fields = ["p", *sides.fields.values()]
    both = ", ".join(f"a.{field} AS a_{field}, b.{field} AS b_{field}" for field in fields)
    sides.db.execute(
        f"CREATE OR REPLACE TEMP TABLE unlike AS SELECT {both} FROM {before} b POSITIONAL JOIN {after} a "
        f"WHERE NOT ({same(fields)})"
    )
    tests = ", ".join(f"bool_or(a_{field} IS DISTINCT FROM b_{field})" for field in fields)
    [(is_shifted, *differs)] = sides.db.execute(f"SELECT {tests} FROM unlike").fetchall()
    before, after = (
        f"(SELECT {', '.join(f'{side}_{each} AS {each}' for each in fields)} FROM unlike)" for side in "ba"
    )
    return before, after, [name for name, each in zip(sides.fields, differs, strict=True) if each or is_shifted]


def _values_replaced(sides: Sides, field: str) -> int:
    """How many of a column's values gave way to others. Rows that only come or only go replace none."""
    partition = "0" if sides.is_one_table else "p"
    by_value = f"SELECT {partition} AS p, sum(net)::BIGINT AS net FROM surplus GROUP BY 1, {field}"
    by_partition = f"SELECT {_LOST_AND_GAINED} FROM ({by_value}) GROUP BY p"
    [(replaced,)] = sides.db.execute(f"SELECT sum(least(lost, gained)) FROM ({by_partition})").fetchall()
    return int(replaced)


def _sample(sides: Sides, tally: Tally, side: Side, positions: Sequence[int], wanted: int) -> None:
    fields = ["p", *sides.fields.values()]
    listed = ", ".join(f"b.{field}" for field in fields)
    first = f"(FROM surplus WHERE net {'>' if side else '<'} 0 ORDER BY ALL LIMIT {wanted})"
    select = (
        f"SELECT a.p, a.texts FROM {sides.select(side, positions, with_texts=True)} a JOIN {first} b ON {same(fields)} "
        f"QUALIFY row_number() OVER (PARTITION BY {listed} ORDER BY a.texts) <= abs(b.net) "
        f"ORDER BY {listed}, a.texts LIMIT {wanted}"
    )
    _add_samples(sides, tally, side, select)


def _add_samples(sides: Sides, tally: Tally, side: Side, select: str) -> None:
    for found in map(Found._make, sides.db.execute(select).fetchall()):
        tally.add_sample(side, found)

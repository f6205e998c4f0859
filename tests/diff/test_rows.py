"""The comparison itself, on files in a real store."""

import random
from collections import Counter
from dataclasses import replace

import pytest

from partita.core.build import Build, BuildFile, Fingerprint
from partita.core.changeset import Move
from partita.core.partition import Partition
from partita.core.snapshot import Head
from partita.core.sql import literal
from partita.inspect.diff import diff_of
from partita.storage.durable import sha256_of
from partita.storage.session import open_session
from partita.storage.store import build_key
from tests.support.project import as_period
from tests.support.shop import DAYS, MAY_1, MAY_2, Shop


@pytest.fixture(scope="module")
def compare(tmp_path_factory):
    """Takes a SELECT for each day of each side, and gives the table's diff."""
    with Shop(tmp_path_factory.mktemp("shop")).open() as workspace, open_session(workspace.context) as session:

        def head(partition, select):
            if select is None:
                return Head(None, None)
            file = session.write(select)
            sha256 = sha256_of(file.path)
            session.store.put(file.path, key := build_key(partition, sha256))
            stored = BuildFile(key, sha256, file.rows, file.columns)
            build = Build(partition.period, stored, fingerprint=Fingerprint("v1"))
            return Head(build, build)

        def diff(before, after, key=(), rows=1000):
            table = workspace.pipeline.tables["lines"]
            table = replace(table, model=table.model.model_copy(update={"key": key}))
            pipeline = replace(workspace.pipeline, tables={"lines": table})
            keyed = replace(workspace, code=replace(workspace.code, pipeline=pipeline))
            partitions = {day: Partition("lines", as_period(day)) for day in before | after}
            moves = [
                Move(each, head(each, before.get(day)), head(each, after.get(day))) for day, each in partitions.items()
            ]
            return next(iter(diff_of(keyed, moves, rows)["tables"]), None)

        yield diff


def counts(table):
    return table["added"], table["removed"], table["changed"], table["columns"]


# Named like the comparison's own fields, which must not get in their way.
COLUMNS = {"p": "int", "c0": "text", "texts": "text", "net": "double"}
KEYS = [(id_, part) for id_ in (None, *range(7)) for part in (None, "a")]
LABELS, AMOUNTS = (None, "", "x", "X", "it's"), (None, "nan", 0.5, 1.5)


def select(rows):
    values = ", ".join(f"({', '.join(map(literal, row))})" for row in rows or [[None] * 4])
    casts = ", ".join(f"col{place}::{type_} as {name}" for place, (name, type_) in enumerate(COLUMNS.items()))
    return f"select {casts} from (values {values}) limit {len(rows)}"


def random_sides(chance):
    def fresh(key):
        return chance.choice(DAYS), (*key, chance.choice(LABELS), chance.choice(AMOUNTS))

    before = [fresh(key) for key in chance.sample(KEYS, chance.randint(1, 12))]
    after = [fresh(key) for key in KEYS if key not in [row[:2] for _, row in before] and chance.random() < 0.3]
    for day, row in before:
        other_day, other = fresh(row[:2])
        after += chance.choice(
            [[], [(day, row)], [(day, row)], [(day, other)], [(other_day, row)], [(other_day, other)]]
        )
    for side in (before, after):
        side += chance.sample(side, 1) if side and chance.random() < 0.15 else []
    return before, after


def expected_by_key(before, after):
    old, new = ({row[:2]: (day, row) for day, row in side} for side in (before, after))
    pairs = [(old.get(key), new.get(key)) for key in old | new if old.get(key) != new.get(key)]
    changed = [zip(COLUMNS, was[1], now[1], strict=True) for was, now in pairs if was and now]
    return pairs, Counter(name for cells in changed for name, was, now in cells if was != now)


def expected_as_multisets(before, after):
    pairs = [(each, None) for each in (Counter(before) - Counter(after)).elements()]
    pairs += [(None, each) for each in (Counter(after) - Counter(before)).elements()]
    columns = Counter()
    for day in DAYS:
        for place, name in enumerate(COLUMNS):
            old, new = (Counter(row[place] for at, row in side if at == day) for side in (before, after))
            columns[name] += min((old - new).total(), (new - old).total())
    return pairs, +columns


def pair_of(sample):
    days = sample.get("moved_from", sample["partition"]), sample["partition"]
    rows = sample["before"], sample["after"]
    return tuple(row and (day, tuple(row.values())) for day, row in zip(days, rows, strict=True))


@pytest.mark.parametrize("seed", range(24))
def test_any_change_gives_the_diff_worked_out_in_plain_python(compare, monkeypatch, seed):
    chance = random.Random(seed)
    monkeypatch.setattr("partita.inspect.diff.sides.BATCH_VALUES", chance.choice([1, 30, 1000]))
    monkeypatch.setattr("partita.inspect.diff.keyed._HASHES_AT_ONCE", 5 if seed % 2 else 1000)
    sides = random_sides(chance)
    key, rows = ("p", "C0") if seed % 4 else (), chance.choice([3, 1000])
    files = [{day: select([row for at, row in side if at == day]) for day in DAYS} for side in sides]
    files = [{day: sql for day, sql in side.items() if day == MAY_1 or "limit 0" not in sql} for side in files]

    table = compare(*files, key, rows)

    opened = [[(day, row) for day, row in side if files[0].get(day) != files[1].get(day)] for side in sides]
    is_keyed = key and all(len({row[:2] for _, row in side}) == len(side) for side in opened)
    pairs, columns = (expected_by_key if is_keyed else expected_as_multisets)(*opened)
    kinds = Counter(
        ((new or old)[0], "changed" if old and new else "added" if new else "removed") for old, new in pairs
    )
    names = ("added", "removed", "changed")
    assert counts(table) == (*(sum(kinds[day, name] for day in DAYS) for name in names), columns)
    assert (
        +Counter({(each["partition"], name): each[name] for each in table["by_partition"] for name in names}) == kinds
    )
    assert table["moved"] == sum(old[0] != new[0] for old, new in pairs if old and new)
    assert len(table["samples"]) == min(rows, len(pairs))
    assert Counter(map(pair_of, table["samples"])) <= Counter(pairs)


@pytest.mark.parametrize(
    ("before", "after", "is_same"),
    [
        ("9007199254740993::bigint", "9007199254740992::double", False),
        ("1152921504606846976::bigint", "1152921504606846976::double", True),
        ("2::int", "1.5::decimal(4,1)", False),
        ("100::int", "100.00::decimal(12,2)", True),
        ("100.10::decimal(12,2)", "100.1::double", True),
        ("-0.00001::decimal(5,5)", "-0.00001::double", True),
        ("0.00::decimal(12,2)", "1e-40::double", False),
        ("0.100000000000000001::decimal(20,18)", "0.1::double", False),
        ("10::decimal(38,0)", "10::decimal(38,10)", True),
        ("1::bigint", "'inf'::double", False),
        ("'nan'::float", "'nan'::double", True),
        ("1", "'01'", False),
        ("1", "'one'", False),
        ("date '2025-05-01'", "timestamp '2025-05-01 00:00:01'", False),
        ("date '2025-05-01'", "timestamp '2025-05-01'", True),
        ("interval 30 day", "interval 1 month", False),
        ("[1, null]", "[1, 2]", False),
        ("{'a': null::int, 'b': 'nan'::double}", "{'a': null::int, 'b': 'nan'::double}", True),
        ("null", "'NULL'", False),
    ],
)
def test_values_compare_exactly_whatever_their_types(compare, before, after, is_same):
    sides = {MAY_1: f"select 1 as id, {before} as v"}, {MAY_1: f"select 1 as id, {after} as v, 0 as added"}

    assert counts(compare(*sides, ("id",))) == ((0, 0, 0, {}) if is_same else (0, 0, 1, {"v": 1}))


def test_a_key_that_repeats_across_days_needs_the_partition(compare):
    sides = (dict.fromkeys((MAY_1, MAY_2), f"select 1 as id, {value} as v") for value in (1, 2))
    before, after = sides

    repeated = compare(before, after, ("id",))

    assert (counts(repeated), repeated["key"]) == ((2, 2, 0, {"v": 2}), [])
    assert repeated["notes"] == ["The key (id) is not unique before the change, so whole rows are compared."]
    assert counts(compare(before, after, ("_partition", "id"))) == (0, 0, 2, {"v": 2})


def test_rows_that_only_change_places_are_no_change_and_swapped_values_are(compare):
    before = dict.fromkeys((MAY_1, MAY_2), "from (values (1, 'a'), (2, 'b'), (3, 'c'), (4, 'd')) t(id, v)")
    after = {
        MAY_1: "from (values (2, 'b'), (1, 'a'), (3, 'c'), (4, 'e')) t(id, v)",
        MAY_2: "from (values (1, 'b'), (2, 'a'), (3, 'c'), (4, 'd')) t(id, v)",
    }

    assert counts(compare(before, after)) == (3, 3, 0, {"v": 1})


def test_a_key_that_the_old_rows_lack_falls_back_to_whole_rows(compare):
    table = compare({MAY_1: "select 1 as v"}, {MAY_1: "select 1 as id, 2 as v"}, ("id",))

    assert counts(table) == (1, 1, 0, {"v": 1})
    assert "not among the columns of both sides" in table["notes"][0]


def test_sides_that_share_no_column_are_compared_by_their_number_of_rows(compare):
    assert counts(compare({MAY_1: "select 1 as a"}, {MAY_1: "select unnest([1, 2]) as b"})) == (1, 0, 0, {})

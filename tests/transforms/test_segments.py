"""Keyed tables that are stored as segments equal those built from scratch, and cost what has changed."""

import random
from collections import Counter
from datetime import date, timedelta

import pytest

from partita.core.build import Failed
from partita.storage.relations import scan_file, select_placed
from partita.storage.segments import amend, select_unshared, shared_segments
from tests.transforms.bench import keyed_model, may
from tests.transforms.reference import COLUMNS, Row

MODELS = {
    "upsert": keyed_model("upsert", key=["id"], order_by=["rev"]),
    "dated": keyed_model("upsert", key=["id"], date_column="since"),
    "changes": keyed_model("scd2", key=["id"], feed="changes", deleted="gone", track=["tier"], valid_to="inclusive"),
    "backdated": keyed_model("scd2", key=["id"], feed="changes", effective="since", order_by=["rev"], deleted="gone"),
    "snapshot": keyed_model("scd2", key=["id"], feed="snapshot", track=["tier"]),
    "restated": keyed_model("scd2", key=["id"], feed="snapshot", effective="since", order_by=["rev", "_partition"]),
}


def in_stored_order(bench, file):
    return bench.session.db.execute(f"FROM {scan_file(bench.session.store, file)}").fetchall()


def random_feed(bench, seed, is_snapshot):
    """Twelve keys, then a few changes a day. The last days have one more column."""
    chance, live, pieces = random.Random(seed), {}, []
    for day in range(1, 11):
        ids = range(12) if day == 1 else chance.sample(range(16), chance.randint(0, 3))
        changed = {
            id_: Row(
                id_, chance.choice(["a", "b", None]), None, chance.randrange(10**6), may(chance.randint(1, 12)), False
            )
            for id_ in ids
        }
        changed = {id_: row._replace(gone=chance.random() < 0.2) for id_, row in changed.items()}
        live = {id_: row for id_, row in (live | changed).items() if not row.gone}
        rows, columns = list((live if is_snapshot else changed).values()), COLUMNS
        if day > 8:
            rows, columns = [(*row, 1) for row in rows], f"{COLUMNS}, file_row_number int"
        pieces.append(bench.piece(may(day), columns, rows, rejected=chance.random() < 0.15))
    return pieces


@pytest.mark.parametrize("name", MODELS)
def test_a_table_built_a_few_days_at_a_time_equals_one_built_at_once(bench, name, seed):
    model, chance, built, layouts = MODELS[name], random.Random(seed), None, set()
    pieces = random_feed(bench, seed, model.model.feed == "snapshot")
    ends = [1, *sorted(chance.sample(range(2, 8), 3)), 8, 9, 10]

    for start, end in zip([0, *ends], ends, strict=False):
        built = bench.build_keyed(model, pieces[start:end], built)
        assert not isinstance(built, Failed), built.error
        layouts.add(len(built.file.segments))
        if end in (8, 10):
            whole = bench.build_keyed(model, pieces[:end])
            arrange = Counter if name == "dated" else list
            assert arrange(in_stored_order(bench, built.file)) == arrange(in_stored_order(bench, whole.file))
            assert (built.file.rows, built.file.columns) == (whole.file.rows, whole.file.columns)
            assert built.timeline == whole.timeline
            if history := whole.keyed.history:
                assert Counter(in_stored_order(bench, built.keyed.history)) == Counter(in_stored_order(bench, history))
    assert max(layouts) > 1


def test_a_day_that_changes_no_row_keeps_the_files(bench):
    days = [[(n, "a") for n in range(9)], [(1, "b")], [(2, "c")], [(2, "a"), (1, "b")]]
    pieces = [bench.piece(may(day), "id int, tier text", rows) for day, rows in enumerate(days, 1)]
    model = keyed_model("upsert", key=["id"])
    base = bench.build_day_by_day(model, pieces[:2])

    assert base.file.segments
    assert bench.build_keyed(model, pieces[2:], base).file == base.file


@pytest.mark.parametrize(("old", "new"), [("0.0::double", "-(0.0::double)"), ("interval 30 day", "interval 1 month")])
def test_a_value_that_only_compares_as_equal_is_a_change(bench, old, new):
    session = bench.session
    file = bench.selected(None, f"select range as id, {old} as x from range(5)").file
    before = f"FROM ({select_placed(session.store, file)}) WHERE id = 1"

    assert amend(session, file, before, session.write(f"select 1::bigint as id, {new} as x")).segments


@pytest.mark.parametrize("name", ["upsert", "changes", "backdated"])
def test_a_day_writes_its_own_rows_also_if_its_keys_have_a_long_history(bench, name):
    def day(number, rows):
        since = date(2025, 5, 1) + timedelta(number)
        values = f"'t{number}' as tier, {number} as rev, date '{since}' as since, false as gone"
        return bench.selected(since, f"select range as id, {values} from range({rows})")

    base = bench.build_keyed(MODELS[name], [day(0, 500), *(day(number, 10) for number in range(1, 12))])
    built = bench.build_keyed(MODELS[name], [day(12, 10)], base)

    for old, new in zip(base.files, built.files, strict=True):
        assert new.parts[:-1] == old.parts
        assert new.parts[-1].rows <= 20


def test_random_amendments_keep_every_row_in_few_segments(bench, seed):
    session, chance = bench.session, random.Random(seed)
    rows = dict.fromkeys(range(120), 0)
    file, merges = bench.selected(None, "select range::int as id, 0 as file_index from range(120)").file, 0
    for _ in range(40):
        # Few values, so that some segments are the very same file.
        changed = {id_: chance.randrange(2) for id_ in chance.sample([0, 1, 2, 200, 201], chance.randint(0, 2))}
        touched = [*changed, chance.choice([0, 200, chance.randrange(120)])]
        before = f"FROM ({select_placed(session.store, file)}) WHERE id IN {touched}"
        after = session.write(f"select unnest({[*changed]}::int[]) id, unnest({[*changed.values()]}::int[]) file_index")
        earlier, old = rows, file
        rows = {id_: value for id_, value in rows.items() if id_ not in touched} | changed

        file = bench.keep(amend(session, old, before, after, ["id"]))

        assert (in_stored_order(bench, file), file.rows) == (sorted(rows.items()), len(rows))
        assert (file == old) == (rows == earlier)
        merges += len(file.parts) < len(old.parts)
        if shared_segments(old, file):
            gone, come = (
                set(session.db.execute(select_unshared(session.store, one, other, file.columns)).fetchall())
                for one, other in ((old, file), (file, old))
            )
            assert (earlier.items() - gone, come <= rows.items()) == (rows.items() - come, True)
    assert merges
    assert len(file.parts) < 25

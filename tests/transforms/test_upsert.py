from dataclasses import replace
from decimal import Decimal
from itertools import permutations

import pytest

from partita.core.period import Period
from partita.jobs import BuildSpec
from partita.pipeline.spec import Kind, Table
from tests.transforms.bench import as_of, keyed_model, may, seen, sql_model

BY_REV = keyed_model("upsert", key=["id"], order_by=["rev"])
BY_DAY = keyed_model("upsert", key=["id"])
PARTITIONED = keyed_model("upsert", key=["id"], date_column="ordered")
ORDER = "id int, rev int, status text"


def days(bench, columns, *rows_by_day):
    return [bench.piece(may(n), columns, rows) for n, rows in enumerate(rows_by_day, 1)]


def test_a_null_in_the_key_is_refused_on_the_first_load_as_on_later_ones(bench):
    model = keyed_model("upsert", key=["shop", "sku"])
    good, bad = days(bench, "shop text, sku text, qty int", [("north", "a", 1)], [("north", None, 4)])

    failures = [bench.build_keyed(model, [bad]), bench.build_day_by_day(model, [good, bad])]

    assert failures[0] == failures[1]
    assert "the key column sku is NULL in 1 of the rows of feed/2025-05-02" in failures[0].error


@pytest.mark.parametrize("rows", list(permutations([[(7, 2, "paid")], [(7, 1, "open")]])))
def test_the_greatest_rev_wins_in_either_order_and_a_conflicting_tie_is_refused(bench, rows):
    *pieces, void = days(bench, ORDER, *rows, [(7, 2, "void")])

    built = bench.build_day_by_day(BY_REV, pieces)
    refused = bench.build_keyed(BY_REV, [void], built)

    assert bench.rows(built) == [(7, 2, "paid")]
    assert "rows for the key id 7 tie on rev but disagree" in refused.error
    assert refused == bench.build_keyed(BY_REV, [*pieces, void])


def test_the_day_can_break_a_tie_and_a_null_rev_is_the_least(bench):
    model = keyed_model("upsert", key=["id"], order_by=["rev", "_partition"])

    built = bench.build_keyed(model, days(bench, ORDER, [(7, 2, "paid")], [(7, 2, "void")], [(7, None, "lost")]))

    assert bench.rows(built) == [(7, 2, "void")]


def test_identical_duplicates_are_skipped_and_counted(bench):
    built = bench.build_keyed(BY_DAY, days(bench, ORDER, [(7, 1, "open")] * 2, [(7, 1, "open"), (8, 1, "open")]))

    assert bench.rows(built, "id") == [(7,), (8,)]
    assert (built.keyed.changes_applied, built.keyed.changes_skipped) == (2, 2)


def test_a_new_column_or_a_wider_type_leaves_earlier_days_as_they_stood(bench):
    first = bench.piece(
        may(1), "id int, price decimal(2,2), seen date, n int", [(7, "0.5", may(1), 1), (8, 0, None, 1)]
    )
    wider = "note text, id bigint, price decimal(9,3), seen timestamp, n double"
    second = bench.piece(may(2), wider, [(None, 7, "0.5", may(1), 1), ("x", 9, 1, None, 1)])

    before, after = bench.build_keyed(BY_DAY, [first]), bench.build_keyed(BY_DAY, [first, second])
    added = bench.build_keyed(BY_DAY, [second], before)

    assert after.timeline[:1] == before.timeline
    assert (added.timeline, added.file.columns) == (after.timeline, after.file.columns)
    assert added.keyed.changes_applied == 1
    assert bench.rows(added, "id, price, note") == [(7, Decimal("0.5"), None), (8, 0, None), (9, 1, "x")]


def test_the_same_digits_in_another_type_are_a_change_for_readers(bench):
    as_number, as_text = (bench.piece(may(1), f"id int, zip {type_}", [(7, 100)]) for type_ in ("int", "text"))

    assert bench.build_keyed(BY_DAY, [as_number]).timeline != bench.build_keyed(BY_DAY, [as_text]).timeline


def test_a_partitioned_model_sees_the_table_as_it_stood_on_its_day(bench):
    built = bench.build_keyed(BY_DAY, days(bench, ORDER, [(7, 1, "open")], [], [(7, 2, "paid"), (8, 1, "open")]))
    reads = [BuildSpec(Period(may(n)), inputs=(as_of("orders", built),)) for n in (1, 2, 3)]

    facts = bench.build_days(sql_model("from orders"), reads)

    assert [bench.rows(day, "id, status") for day in facts] == [[(7, "open")]] * 2 + [[(7, "paid"), (8, "open")]]
    assert [day.rows_in for day in facts] == [1, 1, 2]


def test_a_partitioned_upsert_files_each_row_under_its_own_day_in_the_pipelines_zone(bench):
    first, returned = days(
        bench,
        "id int, ordered timestamptz, status text",
        [(1, "2025-04-30 22:00Z", "paid"), (2, "2025-05-01 22:00Z", "paid")],
        [(1, "2025-04-30 22:00Z", "returned")],
    )
    before = bench.build_keyed(PARTITIONED, [first])

    after = bench.build_keyed(PARTITIONED, [returned], before)
    whole = as_of("out.all", after)
    split = bench.build_days(
        Table("out", Kind.SPLIT, True), [BuildSpec(Period(may(n)), inputs=(whole,)) for n in (1, 2, 3)]
    )

    assert [bench.rows(day, "id, status") for day in split] == [[(1, "returned")], [(2, "paid")], []]
    assert [old == new for old, new in zip(before.timeline, after.timeline, strict=True)] == [False, True]


@pytest.mark.parametrize(
    ("model", "columns", "row", "expected"),
    [
        (PARTITIONED, "id int, ordered date", (7, None), "ordered is NULL in 1 of the rows of feed/2025-05-01"),
        (PARTITIONED, "id int, ordered date", (7, "infinity"), "ordered is not before 9999-12-31"),
        (PARTITIONED, "id int, ordered text", (7, "today"), "names ordered, which is VARCHAR"),
        (BY_REV, "id int, revision int", (7, 1), "Did you mean revision?"),
        (BY_DAY, "id int, _partita_day int", (7, 1), "_partita_day is reserved"),
    ],
)
def test_bad_data_or_settings_are_refused_with_their_cause(bench, model, columns, row, expected):
    failure = bench.build_keyed(model, days(bench, columns, [row]))

    assert failure.error.startswith("pipeline.yaml, model out: ")
    assert expected in failure.error


def test_a_feed_whose_days_were_all_skipped_gives_an_empty_table(bench):
    nothing = replace(seen("feed", *days(bench, ORDER, [])), builds=())

    built = bench.build(BY_DAY, None, nothing)

    assert (bench.rows(built), built.file.columns, built.timeline) == ([], nothing.columns, ())

import hashlib
from datetime import date

import pytest

from partita.storage.slices import OPEN_END as OPEN
from tests.transforms.bench import keyed_model, may

SPANS = "valid_from, valid_to, tier"


def history(**settings):
    return keyed_model("scd2", **{"key": ["id"], "feed": "snapshot"} | settings)


def days(bench, *rows_by_day, columns="id int, tier text"):
    return [bench.piece(may(n), columns, rows) for n, rows in enumerate(rows_by_day, 1)]


def test_null_equals_null_and_differs_from_a_value(bench):
    built = bench.build_keyed(history(), days(bench, [(7, None)], [(7, None)], [(7, "gold")]))

    assert bench.rows(built, f"{SPANS}, is_current") == [(may(1), may(3), None, False), (may(3), OPEN, "gold", True)]
    assert (built.keyed.changes_applied, built.keyed.changes_skipped) == (2, 1)


def test_an_absent_key_closes_once_and_returns_as_a_new_version(bench):
    built = bench.build_day_by_day(history(), days(bench, [(7, "red")], [], [], [(7, "red")]))

    assert bench.rows(built, SPANS) == [(may(1), may(2), "red"), (may(4), OPEN, "red")]
    assert [key.first_day for key, _ in built.timeline] == [may(1), may(2), may(4)]


def test_a_day_with_rejected_rows_closes_no_key(bench):
    first, _, third = days(bench, [(7, "red"), (8, "red")], [], [(7, "red")])
    doubtful = bench.piece(may(2), "id int, tier text", [], rejected=2)

    built = bench.build_day_by_day(history(), [first, doubtful, third])

    assert bench.rows(built, "id, valid_to") == [(7, OPEN), (8, may(3))]


def test_an_untracked_column_keeps_the_value_of_its_versions_first_row(bench):
    pieces = days(bench, [(7, "red", 1)], [(7, "red", 2)], [(7, "blue", 3)], columns="id int, tier text, visits int")

    built = bench.build_keyed(history(track=["tier"], valid_to="inclusive"), pieces)

    assert bench.rows(built, f"{SPANS}, visits") == [(may(1), may(2), "red", 1), (may(3), OPEN, "blue", 3)]
    assert bench.rows_as_of(built, may(2), f"{SPANS}, is_current") == [(may(1), OPEN, "red", True)]


def test_a_backdated_change_splits_a_version_that_a_skipped_repeat_had_confirmed(bench):
    rows = [(7, "red", may(1))], [(7, "red", may(9))], [(7, "blue", may(5))]
    pieces = days(bench, *rows, columns="id int, tier text, valid_from date")

    built = bench.build_day_by_day(history(feed="changes", effective="valid_from"), pieces)

    assert bench.rows(built, SPANS) == [(may(1), may(5), "red"), (may(5), may(9), "blue"), (may(9), OPEN, "red")]


def test_the_last_change_of_a_day_wins_when_effective_is_a_time(bench):
    rows = [(7, "blue", "2025-05-01 17:00"), (7, "red", "2025-05-01 09:00")]
    pieces = days(bench, rows, columns="id int, tier text, changed timestamp")

    built = bench.build_keyed(history(feed="changes", effective="changed"), pieces)

    assert bench.rows(built, SPANS) == [(may(1), OPEN, "blue")]


def test_a_key_that_returns_with_its_old_date_starts_on_the_day_it_returns(bench):
    row = (7, "red", date(2020, 1, 1))
    pieces = days(bench, [row], [], [row], [row], columns="id int, tier text, since date")

    built = bench.build_day_by_day(history(effective="since"), pieces)

    assert bench.rows(built, SPANS) == [(date(2020, 1, 1), may(2), "red"), (may(3), OPEN, "red")]


@pytest.mark.parametrize(
    ("listed", "expected"),
    [
        (["red 2", "red 2", "blue 1"], [(1, 2, "blue"), (2, 3, "red"), (3, None, "blue")]),
        (["red 1", "blue 2", "red 1", "red 1"], [(1, 2, "red"), (2, 3, "blue"), (3, None, "red")]),
        (["red 2", "red 2", "red 1"], [(1, None, "red")]),
        (["red 1", "blue 9", "red 1"], [(1, None, "red")]),
        (["red 5", "blue 3"], [(3, None, "blue")]),
    ],
)
def test_what_the_newest_snapshot_lists_is_current_though_its_date_went_backwards(bench, listed, expected):
    rows = [[(7, tier, may(int(day)))] for tier, day in map(str.split, listed)]
    pieces, model = days(bench, *rows, columns="id int, tier text, since date"), history(effective="since")

    for built in (bench.build_keyed(model, pieces), bench.build_day_by_day(model, pieces)):
        assert bench.rows(built, "day(valid_from), if(is_current, null, day(valid_to)), tier") == expected


@pytest.mark.parametrize(
    ("listed", "expected"),
    [
        ([(7, "red", "2025-05-02 01:00")], [(may(1), may(2), "red")]),
        ([(7, "red", "2025-05-09 01:00")], [(may(2), may(2), "red")]),
        (
            [(7, "red", "2025-05-01 01:00"), (7, "blue", "2025-05-02 01:00")],
            [(may(1), may(2), "red"), (may(2), may(2), "blue")],
        ),
    ],
)
def test_a_row_that_is_gone_by_the_day_of_its_stamp_leaves_a_closed_version(bench, listed, expected):
    pieces = days(bench, listed, [], columns="id int, tier text, changed timestamp")

    assert bench.rows(bench.build_day_by_day(history(effective="changed"), pieces), SPANS) == expected


@pytest.mark.parametrize("type_", ["json", "json[]"])
def test_json_whose_keys_only_change_order_starts_no_version(bench, type_):
    texts = ['{"b":{"y":1,"x":2},"a":0.12345678901234567891}', '{"a":0.12345678901234567891,"b":{"x":2,"y":1}}']
    texts.append(texts[1].replace("891", "892"))
    values = [f"'{text}'::json" if type_ == "json" else f"['{text}'::json]" for text in texts]
    pieces = [bench.selected(may(n), f"select 7 as id, {value} as doc") for n, value in enumerate(values, 1)]

    assert bench.rows(bench.build_day_by_day(history(), pieces), "valid_from") == [(may(1),), (may(3),)]


def test_the_stored_hash_of_json_is_that_of_its_text_as_delivered(bench):
    built = bench.build_keyed(history(), days(bench, [(7, '{"b":1,"a":2}')], columns="id int, doc json"))

    assert bench.rows(built, "attr_hash") == [(hashlib.md5(b'3:doc=13:{"b":1,"a":2}').hexdigest(),)]


@pytest.mark.parametrize("model", [history(), keyed_model("upsert", key=["id"], order_by=["id"])])
def test_rows_that_differ_only_in_the_order_of_json_keys_are_no_tie(bench, model):
    one, other = (7, '{"b":1,"a":2}'), (7, '{"a":2,"b":1}')
    pieces = days(bench, [one, other], [one], columns="id int, doc json")

    whole, added = bench.build_keyed(model, pieces), bench.build_day_by_day(model, pieces)

    assert bench.rows(whole, "id, doc") == bench.rows(added, "id, doc") == [other]
    assert whole.timeline == added.timeline


def test_no_choice_of_values_makes_two_rows_hash_alike(bench):
    pairs = [("a", "b"), ("ab", ""), ("", "ab"), ("ab", None), (None, "ab"), ("", ""), (None, ""), (None, None)]
    pairs += [("a1:y=1:b", None), ("a|b", ""), ("a", "|b"), ("NULL", "NULL"), ("1:a", "b"), ("a1:b", "")]
    keyed = [(n, x, y) for n, (x, y) in enumerate(pairs)]
    filled = [pair for pair in pairs if None not in pair]

    by_value = bench.build_keyed(history(), days(bench, keyed, columns="id int, x text, y text"))
    by_key = bench.build_keyed(history(key=["x", "y"]), days(bench, filled, columns="x text, y text"))

    assert bench.rows(by_value, "count(distinct attr_hash)") == [(len(pairs),)]
    assert bench.rows(by_key, "count(distinct nk_hash), count(distinct sk)") == [(len(filled), len(filled))]


def test_keys_and_digests_do_not_move_with_a_library_upgrade(bench):
    columns = "id int, price decimal(9,2), share double, seen timestamptz, ok boolean"
    built = bench.build_keyed(
        history(), days(bench, [(7, "1.50", "-0.0", "1970-01-01 00:00:01Z", True)], columns=columns)
    )

    texts = ["1:710:2025-05-01", "1:7", "2:ok=4:true4:seen=7:10000005:price=3:1.55:share=1:0"]

    assert bench.rows(built, "sk, nk_hash, attr_hash") == [tuple(hashlib.md5(t.encode()).hexdigest() for t in texts)]
    assert [(key.first_day, digest) for key, digest in built.timeline] == [(may(1), "ecb253dd64e731cb6c4c216c77a4aa65")]


def test_a_new_column_starts_a_version_only_where_it_has_a_value(bench):
    [first] = days(bench, [(7, "red"), (8, "red")])
    second = bench.piece(may(2), "id bigint, city text, tier text", [(7, None, "red"), (8, "Rome", "red")])

    before = bench.build_keyed(history(), [first])
    after = bench.build_keyed(history(), [second], before)

    assert bench.rows(after, "id, valid_from") == [(7, may(1)), (8, may(1)), (8, may(2))]
    assert after.timeline[:1] == before.timeline
    assert after.timeline == bench.build_keyed(history(), [first, second]).timeline


@pytest.mark.parametrize(
    ("settings", "columns", "rows", "expected"),
    [
        ({}, "id int, tier text", [(None, "red")], "the key column id is NULL"),
        ({}, "id int, tier text", [(7, "red"), (7, "blue")], "rows for the key id 7 tie on their date"),
        ({"track": []}, "id int, tier text", [(7, "red"), (7, "blue")], "rows for the key id 7 tie"),
        ({}, "id int, sk text", [(7, "x")], "has a column sk"),
        ({"effective": "since"}, "id int, since date", [(7, None)], "since is NULL"),
        ({"deleted": "op", "feed": "changes"}, "id int, op text", [(7, "D")], "op is neither true nor false"),
        ({"track": ["teir"]}, "id int, tier text", [(7, "red")], "Did you mean tier?"),
    ],
)
def test_bad_data_or_settings_are_refused_with_their_cause(bench, settings, columns, rows, expected):
    assert expected in bench.build_keyed(history(**settings), days(bench, rows, columns=columns)).error


@pytest.mark.parametrize(
    ("announced", "then", "expected"),
    [
        ([("blue", 5)], [("blue", 9)], [(1, "red"), (9, "blue")]),
        ([("red", 1), ("blue", 5)], [("red", 1), ("gold", 9)], [(1, "red"), (9, "gold")]),
        ([("blue", 5)], [("red", 1), ("blue", 7), ("gold", 9)], [(1, "red"), (7, "blue"), (9, "gold")]),
        ([("blue", 5)], [("blue", 5), ("gold", 9)], [(1, "red"), (5, "blue"), (9, "gold")]),
        ([("blue", 5)], [("gold", 9)], [(1, "red"), (5, "blue"), (9, "gold")]),
        ([("blue", 3)], [("blue", 4)], [(1, "red"), (3, "blue")]),
    ],
    ids=["postponed", "replaced", "two in its place", "still listed", "only the latest is listed", "in effect by then"],
)
def test_a_change_that_a_snapshot_takes_back_before_its_date_never_holds(bench, announced, then, expected):
    listings = ([(7, tier, may(day)) for tier, day in rows] for rows in ([("red", 1)], announced, then, then))
    pieces = days(bench, *listings, columns="id int, tier text, since date")

    for build in (bench.build_keyed, bench.build_day_by_day):
        built = build(history(effective="since"), pieces)
        assert bench.rows(built, "day(valid_from), tier") == expected


def test_a_date_that_is_listed_again_after_a_restatement_has_its_later_row_alone(bench):
    listed = [("red", 1), ("blue", 5), ("gold", 9)], [("gold", 8)], [("green", 5), ("gold", 8)]
    rows = ([(7, tier, may(day)) for tier, day in each] for each in listed)
    pieces = days(bench, *rows, columns="id int, tier text, since date")

    built = bench.build_keyed(history(effective="since", order_by=["_partition"]), pieces)

    assert bench.rows(built, "day(valid_from), tier") == [(1, "red"), (5, "green"), (8, "gold")]


@pytest.mark.parametrize(
    ("later", "expected"),
    [
        ([[("gold", 20)]], [(20, "gold")]),
        ([[("blue", 15), ("gold", 20)]], [(15, "blue"), (20, "gold")]),
        ([[("blue", 15), ("gold", 25)]], [(15, "blue"), (25, "gold")]),
        ([[("blue", 12)]], [(12, "blue")]),
        ([[("blue", 12), ("gold", 20)], [("blue", 15), ("gold", 20)]], [(15, "blue"), (20, "gold")]),
        ([[("gold", 20)], [("blue", 10), ("gold", 20)]], [(10, "blue"), (20, "gold")]),
    ],
    ids=["cancelled", "postponed", "both postponed", "the other cancelled", "postponed twice", "back again"],
)
def test_the_first_of_two_announced_changes_can_be_taken_back(bench, later, expected):
    listings = [[], [("blue", 10), ("gold", 20)], *later, later[-1]]
    rows = ([(7, tier, may(day)) for tier, day in [("red", 1), *each]] for each in listings)
    pieces = days(bench, *rows, columns="id int, tier text, since date")

    for build in (bench.build_keyed, bench.build_day_by_day):
        built = build(history(effective="since"), pieces)
        assert bench.rows(built, "day(valid_from), tier") == [(1, "red"), *expected]

"""For random feeds, both keyed kinds equal the reference, whether built at once or a few days at a time."""

import os
from collections import Counter
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from partita.core.build import Failed
from tests.transforms import reference
from tests.transforms.bench import keyed_model, may
from tests.transforms.reference import COLUMNS, Row

EXAMPLES = int(os.environ.get("EXAMPLES", "20"))
DAYS = [may(n) for n in range(1, 9)]
ORDERS = [[], ["rev"], ["rev", "_partition"], ["_partition", "rev"]]


def feeds(duplicates):
    row = st.builds(
        Row,
        id=st.integers(1, 3),
        tier=st.sampled_from(["red", "", None]),
        note=st.sampled_from(["a", None]),
        rev=st.sampled_from([1, 2, 3, 4, 5, None]),
        since=st.sampled_from(DAYS),
        gone=st.sampled_from([False, None, False, True]),
    )
    rows = st.lists(row, max_size=4, unique_by=None if duplicates else lambda row: row.id)
    deliveries = st.tuples(st.sampled_from(DAYS[1:-1]), rows, st.sampled_from([True, True, True, False]))
    return st.lists(deliveries, min_size=3, max_size=6, unique_by=lambda day: day[0]).map(
        lambda days: sorted(days, key=lambda day: day[0])
    )


FEEDS = st.booleans().flatmap(feeds)


def build_both_ways(bench, model, feed, cut):
    """The whole feed at once; its first days; and the rest on top of those."""
    pieces = [bench.piece(day, COLUMNS, rows, rejected=not complete) for day, rows, complete in feed]
    base = bench.build_keyed(model, pieces[:cut])
    added = base if isinstance(base, Failed) else bench.build_keyed(model, pieces[cut:], base)
    return bench.build_keyed(model, pieces), base, added


def assert_refused(*builds):
    assert all(isinstance(built, Failed) and " tie on " in built.error for built in builds)


def assert_digests_follow(timeline, states):
    digests = [next((digest for start, digest in reversed(timeline) if start.first_day <= day), None) for day in DAYS]
    for (digest, state), (next_digest, next_state) in pairwise(zip(digests, states, strict=True)):
        assert (digest == next_digest) == (state == next_state)


@settings(max_examples=EXAMPLES)
@given(feed=FEEDS, order_by=st.sampled_from(ORDERS), cut=st.integers(1, 2))
def test_an_upsert_and_its_slices_equal_the_reference(bench, feed, order_by, cut):
    full, base, added = build_both_ways(bench, keyed_model("upsert", key=["id"], order_by=order_by), feed, cut)
    try:
        states = [reference.upsert([entry for entry in feed if entry[0] <= day], order_by) for day in DAYS]
    except reference.TieError:
        return assert_refused(full, added)

    for built in (full, added):
        assert Counter(bench.rows(built)) == Counter(states[-1])
        assert [Counter(bench.rows_as_of(built, day)) for day in DAYS] == list(map(Counter, states))
    assert added.timeline == full.timeline
    assert full.timeline[: len(base.timeline)] == base.timeline
    assert_digests_follow(full.timeline, states)


@settings(max_examples=EXAMPLES)
@given(feed=FEEDS, order_by=st.sampled_from(ORDERS), cut=st.integers(1, 2))
def test_a_partitioned_upsert_changes_the_digests_of_just_the_days_whose_rows_change(bench, feed, order_by, cut):
    model = keyed_model("upsert", key=["id"], order_by=order_by, date_column="since")
    full, base, added = build_both_ways(bench, model, feed, cut)
    try:
        before, after = reference.upsert(feed[:cut], order_by), reference.upsert(feed, order_by)
    except reference.TieError:
        return assert_refused(full, added)

    assert Counter(bench.rows(full)) == Counter(bench.rows(added)) == Counter(after)
    assert added.timeline == full.timeline
    assert [key.first_day for key, _ in full.timeline] == sorted({row.since for row in after})
    assert {key.first_day for key, _ in set(base.timeline) ^ set(full.timeline)} == {
        row.since for row in before ^ after
    }


@pytest.mark.parametrize("effective", [None, "since"])
@pytest.mark.parametrize("kind", ["snapshot", "changes"])
@settings(max_examples=EXAMPLES // 2)
@given(
    feed=FEEDS,
    order_by=st.sampled_from(ORDERS),
    deleted=st.sampled_from([None, "gone"]),
    style=st.sampled_from(["exclusive", "inclusive"]),
    cut=st.integers(1, 2),
)
def test_a_history_and_its_slices_equal_the_reference(bench, kind, effective, feed, order_by, deleted, style, cut):
    chosen = {"feed": kind, "effective": effective, "order_by": order_by, "deleted": deleted, "valid_to": style}
    full, base, added = build_both_ways(bench, keyed_model("scd2", key=["id"], track=["tier"], **chosen), feed, cut)
    try:
        before, after = reference.scd2(feed[:cut], chosen), reference.scd2(feed, chosen)
    except reference.TieError:
        return assert_refused(full, added)

    fields = "* exclude (sk, nk_hash, attr_hash)"
    states = [reference.versions_as_of(after, day, style) for day in DAYS]
    assert bench.rows(added) == bench.rows(full)
    assert Counter(bench.rows(full, fields)) == Counter(states[-1])
    assert [Counter(bench.rows_as_of(full, day, fields)) for day in DAYS] == list(map(Counter, states))
    assert added.timeline == full.timeline
    assert_digests_follow(full.timeline, states)
    for day, state in zip(DAYS, states, strict=True):
        seen_before, seen_after = (
            [entry for entry in built.timeline if entry[0].first_day <= day][-1:] for built in (base, full)
        )
        assert (seen_before == seen_after) == (reference.versions_as_of(before, day, style) == state)

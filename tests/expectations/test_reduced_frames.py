"""Reduced frames give the results of whole ones, and those of Great Expectations left to itself."""

import random
from functools import partial

import numpy as np
import pytest

from partita.expectations import per_value, pushdown
from partita.expectations.gate import validate_builds
from partita.expectations.validation import Frame, validate
from tests.support.gating import check, select

POOLS = {
    "INTEGER": [-1, 0, 1, 2, 3],
    "BIGINT": [0, 1, 2**53, 2**53 + 1, 2**63 - 1],
    "DECIMAL(12,2)": [-0.1, 0, 0.1, 0.2, 1],
    "DOUBLE": ["-inf", "-0.0", 0, 0.1, 1, "nan"],
    "DATE": ["2025-04-30", "2025-05-01", "2025-05-02", "infinity"],
    "TIMESTAMPTZ": ["2025-10-26T02:30:00+02:00", "2025-10-26T02:30:00+01:00", "2025-10-27T00:00:00Z"],
    "BOOLEAN": [False, True],
    "VARCHAR": ["", "1", "2025-05-01", "z" * 300 + "a", "z" * 300 + "b", "é"],
}


def draw_column(draw, pool, rows):
    """Mostly tame, so that runs of days pass and single days fail."""
    if draw.random() < 0.4:
        return pool[:rows] + [None] * (rows - len(pool))
    return draw.choices(draw.sample([*pool, None], draw.randint(1, 2)), k=rows)


def draw_checks(draw, pool):
    pool = [value for value in pool if value != "nan"]
    x, pair, both = {"column": "x"}, {"column_A": "x", "column_B": "y"}, {"column_list": ["x", "y"]}
    most, flip = partial(draw.sample, pool, len(pool) - 1), partial(draw.choice, [True, False])
    pairs_ignored = draw.choice(["both_values_are_missing", "either_value_is_missing", "neither"])
    rows_ignored = draw.choice(["all_values_are_missing", "any_value_is_missing", "never"])
    return [
        check("column_values_to_be_between", **x, min_value=draw.choice(pool[:2]), strict_min=flip()),
        check("column_values_to_be_between", **x, max_value=draw.choice(pool[-2:]), strict_max=flip()),
        check("column_values_to_be_in_set", **x, value_set=most()),
        check("column_values_to_not_be_in_set", **x, value_set=[draw.choice(pool)]),
        check("column_values_to_be_null", **x),
        check("column_values_to_not_be_null", **x),
        check("column_values_to_be_unique", **x),
        check("compound_columns_to_be_unique", **both, ignore_row_if=rows_ignored),
        check("column_pair_values_a_to_be_greater_than_b", **pair, or_equal=flip(), ignore_row_if=pairs_ignored),
        check("column_pair_values_to_be_equal", **pair, ignore_row_if=pairs_ignored),
        check("column_pair_values_to_be_in_set", **pair, value_pairs_set=[[a, b] for a in most() for b in pool]),
        check("multicolumn_values_to_be_equal", **both, ignore_row_if=rows_ignored),
        check("select_column_values_to_be_unique_within_record", **both, ignore_row_if=rows_ignored),
        check("multicolumn_sum_to_equal", **both, sum_total=0, ignore_row_if=rows_ignored),
    ]


TEXT_CHECKS = [
    check("column_value_lengths_to_be_between", column="x", min_value=1, max_value=10),
    check("column_value_lengths_to_equal", column="x", value=1),
    check("column_values_to_match_regex", column="x", regex="^[^-]"),
    check("column_values_to_match_regex_list", column="x", regex_list=["0", "a$"]),
    check("column_values_to_not_match_regex", column="x", regex="b$|-0"),
    check("column_values_to_not_match_regex_list", column="x", regex_list=["b$", "^-"]),
    check("column_values_to_be_json_parseable", column="x"),
    check("column_values_to_match_json_schema", column="x", json_schema={"minimum": 0}),
    check("column_values_to_be_dateutil_parseable", column="x"),
    check("column_values_to_match_strftime_format", column="x", strftime_format="%Y-%m-%d"),
    check("column_values_to_exist_in", column="x", table="orders", key="y"),
]


def draw_day(draw, type_):
    rows = draw.choice([0, 1, 2, 3, 5])
    if draw.random() < 0.15:
        type_ = draw.choice(list(POOLS))
    names = draw.choices([("x", "y"), ("y", "x"), ("y",)], [8, 1, 1])[0]
    return select(**{name: (type_, draw_column(draw, POOLS[type_], rows)) for name in names})


@pytest.mark.parametrize("type_", POOLS)
def test_reduced_and_whole_frames_give_the_same_results(gating, monkeypatch, type_):
    draw = random.Random(type_)
    monkeypatch.setattr(pushdown, "BATCH_ROWS", 12)
    checks = draw_checks(draw, POOLS[type_]) + (TEXT_CHECKS if type_ == "VARCHAR" else draw.sample(TEXT_CHECKS, 2))
    has_y = {"row_condition": {"type": "nullity", "column": {"name": "y"}, "is_null": False}}
    for extra in (has_y, {"mostly": 0.5}):
        checks += [saved | {"kwargs": saved["kwargs"] | extra} for saved in draw.sample(checks, 2)]
    job = gating.job(checks, gating.days(*(draw_day(draw, type_) for _ in range(6))))

    reduced = validate_builds(job)

    assert reduced == validate_builds(job, reduce=False)
    assert {result.passed for verdict in reduced for result in verdict.results} == {True, False}


def test_every_reduction_is_among_those_compared():
    compared = {saved["type"] for saved in draw_checks(random.Random(0), POOLS["INTEGER"]) + TEXT_CHECKS}

    assert compared == {name for name, kind in per_value.PER_VALUE.items() if kind.deciding}


@pytest.mark.parametrize("seed", range(4))
def test_results_are_those_of_great_expectations_on_the_values_themselves(gating, seed):
    draw, pool = random.Random(seed), [-1.5, 0.0, 0.25, 1.0, 4.0]
    rows = draw.choice([0, 1]) if seed == 0 else draw.randint(4, 9)
    columns = {name: draw.choices([*pool, None], k=rows) for name in "xy"}
    checks = draw_checks(draw, pool)
    checks += [saved | {"kwargs": saved["kwargs"] | {"mostly": 0.6}} for saved in checks[:7]]
    checks += [
        check(f"column_{figure}_to_be_between", column="x", min_value=draw.choice(pool), strict_min=seed % 2 == 0)
        for figure in ("min", "max", "sum", "mean", "median", "stdev", "unique_value_count")
    ]
    checks += [
        check(f"column_{name}_set", column="x", value_set=draw.sample(pool, 3))
        for name in ("distinct_values_to_be_in", "distinct_values_to_contain", "most_common_value_to_be_in")
    ]
    frame = Frame(rows, {name: np.array(values, dtype=float) for name, values in columns.items()})

    results = gating.results(select(**{name: ("DECIMAL(9,2)", values) for name, values in columns.items()}), *checks)

    for saved, result in zip(checks, results, strict=True):
        passed, found = validate(saved["type"], saved["kwargs"], frame)
        assert result.passed == passed, (result, columns)
        if rows and saved["type"] in per_value.PER_VALUE:
            assert result.observed.startswith(f"{found['unexpected_count']} of {rows} row"), result


def test_only_a_failing_day_is_handed_over_whole_and_keys_may_repeat_between_days(gating, monkeypatch):
    sizes = []

    def noting_sizes(name, kwargs, frame):
        sizes.append(frame.rows)
        return validate(name, kwargs, frame)

    monkeypatch.setattr(per_value, "validate", noting_sizes)
    selects = ["SELECT -range AS id FROM range(1000)"] * 8
    selects[5] += " UNION ALL SELECT -7"

    verdicts = validate_builds(gating.job([check("column_values_to_be_unique", column="id")], gating.days(*selects)))

    observed = [verdict.results[0].observed for verdict in verdicts]
    assert observed == ["0 of 1,000 rows failed"] * 5 + ["2 of 1,001 rows failed"] + ["0 of 1,000 rows failed"] * 2
    assert [size for size in sizes if size > 2] == [1001]

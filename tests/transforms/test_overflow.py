"""Integers in a Python model fail where they would wrap around."""

import numpy as np
import pandas as pd
import pytest

from partita.transforms.pandas_rules import sql_rules

SUMS = [
    lambda frame: frame.n * 2,
    lambda frame: 2 * frame.n,
    lambda frame: frame.n + frame.n,
    lambda frame: -frame.n - frame.n,
    lambda frame: frame.n**2,
    lambda frame: frame[["n"]] * 2,
    lambda frame: frame.n.sum(),
    lambda frame: frame[["n"]].sum(),
    lambda frame: frame.n.prod(),
    lambda frame: frame.n.cumsum(),
    lambda frame: frame.groupby("key").n.sum(),
    lambda frame: frame.groupby("key").sum(),
    lambda frame: frame.groupby("key").n.cumsum(),
]


def frame_of(value):
    return pd.DataFrame({"key": 1, "n": pd.array([value, None, value], "Int64")})


def assert_only_the_large_fails(compute, small, large):
    usual = compute(small)
    with sql_rules():
        result = compute(small)
        with pytest.raises(OverflowError, match="does not fit"):
            compute(large)
    assert repr(result) == repr(usual)


@pytest.mark.parametrize("compute", SUMS)
def test_an_overflow_is_an_error_and_other_results_stay(compute):
    usual = compute(frame_of(7))
    with sql_rules():
        result = compute(frame_of(7))
        with pytest.raises(OverflowError, match="does not fit"):
            compute(frame_of(6 * 10**18))
    assert repr(result) == repr(usual)


@pytest.mark.parametrize("compute", SUMS)
def test_so_is_one_in_a_column_of_numpy_integers(compute):
    small, large = (frame_of(value).dropna().astype("int64") for value in (7, 6 * 10**18))
    assert_only_the_large_fails(compute, small, large)


@pytest.mark.parametrize("type_", ["Int64", "int64"])
@pytest.mark.parametrize("compute", [np.square, lambda n: n @ n, lambda n: n.dot(n), lambda n: np.dot(n, n)])
def test_so_is_one_in_a_square_or_a_dot_product(compute, type_):
    small, large = (frame_of(value).n.dropna().astype(type_) for value in (7, 4 * 10**9))
    assert_only_the_large_fails(compute, small, large)


@pytest.mark.parametrize("day", [pd.Timedelta(days=1), pd.Series(pd.to_timedelta([1, 1], unit="D"))])
def test_the_number_under_a_null_overflows_no_duration(day):
    days = pd.Series([2, 10**12], dtype="Int64")
    with sql_rules():
        days = days.where(days < 5).clip(lower=0)
        assert list(day * days) == list(days * day) == [pd.Timedelta(days=2), pd.NaT]


def test_the_largest_integer_fits_and_objects_stay_exact():
    with sql_rules():
        assert (frame_of(2**63 - 2).n + 1).max() == 2**63 - 1
        assert frame_of(2**62).n.astype(object).sum() == 2**63


@pytest.mark.parametrize(("wide", "narrow"), [("int64", "int32"), ("Int64", "int32"), ("Int64", "Int32")])
def test_so_is_a_cast_to_a_narrower_integer(wide, narrow):
    with sql_rules():
        assert frame_of(7).dropna().astype(wide).astype(narrow).n.tolist() == [7, 7]
        assert frame_of(7).n.astype("Int8").count() == 2
        with pytest.raises(OverflowError, match="does not fit"):
            frame_of(3 * 10**9).dropna().astype(wide).astype({"n": narrow})

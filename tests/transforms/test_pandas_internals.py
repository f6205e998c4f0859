"""The private pandas methods that `pandas_rules` wraps. One that pandas stopped calling would lose its rule."""

import inspect

import numpy as np
import pandas as pd
import pytest

from partita.transforms.pandas_rules import _RULES

PRIVATE = {
    (owner.__name__, name): owner
    for owner, name, _ in _RULES
    if (name.startswith("_") and not name.endswith("__")) or ".internals." in getattr(owner, "__module__", "")
}
FRAME = pd.DataFrame({"key": [1, 2], "value": [3, 4]})
INTEGERS = FRAME.astype("Int64")
CALLS = {
    ("IntegerArray", "_arith_method"): ("self other op", lambda: INTEGERS["key"] * 2),
    ("IntegerArray", "_reduce"): ("self name skipna keepdims axis kwargs", lambda: INTEGERS["key"].sum()),
    ("IntegerArray", "_accumulate"): ("self name skipna kwargs", lambda: INTEGERS["key"].cumsum()),
    ("IntegerArray", "_groupby_op"): (
        "self how has_dropped_na min_count ngroups ids kwargs",
        lambda: INTEGERS.groupby("key").sum(),
    ),
    ("pandas.core.ops.array_ops", "_na_arithmetic_op"): ("left right op is_cmp", lambda: FRAME["key"] * 2),
    ("BaseGrouper", "_cython_operation"): ("self values how axis min_count kwargs", lambda: FRAME.groupby("key").sum()),
    ("numpy._core.fromnumeric", "_wrapit"): ("obj method args kwds", lambda: np.cumsum(INTEGERS["key"])),
    ("Series", "_map_values"): ("self mapper na_action", lambda: FRAME["key"].map({1: 2})),
    ("Index", "_map_values"): ("self mapper na_action", lambda: pd.Index([1, 5]).map({1: 2})),
    ("ArrowExtensionArray", "_reduce"): (
        "self name skipna keepdims axis kwargs",
        lambda: FRAME["key"].astype("int64[pyarrow]").max(),
    ),
    ("TimeGrouper", "_set_grouper"): (
        "self obj sort gpr_index",
        lambda: FRAME.astype({"key": "timestamp[s][pyarrow]"}).resample("D", on="key").sum(),
    ),
    ("pandas.core.arrays.categorical", "_get_codes_for_values"): (
        "values categories",
        lambda: pd.Categorical([1], categories=[1, 2]),
    ),
    ("pandas.core.reshape.pivot", "__internal_pivot_table"): (
        "data values index columns aggfunc fill_value margins dropna margins_name observed sort kwargs",
        lambda: FRAME.pivot_table("value", "key"),
    ),
    ("_MergeOperation", "_maybe_coerce_merge_keys"): ("self", lambda: FRAME.merge(FRAME, on="key")),
    ("BaseWindow", "_index_array"): ("self", lambda: FRAME.groupby("key").rolling(2).sum()),
    ("Series", "_slice"): ("self slobj axis new_index", lambda: FRAME["key"][::-1]),
    ("DataFrame", "_slice"): ("self slobj axis new_index", lambda: FRAME[::-1]),
    ("BlockManager", "get_numeric_data"): ("self", lambda: FRAME.groupby("key").sum(numeric_only=True)),
    ("Series", "_reduce"): (
        "self op name axis skipna numeric_only filter_type kwds",
        lambda: FRAME["key"].sum(numeric_only=True),
    ),
    ("DataFrameGroupBy", "_get_data_to_aggregate"): (
        "self numeric_only name",
        lambda: FRAME.groupby("key").quantile(numeric_only=True),
    ),
    ("SeriesGroupBy", "_get_data_to_aggregate"): (
        "self numeric_only name",
        lambda: FRAME.groupby("key")["value"].sum(numeric_only=True),
    ),
}


@pytest.mark.parametrize(("owner", "name"), sorted(PRIVATE.keys() | CALLS.keys()))
def test_pandas_still_calls_the_private_method_with_the_same_arguments(owner, name, monkeypatch):
    parameters, public_call = CALLS[owner, name]
    method = getattr(PRIVATE[owner, name], name)
    is_property = isinstance(method, property)
    method = method.fget if is_property else method
    calls = []

    def noting(*arguments, **options):
        calls.append(options)
        return method(*arguments, **options)

    monkeypatch.setattr(PRIVATE[owner, name], name, property(noting) if is_property else noting)
    public_call()

    assert " ".join(inspect.signature(method).parameters) == parameters
    assert calls
    # The rule reads this argument by keyword only.
    assert all("numeric_only" in options for options in calls) == ("numeric_only" in parameters)

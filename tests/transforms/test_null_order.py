"""A NULL among decimals leaves the other values in their places."""

from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from partita.transforms.frames import to_frame
from partita.transforms.pandas_rules import sql_rules

AMOUNTS = ["5.00", None, "10.10", "20.00", None, "75.50", "20.00", None, "-9.00"]
CALLS = {
    "cut": lambda v: pd.cut(v, [0, 10.1, 50, 100], labels=False),
    "cut from the left": lambda v: pd.cut(v, [0, 10.1, 50, 100], labels=False, right=False),
    "qcut": lambda v: pd.qcut(v, 2, labels=False),
    "bins": lambda v: v.value_counts(bins=[0, 10.1, 50, 100], sort=False),
    "searchsorted": lambda v: pd.Series([10, 50]).searchsorted(v),
    "digitize": lambda v: np.digitize(v, [10, 50]),
    "sort": lambda v: np.sort(v),
    "median": lambda v: np.median(v),
    "percentile": lambda v: np.percentile(v, 30),
    "minimum": lambda v: np.minimum(v, 20),
    "fmax": lambda v: np.fmax(20, v),
}


@pytest.mark.filterwarnings("ignore:invalid value")
@pytest.mark.parametrize("name", CALLS)
def test_decimals_with_nulls_are_ordered_as_floats_are(name):
    values = pa.array([each and Decimal(each) for each in AMOUNTS], pa.decimal128(12, 2))
    decimals = to_frame(pa.table({"v": values})).v

    with sql_rules():
        found = CALLS[name](decimals)

    np.testing.assert_allclose(np.array(found, dtype=float), CALLS[name](decimals.astype(float)))

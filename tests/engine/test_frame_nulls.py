"""Values in a Python model that a NULL beside them would change."""

import pytest

from tests.support.project import failed

ID = 1_234_567_890_123_456_789


def run(project, value, columns=None):
    source = {"path": "posts.csv", "columns": {"id": "bigint", "parent": "bigint", "day": "date"}}
    models = {"out": {"columns": columns} if columns else {}}
    project.configure(start="2025-05-01", end="2025-05-01", sources={"posts": source}, models=models)
    project.write("posts.csv", f"id,parent,day\n{ID},,2025-05-01\n{ID + 1000},{ID},\n")
    project.write(
        "models/out.py", f"import numpy as np, pandas as pd\ndef model(posts):\n    return posts.assign(x={value})"
    )
    return failed(project.run())


@pytest.mark.parametrize(
    "value",
    [
        "np.where(posts.parent.isna(), posts.id, posts.parent)",
        "np.where(posts.parent.isna(), posts.id, posts.parent).astype(int)",
        "posts.parent.to_numpy()",
    ],
)
def test_a_long_id_that_has_been_a_float_fails(project, value):
    assert f"for {ID}" in run(project, value)["out"]


@pytest.mark.parametrize(
    ("value", "columns"),
    [
        ("posts.parent.fillna(posts.id)", None),
        ("posts.id // 10**9 * 10**9", None),
        ("posts.id / 1e9", None),
        ("posts.id.astype(float)", {"x": "double"}),
    ],
)
def test_a_long_id_that_is_kept_or_computed_on_is_published(project, value, columns):
    assert run(project, value, columns) == {}


@pytest.mark.parametrize(
    "value", ["[LONG, None]", "posts.day.isna().map(lambda absent: None if absent else LONG).tolist()"]
)
def test_a_long_id_from_the_code_that_has_been_a_float_fails(project, value):
    assert f"for {ID + 10**6}" in run(project, value.replace("LONG", str(ID + 10**6)))["out"]


def test_a_long_id_from_text_that_has_been_a_float_fails(project):
    project.write("models/texts.sql", "select parent::text as parent from posts")
    project.write("models/ids.py", "def model(texts):\n    return texts.parent.map(int, 'ignore').to_frame()")

    assert f"for {ID}" in run(project, "1")["ids"]


NUMBERS = "pd.Series([1, 2], dtype='Int64')"
COMPUTED = f"({NUMBERS} * 10**18 + 7)"


@pytest.mark.parametrize(
    "value",
    [
        f"np.where(posts.day.isna(), np.nan, {COMPUTED})",
        f"{COMPUTED}.where(posts.day.notna()).to_numpy()",
        f"{COMPUTED}.astype(int).shift()",
        f"{COMPUTED}.astype(int).shift().astype('Int64')",
        f"{COMPUTED}.astype(int).shift().convert_dtypes()",
        f"{COMPUTED}.astype(int).shift().fillna(0).astype(int)",
        f"{COMPUTED}.astype(int).reindex([1, 5]).to_numpy()",
        f"({NUMBERS} + 10**18 - 1).astype(int).where([True, True]).reindex([0, 1, 2]).to_numpy()[:2]",
        f"('100000000000000000' + {NUMBERS}.astype(str)).astype(int).shift()",
        f"pd.to_numeric(('100000000000000000' + {NUMBERS}.astype(str)).shift())",
        "np.where([True, False], np.arange(1, 3) * 10**18 + 7, np.nan)",
        "pd.util.hash_pandas_object(posts.id).shift()",
        "[10**18 + 7, None]",
        "posts.day.isna().map(lambda absent: None if absent else 10**18 + 7)",
        "posts.day.astype(str).map(lambda day: 10**18 + 7, 'ignore')",
        "posts.apply(lambda row: None if pd.isna(row.day) else 10**18 + 7, axis=1)",
        "pd.DataFrame([dict(id=10**18 + 7), dict()]).id",
    ],
)
def test_a_computed_id_that_has_been_a_float_fails(project, value):
    assert "as it has been a float" in run(project, value).get("out", "")


@pytest.mark.parametrize(
    "value",
    [
        f"{COMPUTED}.shift()",
        f"{COMPUTED} // 2**22 * 2**22",
        f"{COMPUTED} / 3",
        f"({NUMBERS} * 10**18).astype(int).shift()",
        f"{NUMBERS} * 1.5e18",
        "pd.util.hash_pandas_object(posts.id)",
    ],
)
def test_a_computed_number_that_lost_nothing_is_published(project, value):
    assert run(project, value) == {}


@pytest.mark.parametrize("mapper", ["{ID: ID + 2}", "{ID: ID + 2, ID + 1000: None}", "type(posts.id)({ID: ID + 2})"])
@pytest.mark.parametrize("column", ["posts.id", "posts.id.astype(object)", "posts.id.astype('category')"])
def test_map_keeps_long_ids_beside_a_null(project, column, mapper):
    assert run(project, f"{column}.map({mapper})".replace("ID", str(ID))) == {}
    assert project.query("select x from out order by id") == [(ID + 2,), (None,)]


def test_a_null_date_has_no_iso_week(project):
    assert run(project, "posts.day.dt.isocalendar().week") == {}
    assert project.query("select x from out order by id") == [(18,), (None,)]

"""Values in a Python model that a NULL beside them would change."""

import pytest

from tests.support.project import failed

ID = 1_234_567_890_123_456_789


def run(project, value, columns=None):
    source = {"path": "posts.csv", "columns": {"id": "bigint", "parent": "bigint", "day": "date"}}
    models = {"out": {"columns": columns} if columns else {}}
    project.configure(start="2025-05-01", end="2025-05-01", sources={"posts": source}, models=models)
    project.write("posts.csv", f"id,parent,day\n{ID},,2025-05-01\n{ID + 1000},{ID},\n")
    project.write("models/out.py", f"import numpy as np\ndef model(posts):\n    return posts.assign(x={value})")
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


@pytest.mark.parametrize("mapper", ["{ID: ID + 2}", "{ID: ID + 2, ID + 1000: None}", "type(posts.id)({ID: ID + 2})"])
@pytest.mark.parametrize("column", ["posts.id", "posts.id.astype(object)", "posts.id.astype('category')"])
def test_map_keeps_long_ids_beside_a_null(project, column, mapper):
    assert run(project, f"{column}.map({mapper})".replace("ID", str(ID))) == {}
    assert project.query("select x from out order by id") == [(ID + 2,), (None,)]


def test_a_null_date_has_no_iso_week(project):
    assert run(project, "posts.day.dt.isocalendar().week") == {}
    assert project.query("select x from out order by id") == [(18,), (None,)]

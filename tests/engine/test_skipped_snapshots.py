"""A snapshot that is made of several inputs, of which one is skipped."""

import pytest

from partita.core.errors import UsageError
from tests.support.project import failed
from tests.support.shop import MAY_1, MAY_2, MAY_3

UNION = "from staged union all from south"


def regions(project, feed, **north):
    """On the second day, only the south delivers."""
    sources = {name: {"path": name + "/{date}.csv", "columns": {"id": "int"}} for name in ("north", "south")}
    sources["north"] |= north
    models = dict.fromkeys(("staged", "joined", "feed"), "partitioned")
    models["history"] = {"kind": "scd2", "from": "feed", "key": "id", "feed": "snapshot"}
    project.configure(start=MAY_1, end=MAY_3, sources=sources, models=models)
    for name, text in {"staged": "from north", "joined": feed, "feed": "from joined"}.items():
        project.write(f"models/{name}.sql", text)
    for day in (MAY_1, MAY_2, MAY_3):
        project.write(f"south/{day}.csv", "id\n2\n")
    for day in (MAY_1, MAY_3):
        project.write(f"north/{day}.csv", "id\n1\n")


def versions(project):
    return project.query("select count(*) from history where id = 1")[0][0]


def test_an_input_that_is_given_up_closes_no_key_until_it_comes(project):
    regions(project, UNION)
    project.run()
    project.skip("north", MAY_2)

    assert (project.run()["warnings"], versions(project)) == ([], 1)

    project.write(f"north/{MAY_2}.csv", "id\n3\n")
    assert (project.run()["failed"], versions(project)) == ([], 2)


def test_a_join_that_a_skipped_input_empties_closes_no_key(project):
    regions(project, "select staged.id from staged, south", missing="skip")

    assert (project.run()["warnings"], versions(project)) == ([], 1)


def settle(project, optional):
    project.edit("pipeline.yaml", "joined: partitioned", f"joined: {{kind: partitioned, optional_inputs: {optional}}}")
    return project.reprocess()["failed"] + project.run()["failed"]


def test_no_key_closes_without_an_input_that_lists_keys(project):
    regions(project, UNION, missing="skip")

    [(table, error)] = failed(project.run()).items()

    assert table == "history" and "would close 1 of its keys" in error
    assert f"joined was built without staged/{MAY_2}" in error
    assert (settle(project, []), versions(project)) == ([], 1)

    project.write(f"north/{MAY_2}.csv", "id\n3\n")
    assert (project.run()["failed"], versions(project)) == ([], 2)


def test_keys_close_without_an_input_that_is_optional(project):
    regions(project, "select id from south left join staged using (id)", missing="skip")
    for day in (MAY_1, MAY_3):
        project.write(f"south/{day}.csv", "id\n1\n2\n")

    assert "optional_inputs: [staged]" in failed(project.run())["history"]
    assert (settle(project, ["Staged"]), versions(project)) == ([], 2)


def test_an_optional_input_must_be_an_input(project):
    regions(project, UNION)

    with pytest.raises(UsageError, match=r"input of joined.* north"):
        settle(project, ["north"])


@pytest.mark.parametrize("north", [{"missing": "skip"}, {"end": MAY_1}])
def test_an_optional_input_that_closes_nothing_needs_no_setting(project, north):
    regions(project, "from south anti join staged using (id)", **north)

    assert project.run()["failed"] == []


@pytest.mark.parametrize(("late", "select"), [("x", ()), ("1", ("north", "staged", "history"))])
def test_no_key_closes_while_the_feed_has_yet_to_follow_a_late_input(project, late, select):
    regions(project, UNION, missing="skip")
    project.run()
    project.write(f"north/{MAY_2}.csv", f"id\n{late}\n")

    project.run(select=select)

    assert project.status()["history"]["rows"] is None

    project.write(f"north/{MAY_2}.csv", "id\n1\n")
    assert (project.run()["failed"], versions(project)) == ([], 1)


def test_a_skipped_feed_of_an_upsert_closes_no_key(project):
    regions(project, "select id from listed union all from south")
    project.write("models/staged.sql", "select id, $date as day from north")
    upsert = "listed: {kind: upsert, from: staged, key: [id, day], date_column: day}"
    project.edit("pipeline.yaml", "joined: partitioned", f"joined: partitioned\n  {upsert}")
    project.run()
    project.skip("north", MAY_2)

    assert (project.run()["failed"], versions(project)) == ([], 1)


def test_a_snapshot_was_not_built_without_an_input_that_is_withdrawn_later(project):
    regions(project, UNION, missing="skip")
    project.write("models/feed.sql", "from north")
    project.write(f"north/{MAY_2}.csv", "id\n3\n")
    project.run()
    (project.folder / f"north/{MAY_2}.csv").unlink()
    project.accept("north", MAY_2)
    project.run(select=("north",))

    assert project.reprocess(select=("history",), full_refresh=True)["failed"] == []
    assert versions(project) == 2

"""A snapshot that is made of several inputs, of which one is skipped."""

import pytest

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


def test_keys_that_close_without_an_input_that_may_be_optional_are_announced(project):
    regions(project, UNION, missing="skip")

    [warning] = project.run()["warnings"]

    assert "closes 1 of its keys" in warning and f"north/{MAY_2}" in warning


@pytest.mark.parametrize("north", [{"missing": "skip"}, {"end": MAY_1}])
def test_an_optional_input_that_closes_nothing_is_no_cause_for_a_warning(project, north):
    regions(project, "from south anti join staged using (id)", **north)

    assert project.run()["warnings"] == []

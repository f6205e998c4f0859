"""A path that leads nowhere is not taken for a day with no delivery without a word."""

import pytest

DAY = "2025-05-01"


def warnings(project, path, missing="skip"):
    project.configure(start=DAY, end=DAY, sources={"paid": {"path": path, "missing": missing, "columns": {"n": "int"}}})
    return project.run()["warnings"]


@pytest.mark.parametrize("path", ["in/paid/{date}.csv", "in/paid/{date}/*.csv", "in/paid/**/{date}.csv"])
def test_an_absent_folder_is_named_though_days_may_be_missing(project, path):
    [warning] = warnings(project, path)
    assert warning.startswith("paid: in/paid ")

    (project.folder / "in/paid").mkdir(parents=True)
    assert warnings(project, path) == []


@pytest.mark.parametrize(
    ("path", "link"),
    [
        ("in/{date}.csv", f"in/{DAY}.csv"),
        ("in/{date}/paid.csv", f"in/{DAY}"),
        ("in/{date}/*.csv", f"in/{DAY}"),
        ("in/*/{date}.csv", "in/shop"),
    ],
)
def test_a_link_to_nothing_is_named(project, path, link):
    (project.folder / "in").mkdir()
    (project.folder / link).symlink_to("unmounted")

    [warning] = warnings(project, path)

    assert warning.startswith(f"paid: {link} ")


def test_so_is_one_beside_the_other_files_of_its_day(project):
    project.write(f"in/{DAY}_a.csv", "n\n1\n")
    for name in f"{DAY}_b.csv", "notes.txt":
        (project.folder / "in" / name).symlink_to("unmounted")

    [warning] = warnings(project, "in/{date}_*.csv", missing="fail")

    assert warning.startswith(f"paid: in/{DAY}_b.csv ")
    assert "notes" not in warning

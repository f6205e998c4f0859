"""A new timezone over days whose files are gone."""

from datetime import UTC, datetime

import pytest

from tests.support.project import failed

EARLY = ["2025-03-01T12:00Z,1", "2025-03-02T12:00Z,10"]
NEAR_MIDNIGHT, NEXT_DAY = "2025-03-02T23:30Z,100", "2025-03-03T12:00Z,1000"


def deliver(project, name, rows):
    project.write(f"orders/{name}.csv", "\n".join(["at,amount", *rows, ""]))


def total(project):
    return project.query("select sum(amount) from orders")[0][0]


@pytest.fixture
def moved_to_rome(project):
    source = {"path": "orders/*.csv", "date_column": "at", "columns": {"at": "timestamptz", "amount": "int"}}
    project.configure(start="2025-03-01", sources={"orders": source})
    project.now = datetime(2025, 3, 3, 1, tzinfo=UTC)
    deliver(project, "first", [*EARLY, NEAR_MIDNIGHT])
    project.run()
    (project.folder / "orders/first.csv").unlink()
    project.configure(timezone="Europe/Rome")
    project.now = datetime(2025, 3, 4, 6, tzinfo=UTC)
    return project


@pytest.mark.parametrize("name", ["first", "second"], ids=["a rolling file", "an archived file"])
def test_a_kept_row_is_not_published_again_on_its_new_day(moved_to_rome, name):
    deliver(moved_to_rome, name, [NEAR_MIDNIGHT, NEXT_DAY])

    assert "would count twice" in failed(moved_to_rome.run())["orders/2025-03-03"]
    assert total(moved_to_rome) == 111
    deliver(moved_to_rome, "first", [*EARLY, NEAR_MIDNIGHT])
    deliver(moved_to_rome, "second", [NEXT_DAY])
    assert not failed(moved_to_rome.run())
    assert total(moved_to_rome) == 1111


def test_a_new_day_with_none_of_the_kept_rows_is_published(moved_to_rome):
    deliver(moved_to_rome, "second", [NEXT_DAY])

    assert not failed(moved_to_rome.run())
    assert total(moved_to_rome) == 1111

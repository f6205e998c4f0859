"""An `order_by` of text never lets the older row win."""

from datetime import UTC, datetime

import pytest

from tests.support.project import failed

OUT_OF_ORDER = [
    ("9", "10"),
    ("9.5", "10.5"),
    ("v9", "v10"),
    ("1.9", "1.10"),
    ("2025-05-01T10:00+02:00", "2025-05-01T09:00Z"),
    ("30/04/2025", "01/05/2025"),
    ("5/1/2025 9:00", "5/1/2025 10:00"),
    ("30-Apr-2025", "01-May-2025"),
    ("rev-9", "rev-10"),
    ("1714550400000-9", "1714550400000-10"),
    ("2025-W9", "2025-W10"),
    ("9:00", "10:00"),
    ("30/04/25", "01/05/25"),
    ("2025-05-01 11:00 AM", "2025-05-01 01:00 PM"),
    ("Wed 30 Apr 2025", "Thu 01 May 2025"),
]
IN_ORDER = [("8", "9"), ("2025-05-01 09:00:00", "2025-05-01 10:00:00"), ("a9f", "b10"), ("01.04.2025", "02.04.2025")]
IN_ORDER += [("a10", "b9"), ("25-04-30", "25-05-01"), ("1.5", "1.75")]
UPSERT = {"kind": "upsert", "order_by": "rev"}


def deliver(project, model, revisions, is_nightly=True):
    columns = {"id": "int", "day": "date", "rev": "text", "amount": "int"}
    project.configure(
        start="2025-05-01",
        sources={"feed": {"path": "{date}.csv", "columns": columns}},
        models={"latest": model | {"from": "feed", "key": "id"}},
    )
    for day, revision in enumerate(revisions, 1):
        project.write(f"2025-05-0{day}.csv", f"id,day,rev,amount\n1,2025-05-01,{revision},{day}\n")
        project.now = datetime(2025, 5, day + 1, 8, tzinfo=UTC)
        if is_nightly and day < len(revisions):
            assert failed(project.run()) == {}
    return " ".join(failed(project.run()).values())


@pytest.mark.parametrize("revisions", OUT_OF_ORDER, ids=str)
def test_a_later_day_is_compared_with_the_row_that_stands(project, revisions):
    assert f"{revisions[0]!r} would count as newer than {revisions[1]!r}" in deliver(project, UPSERT, revisions)


@pytest.mark.parametrize("is_nightly", [True, False])
@pytest.mark.parametrize(
    "model", [UPSERT | {"date_column": "day"}, UPSERT | {"kind": "scd2", "feed": "changes", "effective": "day"}]
)
def test_every_keyed_table_compares_across_days(project, model, is_nightly):
    assert "rev is text" in deliver(project, model, ("9", "10"), is_nightly)


@pytest.mark.parametrize("revisions", IN_ORDER, ids=str)
def test_text_that_sorts_as_it_reads_passes(project, revisions):
    assert deliver(project, UPSERT, revisions) == ""
    assert project.query("select amount from latest") == [(2,)]


@pytest.mark.parametrize(
    "model", [UPSERT | {"order_by": ["_partition", "rev"]}, {"kind": "scd2", "feed": "changes", "order_by": "rev"}]
)
def test_rows_that_their_days_tell_apart_are_no_rivals(project, model):
    assert deliver(project, model, ("9", "10")) == ""
    assert project.query("select max(amount) from latest") == [(2,)]


def test_text_that_breaks_a_tie_is_compared_too(project):
    assert "rev is text" in deliver(project, UPSERT | {"order_by": ["day", "rev"]}, ("9", "10"))


def test_text_that_breaks_no_tie_may_have_any_order(project):
    assert deliver(project, UPSERT | {"order_by": ["amount", "rev"]}, ("9", "10")) == ""

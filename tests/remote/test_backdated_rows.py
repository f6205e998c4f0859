"""A row that leaves a late day for one that is long settled."""

from datetime import UTC, datetime

import pytest

from tests.support.project import failed, published

RANGE = "select * from ledger where day >= :start and day < :end"


@pytest.mark.parametrize("to_day", ["2025-03-01", "2025-03-02"], ids=["a day with rows", "one with none"])
@pytest.mark.parametrize(
    "query", ["select * from ledger", RANGE, f"{RANGE} limit 1000"], ids=["a table", "a range", "a query a day"]
)
def test_a_row_is_followed_however_far_it_is_backdated(project, database, query, to_day):
    database.run("create table ledger (day date, id int, amount int)")
    database.run("insert into ledger values ('2025-03-01', 1, 10), ('2025-05-08', 2, 20), ('2025-05-08', 3, 40)")
    source = {"database": database.url, "query": query, "date_column": "day", "missing": "skip"}
    source["columns"] = {"day": "date", "id": "int", "amount": "int"}
    project.configure(start="2025-03-01", sources={"ledger": source})
    project.now = datetime(2025, 5, 9, 6, tzinfo=UTC)
    project.run()
    database.run(f"update ledger set day = '{to_day}' where id = 3")

    outcome = project.run()

    assert failed(outcome) == {}
    assert project.query("select sum(amount) from ledger") == [(70,)]
    assert published(outcome) == [f"ledger/{to_day}", "ledger/2025-05-08"]


def test_the_search_for_it_takes_no_rows_from_a_day_that_a_purge_has_cut(project, database):
    database.run("create table ledger (day date, id int, amount int)")
    days = ["2025-03-01", "2025-03-02", "2025-03-02", "2025-03-09", "2025-05-08", "2025-05-08"]
    for number, day in enumerate(days):
        database.run(f"insert into ledger values ('{day}', {number}, {10**number})")
    source = {"database": database.url, "table": "ledger", "date_column": "day", "missing": "skip"}
    source["columns"] = {"day": "date", "id": "int", "amount": "int"}
    project.configure(start="2025-03-01", sources={"ledger": source})
    project.now = datetime(2025, 5, 9, 6, tzinfo=UTC)
    project.run()
    database.run("delete from ledger where id < 2")
    database.run("update ledger set day = '2025-03-09' where id = 5")

    assert failed(project.run()) == {}

    assert project.query("select sum(amount) from ledger") == [(111_111,)]

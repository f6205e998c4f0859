"""A closed day's correction is kept as raw, so it outlasts its file."""

import sqlite3
from contextlib import closing

import pandas as pd
import pytest

from partita.core.errors import PartitaError
from partita.maintenance.gc import collect
from tests.support.project import failed
from tests.support.shop import MAY_1, MAY_2, MAY_3, MAY_4, NOT_NEGATIVE


def correct_and_clear_away(shop, amount):
    shop.close(MAY_2)
    shop.deliver(MAY_1, f"1,{amount},paid")
    shop.run()
    shop.remove(MAY_1)


@pytest.mark.parametrize("runs_meanwhile", [False, True])
def test_reopening_publishes_it_until_that_is_rolled_back(shop, runs_meanwhile):
    correct_and_clear_away(shop, 11)
    if runs_meanwhile:
        shop.run()
        collect(shop.location, keep_days=0)
    assert shop.status()[f"orders/{MAY_1}"]["reason"] == "source"
    shop.reopen(MAY_1)

    outcome = shop.run()

    assert (outcome["failed"], shop.revenues(), shop.unsettled()) == ([], [11, 15, 10], {})
    assert "has vanished" in outcome["warnings"][0]
    shop.rollback()
    shop.run()
    assert shop.revenues() == [10, 15, 10]


def test_a_branch_restates_it(shop):
    correct_and_clear_away(shop, 11)
    shop.gain_a_day()

    shop.on("late").reprocess()
    shop.publish("late", restate_closed=True, reason="agreed")

    assert shop.revenues() == [11, 15, 10, 27]


def test_a_day_that_was_closed_with_nothing_gets_its_late_file(shop):
    shop.configure(end=MAY_4)
    shop.skip("orders", MAY_4)
    shop.close(MAY_4)
    shop.deliver(MAY_4, "1,20,paid")
    shop.run()
    shop.remove(MAY_4)
    shop.reopen(MAY_4)

    assert (shop.run()["failed"], shop.revenues()) == ([], [10, 15, 10, 20])


def test_one_that_fails_its_check_can_be_accepted(shop):
    shop.expect("orders", NOT_NEGATIVE)
    shop.run()
    correct_and_clear_away(shop, -1)
    shop.reopen(MAY_1)
    assert list(failed(shop.run())) == [f"orders/{MAY_1}"]

    shop.accept("orders", MAY_1)

    assert (shop.run()["failed"], shop.revenues()) == ([], [-1, 15, 10])


def test_one_that_its_source_took_back_stays_out(shop):
    correct_and_clear_away(shop, 11)
    shop.deliver(MAY_1, "1,10,paid")
    shop.run()
    shop.remove(MAY_1)
    shop.reopen(MAY_1)

    assert (shop.run()["failed"], shop.revenues()) == ([], [10, 15, 10])


def test_files_that_are_cleared_away_one_by_one_are_all_published(project):
    project.configure(start=MAY_1, end=MAY_1, sources={"paid": {"path": "{date}_*.csv", "columns": {"n": "int"}}})
    first = project.write(f"{MAY_1}_a.csv", "n\n1\n")
    project.run()
    project.close(MAY_1)
    for file in first, project.write(f"{MAY_1}_b.csv", "n\n20\n"):
        project.run()
        file.unlink()
    project.run()
    collect(project.location, keep_days=0)
    project.reopen(MAY_1)

    assert (project.run()["failed"], project.query("select sum(n) from paid")) == ([], [(21,)])


def test_a_late_file_that_was_removed_beside_the_others_stays_out(project):
    project.configure(start=MAY_1, end=MAY_1, sources={"paid": {"path": "{date}_*.csv", "columns": {"n": "int"}}})
    project.write(f"{MAY_1}_a.csv", "n\n1\n")
    project.run()
    project.close(MAY_1)
    project.write(f"{MAY_1}_b.csv", "n\n20\n")
    wrong = project.write(f"{MAY_1}_c.csv", "n\n300\n")
    project.run()
    wrong.unlink()
    project.reopen(MAY_1)

    assert (project.run()["failed"], project.query("select sum(n) from paid")) == ([], [(21,)])


def test_what_a_rolling_file_had_left_of_the_day_is_no_correction(project):
    source = {"path": "paid.csv", "date_column": "at", "columns": {"at": "timestamp", "n": "int"}}
    project.configure(start=MAY_1, end=MAY_3, sources={"paid": source})
    early, late, rest = f"{MAY_1} 08:00:00,1\n", f"{MAY_1} 20:00:00,", f"{MAY_2} 08:00:00,300\n{MAY_3} 08:00:00,4000\n"
    project.write("paid.csv", f"at,n\n{early}{late}20\n{rest}")
    project.run()
    project.close(MAY_1)
    for rows in f"{early}{late}30\n", f"{late}30\n", "":
        project.write("paid.csv", f"at,n\n{rows}{rest}")
        project.run()
    project.reopen(MAY_1)

    totals = [(project.run()["failed"], *project.query("select sum(n) from paid")[0]) for _ in range(4)]

    assert totals[0] in (([], 4321), ([], 4331))
    assert totals[1:] == [([], 4331)] * 3


def test_a_new_name_for_the_pipeline_does_not_lose_the_day(shop):
    correct_and_clear_away(shop, 11)
    shop.reopen(MAY_1)
    shop.configure(name="books")

    with pytest.raises(PartitaError, match=MAY_1):
        shop.run()


@pytest.mark.parametrize("kind", ["database", "export", "daily"])
@pytest.mark.parametrize("restates", [False, True])
def test_an_entry_that_was_redated_to_an_open_day_does_not_count_twice(project, kind, restates):
    source = {
        "database": {"database": "sqlite:///books.db", "table": "journal", "date_column": "day", "cursor": "edit"},
        "export": {"path": "journal.csv", "date_column": "day"},
        "daily": {"path": "{date}.csv"},
    }[kind] | {"missing": "skip", "columns": {"id": "int", "day": "date", "n": "int", "edit": "int"}}
    project.configure(start=MAY_1, end=MAY_3, sources={"journal": source})

    def book(*late):
        rows = pd.DataFrame([(1, MAY_1, 1, 1), (2, MAY_3, 20, 1), *late], columns=list(source["columns"]))
        with closing(sqlite3.connect(project.folder / "books.db")) as db:
            rows.to_sql("journal", db, if_exists="replace", index=False)
        rows.to_csv(project.folder / "journal.csv", index=False)
        (project.folder / f"{MAY_2}.csv").unlink(missing_ok=True)
        for day, own in rows.groupby("day"):
            own.to_csv(project.folder / f"{day}.csv", index=False)
        assert project.run()["failed"] == []

    book()
    project.close(MAY_2)
    book((3, MAY_2, 300, 2))
    book((3, MAY_3, 300, 3))
    books = project.on("late") if restates else project
    build = books.reprocess if restates else books.run
    if not restates:
        project.reopen(MAY_1)

    assert "would count twice" in failed(build())[f"journal/{MAY_2}"]
    assert books.query("select sum(n) from journal") == [(321,)]

    project.skip("journal", MAY_2)
    assert (build()["failed"], books.query("select sum(n) from journal")) == ([], [(321,)])
    if restates:
        assert project.publish("late")["failed"] == []

"""A row that is edited as it is redated is told by its id, whatever else its two days gain and lose."""

import pytest

from partita.core.errors import PartitaError
from tests.support.project import Project, failed
from tests.support.shop import DAYS, MAY_1, MAY_2, MAY_3

FIRST = [(1, 1, MAY_1), (2, 10, MAY_1), (3, 100, MAY_2), (4, 1000, MAY_2)]
MOVES = {
    "to a new day": [(1, 1, MAY_1), (2, 12, MAY_3), (3, 100, MAY_2), (4, 1000, MAY_2)],
    "out, as another comes": [(1, 1, MAY_1), (5, 7, MAY_1), (2, 12, MAY_2), (3, 100, MAY_2), (4, 1000, MAY_2)],
    "in, as another comes": [(1, 1, MAY_1), (2, 10, MAY_1), (3, 120, MAY_1), (5, 7, MAY_2), (4, 1000, MAY_2)],
}


def export(ledger, rows):
    ledger.write("ledger.csv", "id,amount,day\n" + "".join(f"{id_},{amount},{day}\n" for id_, amount, day in rows))


def published_ledger(folder, rows):
    ledger, columns = Project(folder), {"id": "int", "amount": "int", "day": "date"}
    source = {"path": "ledger.csv", "date_column": "day", "missing": "skip", "columns": columns}
    ledger.configure(start=MAY_1, end=MAY_3, sources={"ledger": source})
    export(ledger, rows)
    ledger.run()
    return ledger


def ids(ledger):
    return [id_ for (id_,) in ledger.query("select id from ledger order by id")]


@pytest.mark.parametrize("move", MOVES)
@pytest.mark.parametrize("is_closed", [True, False], ids=["closed", "not covered"])
def test_one_side_of_the_move_is_not_published(tmp_path, move, is_closed):
    ledger = published_ledger(tmp_path, FIRST)
    if is_closed:
        ledger.close(MAY_1)
    export(ledger, MOVES[move])

    [error] = failed(ledger.run() if is_closed else ledger.backfill(MAY_2, MAY_3)).values()

    assert f"rows seem to have moved to or from {MAY_1}" in error
    assert ids(ledger) == [1, 2, 3, 4]


def test_a_correction_of_a_closed_day_holds_up_no_new_rows(tmp_path):
    ledger = published_ledger(tmp_path, FIRST)
    ledger.close(MAY_1)
    export(ledger, [(2, 11, MAY_1), *FIRST[2:], (5, 7, MAY_3)])

    assert (failed(ledger.run()), ids(ledger)) == ({}, [1, 2, 3, 4, 5])


def test_an_id_that_every_day_lists_is_no_sign_of_a_move(tmp_path):
    ledger = published_ledger(tmp_path, [(1, 1, MAY_1), (2, 10, MAY_1)])
    ledger.close(MAY_1)
    export(ledger, [(1, 1, MAY_1), (1, 3, MAY_2), (2, 30, MAY_2)])

    assert (failed(ledger.run()), ids(ledger)) == ({}, [1, 1, 2, 2])


@pytest.fixture
def numbered(shop):
    for number, day in enumerate(DAYS, 1):
        shop.deliver(day, f"{number},10,paid")
    shop.deliver(MAY_2, "7,5,paid", "2,10,paid")
    shop.run()
    return shop


def test_a_row_that_leaves_for_a_closed_days_file_stays_published(numbered):
    numbered.close(MAY_1)
    numbered.deliver(MAY_1, "1,10,paid", "7,5,paid")
    numbered.deliver(MAY_2, "2,10,paid")

    assert (list(failed(numbered.run())), numbered.total()) == ([f"orders/{MAY_2}"], 45)

    numbered.deliver(MAY_1, "1,11,paid")
    assert (failed(numbered.run()), numbered.total()) == ({}, 40)


def test_a_rollback_does_not_restore_a_row_that_another_days_file_has_gained_since(numbered):
    numbered.deliver(MAY_2, "2,10,paid")
    dropped = numbered.run()["run_id"]
    numbered.deliver(MAY_1, "1,10,paid", "7,5,paid")
    numbered.run()

    with pytest.raises(PartitaError, match="would count twice"):
        numbered.rollback(dropped)

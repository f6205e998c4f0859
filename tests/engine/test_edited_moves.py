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


def daily_files(project, header, *files, **keys):
    columns = {name: {"amount": "int", "sold": "date"}.get(name, "text") for name in header.split(",")}
    sales = {"path": "{date}.csv", "missing": "skip", "columns": columns} | keys
    project.configure(start=MAY_1, end=MAY_3, sources={"sales": sales})
    for day, rows in zip(DAYS, files, strict=False):
        project.write(f"{day}.csv", "\n".join([header, *rows.replace("@", day).split(), ""]))


@pytest.mark.parametrize("day", [MAY_1, MAY_2])
@pytest.mark.parametrize(
    ("header", "before", "after"),
    [
        pytest.param("id,amount", ("b,20 a,1", "c,300"), ("a,1", "b,21 c,300"), id="edited"),
        pytest.param("item,amount", ("b,20 a,1", "c,300"), ("a,1", "b,20 c,300"), id="no id"),
        pytest.param("item,amount", ("b,20 a,1",), ("a,1", "b,20 c,300"), id="to a new file"),
        pytest.param("item,amount", ("a,1 b,20", "c,300"), ("a,1 c,300", "b,20"), id="swapped"),
        pytest.param("item,amount", ("a,1 b,2", "a,3 b,4"), ("a,3 b,4", "a,1 b,2"), id="swapped reports"),
        pytest.param("item,amount", ("d,9 a,1 b,2", "a,3"), ("a,4 b,5", "a,3 d,9"), id="among corrections"),
        pytest.param("item,amount", ("a,1 a,1 b,2", "a,1"), ("a,1 b,2", "a,1 a,1"), id="one of many alike"),
        pytest.param("order_id,amount", ("a,1 a,2 b,3", "c,4"), ("b,3", "a,1 a,2 c,4"), id="an order's lines"),
        pytest.param("item,amount,sold", ("b,20,@ a,1,@", "c,3,@"), ("a,1,@", "b,20,@ c,3,@"), id="redated"),
    ],
)
def test_naming_one_day_does_not_publish_half_of_a_move_between_files(project, header, before, after, day):
    daily_files(project, header, *before)
    project.run()
    published = project.query("from sales order by all")
    daily_files(project, header, *after)

    assert "rows seem to have moved" in failed(project.run(day))[f"sales/{day}"]
    project.reprocess()
    assert project.query("from sales order by all") == published

    assert failed(project.run()) == {}
    assert project.query("select count(*) from sales") == [(len(" ".join(after).split()),)]


@pytest.mark.parametrize(
    ("before", "after"),
    [
        pytest.param(("a,5 b,1", "a,6 b,2"), ("a,4 b,1", "a,6 b,2", "a,5 b,3"), id="a figure comes back"),
        pytest.param(("a,1 b,2", "a,1 c,3"), ("b,2", "a,1 c,3", "a,1 d,4"), id="a usual row is cancelled"),
        pytest.param(("a,1 b,2", "c,3"), ("a,1 b,2 e,5", "c,3", "b,2"), id="a late row"),
        pytest.param(("a,1 b,2 c,3 d,4", "a,7"), ("a,2 b,3 c,4", "a,7", "a,1 b,9 c,9 d,9"), id="a restated report"),
    ],
)
def test_a_correction_of_another_file_does_not_hold_up_a_day_with_a_like_row(project, before, after):
    daily_files(project, "item,amount", *before)
    project.run()
    daily_files(project, "item,amount", *after)

    assert failed(project.run(MAY_3)) == {}
    assert project.states()[f"sales/{MAY_1}"] == "stale:source"


def test_two_restated_reports_may_share_figures_by_chance(project):
    daily_files(project, "sold,shop,amount", "@,a,1 @,b,2 @,c,3", "@,a,4 @,b,5 @,c,6")
    project.run()
    daily_files(project, "sold,shop,amount", "@,a,4 @,b,7 @,c,8", "@,a,9 @,b,2 @,c,9")

    assert failed(project.run(MAY_2)) == {}


@pytest.mark.parametrize("header", ["id,amount", "item,amount"])
def test_a_row_is_not_published_again_while_the_file_that_had_it_is_unreadable(project, header):
    daily_files(project, header, "a,1 b,20", "c,300")
    project.run()
    daily_files(project, header, "a,one", "b,20 c,300")

    assert len(failed(project.run())) == 2
    assert project.query("select sum(amount) from sales") == [(321,)]


def test_an_unreadable_file_does_not_hold_up_a_new_day_with_a_like_row(project):
    daily_files(project, "item,amount", "a,1 b,20", "c,300")
    project.run()
    daily_files(project, "item,amount", "a,one", "c,300", "b,20")

    assert list(failed(project.run())) == [f"sales/{MAY_1}"]


@pytest.mark.parametrize("damaged", [None, MAY_1, MAY_2])
@pytest.mark.parametrize("header", ["id,amount", "item,amount"])
def test_a_reader_does_not_follow_half_of_a_move_between_files(project, header, damaged):
    daily_files(project, header, "b,20 a,1", "c,300")
    project.configure(models={"daily": "partitioned"})
    project.write("models/daily.sql", "select sum(amount) as n from sales having if(n = 1, error('too few'), true)")
    project.run()
    for build in (project.folder / ".partita/store/builds/sales").glob(f"{damaged}-*"):
        build.write_bytes(b"")
    daily_files(project, header, "a,1", "b,20 c,300")

    outcome = project.run()

    assert project.query("select sum(n) from daily") == [(321,)]
    assert any("would count twice" in each for each in outcome["warnings"])


@pytest.mark.parametrize(
    ("damaged", "rows", "days"),
    [
        (MAY_1, [(1, 1, MAY_2), (2, 10, MAY_2), *FIRST[2:]], (MAY_1, MAY_3)),
        (MAY_1, MOVES["out, as another comes"], (MAY_2, MAY_3)),
        (MAY_2, MOVES["in, as another comes"], (MAY_2, MAY_3)),
    ],
    ids=["vanished", "left behind", "changed"],
)
def test_a_damaged_build_does_not_hide_a_move(tmp_path, damaged, rows, days):
    ledger = published_ledger(tmp_path, FIRST)
    [build] = (tmp_path / ".partita/store/builds/ledger").glob(f"{damaged}-*")
    build.write_bytes(build.read_bytes()[:-1])
    export(ledger, rows)

    outcome = ledger.backfill(*days)

    assert "moved" in failed(outcome).get(f"ledger/{MAY_2}", "")
    assert str(MAY_2) not in [each["partition"] for each in outcome["published"]]

"""Published days that lie outside the pipeline's `start` and `end`."""

from datetime import timedelta

import pytest

from tests.history.warehouse import DAYS, Warehouse

AFTER_THE_END = DAYS[-1] + timedelta(1)


@pytest.fixture
def warehouse(tmp_path):
    warehouse = Warehouse(tmp_path)
    warehouse.deliver(DAYS[0], {0: 1, 4: 5})
    warehouse.deliver(DAYS[1], {1: 2})
    warehouse.run()
    return warehouse


def unsettled(warehouse):
    return {name: state for name, state in warehouse.states().items() if state not in ("current", "skipped")}


@pytest.mark.parametrize("runs", [[{}], [{"day": DAYS[0]}], [{"select": ("+by_day",)}, {}]], ids=str)
def test_readers_of_a_partitioned_upsert_lose_a_day_after_the_end_when_it_does(warehouse, runs):
    assert warehouse.query(f"select amount from doubled where placed = '{AFTER_THE_END}'") == [(10,)]
    warehouse.deliver(DAYS[0], {0: 3})

    for options in runs:
        warehouse.run(**options)

    assert warehouse.query("select id, amount from doubled order by id") == [(0, 6), (1, 4)]
    assert unsettled(warehouse) == {}
    assert f"doubled/{AFTER_THE_END}" not in warehouse.status()


def test_an_accepted_loss_before_the_start_reaches_its_readers(warehouse):
    warehouse.configure(start=DAYS[1])
    warehouse.remove(DAYS[0])
    warehouse.accept("orders", DAYS[0])

    warehouse.run()

    assert warehouse.query("from lines select id union all from latest select id") == [(1,), (1,)]
    assert (warehouse.query("select amount from balance"), unsettled(warehouse)) == ([(2,)], {})


def test_moving_the_start_past_a_day_that_one_input_skipped_leaves_its_reader_current(project):
    sources = {name: {"path": name + "/{date}.csv", "missing": "skip", "columns": {"n": "int"}} for name in "ab"}
    project.configure(start=DAYS[0], end=DAYS[1], sources=sources, models={"both": {"kind": "partitioned"}})
    project.write("models/both.sql", "select n from a union all select n from b")
    for name in (f"a/{DAYS[0]}", f"a/{DAYS[1]}", f"b/{DAYS[1]}"):
        project.write(f"{name}.csv", "n\n1\n")
    project.run()

    project.configure(start=DAYS[1])

    assert (project.run()["published"], project.states()[f"both/{DAYS[0]}"]) == ([], "current")


@pytest.fixture
def two_upserts(project):
    columns = {"id": "int", "placed": "date", "amount": "int"}
    sources = {name: {"path": name + "/{date}.csv", "missing": "skip", "columns": columns} for name in "ab"}
    upsert = {"kind": "upsert", "key": "id", "date_column": "placed"}
    models = {"web": upsert | {"from": "a"}, "shop": upsert | {"from": "b"}, "till": "partitioned"}
    project.configure(start="2025-05-01", end="2025-05-02", sources=sources, models=models | {"sales": "partitioned"})
    project.write("models/till.sql", "select id, amount from shop")
    project.write("models/sales.sql", "select id, amount from web union all select id, amount from till")
    project.write("a/2025-05-01.csv", "id,placed,amount\n1,2025-04-10,10\n")
    project.write("b/2025-05-01.csv", "id,placed,amount\n2,2025-04-20,500\n3,2025-05-01,1\n")
    return project


def test_a_reader_of_two_partitioned_upserts_has_the_days_that_either_has(two_upserts):
    assert two_upserts.run()["warnings"] == []
    assert two_upserts.query("select day(_partition), amount from sales order by 1") == [(1, 1), (10, 10), (20, 500)]
    assert (two_upserts.run()["published"], unsettled(two_upserts)) == ([], {})

    two_upserts.write("a/2025-05-02.csv", "id,placed,amount\n1,2025-04-20,10\n")
    two_upserts.run()

    assert two_upserts.query("select day(_partition), sum(amount) from sales group by 1 order by 1") == [
        (1, 1),
        (20, 510),
    ]
    assert unsettled(two_upserts) == {}


def test_such_a_reader_waits_for_an_upsert_that_has_failed(two_upserts):
    two_upserts.write("b/2025-05-01.csv", "id,placed,amount\n,2025-04-10,500\n")

    two_upserts.run()

    assert two_upserts.states()["sales/2025-04-10"] == "waiting"


def test_a_day_of_an_upsert_is_stale_once_a_later_day_of_its_feed_has_changed(tmp_path):
    warehouse = Warehouse(tmp_path)
    warehouse.deliver(DAYS[0], {0: 1})
    warehouse.run()
    warehouse.deliver(DAYS[3], {0: 2})

    warehouse.run(select=("+lines",))

    assert warehouse.states()[f"by_day/{DAYS[0]}"] == "stale:upstream"

"""A delivery that was rolled back, or replaced before it was published, gets in only when someone asks for it."""

import pytest

from partita.engine.executor import LocalExecutor
from partita.maintenance.gc import collect
from tests.support.project import failed
from tests.support.shop import MAY_1, MAY_2, MAY_3, MAY_4

B, C = "1,1000,paid", "1,2000,paid"


def publish(shop, row):
    shop.deliver(MAY_1, row)
    return shop.run()["run_id"]


def in_turn(shop):
    first, second = publish(shop, B), publish(shop, C)
    shop.rollback(second)
    shop.rollback(first)


def each_at_once(shop):
    shop.rollback(publish(shop, B))
    shop.rollback(publish(shop, C))


def forced(shop):
    first, _ = publish(shop, B), publish(shop, C)
    shop.rollback(first, force=True)


@pytest.mark.parametrize("roll_back", [in_turn, each_at_once, forced])
def test_a_hold_remembers_every_delivery_that_was_rolled_back(shop, roll_back):
    roll_back(shop)
    collect(shop.location, keep_days=0)

    for row in (B, C, '1,1000,"paid"', '1,2000,"paid"', B):
        publish(shop, row)
        assert (shop.total(), shop.states()[f"orders/{MAY_1}"]) == (45, "held")
    publish(shop, "1,11,paid")
    assert (shop.total(), shop.unsettled()) == (46, {})


@pytest.mark.parametrize(("row", "total"), [("1,10,paid", 45), ("1,11,paid", 46)], ids=["restored", "corrected"])
def test_a_rejected_delivery_stays_out_after_its_day_has_been_rebuilt(shop, row, total):
    shop.rollback(publish(shop, B))
    publish(shop, row)
    shop.declare_orders(columns={"id": "bigint", "amount": "int", "status": "text"})
    shop.reprocess()
    assert shop.unsettled() == {}

    for again in (B, '1,1000,"paid"'):
        publish(shop, again)
        assert (shop.total(), shop.states()[f"orders/{MAY_1}"]) == (total, "held")
    shop.run(MAY_1)
    assert (shop.total(), shop.unsettled()) == (1035, {})


def test_an_unpartitioned_source_may_return_to_what_was_once_rejected(shop):
    def set_rate(rate):
        shop.write("rates.csv", f"rate\n{rate}\n")
        return shop.run()["run_id"]

    shop.rollback(set_rate(2))
    set_rate(3)
    set_rate(2)

    assert shop.query("select rate from rates") == [(2,)]


@pytest.fixture
def held(shop):
    shop.rollback(publish(shop, B))
    shop.fix_refunds()
    return shop


@pytest.mark.parametrize(
    "restate",
    [
        lambda shop: shop.reprocess(start=MAY_1, end=MAY_3),
        lambda shop: shop.reprocess(end=MAY_3, full_refresh=True),
        lambda shop: shop.reprocess(dates_from="select day from daily"),
        lambda shop: shop.reprocess(select=("+total",)),
        lambda shop: shop.backfill(MAY_1, MAY_3),
        lambda shop: (shop.deliver(MAY_1, '1,1000,"paid"'), shop.backfill(MAY_1, MAY_3))[1],
        lambda shop: (shop.on("fix").reprocess(start=MAY_1, end=MAY_3), shop.publish("fix"), shop.run())[2],
    ],
)
def test_a_range_or_a_reader_does_not_let_in_a_rejected_delivery(held, restate):
    outcome = restate(held)

    assert (failed(outcome), held.revenues()) == ({}, [10, 10, 10, 10])
    assert any(each.startswith(f"orders {MAY_1}: held") for each in outcome["warnings"])


@pytest.mark.parametrize(
    "let_in",
    [
        lambda shop: shop.reprocess(day=MAY_1),
        lambda shop: shop.run(MAY_1),
        lambda shop: shop.reprocess(select=("Orders+",)),
        lambda shop: shop.backfill(MAY_1, MAY_3, select=("orders+",)),
    ],
)
def test_naming_its_day_or_its_source_lets_it_in_and_says_so(held, let_in):
    outcome = let_in(held)

    assert held.revenues()[0] == 1000
    assert any("that a rollback had rejected" in each for each in outcome["warnings"])


class Interrupted(LocalExecutor):
    def build(self, jobs):
        raise KeyboardInterrupt


def interrupt(shop):
    with pytest.raises(KeyboardInterrupt):
        shop.run(steps=Interrupted())


@pytest.mark.parametrize("branch", [None, "fix"])
@pytest.mark.parametrize("is_removed", [False, True])
def test_reprocess_passes_over_an_unpublished_delivery_whose_file_has_changed(shop, branch, is_removed):
    shop.deliver(MAY_1, B)
    shop.deliver(MAY_3, "1,12,paid")
    interrupt(shop)
    shop.remove(MAY_1) if is_removed else shop.deliver(MAY_1, "1,11,paid")
    shop.fix_refunds()

    outcome = shop.on(branch).reprocess()

    assert (failed(outcome), shop.on(branch).revenues()) == ({}, [10, 10, 12, 10])
    assert any("files have changed since" in each for each in outcome["warnings"])
    shop.run()
    assert shop.revenues()[0] == (10 if is_removed else 11)


def test_overriding_a_hold_does_not_publish_a_file_that_has_been_corrected(held):
    held.deliver(MAY_1, "1,11,paid")

    held.reprocess(select=("orders+",))

    assert held.revenues()[0] == 10
    held.run()
    assert held.revenues()[0] == 11


def test_the_days_of_one_file_are_passed_over_together(project):
    columns = {"id": "int", "day": "date", "amount": "int"}
    sales = {"path": "sales.csv", "date_column": "day", "columns": columns}
    project.configure(start=MAY_1, end=MAY_2, sources={"sales": sales})

    def export(*rows):
        project.write("sales.csv", "\n".join(["id,day,amount", *rows, ""]))

    export(f"1,{MAY_1},100", f"2,{MAY_1},20", f"3,{MAY_2},3")
    project.run()
    export(f"1,{MAY_1},999", f"2,{MAY_2},20", f"3,{MAY_2},3")
    interrupt(project)
    export(f"1,{MAY_1},100", f"2,{MAY_2},20", f"3,{MAY_2},3")

    assert failed(project.reprocess()) == {}
    assert project.query("select sum(amount) from sales") == [(123,)]


@pytest.mark.parametrize("where", ["source", "model"])
def test_reprocess_builds_the_new_day_that_a_change_of_type_has_blocked(new_shop, where):
    new_shop.configure(end=MAY_3)
    new_shop.run()
    new_shop.configure(end=MAY_4)
    if where == "source":
        new_shop.declare_orders(columns={"id": "text", "amount": "int", "status": "text"})
    else:
        new_shop.edit("models/lines.sql", "select id,", "select id::text as id,")
    [error] = failed(new_shop.run()).values()
    assert "partita reprocess" in error

    assert failed(new_shop.reprocess()) == {}
    assert (new_shop.total(), new_shop.unsettled()) == (45, {})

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


def publish_rates(shop, *rates):
    shop.write("rates.csv", "\n".join(["rate", *map(str, rates), ""]))
    return shop.run()["run_id"]


@pytest.mark.parametrize("again", [2, '"2"'])
def test_a_rejected_lookup_stays_out_after_its_correction_until_it_is_named(shop, again):
    shop.rollback(publish_rates(shop, 2))
    publish_rates(shop, 3)

    publish_rates(shop, again)
    assert (shop.query("select rate from rates"), shop.states()["rates"]) == ([(3,)], "held")

    shop.reprocess(select=("rates+",))
    assert (shop.total(), shop.unsettled()) == (90, {})


def test_a_lookup_may_come_to_have_a_row_that_was_once_rejected(shop):
    shop.rollback(publish_rates(shop, 2))
    publish_rates(shop, 3)

    publish_rates(shop, 2, 4)

    assert shop.query("select rate from rates order by rate") == [(2,), (4,)]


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


@pytest.mark.parametrize("select", [(), ("orders+",)])
def test_with_no_file_left_to_compare_an_unpublished_delivery_is_built_only_by_its_date(shop, select):
    shop.deliver(MAY_1, B)
    interrupt(shop)
    for day in (MAY_1, MAY_2, MAY_3, MAY_4):
        shop.remove(day)
    shop.fix_refunds()

    outcome = shop.reprocess(select=select)

    assert (failed(outcome), shop.revenues()) == ({}, [10, 10, 10, 10])
    assert any("--date" in each for each in outcome["warnings"])
    shop.reprocess(day=MAY_1)
    assert shop.revenues()[0] == 1000


@pytest.mark.parametrize("now", [None, 'rate\n"'], ids=["removed", "unreadable"])
def test_reprocess_does_not_publish_a_sources_only_file_after_it_was_withdrawn(shop, now):
    file = shop.write("rates.csv", "rate\n100\n")
    interrupt(shop)
    file.write_text(now) if now else file.unlink()

    shop.reprocess()

    assert shop.total() == 45


def test_a_delivery_that_failed_is_built_from_raw_after_its_folder_was_emptied(shop):
    shop.deliver(MAY_1, "3000000000,11,paid")
    assert failed(shop.run())
    for day in (MAY_1, MAY_2, MAY_3, MAY_4):
        shop.remove(day)
    shop.declare_orders(columns={"id": "bigint", "amount": "int", "status": "text"})

    assert (failed(shop.reprocess()), shop.total()) == ({}, 46)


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


def test_a_rejected_delivery_stays_out_after_its_day_has_been_withdrawn(shop):
    shop.rollback(publish(shop, B))
    shop.remove(MAY_1)
    shop.run()
    shop.accept("orders", MAY_1)
    shop.run()
    assert (shop.total(), shop.states()[f"orders/{MAY_1}"]) == (35, "skipped")

    for again in (B, '1,1000,"paid"'):
        publish(shop, again)
        assert (shop.total(), shop.states()[f"orders/{MAY_1}"]) == (35, "held")
    publish(shop, "1,11,paid")
    assert (shop.total(), shop.unsettled()) == (46, {})


@pytest.mark.parametrize("is_seen", [True, False])
def test_a_change_of_every_keeps_out_a_rejected_delivery_that_has_come_back(project, is_seen):
    sales = {"path": "sales.csv", "date_column": "day", "columns": {"day": "date", "n": "int"}}
    project.configure(start=MAY_1, end=MAY_1, sources={"sales": sales})

    def export(amount):
        project.write("sales.csv", f"day,n\n{MAY_1},{amount}\n")

    for amount in (1, 1000):
        export(amount)
        project.run()
    project.rollback()
    export(3)
    project.run()
    export(1000)
    if is_seen:
        project.run()
    project.configure(sources={"sales": sales | {"every": "month"}})

    assert "a rollback has rejected" in failed(project.reprocess())["sales/2025-05"]
    export(3)
    assert (failed(project.reprocess()), project.query("select n from sales")) == ({}, [(3,)])


@pytest.mark.parametrize("is_restored", [False, True])
def test_another_timezone_does_not_carry_a_rejected_row_to_the_next_day(project, is_restored):
    sales = {"path": "sales.csv", "date_column": "sold", "columns": {"id": "int", "sold": "timestamptz", "n": "int"}}
    project.configure(start=MAY_1, end=MAY_2, sources={"sales": sales})

    def export(amount):
        project.write("sales.csv", f"id,sold,n\n1,{MAY_1}T05:00Z,1\n2,{MAY_1}T23:00Z,{amount}\n3,{MAY_2}T05:00Z,3\n")
        return project.run()

    export(2)
    project.rollback(export(2000)["run_id"])
    if is_restored:
        export(2)
    project.configure(timezone="Asia/Tokyo")

    assert bool(failed(project.run())) != is_restored
    assert project.query("select sum(n) from sales") == [(6,)]
    export(20)
    assert failed(project.backfill(MAY_1, MAY_2, select=("sales+",))) == {}
    assert project.query("select sum(n) from sales") == [(24,)]

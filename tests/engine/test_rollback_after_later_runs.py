"""Rolling back a run that is not the newest, and what the next runs make of it."""

import pytest

from partita.core.errors import PartitaError
from tests.support.project import failed
from tests.support.shop import MAY_1, MAY_2, MAY_3, MAY_4


@pytest.mark.parametrize("settings", [{"kind": "full"}, {"kind": "partitioned", "every": "month"}])
def test_a_later_correction_that_the_rejected_rows_hid_is_not_lost(new_shop, settings):
    shop = new_shop
    shop.add_model("peak", settings, "select max(amount) as amount from lines")
    shop.write("models/twice.sql", "select 2 * amount as amount from peak")
    shop.run()
    shop.deliver(MAY_1, "1,1000,paid")
    bad = shop.run()["run_id"]
    shop.deliver(MAY_3, "1,50,paid")
    shop.run()

    shop.rollback(bad)

    assert shop.query("select peak.amount, twice.amount from peak, twice") == [(50, 100)]
    assert (shop.run()["published"], shop.revenues()) == ([], [10, 15, 50, 10])


def test_a_later_correction_that_a_select_left_out_is_not_held_back(shop):
    shop.deliver(MAY_1, "1,1000,paid")
    bad = shop.run()["run_id"]
    shop.deliver(MAY_3, "1,50,paid")
    shop.run(select=("+daily",))

    shop.rollback(bad)

    assert shop.total() == 85


def test_a_model_stays_held_if_later_runs_have_left_its_inputs_alone(shop):
    shop.deliver(MAY_1, "1,1000,paid")
    shop.run(select=("orders",))
    bad = shop.run()["run_id"]
    shop.deliver(MAY_3, "1,50,paid")
    shop.run()

    shop.rollback(bad)

    shop.run()
    assert shop.revenues() == [10, 15, 50, 10]


def test_a_key_that_a_later_run_brought_on_another_day_is_not_doubled(project):
    feed = {"path": "{date}.csv", "columns": {"id": "int", "placed": "date"}}
    orders = {"kind": "upsert", "from": "feed", "key": "id", "date_column": "placed"}
    project.configure(start=MAY_1, end=MAY_1, sources={"feed": feed}, models={"orders": orders})
    project.write(f"{MAY_1}.csv", f"id,placed\n1,{MAY_1}\n2,{MAY_1}\n")
    project.run()
    project.write(f"{MAY_1}.csv", f"id,placed\n2,{MAY_1}\n")
    bad = project.run()["run_id"]
    project.write(f"{MAY_2}.csv", f"id,placed\n1,{MAY_2}\n")
    project.configure(end=MAY_2)
    project.run()

    project.rollback(bad)

    assert project.query("select id, day(placed) from orders order by id") == [(1, 2), (2, 1)]


def export(project, *rows):
    """These rows of id, day and amount, and one more on each of two days."""
    source = {"path": "sales.csv", "date_column": "day", "columns": {"id": "int", "day": "date", "amount": "int"}}
    project.configure(start=MAY_1, end=MAY_3, sources={"sales": source})
    lines = [*rows, f"1,{MAY_1},1", f"2,{MAY_2},1", f"3,{MAY_3},1"]
    project.write("sales.csv", "\n".join(["id,day,amount", *lines, ""]))
    return project.run()["run_id"]


@pytest.mark.parametrize("between", [[], [MAY_1, MAY_2]], ids=["it left first", "it came first"])
def test_a_rollback_does_not_undo_one_of_the_two_steps_of_a_move(project, between):
    export(project, f"9,{MAY_1},100")
    first = export(project, *(f"9,{day},100" for day in between))
    second = export(project, f"9,{MAY_2},100")

    with pytest.raises(PartitaError, match="would count twice or not at all"):
        project.rollback(first)

    project.rollback(second)
    project.rollback(first)
    assert project.query("select sum(amount) from sales") == [(103,)]


def test_an_id_that_other_rows_share_is_not_taken_for_a_move(project):
    export(project, f"3,{MAY_1},100")
    first = export(project)
    export(project, f"3,{MAY_2},7")

    project.rollback(first)

    assert project.query("select sum(amount) from sales") == [(110,)]


@pytest.mark.parametrize("kinds", [("full", "partitioned"), ("partitioned", "full")], ids=" to ".join)
def test_rolling_back_a_change_of_kind_leaves_no_rows_of_the_other_kind(new_shop, kinds):
    shop = new_shop
    shop.add_model("total", kinds[0])
    shop.configure(end=MAY_3)
    shop.run()
    shop.add_model("total", kinds[1])
    change = shop.reprocess()["run_id"]
    shop.configure(end=MAY_4)
    later = shop.run()["run_id"]

    with pytest.raises(PartitaError, match=f"would discard later changes: total.* by run {later}"):
        shop.rollback(change)

    shop.rollback(change, force=True)
    assert shop.query("select sum(revenue) from total") == [(45 if kinds[0] == "full" else 35,)]


def test_undoing_the_data_that_a_table_had_waited_for_does_not_reject_its_code(new_shop):
    shop = new_shop
    shop.add_model("monthly", {"kind": "partitioned", "every": "month"}, "select sum(revenue) as revenue from daily")
    shop.remove(MAY_4)
    shop.run()
    shop.deliver(MAY_4, "1,1000,paid")
    shop.run()
    shop.rollback()
    shop.deliver(MAY_4, "1,20,paid")

    assert (shop.run()["failed"], shop.query("select revenue from monthly")) == ([], [(55,)])


def test_undoing_the_run_that_brought_a_table_rejects_its_code(shop):
    shop.write("models/extra.sql", "select -sum(revenue) as revenue from daily")
    shop.deliver(MAY_4, "1,1000,paid")
    shop.run()
    shop.rollback()
    shop.deliver(MAY_4, "1,20,paid")

    assert "its code, v1, was rejected" in failed(shop.run())["extra"]


MAY_5 = "2025-05-05"
MONTH_SO_FAR = {"kind": "partitioned", "every": "month", "partial": True}


def add_day(shop, *rows):
    shop.configure(end=MAY_5)
    shop.deliver(MAY_5, *rows)
    return shop.run()["run_id"]


@pytest.mark.parametrize(
    ("name", "text"), [(f"orders/{MAY_1}.csv", "id,amount,status\n1,{},paid\n"), ("rates.csv", "rate\n{}\n")]
)
def test_two_deliveries_that_are_rolled_back_in_turn_stay_out(shop, name, text):
    runs = []
    for value in (100, 200):
        shop.write(name, text.format(value))
        runs.append(shop.run()["run_id"])

    for run_id in reversed(runs):
        shop.rollback(run_id)

    assert shop.run()["published"] == []
    shop.write(name, text.format(7))
    assert shop.run()["published"]


@pytest.mark.parametrize("branch", [None, "fix"])
def test_a_day_that_rejected_code_has_built_since_is_rebuilt(shop, branch):
    shop.edit("models/lines.sql", "amount * rate", "amount * rate * 100")
    bad = shop.on(branch).reprocess()
    bad = shop.publish(branch) if branch else bad
    add_day(shop, "1,20,paid")

    shop.rollback(bad["run_id"])

    assert (shop.revenues(), shop.total()) == ([10, 15, 10, 10, 20], 65)
    shop.rollback()
    assert shop.total() == 6500


@pytest.mark.parametrize("edit", [None, ["10", "30"]])
def test_a_day_that_rejected_source_settings_have_read_since_is_read_again(shop, edit):
    shop.declare_orders(nulls=["10"])
    bad = shop.reprocess()["run_id"]
    add_day(shop, "1,10,paid", "2,30,paid")
    if edit:
        shop.declare_orders(nulls=edit)

    shop.rollback(bad)

    assert shop.revenues() == [10, 15, 10, 10, 40]


def test_a_day_that_was_built_since_from_a_rejected_lookup_is_rebuilt(shop):
    shop.write("rates.csv", "rate\n100\n")
    bad = shop.run()["run_id"]
    add_day(shop, "1,20,paid")

    shop.rollback(bad)

    assert (shop.revenues(), shop.total()) == ([10, 15, 10, 10, 20], 65)


def test_a_later_day_keeps_the_lookup_of_its_time_if_that_is_not_rejected(shop):
    shop.deliver(MAY_1, "1,1000,paid")
    bad = shop.run()["run_id"]
    add_day(shop, "1,20,paid")
    shop.write("rates.csv", "rate\n2\n")
    shop.run()

    shop.rollback(bad)

    assert shop.revenues() == [10, 15, 10, 10, 20]


@pytest.mark.parametrize("force", [False, True])
@pytest.mark.parametrize("fault", ["data", "code"])
def test_a_month_keeps_the_days_that_it_has_gained_since(new_shop, force, fault):
    shop = new_shop
    shop.add_model("month", MONTH_SO_FAR, "select sum(revenue) as revenue from daily")
    shop.run()
    if fault == "data":
        shop.deliver(MAY_1, "1,1000,paid")
        bad = shop.run()["run_id"]
    else:
        shop.edit("models/month.sql", "sum(revenue)", "100 * sum(revenue)")
        bad = shop.reprocess()["run_id"]
    add_day(shop, "1,20,paid")

    shop.rollback(bad, force=force)

    assert shop.query("select revenue from month") == [(65,)]
    assert shop.run()["published"] == []


@pytest.mark.parametrize("force", [False, True])
def test_a_running_total_keeps_a_later_correction_of_another_day(new_shop, force):
    shop = new_shop
    sql = "select sum(n) as n from (select n from balance union all select amount from lines)"
    shop.add_model("balance", {"kind": "partitioned", "columns": {"n": "bigint"}}, sql)
    shop.run()
    shop.deliver(MAY_1, "1,1000,paid")
    bad = shop.run()["run_id"]
    shop.deliver(MAY_3, "1,50,paid")
    shop.run()

    shop.rollback(bad, force=force)

    assert shop.query("select n from balance order by _partition") == [(10,), (25,), (75,), (85,)]


def test_a_day_of_an_upsert_keeps_a_later_change_to_another_key(project):
    source = {"path": "feed/{date}.csv", "columns": {"id": "int", "day": "date", "amount": "int"}}
    orders = {"kind": "upsert", "from": "feed", "key": "id", "date_column": "day"}
    runs = []
    for day, rows in {MAY_1: [(1, 10), (2, 1)], MAY_2: [(1, 999)], MAY_3: [(2, 5)]}.items():
        project.configure(start=MAY_1, end=day, sources={"feed": source}, models={"orders": orders})
        project.write(f"feed/{day}.csv", "id,day,amount\n" + "".join(f"{key},{MAY_1},{n}\n" for key, n in rows))
        runs.append(project.run()["run_id"])

    project.rollback(runs[1])

    assert project.query("select id, amount from orders order by id") == [(1, 10), (2, 5)]


def test_naming_a_later_day_does_not_let_in_a_held_day_of_its_window(new_shop):
    shop = new_shop
    sql = "select day, sum(revenue) over (order by day range interval 1 day preceding) as revenue from daily"
    shop.add_model("two_days", {"kind": "partitioned", "lookback": 1, "date_column": "day"}, sql)
    shop.backfill(MAY_1, MAY_2)
    shop.deliver(MAY_3, "1,1000,paid")
    shop.run(MAY_3)
    shop.rollback()

    shop.run(MAY_4)

    assert (shop.revenues(), shop.states()[f"two_days/{MAY_4}"]) == ([10, 15, 10], "waiting")
    shop.deliver(MAY_3, "1,7,paid")
    shop.run(MAY_4)
    assert shop.revenues() == [10, 15, 7, 10]


@pytest.mark.parametrize("has_later_day", [False, True])
def test_undoing_the_rollback_of_a_new_table_brings_back_its_rows(shop, has_later_day):
    shop.add_model("gross", "partitioned", "select sum(amount) as amount from lines")
    shop.on("new").reprocess()
    added = shop.publish("new")["run_id"]
    if has_later_day:
        add_day(shop, "1,20,paid")
    shop.rollback(added)

    shop.rollback()

    assert (shop.query("select sum(amount) from gross"), shop.unsettled()) == ([(45 + 20 * has_later_day,)], {})


@pytest.mark.parametrize("options", [{"select": ("orders+",)}, {"day": MAY_1}])
def test_a_branch_that_overrides_the_hold_on_a_delivery_can_be_published(shop, options):
    shop.deliver(MAY_1, "1,1000,paid")
    shop.run()
    shop.rollback()
    shop.on("after-all").reprocess(**options)

    assert (failed(shop.publish("after-all")), shop.total()) == ({}, 1035)


def test_undoing_a_rollback_rebuilds_the_days_since_with_the_code_that_comes_back(new_shop):
    new_shop.configure(end=MAY_3)
    new_shop.run()
    new_shop.edit("models/lines.sql", "amount * rate", "amount * rate * 2")
    new_shop.reprocess()
    rollback = new_shop.rollback()["run_id"]
    new_shop.configure(end=MAY_4)
    new_shop.run()

    assert failed(new_shop.rollback(rollback)) == {}
    assert (new_shop.revenues(), new_shop.total(), new_shop.unsettled()) == ([20, 30, 20, 20], 90, {})

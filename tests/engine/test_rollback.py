import duckdb
import pytest

from partita.core.errors import PartitaError, UsageError
from tests.support.project import published
from tests.support.shop import DAYS, MAY_1, MAY_2, MAY_3, WatchedSteps, on


@pytest.fixture
def fix(shop):
    """The id of the run that published the refund fix."""
    shop.fix_refunds()
    return shop.reprocess()["run_id"]


def test_a_rollback_moves_pointers_loads_targets_and_outlasts_a_run(shop, fix):
    steps = WatchedSteps()

    outcome = shop.rollback(fix, steps=steps)

    assert (steps.built, published(outcome)) == ([], [*on(MAY_2, "daily", "lines"), "total"])
    assert "the folder's v2 was rejected" in outcome["warnings"][0]
    with duckdb.connect(shop.folder / "warehouse.duckdb", read_only=True) as warehouse:
        assert warehouse.sql("select revenue from total").fetchall() == [(45,)]
    assert shop.unsettled() == dict.fromkeys([*(f"lines/{day}" for day in DAYS), f"daily/{MAY_2}", "total"], "held")
    assert (shop.run()["published"], shop.reprocess()["published"], shop.total()) == ([], [], 45)


def test_reverting_the_code_ends_the_hold(shop, fix):
    shop.rollback()

    shop.edit("models/lines.sql", " where status <> 'refunded'", "")

    assert shop.unsettled() == {}


def test_selecting_the_table_overrides_a_hold(shop, fix):
    shop.rollback()

    shop.reprocess(select=("lines+",))

    assert shop.total() == 40


def test_a_rollback_can_be_rolled_back(shop, fix):
    fixed = shop.status()
    undone = shop.rollback()["run_id"]

    shop.rollback(undone)

    assert (shop.status(), shop.total()) == (fixed, 40)


def test_a_rollback_serves_the_old_data_of_the_old_version_and_holds_it(shop):
    shop.deliver(MAY_1, "1,12,paid")
    shop.fix_refunds()
    shop.run()

    shop.rollback()

    shop.run()
    assert shop.query(f"select amount, _version from lines where _partition = '{MAY_1}'") == [(10, "v1")]
    assert {shop.states()[name] for name in on(MAY_1, "orders", "lines", "daily")} == {"held"}

    shop.deliver(MAY_1, "1,13,paid")
    shop.edit("models/lines.sql", " where status <> 'refunded'", "")
    shop.run()
    assert shop.revenues()[0] == 13


def test_a_later_correction_of_one_of_its_days_refuses_the_rollback_unless_forced(shop, fix):
    shop.deliver(MAY_2, "1,20,paid", "2,5,refunded")
    later = shop.run()["run_id"]

    with pytest.raises(PartitaError, match=f"lines/{MAY_2} by run {later}"):
        shop.rollback(fix)
    assert shop.total() == 50

    shop.rollback(fix, force=True)
    assert (shop.revenues(), shop.total()) == ([10, 25, 10, 10], 55)
    shop.run()
    assert (shop.revenues(), shop.total()) == ([10, 25, 10, 10], 55)


def test_an_unpartitioned_table_that_has_moved_on_is_rebuilt_from_the_restored_days(shop, fix):
    shop.configure(end="2025-05-05")
    shop.deliver("2025-05-05", "1,100,paid")
    shop.run()

    shop.rollback(fix)

    assert (shop.revenues(), shop.total()) == ([10, 15, 10, 10, 100], 145)


def test_code_with_which_a_rollback_rebuilds_a_table_is_not_taken_for_the_next_edit(shop, fix):
    shop.configure(end="2025-05-05")
    shop.deliver("2025-05-05", "1,100,paid")
    shop.run()
    shop.edit("models/total.sql", "sum(revenue)", "sum(revenue) + 1")
    shop.rollback(fix)
    shop.edit("models/total.sql", "+ 1", "+ 2")

    shop.reprocess(select=("total",))

    assert shop.total() == 147


def test_the_rollback_of_a_bad_unpartitioned_table_outlasts_the_next_run(shop):
    shop.edit("models/total.sql", "sum(revenue)", "-sum(revenue)")
    shop.run()

    shop.rollback()

    shop.run()
    assert (shop.total(), shop.unsettled()) == (45, {"total": "held"})


def test_the_rollback_of_a_first_build_withdraws_it_and_outlasts_the_next_run(shop):
    shop.rollback()

    outcome = shop.run()

    assert (outcome["published"], outcome["failed"], shop.revenues()) == ([], [], [])
    assert set(shop.states().values()) == {"held"}


def test_a_run_is_rolled_back_once(shop, fix):
    shop.rollback(fix)

    with pytest.raises(PartitaError, match="left to undo"):
        shop.rollback(fix)


def test_an_unknown_run_is_wrong_usage(shop):
    with pytest.raises(UsageError, match="no run 'nope'"):
        shop.rollback("nope")


def test_a_query_as_of_a_run_sees_what_that_run_left(shop, fix):
    idle = shop.run()["run_id"]
    shop.deliver(MAY_3, "1,30,paid")
    shop.run()
    first = shop.status()[f"orders/{MAY_1}"]["run_id"]

    assert [sum(shop.revenues(run)) for run in (first, fix[:8], idle, None)] == [45, 40, 40, 60]


def test_a_table_has_no_rows_as_of_a_run_that_lacked_it(shop):
    (shop.folder / "models/total.sql").rename(shop.folder / "total.txt")
    shop.deliver(MAY_3, "1,30,paid")
    without = shop.run()["run_id"]
    (shop.folder / "total.txt").rename(shop.folder / "models/total.sql")
    runs = shop.status()[f"orders/{MAY_1}"]["run_id"], without, shop.run()["run_id"]

    assert [shop.query("select revenue from total", run) for run in runs] == [[(45,)], [], [(65,)]]


def test_a_hold_ends_once_there_is_nothing_left_to_build(new_shop):
    new_shop.declare_orders(missing="skip")
    new_shop.run()
    new_shop.rollback()

    new_shop.remove(MAY_2)

    assert {new_shop.states()[name] for name in on(MAY_2, "orders", "lines", "daily")} == {"skipped"}


def test_a_rollback_that_would_leave_days_whose_types_do_not_unite_is_refused(project):
    source = {"path": "{date}.csv", "columns": {"amount": "double"}}
    project.configure(start=MAY_1, end=MAY_1, sources={"orders": source})
    for day in (MAY_1, MAY_2):
        project.write(f"{day}.csv", "amount\n1\n")
    project.run()
    project.edit("pipeline.yaml", "double", "decimal(9,2)")
    retyping = project.reprocess()["run_id"]
    project.configure(end=MAY_2)
    later = project.run()["run_id"]

    with pytest.raises(PartitaError, match=f"run {later} has since built {MAY_2} with other types"):
        project.rollback(retyping)

    project.rollback(later)
    assert published(project.rollback(retyping)) == [f"orders/{MAY_1}"]


def test_a_run_does_not_advise_restating_days_that_are_held(shop, fix):
    shop.rollback(fix)

    warnings = " ".join(shop.run()["warnings"])

    assert "held by a rollback" in warnings
    assert "restates" not in warnings


def deliver_on(project, day, first=1):
    """A row for each of three days, and one of 100 on `day`."""
    rows = f"1,2026-01-01,{first}\n2,2026-01-02,1\n3,2026-01-03,1\n9,2026-01-0{day},100\n"
    project.write("sales.csv", f"id,day,amount\n{rows}")
    return project.run()["run_id"]


@pytest.fixture
def moving(project):
    source = {"path": "sales.csv", "date_column": "day", "columns": {"id": "int", "day": "date", "amount": "int"}}
    project.configure(start="2026-01-01", end="2026-01-03", sources={"sales": source}, models={"copy": "partitioned"})
    project.write("models/copy.sql", "select id, amount from sales")
    deliver_on(project, 1)
    return project


@pytest.mark.parametrize("undone", ["move", "correction", "code"])
def test_a_forced_rollback_does_not_discard_one_side_of_a_later_move(moving, undone):
    if undone == "code":
        moving.edit("models/copy.sql", "amount from", "amount, 1 as added from")
        run_id = moving.reprocess(day="2026-01-01")["run_id"]
    else:
        run_id = deliver_on(moving, 2) if undone == "move" else deliver_on(moving, 1, first=5)
    later = deliver_on(moving, 3)

    with pytest.raises(PartitaError, match="would count twice or not at all"):
        moving.rollback(run_id, force=True)

    moving.rollback(later)
    moving.rollback(run_id)
    assert moving.query("select sum(amount) from copy") == [(103,)]


def test_a_forced_rollback_discards_a_later_move_between_the_days_that_it_restores(moving):
    run_id = deliver_on(moving, 2, first=5)
    deliver_on(moving, 1, first=7)

    moving.rollback(run_id, force=True)

    assert moving.query("select sum(amount) from copy") == [(103,)]


def test_a_table_that_a_rollback_rebuilds_takes_the_published_code_and_not_an_edit(shop):
    shop.deliver(MAY_1, "1,1000,paid")
    bad = shop.run()["run_id"]
    shop.deliver(MAY_3, "9,20,paid")
    shop.run()
    shop.edit("models/total.sql", "sum(revenue)", "100 * sum(revenue)")

    shop.rollback(bad)

    assert shop.total() == 45 + 10


def test_a_rollback_does_not_publish_a_model_that_only_the_folder_has(shop):
    shop.deliver(MAY_1, "1,1000,paid")
    shop.run()
    shop.write("models/draft.sql", "select count(*) as orders from orders")

    shop.rollback()

    assert shop.states()["draft"] == "missing"


def test_a_rollback_does_not_publish_an_edit_to_an_unpartitioned_source(project):
    rates = {"path": "rates.csv", "columns": {"rate": "int"}}
    project.configure(start=MAY_1, targets=[], sources={"rates": rates})
    runs = []
    for rate in (1, 2, 3):
        project.write("rates.csv", f"rate,fee\n{rate},0\n")
        runs.append(project.run()["run_id"])
    project.configure(sources={"rates": rates | {"columns": {"rate": "int", "fee": "int"}}})

    project.rollback(runs[1])

    assert project.query("select * exclude (_version, _run_id) from rates") == [(3,)]

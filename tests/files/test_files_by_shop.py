"""A day that is delivered as one file for each shop, with several lines to a receipt."""

import random
from datetime import UTC, datetime

import pytest

from tests.support.project import failed

COLUMNS = {"receipt_no": "int", "line": "int", "sold_at": "timestamp", "amount": "int"}
SHOPS = (1, 2, 3, 4)


def lines(shop, day, restarts=False):
    amounts = random.Random(shop * 100 + day)
    first = shop * 1000 + (0 if restarts else day * 12)
    return [
        f"{first + hour},{line},2025-05-{day:02} {8 + hour:02}:{shop:02}:00,{amounts.randint(1, 999)}"
        for hour in range(12)
        for line in (1, 2)
    ]


def deliver(project, shop, day, rows=None, name="sales/shop{shop}_2025-05-{day:02}.csv"):
    return project.write(name.format(shop=shop, day=day), "\n".join([",".join(COLUMNS), *(rows or lines(shop, day))]))


def configure(project, last, path="sales/*_{date}.csv", **settings):
    project.configure(start="2025-05-01", sources={"sales": {"path": path, "columns": COLUMNS, **settings}})
    project.now = datetime(2025, 5, last + 1, 8, tzinfo=UTC)


def deliver_days(project, last, shops=SHOPS, **options):
    for day in range(1, last + 1):
        for shop in shops:
            deliver(project, shop, day, **options)


def count(project):
    return project.query("select count(*) from sales")[0][0]


@pytest.mark.parametrize("shops", [SHOPS, (2,)], ids=["four shops", "one shop"])
@pytest.mark.parametrize(
    "rows",
    [
        pytest.param(lines(2, 3) + lines(2, 4), id="two days"),
        pytest.param([row for day in (1, 2, 3, 4) for row in lines(2, day)], id="month to date"),
        pytest.param(lines(2, 3)[-6:] + lines(2, 4), id="last evening"),
        pytest.param(lines(2, 3), id="yesterday"),
        pytest.param(lines(2, 3)[::-1], id="yesterday in another order"),
        pytest.param(lines(2, 2), id="an older day"),
    ],
)
def test_a_shop_that_sends_earlier_receipts_again_fails_the_day(project, shops, rows):
    configure(project, 4)
    deliver_days(project, 4, shops)
    deliver(project, 2, 4, rows)

    errors = failed(project.run())

    assert list(errors) == ["sales/2025-05-04"]
    assert "delivery_has_no_copies" in errors["sales/2025-05-04"]
    assert len(shops) == 1 or "shop2_2025-05-04.csv" in errors["sales/2025-05-04"]
    assert count(project) == 3 * 24 * len(shops)
    deliver(project, 2, 4)
    assert not failed(project.run())
    assert count(project) == 4 * 24 * len(shops)


@pytest.mark.parametrize("shops", [SHOPS, (2,)], ids=["four shops", "one shop"])
def test_a_stuck_export_is_found_where_receipt_numbers_start_again_each_day(project, shops):
    configure(project, 3)
    for shop in shops:
        for day in (1, 2, 3):
            deliver(project, shop, day, lines(shop, 2 if (shop, day) == (2, 3) else day, restarts=True))

    assert list(failed(project.run())) == ["sales/2025-05-03"]


def test_a_stuck_export_is_found_by_an_id_of_any_name_that_its_lines_share(project):
    configure(project, 3, columns={name.replace("receipt_no", "basket_id"): kind for name, kind in COLUMNS.items()})
    deliver_days(project, 3)
    deliver(project, 2, 3, lines(2, 2))
    for file in (project.folder / "sales").iterdir():
        project.edit(file, "receipt_no", "basket_id")

    assert list(failed(project.run())) == ["sales/2025-05-03"]


def test_one_shop_of_many_that_runs_over_is_found(project):
    configure(project, 2)
    deliver_days(project, 2, range(1, 45))
    deliver(project, 2, 2, lines(2, 1) + lines(2, 2))

    assert "shop2_2025-05-02.csv" in failed(project.run())["sales/2025-05-02"]


def test_most_shops_may_be_those_that_run_over(project):
    configure(project, 2)
    deliver_days(project, 2)
    for shop in SHOPS[1:]:
        deliver(project, shop, 2, lines(shop, 1) + lines(shop, 2))

    assert list(failed(project.run())) == ["sales/2025-05-02"]


def test_a_shop_that_catches_up_after_an_outage_must_not_start_too_early(project):
    configure(project, 4)
    deliver_days(project, 4)
    for day in (2, 3):
        deliver(project, 2, day).unlink()
    missed = lines(2, 2) + lines(2, 3) + lines(2, 4)
    deliver(project, 2, 4, lines(2, 1)[-6:] + missed)

    assert list(failed(project.run())) == ["sales/2025-05-04"]
    deliver(project, 2, 4, missed)
    assert not failed(project.run())
    assert count(project) == 4 * 24 * 4


@pytest.mark.parametrize("cleared", [None, 1])
def test_lists_that_most_shops_carry_over_pass_though_one_only_grows(project, cleared):
    configure(project, 2)
    for shop in SHOPS:
        deliver(project, shop, 1)
        deliver(project, shop, 2, lines(shop, 1)[:: 1 if shop == 2 else 3] * (shop != cleared) + lines(shop, 2))

    assert not failed(project.run())


def test_late_receipts_of_one_shop_pass(project):
    configure(project, 2)
    deliver_days(project, 2)
    deliver(project, 2, 1, lines(2, 1)[:-6])
    deliver(project, 2, 2, lines(2, 1)[-6:] + lines(2, 2))

    assert not failed(project.run())
    assert count(project) == 2 * 24 * 4


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("sales/shop{shop}_2025-05-{day:02}.csv", {}),
        ("sales/2025/05/{day:02}/0{shop}.csv", {"path": "sales/{date:%Y}/{date:%m}/{date:%d}/*.csv"}),
        ("sales/{shop}/{day:02}052025.csv", {"path": "sales/**/{date:%d%m%Y}.csv"}),
        ("sales/{shop}_202505{day:02}.csv", {"path": "sales/*.csv", "date_column": "sold_at"}),
    ],
)
def test_a_run_warns_of_a_day_that_it_builds_without_a_usual_file(project, name, settings):
    configure(project, 4, **settings)
    deliver_days(project, 4, name=name)
    deliver(project, 3, 4, name=name).unlink()

    [warning] = project.run()["warnings"]

    assert "2025-05-04" in warning
    assert name.format(shop=3, day=1) in warning
    deliver(project, 3, 4, name=name)
    assert not project.run()["warnings"]
    assert count(project) == 4 * 24 * 4


def test_a_close_warns_of_a_day_without_a_usual_file(project):
    configure(project, 4)
    deliver_days(project, 4)
    deliver(project, 3, 4).unlink()
    project.run()

    assert not project.close("2025-05-03")["warnings"]
    [warning] = project.close("2025-05-04")["warnings"]
    assert "shop3_2025-05-01.csv" in warning


def test_a_shop_that_is_shut_on_the_same_day_each_week_is_not_missed_again(project):
    configure(project, 10)
    deliver_days(project, 11)
    for sunday in (4, 11):
        deliver(project, 3, sunday).unlink()
    project.run()
    configure(project, 11)

    assert not project.run()["warnings"]


def test_numbered_parts_of_an_export_are_not_missed(project):
    name = "sales/part-0000{shop}_2025-05-{day:02}.csv"
    configure(project, 4)
    deliver_days(project, 4, name=name)
    deliver(project, 4, 4, name=name).unlink()

    assert not project.run()["warnings"]


@pytest.mark.parametrize("place", [{"path": "sales/*.csv", "date_column": "sold_at"}, {}], ids=["dated rows", "names"])
def test_a_later_file_that_corrects_a_row_of_a_keyed_source_is_not_counted_beside_it(project, place):
    configure(project, 1, key=["receipt_no", "line"], **place)
    deliver_days(project, 1)
    assert failed(project.run()) == {}
    deliver(project, 1, 1, ["1012,2,2025-05-01 08:01:00,5000"], name="sales/fix_2025-05-01.csv")

    assert "several rows have receipt_no=1012, line=2" in failed(project.run())["sales/2025-05-01"]
    assert count(project) == 96

    newest = {"kind": "upsert", "from": "sales", "key": ["receipt_no", "line"], "order_by": "amount"}
    project.configure(models={"newest": newest})
    assert failed(project.run()) == {}
    assert project.query("select count(*), max(amount) from newest") == [(96, 5000)]

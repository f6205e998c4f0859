"""Which new deliveries correct one that was rolled back, going by their rows."""

import pytest

from tests.support.project import failed
from tests.support.shop import MAY_1, MAY_2


class Feed:
    """One day of one source."""

    def __init__(self, project, **columns):
        self.project = project
        self.declare(**columns)

    def declare(self, **columns):
        self.header = ",".join(columns)
        source = {"path": "{date}.csv", "columns": columns, "allow_empty": True, "missing": "skip"}
        self.project.configure(start=MAY_1, end=MAY_1, sources={"sales": source}, targets=[])

    def send(self, rows):
        self.project.write(f"{MAY_1}.csv", "\n".join([self.header, *rows.split(), ""]))
        if failed(outcome := self.project.run()):
            self.project.accept("sales", MAY_1)
            outcome = self.project.run()
        return outcome["run_id"]

    def total(self):
        return self.project.query("select sum(n) from sales")[0][0]


@pytest.mark.parametrize(
    ("key", "good", "bad", "later", "total"),
    [
        pytest.param("id", "1,1 2,2 3,3", "1,1 3,3", ["1,1 2,20 3,3"], 24, id="the lost row is back, amended"),
        pytest.param("id", "1,1 2,2 3,3", "1,1 3,3", ["1,1 3,3 4,40"], 6, id="it is still lost"),
        pytest.param("shop", "1,1 2,2 3,3", "1,1", ["1,1 2,20 3,30"], 51, id="with no id, it is as long as it was"),
        pytest.param("shop", "1,1 2,2 3,3", "1,1", ["1,1 4,40"], 6, id="with no id, it is still short"),
        pytest.param("id", "1,1", "", ["2,20"], 20, id="after an empty one"),
        pytest.param("id", None, "1,1", ["1,1 2,2", "1,1 2,20"], 21, id="a correction is amended"),
        pytest.param("id", None, "1,1", ["1,1 2,2", '1,"1"'], 3, id="the short one is back"),
        pytest.param("shop", None, "", ["1,1 2,2", "1,10"], 10, id="an empty first one is no pattern"),
        pytest.param("id", "1,1", "1,1000", ["1,1 2,2", "1,1000 2,2"], 3, id="the bad row is back beside a late one"),
    ],
)
def test_a_later_delivery_is_held_only_if_it_has_the_rejected_fault(project, key, good, bad, later, total):
    feed = Feed(project, **{key: "int", "n": "int"})
    if good:
        feed.send(good)
    project.rollback(feed.send(bad))

    for rows in later:
        feed.send(rows)

    assert feed.total() == total


@pytest.mark.parametrize(
    ("usual", "rejected", "later", "is_held"),
    [
        pytest.param(2, 2, 3, True, id="a late row joins a day of the usual length"),
        pytest.param(40, 38, 39, True, id="it joins a day that is a little short"),
        pytest.param(40, 20, 40, False, id="a short day is completed"),
        pytest.param(2, 20, 40, False, id="a busy day is completed"),
    ],
)
def test_more_rows_correct_a_first_delivery_only_if_it_was_short(new_shop, usual, rejected, later, is_held):
    def deliver(day, count):
        new_shop.deliver(day, *(f"{day[-1]}{n:03},1,paid" for n in range(count)))
        new_shop.configure(end=day)
        new_shop.run()

    deliver(MAY_1, usual)
    deliver(MAY_2, rejected)
    new_shop.rollback()

    deliver(MAY_2, later)

    assert new_shop.query("select count(*) from orders") == [(usual if is_held else usual + later,)]
    new_shop.run(MAY_2)
    assert new_shop.query("select count(*) from orders") == [(usual + later,)]


def test_rows_that_were_let_in_hold_no_later_delivery(project):
    feed = Feed(project, id="int", n="int")
    feed.send("1,1")
    project.rollback(feed.send("1,2"))
    feed.send("1,2 2,10")
    project.run(MAY_1)

    feed.send("1,2 3,100")

    assert feed.total() == 102


@pytest.mark.parametrize("column", ["exported_at", "asof"])
def test_a_new_time_of_export_is_no_correction(project, column):
    feed = Feed(project, id="int", n="int", **{column: "timestamp" if column == "asof" else "text"})

    def export(amount, hour):
        return feed.send(f"1,{amount},{MAY_2}T0{hour}:00:00 2,5,{MAY_2}T0{hour}:00:00")

    export(1, hour=1)
    project.rollback(export(1000, hour=2))
    export(1000, hour=3)
    assert feed.total() == 6
    export(2, hour=4)
    assert feed.total() == 7


def test_a_time_that_was_the_only_fault_is_corrected(project):
    feed = Feed(project, n="int", sold="timestamp")
    feed.send(f"1,{MAY_1}T01:00:00")
    project.rollback(feed.send(f"1,{MAY_1}T02:00:00"))

    feed.send(f"1,{MAY_1}T03:00:00")

    assert project.query("select hour(sold) from sales") == [(3,)]


def test_a_new_column_is_no_correction(project):
    feed = Feed(project, id="int", n="int")
    feed.send("1,1")
    project.rollback(feed.send("1,1000"))
    feed.declare(id="int", n="int", city="text")

    feed.send("1,1000,Leeds")
    assert feed.total() == 1
    feed.send("1,2,Leeds")
    assert feed.total() == 2

"""Whether a date starts with its day or its month: what settles it, and what does not."""

from datetime import date, datetime

import pytest

from partita.core.errors import PartitaError
from partita.sources.formats import batches
from tests.files.feed import MAY_1, MAY_2, MAY_3, Refused, column
from tests.support.project import failed

JUNE_5, JUNE_14 = date(2025, 6, 5), date(2025, 6, 14)


@pytest.mark.parametrize(
    "texts", [("05/06/2025", "14/06/2025"), ("5.6.2025", "14.06.2025"), ("06/05/2025", "06/14/2025")]
)
def test_a_columns_values_settle_the_order_of_day_and_month(feed, texts):
    assert column(feed, "date", *texts) == [JUNE_5, JUNE_14]
    assert column(feed, "timestamp", *(f"{text} 5:30 PM" for text in texts))[0] == datetime(2025, 6, 5, 17, 30)


@pytest.mark.parametrize(
    "texts",
    [
        ["05/06/2025"],
        ["05/06/2025", "14/06/2025", "06/14/2025"],
        ["05/06/2025", "14.06.2025"],
        ["05/06/2025", "31/06/2025"],
        ["14/06/25"],
    ],
    ids=["alone", "both orders", "another mark", "a day that does not exist", "no century"],
)
def test_an_order_that_nothing_settles_is_refused(feed, texts):
    with pytest.raises(Refused, match=r"(?s)a.csv:2: .*day or month.*date_format"):
        column(feed, "date", *texts)


@pytest.mark.parametrize("settings", [{}, {"date_column": "day"}])
def test_a_files_own_date_settles_the_order(feed, settings):
    feed.declare("{date}*.csv", {"id": "int", "day": "date"}, **settings)
    feed.write("2025-05-01.csv", "id,day\n1,01/05/2025\n")
    feed.write("2025-05-01b.csv", "id,day\n2,01/05/2025\n")
    feed.write("2025-05-02.csv", "id,day\n3,05/02/2025\n")
    feed.write("2025-05-03.csv", "id,day\n4,07/05/2025\n")

    days = feed.load()

    assert (days[MAY_1], days[MAY_2]) == ([(1, MAY_1), (2, MAY_1)], [(3, MAY_2)])
    assert not feed.produced[MAY_1].source.copies
    assert "date_format" in days[MAY_3]


def test_a_due_date_that_is_the_files_date_swapped_is_not_taken_for_it(feed):
    feed.declare("{date}.csv", {"ordered": "date", "due": "date"})
    feed.write("2025-05-03.csv", "ordered,due\n05/03/2025,03/05/2025\n")

    assert "date_format" in feed.load()[MAY_3]


def test_the_files_date_settles_only_a_column_that_should_lie_on_it(feed):
    feed.write("2025-01-02.csv", "due_date,OrderDate,shipped\n02/01/2025,01/02/2025,01/02/2025\n")
    day = date(2025, 1, 2)

    def read(*names, **settings):
        feed.declare("{date}.csv", dict.fromkeys(names, "date"), **settings)
        return feed.load(day, day)[day]

    assert "date_format" in read("due_date")
    assert read("OrderDate") == read("shipped", date_column="shipped") == [(day,)]
    assert read("OrderDate", "shipped") == [(day, day)]


@pytest.mark.parametrize("name", ["order_date", "signup_date", "DeliveryDate", "sold_on", "Bestelldatum", "login"])
def test_the_files_date_settles_a_column_of_any_ordinary_name(feed, name):
    feed.declare("{date}.csv", {name: "date"})
    feed.write("2025-05-03.csv", f"{name}\n03/05/2025\n03/05/2025\n02/05/2025\n")

    assert feed.load()[MAY_3] == [(MAY_3,), (MAY_3,), (MAY_2,)]


@pytest.mark.parametrize("other", ["03/04/2025", "03/06/2025", "03/03/2025", "05/03/2025"])
def test_dates_that_are_mostly_the_files_date_swapped_are_not_taken_for_it(feed, other):
    feed.declare("{date}.csv", {"order_date": "date"})
    feed.write("2025-05-03.csv", f"order_date\n03/05/2025\n03/05/2025\n{other}\n")

    assert "date_format" in feed.load()[MAY_3]


def test_a_files_date_does_not_settle_an_order_that_another_day_disproves(project):
    orders = {"path": "{date}.csv", "columns": {"order_date": "date"}}
    project.configure(start="2025-02-01", end="2025-02-03", targets=[], sources={"orders": orders})
    for day, text in enumerate(["01/02/2025", "01/14/2025", "02/03/2025"], 1):
        project.write(f"2025-02-0{day}.csv", f"order_date\n{text}\n")

    [(name, error)] = failed(project.run()).items()

    assert name == "orders/2025-02-01" and "date_format" in error
    assert project.query("select order_date from orders order by 1") == [(date(2025, 1, 14),), (date(2025, 2, 3),)]


def test_a_value_is_settled_by_its_whole_file_and_by_no_other(feed, monkeypatch):
    monkeypatch.setattr(batches, "BATCH_CHARACTERS", 100)
    feed.declare("*.csv", {"day": "date", "amount": "double"}, date_column="day")
    feed.write("a.csv", "day;amount\n" + "01/05/2025;1.250\n" * 300 + "14/05/2025;1.250,5\n")

    assert feed.load(MAY_1, MAY_1) == {MAY_1: [(MAY_1, 1250)] * 300}

    feed.write("b.csv", "day;amount\n02/05/2025;1\n")
    with pytest.raises(PartitaError, match=r"(?s)b.csv:2: .*date_format"):
        feed.load()

"""A total whose label could be any name, and rows that add up by chance."""

import pytest

from partita.sources.formats import batches
from tests.files.feed import Refused
from tests.files.test_ordinary_input import workbook

SALES = {"name": "text", "amount": "decimal(12,2)"}


def lines(text):
    return text.replace(" ", "\n") + "\n"


@pytest.mark.parametrize(
    ("text", "line"),
    [
        ("name,amount Leeds,100 York,20 Bath,3 Company,123", 5),
        ("name,amount England,123 Leeds,100 York,20 Bath,3", 2),
        ("name,amount a,10 b,20 c,30 d,40 Acme,100", 6),
        ("name;amount a;1.250,50 b;19,99 Konzern;1.270,49", 4),
        ("name,amount a,812.40 b,-95.15 c,30.07 Net,747.32", 5),
        ("name,amount a,10.33 b,20.33 c,70.33 Rounded,101.00", 5),
        ("name,till,amount a,x,10 b,y,20 Both,,30", 4),
        ("day,name,amount 2025-05-01,a,104 2025-05-01,b,27 2025-05-01,c,9 2025-05-01,Italia,140", 5),
        ("shop,name,amount Leeds,tea,104 York,tea,27 Bath,tea,9 Chain,tea,140", 5),
        ("name,amount Q1,104 Q2,27 Q3,9 Q4,50 FY25,190", 6),
    ],
)
def test_a_first_or_last_row_that_sums_the_others_is_a_total(feed, text, line):
    with pytest.raises(Refused, match=f"(?s)a.csv:{line}: this looks like a totals row.*allow_totals"):
        feed.rows("a.csv", lines(text), SALES)
    assert len(feed.rows("a.csv", lines(text), SALES, allow_totals=True)) == text.count(" ")


def test_small_figures_prove_a_total_together_though_another_is_a_mean(feed):
    rows = [["name", "units", "amount", "price"], ["a", 3, 40, 13.3], ["b", 5, 70, 14], ["c", 1, 20, 20]]
    content = workbook(*rows, ["Us", 9, 130, 14.4])

    with pytest.raises(Refused, match="5: this looks like a totals row"):
        feed.rows("a.xlsx", content, SALES | {"units": "int", "price": "double"})


@pytest.mark.parametrize("is_first", [True, False])
def test_a_total_is_found_in_a_file_of_many_batches(feed, monkeypatch, is_first):
    monkeypatch.setattr(batches, "BATCH_CHARACTERS", 1000)
    rows, total = [f"shop{n},{n}" for n in range(900)], f"Chain,{sum(range(900))}"
    content = "\n".join(["name,amount", *([total, *rows] if is_first else [*rows, total])])

    assert len(feed.rows("a.csv", content, SALES, bad_rows=1)) == 900


@pytest.mark.parametrize(
    "text",
    [
        "name,amount a,1 b,2 c,3",
        "name,amount a,100 b,200 c,300",
        "name,amount a,19.99 b,19.99 c,39.98",
        "name,amount a,0 b,1234.56 c,0 d,1234.56",
        "name,amount a,1 b,1 c,1 d,1 e,1 f,5",
        "name,amount a,812.40 b,95.15 c,30.07 bank,-937.62",
        "name,amount tea,12.99 jam,5.49 egg,3.10 tea,21.58",
        "id,name,amount A8,charge,12.99 A9,charge,5.49 A10,charge,3.10 A11,payment,21.58",
    ],
)
def test_rows_that_may_add_up_by_chance_or_are_records_of_their_own_are_data(feed, text):
    assert len(feed.rows("a.csv", lines(text), SALES)) == text.count(" ")

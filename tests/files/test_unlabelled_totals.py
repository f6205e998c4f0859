"""A total whose label could be any name, and rows that add up by chance."""

import pytest

from partita.sources.formats import batches
from tests.files.contents import workbook
from tests.files.feed import Refused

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
        "name,ref,amount Invoice,INV-1001,1234.56 Invoice,INV-1002,789.01 Receipt,RC-771,2023.57",
    ],
)
def test_rows_that_may_add_up_by_chance_or_are_records_of_their_own_are_data(feed, text):
    assert len(feed.rows("a.csv", lines(text), SALES)) == text.count(" ")


@pytest.mark.parametrize(
    ("text", "totals"),
    [
        ("name,amount a,104.10 b,27.35 ,131.45 c,9.99 d,50.20 ,60.19", 2),
        ("name,amount a,104.10 b,27.35 ,131.45 c,9.99 d,50.20 ,60.19 ,191.64", 3),
        ("shop,name,amount N,,131.45 N,a,104.10 N,b,27.35 S,,60.19 S,c,9.99 S,d,50.20", 2),
        ("shop,name,amount N,a,104 N,b,27 N,NULL,131 S,c,9 S,d,50 S,NULL,59 NULL,NULL,190", 3),
        ("name,till,amount N,a,104.10 N,b,27.35 N,Total,131.45 S,c,9.99 S,d,50.20 S,Total,60.19", 2),
        ("name,amount a,104.10 b,27.35 c,9.99 ,141.44 Count,4", 2),
        ("name,amount a,104 b,27 ,131 c,9 d,50 ,59 ,190 e,7 f,8 ,15 g,1 ,1 ,16 ,206", 7),
        ("name,amount a,104.10 b,27.35 c,9.99 TRAILER,3", 1),
    ],
)
def test_subtotals_with_a_gap_for_a_label_are_no_rows(feed, text, totals):
    assert len(feed.rows("a.csv", lines(text), SALES, bad_rows=totals)) == text.count(" ") - totals


def test_subtotals_are_found_across_batches(feed, monkeypatch):
    monkeypatch.setattr(batches, "BATCH_CHARACTERS", 1000)
    group = [*(f"shop{n},{n}" for n in range(700)), f",{sum(range(700))}"]

    assert len(feed.rows("a.csv", "\n".join(["name,amount", *group, *group]), SALES, bad_rows=2)) == 1400


@pytest.mark.parametrize(
    "text",
    [
        "name,amount a,10 b,20 ,30 c,5",
        "name,amount a,812.45 ,812.45 b,95.15 ,95.15 c,0 d,30.07 ,30.07",
        "name,amount a,12.99 b,5.49 ,18.48 c,3.10 d,1 ,7.25 e,2 f,4 ,80.10 g,1",
        "name,amount a,812.40 b,95.15 ,-907.55 c,30.07 d,1.10 ,-31.17",
        "name,sku,amount charge,a,104.10 charge,b,27.35 payment,,131.45 charge,a,9.99 charge,c,5.20 payment,,15.19",
        "id,name,amount 1,a,104.10 2,b,27.35 3,,131.45 4,a,9.99 5,c,5.20 6,,15.19",
        "name,amount Bike,3 Van,40 Trailer,1200",
    ],
)
def test_rows_with_a_gap_that_add_up_by_chance_are_data(feed, text):
    assert len(feed.rows("a.csv", lines(text), SALES)) == text.count(" ")


def test_dashes_under_the_header_of_a_table_of_text_are_no_row(feed):
    with pytest.raises(Refused, match="2: this line only underlines the header"):
        feed.rows("a.csv", lines("name,city ----,---- a,x"), {"name": "text", "city": "text"})


@pytest.mark.parametrize(
    "text",
    [
        "name,dc,amount Rent,D,812.40 Power,D,95.15 Water,D,30.07 Bank,C,937.62",
        "name,side,amount Bank,Cr,937.62 Rent,Dr,812.40 Power,Dr,95.15 Water,Dr,30.07",
        "name,debit,credit,amount Rent,812.40,,812.40 Power,95.15,,95.15 Bank,0.00,907.55,907.55",
        "journal,account,name,amount J1,6100,Rent,812.40 J1,6200,Power,95.15 J1,1200,Bank,907.55",
    ],
)
def test_the_line_that_balances_a_journal_is_data(feed, text):
    assert len(feed.rows("a.csv", lines(text), SALES)) == text.count(" ")


@pytest.mark.parametrize(
    "text",
    [
        "name,dc,amount Rent,D,812.40 Power,D,95.15 Costs,D,907.55",
        "journal,account,name,amount J1,6100,Rent,812.40 J1,6200,Power,95.15 J1,,Costs,907.55",
    ],
)
def test_a_journal_may_have_a_total_too(feed, text):
    with pytest.raises(Refused, match="totals row"):
        feed.rows("a.csv", lines(text), SALES)


def test_the_count_that_psql_writes_under_one_column_is_no_row(feed):
    assert feed.rows("a.csv", "name\na\nb\n(2 rows)\n", {"name": "text"}) == [("a",), ("b",)]

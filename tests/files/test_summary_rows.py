"""Totals that are rounded or stand among other statistics, and goods that are named like them."""

import pytest

from tests.files.feed import Refused

SALES = {"name": "text", "amount": "decimal(12,2)"}


def table(text):
    return ("" if "name" in text else "name,amount\n") + text.replace("/", "\n") + "\n"


@pytest.mark.parametrize(
    ("text", "totals"),
    [
        ("a,1041/b,273/c,95/Total,1410", 1),
        ("a,33.3/b,33.3/c,33.3/Total,100", 1),
        ("a,10.4/b,27.3/c,9.2/All regions,47.0", 1),
        ("a,1041/b,273/North Total,1315/c,950/d,71/South Total,1020", 2),
        ("name,till,amount/a,x,104.10/b,y,27.35/Total,,500", 1),
        ("a,104.10/Total UK,104.10", 1),
        ("a,104.10/,104.10", 1),
        ("a,104.10/b,27.35/Total,131.45/Average,65.73", 2),
        ("a,104.10/b,27.35/Average,65.73/Min,27.35/Max,104.10", 3),
        ("a,104.10/b,27.35/Max,104.10/Count,2", 2),
        ("a,104/b,27/Total records,2", 1),
        ("a,104/b,27/Trailer,2", 1),
        ("a,104/b,27/TRAILER,3", 1),
        ("a,104/b,27/Trailer,0003", 1),
        ("a,104/b,27/TRAILER,500", 1),
        ("name,till,amount/a,x,104.10/b,y,27.35/Record count,,500", 1),
        ("a,104.10/b,27.35/Trailer,4", 1),
        ("a,104/b,27/Total,41/TRAILER,3", 1),
        ("a,3/b,7/Max,2/Average,4", 1),
        ("a,104.10/b,27.35/c,9.99/All Purpose,141.44", 1),
        ("a,10/b,20/All staff,30", 1),
        ("a,10/b,20/Overall,30", 1),
    ],
)
def test_rows_that_sum_up_the_table_are_no_rows(feed, text, totals):
    with pytest.raises(Refused, match="totals row"):
        feed.rows("a.csv", table(text), SALES, bad_rows=totals - 1)
    assert len(feed.rows("a.csv", table(text), SALES, bad_rows=9)) == table(text).count("\n") - 1 - totals


@pytest.mark.parametrize(
    "text",
    [
        "a,10/b,20/All Purpose Flour,30",
        "All Bran,3/Oats,1/Rice,2",
        "a,10/b,20/Dim Sum,30",
        "Van,10/Car,20/Trailer,3",
        "VAN,10/CAR,20/TRAILER,500",
        "Files,10/Errors,20/Record count,500",
        "Books,12/CDs,7/Records,4",
        "id,name,amount/1,Van,900/2,Car,850/3,Bus,70/4,Trailer,3",
        "id,name,amount/1,Shell,50.10/2,BP,70.20/3,Total Wine,",
        "a,10/b,20/Total,31",
        "Soap,1/Colgate Total,1",
        "Ann,3/Min,1/Max,9",
        "count,4/mean,2/min,1/max,3",
    ],
)
def test_goods_and_people_that_are_named_like_totals_are_data(feed, text):
    columns = SALES | {"id": {"type": "int", "optional": True}}

    assert len(feed.rows("a.csv", table(text), columns)) == table(text).count("\n") - 1


def test_a_count_in_one_cell_is_a_footnote(feed):
    assert len(feed.rows("a.csv", table("a,104/b,27/Total rows: 2,"), SALES)) == 2

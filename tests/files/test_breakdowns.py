"""Totals by kind, such as one for each currency, whose rows lie all over the table."""

import pytest

from tests.files.feed import Refused

COLUMNS = {"text": "text", "amount": "decimal(12,2)"}
BANK = "1,Rent,EUR,-1200.50/2,Sale,USD,3400.10/3,Fee,USD,-7.25/4,Sale,EUR,11.00"
ROUND = "1,Rent,EUR,1200/2,Sale,USD,3400/3,Fee,USD,100/4,Sale,EUR,300"


def table(text):
    return "id,text,currency,amount\n" + text.replace("/", "\n") + "\n"


@pytest.mark.parametrize(
    "text",
    [
        f"{BANK}/,Total debits,,-1207.75/,Total credits,,3411.10",
        f"{BANK}/,Total debits,,1207.75/,Total credits,,3411.10",
        f"{BANK}/,Total EUR,,-1189.50/,Total USD,,3392.85",
        f"{BANK}/Total,all,EUR,-1189.50/Total,all,USD,3392.85",
        f"{BANK}/,,EUR,-1189.50/,,USD,3392.85",
        f"{BANK}/,Total sales,,3411.10",
        f"{BANK.replace('Rent', 'Total Energies')}/,Total EUR,,-1189.50/,Total USD,,3392.85",
        f",Total EUR,,-1189.50/,Total USD,,3392.85/{BANK}",
        f"{ROUND}/,Total EUR,,1500/,Total USD,,3500",
        "1,a,EUR,104.10/2,b,USD,27.35/3,c,EUR,9.99/4,d,GBP,5/,Total EUR,,114.09/,Total USD,,27.35/,Total GBP,,5",
    ],
)
def test_totals_by_kind_are_no_rows(feed, text):
    with pytest.raises(Refused, match="totals row"):
        feed.rows("a.csv", table(text), COLUMNS)
    assert len(feed.rows("a.csv", table(text), COLUMNS, bad_rows=9)) == 4


def test_they_are_found_above_a_line_that_nets_them(feed):
    with pytest.raises(Refused, match="totals row"):
        feed.rows("a.csv", table(f"{BANK}/,Total in,,3411.10/,Total out,,-1207.75/,Net,,2203.35"), COLUMNS)


def test_they_are_found_under_a_long_table(feed):
    rows = "/".join(f"{at},Sale,{'EUR' if at % 3 else 'USD'},1.01" for at in range(90_003))
    with pytest.raises(Refused, match="totals row"):
        feed.rows("a.csv", table(f"{rows}/,Total EUR,,60602.02/,Total USD,,30301.01"), COLUMNS)


@pytest.mark.parametrize(
    "text",
    [
        f"{BANK}/5,Total Energies,EUR,-80.10/6,Total Wine,USD,-45.99",
        f"{BANK}/5,Total Energies,EUR,11.00/6,Total Wine,USD,-7.25",
        f"{ROUND}/5,Total Energies,EUR,1500",
        f"{BANK}/,payment,EUR,1189.50/,payment,USD,-3392.85",
    ],
)
def test_rows_that_only_resemble_them_are_data(feed, text):
    assert len(feed.rows("a.csv", table(text), COLUMNS)) == text.count("/") + 1


def test_the_posting_that_balances_an_invoice_is_data(feed):
    text = "text,units,amount\nSales,2,-104.10\nSales,3,-27.35\nTotal Energies,1,131.45\n"

    assert len(feed.rows("a.csv", text, COLUMNS | {"units": "int"})) == 3

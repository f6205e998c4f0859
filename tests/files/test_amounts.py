"""Amounts whose marks a person reads at a glance, and their neighbours that nobody can."""

from decimal import Decimal

import pytest

from tests.files.contents import workbook
from tests.files.feed import Refused, column


@pytest.mark.parametrize(
    ("texts", "values"),
    [
        (["19,99", "-0,5", "3"], ["19.99", "-0.5", "3"]),
        (["1.250,50", "1.250", "1,250"], ["1250.5", "1250", "1.25"]),
        (["1 250,50", "1\u00a0250"], ["1250.5", "1250"]),
        (["1'250", "7.5"], ["1250", "7.5"]),
        (["1,250", "7.25"], ["1250", "7.25"]),
        (["1,250", "1,250,000"], ["1250", "1250000"]),
        (["£67.40", "-£5", "£-1,000.25", "3"], ["67.4", "-5", "-1000.25", "3"]),
        (["67,40 €", "1.000,00€"], ["67.4", "1000"]),
        (["(1.50)", "(2)", "3-", "($4)"], ["-1.5", "-2", "-3", "-4"]),
        (["\uff11\uff12\uff0e\uff15"], ["12.5"]),
    ],
)
@pytest.mark.parametrize("type_", ["decimal(12,2)", "double"])
def test_amounts_are_read_as_their_column_shows_them_to_be_written(feed, type_, texts, values):
    assert column(feed, type_, *texts) == list(map(float if type_ == "double" else Decimal, values))


@pytest.mark.parametrize(
    ("texts", "remedy"),
    [
        (["1,234"], "`thousands"),
        (["1,759", "1,769", "1.75"], "`thousands"),
        (["1,759", "1,769", "1,75"], "`thousands"),
        (["1.759", "1.769", "1,75"], "`thousands"),
        (["19,99", "19.99"], "`decimal"),
        (["£1", "$1"], "as text"),
        (["(1)", "5"], "`negatives: brackets`"),
        (["50¢"], "`nulls`"),
    ],
)
def test_an_amount_that_its_column_does_not_settle_is_refused(feed, texts, remedy):
    with pytest.raises(Refused, match=f"(?s)a.csv:2: .*{remedy}"):
        column(feed, "double", *texts)


def test_a_setting_is_never_overruled_by_the_values(feed):
    assert column(feed, "int", "(1)", negatives="brackets") == [-1]
    with pytest.raises(Refused, match="decimal comma"):
        column(feed, "double", "19,99", thousands=",")
    with pytest.raises(Refused, match="does not match"):
        column(feed, "date", "14/06/2025", date_format="%m/%d/%Y")


def test_other_columns_settle_whole_numbers_and_cast_doubt_on_fractions(feed):
    content = "n;price\n1.200;19,99\n"

    assert feed.rows("a.csv", content, {"n": "int", "price": "double"}) == [(1200, 19.99)]
    with pytest.raises(Refused, match=r'n is "1\.200", which may have a thousands mark'):
        feed.rows("a.csv", content, {"n": "double", "price": "double"})


@pytest.mark.parametrize(
    ("name", "content"),
    [("a.jsonl", '{"n": 1.234, "price": "19,99"}'), ("a.xlsx", workbook(["n", "price"], [1.234, "19,99"]))],
    ids=["json", "sheet"],
)
def test_the_point_of_a_stored_number_never_marks_thousands(feed, name, content):
    assert feed.rows(name, content, {"n": "double", "price": "double"}) == [(1.234, 19.99)]
    with pytest.raises(Refused, match="not a whole number"):
        feed.rows(name, content, {"n": "int", "price": "double"})


@pytest.mark.parametrize("total", ["Summe;1.270,49 €", ";1.270,49 €", "Alle Filialen;1.270,49 €"])
def test_a_total_is_noticed_in_the_files_own_notation(feed, total):
    content = f"name;amount\na;1.250,50 €\nb;19,99 €\n{total}\n"

    with pytest.raises(Refused, match=r"a\.csv:4: this looks like a totals row"):
        feed.rows("a.csv", content, {"name": "text", "amount": "decimal(9,2)"})


def test_such_a_row_above_the_header_is_not_taken_for_a_title(feed):
    with pytest.raises(Refused, match="the header is below it"):
        feed.rows("a.csv", "14/06/2025;19,99\nday;amount\n15/06/2025;1,5\n", {"day": "date", "amount": "double"})

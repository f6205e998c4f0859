"""`1.234`, where nothing in its column shows what the point is."""

import pytest

from tests.files.feed import Refused


@pytest.mark.parametrize("type_", ["double", "decimal(12,3)", "int"])
@pytest.mark.parametrize(
    "content",
    ["name;n\na;1.234\nb;987\n", "n;price\n1.234;19,99\n", "n\tprice\n1.234\t19,99 €\n", "n|sum\n1.234|1.234.567\n"],
    ids=["semicolons", "and commas", "commas in another column", "groups in another column"],
)
def test_a_point_that_may_mark_thousands_is_refused_until_a_setting_says(feed, content, type_):
    with pytest.raises(Refused, match=r'(?s)a.csv:2: n is "1\.234", which may have a thousands mark.*`thousands'):
        feed.rows("a.csv", content, {"n": type_})
    assert feed.rows("a.csv", content, {"n": type_}, decimal=",", thousands=".")[0] == (1234,)
    assert feed.rows("a.csv", content, {"n": "double"}, thousands=",")[0] == (1.234,)


@pytest.mark.parametrize(
    "content",
    ["n;m\n1.234;1\n0.987;2\n", "n;m\n1.234;19.99\n", "n,m\n1.234,1\n", "n\tm\ttags\n1.234\t1\t1,2,3\n"],
    ids=["its column", "another column", "commas between fields", "a list"],
)
def test_a_point_is_decimal_where_the_file_shows_it_or_nothing_speaks_against_it(feed, content):
    assert feed.rows("a.csv", content, {"n": "double", "m": "double"})[0][0] == 1.234


@pytest.mark.parametrize(
    ("type_", "values"),
    [("decimal(12,2)", "1.200 €\n3.500 €"), ("decimal(12,2)", "$1.200\n$3.500"), ("double", "1.200 €\n3.456 €")],
)
def test_money_with_three_places_may_be_in_thousands(feed, type_, values):
    with pytest.raises(Refused, match="may have a thousands mark"):
        feed.rows("a.csv", f"n\n{values}\n", {"n": type_})
    assert feed.rows("a.csv", f"n\n{values}\n", {"n": type_}, decimal=",", thousands=".")[0] == (1200,)


@pytest.mark.parametrize(
    ("type_", "values"),
    [("decimal(6,3)", "1.750 €\n1.759 €"), ("double", "$1.750\n$3.459"), ("decimal(6,2)", "1.750 €\n0.990 €")],
)
def test_a_price_may_have_three_places(feed, type_, values):
    assert feed.rows("a.csv", f"n\n{values}\n", {"n": type_})[0] == (1.75,)

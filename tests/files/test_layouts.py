"""Tables with no header, with unnamed or repeated columns, or with short or padded rows."""

from datetime import datetime

import pytest

from tests.files.contents import workbook
from tests.files.feed import MAY_1, Refused

PAIR = {"id": "int", "name": "text"}


@pytest.mark.parametrize(
    ("name", "content"),
    [("a.csv", "1,2\n3,4.5\n"), ("a.csv", "\ufeff1;2,0\n3;4,5\n"), ("a.xlsx", workbook([1, 2], [3, 4.5]))],
    ids=["commas", "semicolons", "sheet"],
)
def test_a_file_with_no_header_has_the_declared_columns_in_order(feed, name, content):
    columns = {"id": "int", "amount": "double"}

    with pytest.raises(Refused, match="`header: false`"):
        feed.rows(name, content, columns)
    assert feed.rows(name, content, columns, header=False) == [(1, 2), (3, 4.5)]
    with pytest.raises(Refused, match=r"2 (fields|columns) where 3 are"):
        feed.rows(name, content, columns | {"more": "text"}, header=False)


def test_a_header_in_a_file_that_should_have_none_is_not_a_row(feed):
    with pytest.raises(Refused, match="header"):
        feed.rows("a.csv", "a,b\nx,y\n", {"a": "text", "b": "text"}, header=False)


@pytest.mark.parametrize("content", [",name\n7,a\n", '"",name,\n7,a,\n'])
def test_an_unnamed_first_column_is_picked_by_an_empty_alias(feed, content):
    with pytest.raises(Refused, match=r'aliases: \[""\]'):
        feed.rows("a.csv", content, PAIR)
    assert feed.rows("a.csv", content, PAIR | {"id": {"type": "int", "aliases": [""]}}) == [(7, "a")]


def test_a_correction_to_an_unnamed_column_changes_its_day(feed):
    feed.declare("a.csv", {"id": {"type": "int", "aliases": [""]}, "day": "date"}, date_column="day")
    feed.write("a.csv", ",day\n7,2025-05-01\n")
    before = feed.scan_source()[MAY_1].digest
    feed.write("a.csv", ",day\n8,2025-05-01\n")

    assert feed.scan_source()[MAY_1].digest != before


def test_rows_may_leave_out_their_last_fields_if_the_source_says_so(feed):
    content, columns = "id,name,note\n1,a,x\n2,b\n3\n", PAIR | {"note": "text"}

    with pytest.raises(Refused, match=r"(?s)a.csv:3: .*`short_rows: true`"):
        feed.rows("a.csv", content, columns)
    assert feed.rows("a.csv", content, columns, short_rows=True) == [(1, "a", "x"), (2, "b", None), (3, None, None)]
    with pytest.raises(Refused, match="4 fields"):
        feed.rows("a.csv", content + "4,d,x,y\n", columns, short_rows=True)


@pytest.mark.parametrize(
    ("content", "rows"),
    [
        ("a, b\nx, y\n", [("x", " y")]),
        ("a,b\nx,y\n,\n\n , \n", [("x", "y"), (None, None), (" ", " ")]),
        ("a,b\nx,y\nSource: web,\n", [("x", "y"), ("Source: web", None)]),
        ("a\nx\n\ny\n", [("x",), (None,), ("y",)]),
        ("a\nx\n\n", [("x",), (None,)]),
        ("a\r\nx\r\n", [("x",)]),
    ],
)
def test_a_verbatim_source_keeps_padding_blank_rows_and_footnotes(feed, content, rows):
    columns = dict.fromkeys("ab"[: len(rows[0])], "text")

    assert feed.rows("a.csv", content, columns, verbatim=True, allow_totals=True) == rows


def test_a_verbatim_timestamp_may_be_marked_as_utc_but_has_no_other_offset(feed):
    columns = {"seen": "timestamp"}

    assert feed.rows("a.csv", "seen\n2025-01-01T10:00:00Z\n", columns, verbatim=True) == [(datetime(2025, 1, 1, 10),)]
    with pytest.raises(Refused, match="has an offset"):
        feed.rows("a.csv", "seen\n2025-01-01T10:00:00+02:00\n", columns, verbatim=True)


def test_a_repeated_name_is_passed_over_or_picked_by_its_number(feed):
    file = "a.csv", "Home,PTS,Visitor,PTS\nLeeds,3,York,1\n"

    assert feed.rows(*file, {"home": "text"}) == [("Leeds",)]
    assert feed.rows(*file, {"PTS_1": "int"}) == [(1,)]
    assert feed.rows(*file, {"PTS": "int", "PTS_1": "int"}) == [(3, 1)]
    assert feed.rows(*file, {"pts": "int", "away": {"type": "int", "aliases": ["PTS_1"]}}) == [(3, 1)]
    with pytest.raises(Refused, match=r"(?s)repeated.*PTS_1"):
        feed.rows(*file, {"pts": "int"})

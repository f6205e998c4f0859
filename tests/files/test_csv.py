import gzip
from decimal import Decimal
from io import BytesIO
from unittest.mock import patch

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from partita.core import limits
from partita.core.delivery import Part
from partita.core.errors import PartitaError
from partita.pipeline.settings import SourceSettings
from partita.sources import read
from partita.sources.formats import batches, csv
from tests.files.feed import MAY_1, MAY_2, MAY_3, Refused

PAIR = {"id": "int", "note": "text"}


@pytest.mark.parametrize(("type_", "value"), [("int", "2.6"), ("decimal(12,2)", "1.239")])
def test_a_lossy_value_far_down_names_file_line_and_column(feed, type_, value):
    content = "id,qty\n" + "1,2\n" * 30_000 + f"1,{value}\n"

    with pytest.raises(Refused, match=f'a.csv:30002: qty is "{value}"'):
        feed.rows("a.csv", content, {"id": "int", "qty": type_})


def test_columns_are_matched_by_name_each_day(feed):
    feed.declare("{date}.csv", {"id": "int", "qty": "int", "price": "decimal(4,2)"})
    feed.write("2025-05-01.csv", "id,qty,price\n1,2,9\n")
    feed.write("2025-05-02.csv", "id,price,qty\n1,9,2\n")
    feed.write("2025-05-03.csv", "id,qty\n1,2\n")

    days = feed.load()

    assert days[MAY_1] == days[MAY_2] == [(1, 2, Decimal(9))]
    assert days[MAY_3].startswith("2025-05-03.csv:1: there is no column price")


@pytest.mark.parametrize("bad_rows", [0, 10])
@pytest.mark.parametrize("later", ["4,d", '4,"d"', '4,d",x'])
def test_a_quote_that_never_closes_fails_the_file_whatever_bad_rows_allows(feed, bad_rows, later):
    with pytest.raises(Refused, match=r"a\.csv:3: a quote"):
        feed.rows("a.csv", f'id,note\n1,a\n2,"b\n3,c\n{later}\n5,e\n', PAIR, bad_rows=bad_rows)


def test_rejected_rows_keep_their_true_line_reason_and_text(feed):
    content = 'Title\n\nid,note\r\n1,"two\nlines"\n\nx,b\n3\n4,"d"e\n5,f,g\n6,h\n'

    rows = feed.rows("a.csv", content, PAIR, bad_rows=4)

    assert rows == [(1, "two\nlines"), (6, "h")]
    assert [(line, row) for _, line, _, row in feed.rejected[None]] == [
        (7, "x,b"),
        (8, "3"),
        (9, '4,"d"e'),
        (10, "5,f,g"),
    ]
    assert feed.rejected[None][0][2].startswith('id is "x"')
    assert (feed.produced[None].rows_in, feed.produced[None].rows_dropped) == (6, 4)
    with pytest.raises(Refused, match=r"(?s)a\.csv:7: .*At least 4 rows are unreadable, and `bad_rows` allows 3"):
        feed.rows("a.csv", content, PAIR, bad_rows=3)


def test_a_stray_separator_is_not_taken_for_a_trailing_one(feed):
    with pytest.raises(Refused, match=r"a\.csv:3: the row has 4 fields where 3 are expected"):
        feed.rows("a.csv", "id,price,note\n1,2,\n2,3,50,\n", {"price": "int", "note": "text"})


def test_one_row_does_not_prove_a_trailing_separator(feed):
    with pytest.raises(Refused, match=r"a\.csv:2: the row has 4 fields where 3 are expected"):
        feed.rows("a.csv", "id,price,note\n1,1,200.00,\n", {"price": "int", "note": "text"})


@pytest.mark.parametrize("second", ["id,price,qty", "ID,PRICE,QTY", "\ufeffqty,id,price", "price,qty,other"])
def test_a_joined_file_with_another_column_order_fails_whatever_bad_rows_allows(feed, second):
    with pytest.raises(Refused, match=r"a\.csv:3: a second header starts here"):
        feed.rows("a.csv", f"id,qty,price\n1,2,9\n{second}\n2,9,2\n", {"qty": "int", "price": "int"}, bad_rows=5)


@pytest.mark.parametrize(
    ("content", "columns", "message"),
    [
        ("1,a\nid,note\n2,b\n", PAIR, ":1: this looks like a row of data"),
        ("id,note\n1,a\n\ufeffid,note\n", {"note": "text"}, ":3: the header is repeated"),
    ],
)
def test_a_misplaced_header_loses_and_adds_no_row(feed, content, columns, message):
    with pytest.raises(Refused, match=message):
        feed.rows("a.csv", content, columns)


@pytest.mark.parametrize("content", ["id,extra", "id,extra\n\n", ""])
def test_a_header_alone_gives_no_rows_of_the_declared_types(feed, content):
    assert feed.rows("a.csv", content, {"id": "int", "tip": {"type": "date", "optional": True}}) == []
    assert feed.produced[None].file.columns == (("id", "INTEGER"), ("tip", "DATE"))
    assert feed.produced[None].source.delivered_columns == (("id", "extra") if content else ())


def test_an_absent_optional_column_is_null_and_an_alias_is_found(feed):
    columns = {"tip": {"type": "int", "optional": True}, "quantity": {"type": "int", "aliases": ["qty"]}}

    assert feed.rows("a.csv", "QTY\n2\n", columns) == [(None, 2)]


@pytest.mark.parametrize(
    ("name", "content", "limit", "message"),
    [
        ("a.csv", "id\n" + "1" * 5000, {"LINE_BYTES": 1000}, "a.csv:2: the line is longer than the limit"),
        ("a.csv", "id" + ",x" * 2000, {"COLUMNS": 2000}, "2,001 columns, more than the limit"),
        ("a.csv.gz", gzip.compress(b"id\n" + b"1\n" * 5000), {"UNPACKED_BYTES": 1000}, "more than the limit"),
        ("a.json", '[{"id": 1}]' + " " * 2000, {"JSON_DOCUMENT_BYTES": 1000}, "larger than the limit"),
        ("a.json", "[" * 100_000, {"NESTING_DEPTH": 100}, "nested deeper than the limit"),
        ("a.jsonl", '{"id": 1, "x": ' + "[" * 200 + "]" * 200 + "}", {"NESTING_DEPTH": 100}, "nested deeper"),
    ],
    ids=["line", "columns", "unpacked", "document", "endless nesting", "nesting"],
)
def test_input_past_a_limit_is_refused(feed, name, content, limit, message):
    with patch.multiple(limits, **limit), pytest.raises(Refused, match=message):
        feed.rows(name, content)


def test_a_gzip_file_cut_short_gives_no_shorter_day(feed):
    with pytest.raises(Refused, match="damaged or cut short"):
        feed.rows("a.csv.gz", gzip.compress(b"id\n" + b"1\n" * 5000)[:-6], bad_rows=5)


def test_a_file_of_many_batches_keeps_every_row_and_line(feed, monkeypatch):
    monkeypatch.setattr(batches, "BATCH_CHARACTERS", 50)
    monkeypatch.setattr(read, "_WAITING_BYTES", 100)
    content = "note,id\r\n" + "".join(f'"a\r\n{n}",{n}\r\n' for n in range(100)) + "Total,4950\r\nz,x\r\n"

    assert feed.rows("a.csv", content, PAIR, bad_rows=2) == [(n, f"a\r\n{n}") for n in range(100)]
    assert [row[1] for row in feed.rejected[None]] == [202, 203]


def rows_read(text):
    source = SourceSettings(columns={"a": {"type": "VARCHAR"}})
    try:
        return [
            (line, [column[index].as_py() for column in grid.cells], grid.row_text(index), grid.faults.get(index))
            for grid in csv.read_delimited(BytesIO(text.encode()), Part("a.csv", "", 0, "csv"), source)
            for index, line in enumerate(grid.lines)
        ]
    except PartitaError as error:
        return str(error)


FIELDS = st.sampled_from(
    [
        "",
        "x",
        " ",
        "é",
        '"x"',
        '""',
        '"x,y"',
        '"x""y"',
        'x"y',
        '"x',
        '"x"y',
        '"x\ny"',
        '"\r"',
        '"\n\r\n"',
        "\0",
        "\ufeff",
    ]
)
LINES = st.tuples(FIELDS, FIELDS).map(",".join) | st.lists(FIELDS, max_size=3).map(",".join)


@settings(max_examples=400)
@given(
    st.sampled_from(["a,b\n", "a,b,\r", "a\r\n"]),
    st.lists(st.tuples(LINES, st.sampled_from(["\n", "\r", "\r\n"])), max_size=4),
)
def test_arrows_quick_parse_agrees_with_the_csv_module(header, lines):
    text = header + "".join(line + end for line, end in lines)

    with patch.object(csv._Reader, "quickly", return_value=None):
        careful = rows_read(text)

    assert rows_read(text) == careful

import csv
import gzip
import io
import json
import re
import zipfile
from datetime import date, datetime, time, timedelta
from decimal import Decimal

import openpyxl
import pytest

from tests.files.feed import Refused

COLUMNS = {"shop": "text", "order_id": "int", "day": "date", "price": "decimal(8,2)"}
HEADER = list(COLUMNS)
CELLS = [["Zoë, Inc", "1", "2025-05-01", "19.99"], ["00420", "1000", "2025-05-02", "-0.50"]]
ROWS = [("Zoë, Inc", 1, date(2025, 5, 1), Decimal("19.99")), ("00420", 1000, date(2025, 5, 2), Decimal("-0.50"))]


def as_csv(rows, end="\n", **dialect):
    text = io.StringIO()
    csv.writer(text, lineterminator=end, **dialect).writerows(rows)
    return text.getvalue()


def as_jsonl(rows):
    return "".join(json.dumps(dict(zip(rows[0], row, strict=True)), ensure_ascii=False) + "\n" for row in rows[1:])


def as_xlsx(rows, prepare=lambda book: None):
    book, saved = openpyxl.Workbook(), io.BytesIO()
    for row in rows:
        book.active.append(row)
    prepare(book)
    book.save(saved)
    return saved.getvalue()


SAVERS = {"csv": as_csv, "jsonl": as_jsonl, "xlsx": as_xlsx}
TIDY = [HEADER, *CELLS]
ANY_FORMAT = {
    "tidy": TIDY,
    "header case and spaces": [[" SHOP", "Order ID ", "Day", "price"], *CELLS],
    "column order": [row[::-1] for row in TIDY],
    "extra columns": [["x", *row, "y"] for row in TIDY],
    "spaces around numbers and dates": [HEADER, *([row[0], *(f" {cell}\u00a0" for cell in row[1:])] for row in CELLS)],
    "3.0 and 1e3": [HEADER, [CELLS[0][0], "1.0", *CELLS[0][2:]], [CELLS[1][0], "1e3", *CELLS[1][2:]]],
}
GRIDS_ONLY = {
    "title": [["Orders; May"], [], ["Printed:", "2025-05-03", "", ""], *TIDY],
    "blank rows": [[], HEADER, [], CELLS[0], ["", "", "", ""], [" "], CELLS[1], [], []],
    "empty first column": [["", *row] for row in TIDY],
    "trailing separator": [[*row, ""] for row in TIDY],
    "trailing separator on rows": [HEADER, *([*row, ""] for row in CELLS)],
    "trailing separator on header": [[*HEADER, ""], *CELLS],
    "wrapped name": [["shop", "order\nid", "day", "price"], *CELLS],
}


@pytest.mark.parametrize(
    ("format_", "way"),
    [(format_, way) for format_ in SAVERS for way in ANY_FORMAT]
    + [(format_, way) for format_ in ("csv", "xlsx") for way in GRIDS_ONLY],
)
def test_a_file_saved_another_way_gives_the_same_rows(feed, format_, way):
    content = SAVERS[format_]((ANY_FORMAT | GRIDS_ONLY)[way])

    assert feed.rows(f"it's [1] 100% é{{x}}.{format_}", content, COLUMNS) == ROWS


@pytest.mark.parametrize("format_", ["csv", "jsonl"])
@pytest.mark.parametrize(
    "resave",
    [
        pytest.param(lambda text: "\ufeff" + text, id="byte-order mark"),
        pytest.param(lambda text: text.replace("\n", "\r\n"), id="CRLF"),
        pytest.param(lambda text: text.replace("\n", "\r"), id="CR"),
        pytest.param(lambda text: text.replace("\n", "\r\n", 1), id="mixed"),
        pytest.param(lambda text: text.replace("\n", "\n\n"), id="blank lines"),
        pytest.param(str.rstrip, id="no last line end"),
        pytest.param(lambda text: gzip.compress(text.encode()), id="gzip"),
    ],
)
def test_marks_line_ends_and_packing_change_nothing(feed, format_, resave):
    content = resave(SAVERS[format_](TIDY))

    assert feed.rows(f"a.{format_}" + ".gz" * isinstance(content, bytes), content, COLUMNS) == ROWS


@pytest.mark.parametrize("separator", ",;\t|")
@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
def test_the_declared_columns_find_the_separator(feed, separator, quoting):
    assert feed.rows("a.txt", as_csv(TIDY, delimiter=separator, quoting=quoting), COLUMNS) == ROWS


@pytest.mark.parametrize("format_", SAVERS)
@pytest.mark.parametrize(
    ("column", "cells", "message", "setting"),
    [
        (2, ["01/05/2025", "02/05/2025"], "day or month", {"date_format": "%d/%m/%Y"}),
        (2, ["1/5/25", "2/5/25"], "day or month", {"date_format": "%d/%m/%y"}),
        (2, ["45778", "45779"], "day number", {"date_format": "excel"}),
        (2, ["1746057600", "1746144000"], "since 1970", {"date_format": "epoch"}),
    ],
)
def test_an_ambiguous_value_names_the_setting_that_settles_it(feed, format_, column, cells, message, setting):
    rows = [[*row[:column], cell, *row[column + 1 :]] for row, cell in zip(CELLS, cells, strict=True)]
    content = SAVERS[format_]([HEADER, *rows])

    with pytest.raises(Refused, match=f"(?s){message}.*{next(iter(setting))}"):
        feed.rows(f"a.{format_}", content, COLUMNS)
    assert feed.rows(f"a.{format_}", content, COLUMNS, **setting) == ROWS


@pytest.mark.parametrize("format_", ["csv", "jsonl"])
@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le"])
def test_a_file_in_another_encoding_needs_that_encoding(feed, format_, encoding):
    content = SAVERS[format_](TIDY).encode(encoding)

    with pytest.raises(Refused, match=rf"(?s)a.{format_}:[12]: the file is not utf-8.*`encoding`"):
        feed.rows(f"a.{format_}", content, COLUMNS)
    assert feed.rows(f"a.{format_}", content, COLUMNS, encoding=encoding) == ROWS


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", "id,qty,QTY\n1,2,3\n"),
        ("a.csv", "id,qty,quantity\n1,2,3\n"),
        ("a.xlsx", as_xlsx([["id", "qty", "qty"], [1, 2, 3]])),
        ("a.jsonl", '{"id": 1, "qty": 2, "qty": 3}'),
    ],
    ids=["case", "alias", "xlsx", "jsonl"],
)
def test_a_repeated_column_is_refused(feed, name, content):
    with pytest.raises(Refused, match=rf"{name}:1: .*qty.* is repeated"):
        feed.rows(name, content, {"id": "int", "qty": {"type": "int", "aliases": ["quantity"]}})


SALES = [["north", "a", "2", "1.50"], ["south", "b", "3", "2.25"]]
SALES_COLUMNS = {"shop": "text", "item": "text", "qty": "int", "amount": "decimal(8,2)"}


@pytest.mark.parametrize("format_", ["csv", "xlsx"])
@pytest.mark.parametrize(
    ("rows", "line"),
    [
        ([*SALES, ["Total", "", "5", "3.75"]], 4),
        ([*SALES, ["TOTAL", "all", "5", "3.76"]], 4),
        ([*SALES, ["", "Summe", "", "3.75"]], 4),
        ([*SALES, ["Total for May", "", "5", "3.75"]], 4),
        ([*SALES, ["", "", "5", "3.75"]], 4),
        ([*SALES, ["Total", "", "9", ""]], 4),
        ([["Total", "all", "5", "3.75"], *SALES], 2),
        ([SALES[0], ["Subtotal", "a", "2", "1.50"], SALES[1]], 3),
    ],
)
def test_a_totals_row_is_refused_even_where_it_would_parse(feed, format_, rows, line):
    content = SAVERS[format_]([list(SALES_COLUMNS), *rows])

    with pytest.raises(Refused, match=f"a.{format_}:{line}: this looks like a totals row"):
        feed.rows(f"a.{format_}", content, SALES_COLUMNS)
    assert [row[0] for row in feed.rows(f"a.{format_}", content, SALES_COLUMNS, bad_rows=1)] == ["north", "south"]


@pytest.mark.parametrize(
    "last", [["Total", "diesel", "7", "9.00"], ["Total", "diesel", "7", ""], ["west", "c", "5", "9.75"]]
)
def test_a_row_that_only_resembles_a_total_is_data(feed, last):
    assert len(feed.rows("a.csv", as_csv([list(SALES_COLUMNS), *SALES, last]), SALES_COLUMNS)) == 3


REGIONS = {"region": "text", "amount": "int"}


@pytest.mark.parametrize(
    ("rows", "totals"),
    [
        ("North,100 South,20 East,3 All_regions,123", 1),
        ("North,100 South,20 East,3 Overall,123", 1),
        ("Total_UK,123 North,100 South,20 East,3", 1),
        ("Leeds,60 York,40 North_Total,100 Bath,20 Hove,3 South_Total,23", 2),
        ("Leeds,60 York,40 North_Total,100 Bath,23 South_Total,23 All,123", 3),
        ("Total_North,100 Leeds,60 York,40 Total_South,23 Bath,20 Hove,3", 2),
        ("All_Saints,100 Total_Wine,20 East,3 Overall,123", 1),
    ],
)
def test_a_row_that_sums_others_is_a_total_whatever_else_its_label_says(feed, monkeypatch, rows, totals):
    monkeypatch.setattr("partita.sources.formats.batches.BATCH_CHARACTERS", 30)
    content = "region,amount\n" + rows.replace(" ", "\n").replace("_", " ")

    with pytest.raises(Refused, match="looks like a totals row"):
        feed.rows("a.csv", content, REGIONS)
    assert sum(amount for _, amount in feed.rows("a.csv", content, REGIONS, bad_rows=totals)) == 123


@pytest.mark.parametrize(
    "rows",
    [
        "Total_Wine,7 North,100 South,20 All_Saints,3",
        "North,5 All_Saints,5",
        "North,100 South,20 All_other,3",
        "North,1 South,1 Total_Wine,2 East,4 West,1 Total_Wine,1 Bath,2 Total_Wine,7",
    ],
)
def test_a_name_that_starts_like_a_total_is_data(feed, rows):
    content = "region,amount\n" + rows.replace(" ", "\n").replace("_", " ")

    assert len(feed.rows("a.csv", content, REGIONS)) == len(rows.split())


def test_allow_totals_keeps_a_totals_row(feed):
    content = as_csv([list(SALES_COLUMNS), *SALES, ["Total", "", "5", "3.75"]])

    assert feed.rows("a.csv", content, SALES_COLUMNS, allow_totals=True)[-1] == ("Total", None, 5, Decimal("3.75"))


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", "code\n00420\n1e3\n7.10\n NA \n"),
        ("a.json", '[{"code": "00420"}, {"code": 1e3}, {"code": 7.10}, {"code": " NA "}]'),
        ("a.xlsx", as_xlsx([["code"], ["00420"], ["1e3"], ["7.10"], [" NA "]])),
    ],
    ids=["csv", "json", "xlsx"],
)
def test_text_stays_exactly_as_delivered(feed, name, content):
    assert feed.rows(name, content, {"code": "text"}) == [("00420",), ("1e3",), ("7.10",), (" NA ",)]


def test_a_sheets_own_numbers_and_dates_ignore_the_settings_for_text(feed):
    content = as_xlsx([["n", "d", "t", "x"], [1.5, date(2025, 5, 1), time(10, 30), 1.0000000001234]])
    columns = {"n": "decimal(4,2)", "d": "date", "t": "time", "x": "double"}

    rows = feed.rows("a.xlsx", content, columns, decimal=",", date_format="%Y-%d-%m")

    assert rows == [(Decimal("1.5"), date(2025, 5, 1), time(10, 30), 1.0000000001234)]


@pytest.mark.parametrize(
    ("value", "type_", "message"),
    [
        (1.0000000001, "int", "not a whole number"),
        (2**53 + 1, "bigint", "more digits than a sheet keeps"),
        (datetime(2025, 5, 1, 8), "date", "time of day"),
        (True, "int", "not a number"),
        ("#DIV/0!", "text", "the error #DIV/0!"),
        ("=1+1", "int", "formula with no saved result"),
        (timedelta(hours=37.5), "text", "duration"),
        (timedelta(hours=-2), "time", "duration"),
    ],
)
def test_a_cell_that_a_sheet_reader_would_round_or_blank_is_refused(feed, value, type_, message):
    content = as_xlsx([[], [None, "id", "x"], [None, 1, None], [None, 2, value]])

    with pytest.raises(Refused, match=f"a.xlsx:4: x .*{message}"):
        feed.rows("a.xlsx", content, {"id": "int", "x": type_})


@pytest.mark.parametrize("line", [3, 4])
def test_a_row_of_nothing_but_formulas_with_no_result_is_not_taken_for_blank(feed, line):
    rows = [["id", "x"], [1, 1], [2, 2]]
    rows.insert(line - 1, ["=A2+1", "=B2+1"])

    with pytest.raises(Refused, match=f"a.xlsx:{line}: .*formula with no saved result"):
        feed.rows("a.xlsx", as_xlsx(rows), {"id": "int", "x": "int"})


@pytest.mark.parametrize("is_unworked", [True, False])
def test_a_zero_is_a_formulas_result_only_if_the_workbook_has_been_calculated(feed, is_unworked):
    plain = as_xlsx([["x"], ["=1-1"]], lambda book: setattr(book.calculation, "fullCalcOnLoad", is_unworked))
    content = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(plain)) as old, zipfile.ZipFile(content, "w") as new:
        for name in old.namelist():
            new.writestr(name, re.sub(rb"</f><v ?/>|</f><v></v>", b"</f><v>0</v>", old.read(name)))

    rows = feed.rows("a.xlsx", content.getvalue(), {"x": "int"}, bad_rows=1)

    assert rows == ([] if is_unworked else [(0,)])


def test_a_workbook_that_counts_days_from_1904_gives_the_same_dates(feed):
    content = as_xlsx([["day"], [date(2025, 5, 1)]], lambda book: setattr(book, "epoch", datetime(1904, 1, 1)))

    assert feed.rows("a.xlsx", content, {"day": "date"}) == [(date(2025, 5, 1),)]


def test_an_error_cell_can_be_declared_null(feed):
    content = as_xlsx([["id", "x"], [1, "#N/A"]])

    assert feed.rows("a.xlsx", content, {"id": "int", "x": "int"}, nulls=["#N/A"]) == [(1, None)]


def test_cells_merged_down_are_not_taken_for_nulls(feed):
    content = as_xlsx([["shop", "id"], ["north", 1], [None, 2]], lambda book: book.active.merge_cells("A2:A3"))

    with pytest.raises(Refused, match=r"a\.xlsx:3: shop is merged"):
        feed.rows("a.xlsx", content, {"shop": "text", "id": "int"})


def test_the_sheet_is_found_by_its_columns_unless_two_have_them(feed):
    def with_sheet(book):
        for row in (["id"], [2]):
            (book["May"] if "May" in book else book.create_sheet("May")).append(row)

    assert feed.rows("a.xlsx", as_xlsx([["notes"]], with_sheet)) == [(2,)]
    both = as_xlsx([["id"], [1]], with_sheet)
    with pytest.raises(Refused, match="Name one with `sheet`"):
        feed.rows("a.xlsx", both)
    assert feed.rows("a.xlsx", both, sheet="May") == [(2,)]
    with pytest.raises(Refused, match="Did you mean May"):
        feed.rows("a.xlsx", both, sheet="Mai")


def test_a_stray_far_cell_is_refused_before_room_is_made_for_it(feed):
    content = as_xlsx([["id"], [1]], lambda book: book.active.cell(1_000_000, 1_000, "x"))

    with pytest.raises(Refused, match="spans more than the limit"):
        feed.rows("a.xlsx", content)

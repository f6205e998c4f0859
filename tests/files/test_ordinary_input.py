"""Dates, amounts and layouts that a person reads at a glance, and their neighbours that nobody can."""

import io
import zipfile
import zlib
from datetime import UTC, date, datetime
from decimal import Decimal

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from partita.core.errors import PartitaError
from partita.sources.formats import batches
from tests.files.feed import MAY_1, MAY_2, MAY_3, Refused
from tests.support.project import failed

JUNE_5, JUNE_14 = date(2025, 6, 5), date(2025, 6, 14)
PAIR = {"id": "int", "name": "text"}


def column(feed, type_, *texts, **settings):
    content = "id;x\n" + "".join(f"{number};{text}\n" for number, text in enumerate(texts))
    return [value for (value,) in feed.rows("a.csv", content, {"x": type_}, **settings)]


def zipped(files):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return content.getvalue()


def workbook(*rows):
    book, content = openpyxl.Workbook(), io.BytesIO()
    for row in rows:
        book.active.append(row)
    book.save(content)
    return content.getvalue()


def parquet(**columns):
    content = io.BytesIO()
    pq.write_table(pa.table(columns), content)
    return content.getvalue()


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


def test_a_zip_gives_the_rows_of_all_its_files(feed):
    clutter = {"README.txt": "Hello", "__MACOSX/._b.csv": "\0"}
    content = zipped(
        {"b.csv": "name;id\nb;2\n", "in/c.jsonl": '{"id": 3, "name": "c"}', "a.csv": "id,name\n1,a\n"} | clutter
    )

    assert feed.rows("a.zip", content, PAIR) == [(1, "a"), (2, "b"), (3, "c")]


def test_a_table_in_a_zip_is_read_though_its_name_starts_like_a_documents(feed):
    tables = {"licenses.csv": "id\n1\n", "license_sales.txt": "id\n2\n", "readmeter.csv": "id\n3\n"}

    assert feed.rows("a.zip", zipped(tables | {"LICENSE.txt": "Free", "LICENSE-MIT": "Free"})) == [(2,), (1,), (3,)]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (zipped({"a.csv": "id,name\n1,a\n", "b.csv": "id,name\nx,b\n"}), 'a.zip/b.csv:2: id is "x"'),
        (zipped({"a.csv": "id,name\n1,a\n", "b.dat": "other\n1\n"}), "a.zip/b.dat:1: there is no column"),
        (zipped({"a.csv": "id,name\n1,a\n", "a (1).csv": "id,name\r\n1,a\r\n"}), "has the same rows as"),
        (zipped({"a.csv": "id,name\n1,a\n2,b\n", "b.csv": "id,name\n2,b\n1,a\n"}), "has the same rows as"),
        (zipped({"a.csv": "id,name\n1,a\n", "a.json": '[{"id": 1, "name": "a"}]'}), "has the same rows as"),
        (zipped({"a.csv": "id,name\n1,a\n", "all.csv": "id,name\n1,a\n2,b\n"}), "part of all.csv has the same rows"),
        (zipped({"a.csv": "id,name\n1,a\n"})[:-30], "damaged or cut short"),
        (
            zipped({"a.csv": "id,name\n1,a\n"}).replace(zlib.crc32(b"id,name\n1,a\n").to_bytes(4, "little"), b"1234"),
            "damaged or cut short",
        ),
        (zipped({"README.md": "Hello"}), "holds no data file"),
        (workbook(["id", "name"]), "format: xlsx"),
    ],
    ids=["bad value", "another table", "copy", "sorted", "as json", "contained", "cut", "damaged", "empty", "workbook"],
)
def test_a_zip_that_cannot_be_read_whole_is_refused(feed, content, message):
    with pytest.raises(Refused, match=message):
        feed.rows("a.zip", content, PAIR)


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


def test_a_repeated_name_is_passed_over_or_picked_by_its_number(feed):
    file = "a.csv", "Home,PTS,Visitor,PTS\nLeeds,3,York,1\n"

    assert feed.rows(*file, {"home": "text"}) == [("Leeds",)]
    assert feed.rows(*file, {"PTS_1": "int"}) == [(1,)]
    assert feed.rows(*file, {"PTS": "int", "PTS_1": "int"}) == [(3, 1)]
    assert feed.rows(*file, {"pts": "int", "away": {"type": "int", "aliases": ["PTS_1"]}}) == [(3, 1)]
    with pytest.raises(Refused, match=r"(?s)repeated.*PTS_1"):
        feed.rows(*file, {"pts": "int"})


def test_a_list_of_date_formats_reads_a_series_that_changes_its_form(project):
    project.write("2020-01-22.csv", "at\n1/22/2020 17:00\n")
    project.write("2020-01-23.csv", "at\n1/23/20 17:00\n")
    source = {"path": "{date}.csv", "date_format": ["%m/%d/%Y %H:%M", "%m/%d/%y %H:%M"], "columns": {"at": "timestamp"}}
    project.configure(start="2020-01-22", end="2020-01-23", sources={"cases": source})

    assert failed(project.run()) == {}
    assert project.query('select "at" from cases order by 1') == [(datetime(2020, 1, day, 17),) for day in (22, 23)]


@pytest.mark.parametrize(
    ("year", "texts", "years"),
    [
        ("%y", ["69", "00", "26"], [1969, 2000, 2026]),
        ("%y", ["27"], None),
        ("%y", ["85", "39"], None),
        ("%y", ["68"], None),
        ("%y", ["40"], None),
        ("%1930y", ["30", "68", "29"], [1930, 1968, 2029]),
        ("%2000y", ["68", "99"], [2068, 2099]),
    ],
)
def test_a_year_of_two_digits_is_not_put_in_a_doubtful_century(project, year, texts, years):
    project.write("2025-05-01.csv", "born\n" + "".join(f"14/06/{each}\n" for each in texts))
    source = {"path": "{date}.csv", "date_format": f"%d/%m/{year}", "columns": {"born": "date"}}
    project.configure(start="2025-05-01", end="2025-05-01", sources={"staff": source})

    errors = failed(project.run())

    if years:
        assert project.query("select year(born) from staff order by 1") == [(each,) for each in years]
    else:
        assert "%1930y" in errors["staff/2025-05-01"]


@pytest.mark.parametrize("name", ["DOB", "dateOfBirth", "birthdate", "Geburtsdatum", "founded_on", "next_of_kin_dob"])
def test_a_column_that_is_named_for_the_distant_past_takes_no_year_for_the_2030s(feed, name):
    text, settings = f"{name},due,next_birthday\n14/06/35,14/06/35,14/06/28\n", {"date_format": "%d/%m/%y"}

    with pytest.raises(Refused, match="may be in 1935 or in 2035"):
        feed.rows("a.csv", text, {"day": {"type": "timestamp", "aliases": [name]}}, **settings)
    [days] = feed.rows("a.csv", text, {"due": "date", "next_birthday": "date"}, **settings)
    assert [day.year for day in days] == [2035, 2028]


@pytest.mark.parametrize("name", ["construction_end", "ConstructionStart", "birthday_voucher_expiry"])
def test_a_plan_or_a_deadline_may_lie_in_the_2030s_whatever_it_is_for(feed, name):
    rows = feed.rows("a.csv", f"id,{name}\n1,14/06/31\n", {name: "date"}, date_format="%d/%m/%y")

    assert rows == [(date(2031, 6, 14),)]


def test_formats_that_disagree_on_a_value_refuse_it(feed):
    with pytest.raises(Refused, match="one time under %d/%m/%Y and another under %m/%d/%Y"):
        column(feed, "date", "05/06/2025", date_format=["%d/%m/%Y", "%m/%d/%Y"])


@pytest.mark.parametrize(
    ("unit", "count", "other"), [("epoch", 1749897000, 1749897000000), ("epoch_ms", 1749897000000, 1749897000)]
)
def test_a_count_since_1970_is_an_instant(feed, unit, count, other):
    instant, columns = datetime(2025, 6, 14, 10, 30, tzinfo=UTC), {"x": "timestamptz"}

    assert column(feed, "timestamp", count, date_format=unit) == [instant.replace(tzinfo=None)]
    feed.zone = "Asia/Tokyo"
    assert column(feed, "timestamptz", count, other, date_format=["epoch", "epoch_ms"]) == [instant] * 2
    assert feed.rows("a.parquet", parquet(x=[count]), columns, date_format=unit) == [(instant,)]
    assert feed.rows("a.json", f'[{{"x": {count}}}]', columns, date_format=unit) == [(instant,)]
    with pytest.raises(Refused, match="does not match"):
        column(feed, "timestamptz", other, date_format=unit)
    with pytest.raises(Refused, match="timestamptz"):
        column(feed, "timestamp", count, date_format=unit)


def test_a_parquet_map_with_integer_keys_is_a_json_object(feed):
    content = parquet(x=pa.array([[(1, "a"), (-2, None)]], pa.map_(pa.int32(), pa.string())))

    assert feed.rows("a.parquet", content, {"x": "json"}) == [('{"1":"a","-2":null}',)]


def test_a_list_of_records_is_read_under_the_suffix_of_json_lines(feed):
    assert feed.rows("a.jsonl", '[\n  {"id": 1},\n  {"id": 2}\n]\n') == [(1,), (2,)]

import gzip
import io
import re
import subprocess
import sys
import zipfile
from datetime import UTC, date, datetime, time, timedelta

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from partita.sources.formats import batches
from tests.files.feed import MAY_1, MAY_2, Refused
from tests.files.test_as_people_save_them import SAVERS, as_xlsx

PLACES = {"id": "int", "city": "text"}
SALES = {"shop": "text", "item": "text", "qty": "int"}
TABLE = [list(SALES), ["north", "a", "2"], ["south", "b", "3"]]
ROWS = [("north", "a", 2), ("south", "b", 3)]


def as_parquet(int96=False, **columns):
    saved = io.BytesIO()
    pq.write_table(pa.table(columns), saved, use_deprecated_int96_timestamps=int96, store_schema=not int96)
    return saved.getvalue()


def with_sheet(content, change):
    saved = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(content)) as old, zipfile.ZipFile(saved, "w", zipfile.ZIP_DEFLATED) as new:
        for name in old.namelist():
            new.writestr(name, change(old.read(name)) if "worksheets/" in name else old.read(name))
    return saved.getvalue()


def from_1904(book):
    book.epoch = datetime(1904, 1, 1)


@pytest.mark.parametrize(
    ("content", "city"),
    [
        ("id, city\n1, Leeds\n", "Leeds"),
        ("id | city \n1  | Leeds  \n", "Leeds"),
        ('id, city\n1, "Leeds"\n', "Leeds"),
        ('"id", "city"\n"1", "Leeds, ""UK"""\n', 'Leeds, "UK"'),
        ('id, city\n1, " Leeds"\n', " Leeds"),
        ('id, city\n1," Leeds"\n', " Leeds"),
        ('id, city\n1, 5" nail\n', '5" nail'),
        ("id, city\n1, \n", None),
        ("id,city\n1, Leeds\n", " Leeds"),
    ],
)
def test_spaces_that_the_header_has_too_are_layout(feed, content, city):
    assert feed.rows("a.csv", content, PLACES) == [(1, city)]


def test_a_sheet_made_from_a_spaced_file_loses_the_spaces_too(feed):
    assert feed.rows("a.xlsx", as_xlsx([["id", " city"], [1, " Leeds"]]), PLACES) == [(1, "Leeds")]


@pytest.mark.parametrize("format_", ["csv", "xlsx"])
@pytest.mark.parametrize(
    "notes",
    [
        [[], ["Figures are provisional", "", ""]],
        [["* excludes returns", "", ""], ["Confidential", "", ""]],
        [["Source: till system"]],
        [[], ["Notes"], ["1. Prices exclude tax"], [], ["Printed:", "May", "2025"]],
    ],
)
def test_footnotes_are_not_rows_and_are_mentioned(feed, format_, notes):
    assert feed.rows(f"a.{format_}", SAVERS[format_](TABLE + notes), SALES) == ROWS
    assert "under the table" in feed.produced[None].warnings[0]


def test_footnotes_are_found_wherever_a_batch_ends(feed, monkeypatch):
    content = SAVERS["csv"]([*TABLE, [], ["Source: till system", "", ""], ["Confidential", "", ""]])
    for size in range(1, 50, 6):
        monkeypatch.setattr(batches, "BATCH_CHARACTERS", size)
        assert feed.rows("a.csv", content, SALES) == ROWS


@pytest.mark.parametrize("last", [[["All figures are still provisional", "", ""]], [[], ["Confidential", "", ""]]])
def test_a_last_row_that_may_be_a_footnote_is_neither_published_nor_dropped(feed, last):
    content = SAVERS["csv"](TABLE + last)

    with pytest.raises(Refused, match="may be a footnote"):
        feed.rows("a.csv", content, SALES)
    assert len(feed.rows("a.csv", content, SALES, allow_totals=True)) == 3


@pytest.mark.parametrize(
    "rows",
    [
        [["Acme Trading Ltd", "", ""]],
        [["#12", "", ""]],
        [[], ["far far west", "c", "1"]],
        [["* east", "c", "1"]],
        [["* east", "", ""], ["west", "c", "1"], ["* far east", "", ""]],
    ],
)
def test_a_sparse_last_row_is_data(feed, rows):
    assert len(feed.rows("a.csv", SAVERS["csv"](TABLE + rows), SALES)) == 2 + sum(map(bool, rows))


def test_a_total_above_footnotes_is_still_refused(feed):
    rows = [*TABLE, ["east", "c", "4"], ["", "", "9"], [], ["Source: till system"]]

    with pytest.raises(Refused, match="totals row"):
        feed.rows("a.csv", SAVERS["csv"](rows), SALES)


def test_a_footnote_needs_no_date(feed):
    feed.write("a.csv", "day,id\n2025-05-01,1\n\nSource: till system,\n")
    feed.write("b.csv", "day,id\n\nSource: till system,\n")
    feed.declare("*.csv", {"day": "date", "id": "int"}, date_column="day")

    assert feed.load() == {MAY_1: [(MAY_1, 1)]}


def test_a_time_in_a_workbook_that_counts_from_1904_has_no_date(feed):
    content = as_xlsx([["a", "b"], [time(10, 30), time(10, 30)]], from_1904)

    assert feed.rows("a.xlsx", content, {"a": "text", "b": "time"}) == [("10:30:00", time(10, 30))]
    with pytest.raises(Refused, match="is not a date"):
        feed.rows("a.xlsx", content, {"a": "timestamp"})


@pytest.mark.parametrize("hours", [37.5, -2])
def test_a_duration_in_a_workbook_that_counts_from_1904_is_no_date(feed, hours):
    with pytest.raises(Refused, match="duration"):
        feed.rows("a.xlsx", as_xlsx([["a"], [timedelta(hours=hours)]], from_1904), {"a": "text"})


@pytest.mark.parametrize("type_", ["bigint", "text", "decimal(20,0)"])
def test_a_number_cell_of_16_digits_is_refused(feed, type_):
    assert feed.rows("a.xlsx", as_xlsx([["id"], [999_999_999_999_999]]), {"id": type_})
    with pytest.raises(Refused, match=r"a\.xlsx:2: .*more digits than a sheet keeps"):
        feed.rows("a.xlsx", as_xlsx([["id"], [4_111_111_111_111_110]]), {"id": type_})


def test_an_id_that_a_spreadsheet_shortened_is_no_decimal(feed):
    with pytest.raises(Refused, match="shortened"):
        feed.rows("a.csv", "id\n4.11111E+15\n", {"id": "decimal(20,0)"})


@pytest.mark.parametrize(("format_", "shown"), [("00000", "00420"), (r"000\-000", "000-420"), ("0.00", "420")])
def test_a_code_keeps_the_zeros_that_its_cell_shows(feed, format_, shown):
    def formatted(book):
        book.active["B2"].number_format = book.active["C2"].number_format = format_

    content = as_xlsx([[None, "code", "n"], [None, 420, 420]], formatted)

    assert feed.rows("a.xlsx", content, {"code": "text", "n": "int"}) == [(shown, 420)]


def test_cells_with_no_address_are_read_and_checked(feed):
    def unaddressed(rows):
        return with_sheet(as_xlsx(rows), lambda xml: re.sub(rb' r="\w+"', b"", xml))

    assert feed.rows("a.xlsx", unaddressed([["id", "city"], [1, "Leeds"]]), PLACES) == [(1, "Leeds")]
    with pytest.raises(Refused, match=r"a\.xlsx:2: city is a formula with no saved result"):
        feed.rows("a.xlsx", unaddressed([["id", "city"], [1, "=A1"]]), PLACES)


UNDER_A_CAP = """
import resource, sys
from partita.core.errors import PartitaError
from partita.pipeline.settings import SourceSettings
from partita.core.delivery import Part
from partita.sources.formats.reader import read_batches
resource.setrlimit(resource.RLIMIT_DATA, (2 * 10**9, 2 * 10**9))
source = SourceSettings(columns={"id": {"type": "INTEGER"}})
for path in sys.argv[1:]:
    try:
        list(read_batches(open(path, "rb"), Part(path, "", 0, path.rpartition(".")[2]), source))
    except PartitaError as error:
        print(error.cause)
"""


def test_small_files_that_unpack_past_a_limit_are_refused_in_little_memory(feed):
    def far(cells):
        row = b'<row r="1048576">' + cells + b"</row></sheetData>"
        return with_sheet(as_xlsx([["id"], [1]]), lambda xml: xml.replace(b"</sheetData>", row))

    paths = [
        feed.write("a.xlsx", far(b"<c><v>1</v></c>" * 1000)),
        feed.write("b.xlsx", far(b"<c r = 'all1048576'><v>1</v></c>")),
        feed.write("c.json", gzip.compress('["\U0001f600"'.encode()) + gzip.compress(b" " * 2**24) * 70),
    ]

    done = subprocess.run([sys.executable, "-c", UNDER_A_CAP, *paths], capture_output=True, text=True)

    assert (done.returncode, done.stdout.count("than the limit of")) == (0, 3), done.stderr


@pytest.mark.parametrize("parent", ["Refund", "REFUND", "re_fund"])
def test_a_renamed_field_is_missed_however_its_parent_is_spelled(feed, parent):
    content = f'{{"id": 1, "{parent}": null}}\n{{"id": 2, "{parent}": {{"value": 70}}}}\n'

    with pytest.raises(Refused, match="there is no column amount"):
        feed.rows("a.jsonl", content, {"id": "int", "amount": {"type": "int", "path": "refund.amount"}})


def test_a_nested_field_in_two_spellings_is_not_taken_for_null(feed):
    content = '{"id": 1, "refund": {"amount": 1}}\n{"id": 2, "refund": {"Amount": 2, "AMOUNT": 3}}\n'

    with pytest.raises(Refused, match=r"a\.jsonl:2: .*repeated"):
        feed.rows("a.jsonl", content, {"id": "int", "amount": {"type": "int", "path": "refund.amount"}})


def test_a_path_into_a_parquet_list_is_not_taken_for_an_absent_column(feed):
    columns = {"id": "int", "tag": {"type": "text", "path": "tags.0", "optional": True}}

    with pytest.raises(Refused, match="tags is not a struct"):
        feed.rows("a.parquet", as_parquet(id=[1], tags=[["a"]]), columns)


def test_a_path_into_json_text_is_not_taken_for_an_absent_column(feed):
    columns = {"id": "int", "amount": {"type": "int", "path": "refund.amount", "optional": True}}

    assert feed.rows("a.parquet", as_parquet(id=[1], refund=['{"amount": 7}']), columns) == [(1, 7)]
    with pytest.raises(Refused, match="refund is not a struct"):
        feed.rows("a.csv", 'id,refund\n1,{"amount": 7}\n', columns)


@pytest.mark.parametrize("refund", [[None], pa.array([None], pa.string()), [{"reason": "late"}]])
def test_an_optional_path_is_null_under_a_parent_that_has_no_such_value(feed, refund):
    columns = {"id": "int", "amount": {"type": "int", "path": "refund.amount", "optional": True}}

    assert feed.rows("a.parquet", as_parquet(id=[1], refund=refund), columns) == [(1, None)]


def test_an_int96_timestamp_is_an_instant(feed):
    at, feed.zone = datetime(2025, 5, 2, 2), "America/New_York"
    feed.write("a.parquet", as_parquet(True, tags=[["k"]], at=[at], plain=[at], inner=[{"at": at}]))
    columns = {
        "at": "timestamptz",
        "plain": "timestamp",
        "picked": {"type": "timestamptz", "path": "inner.at"},
    }
    feed.declare("a.parquet", columns, date_column="at")

    assert feed.load() == {MAY_1: [(at.replace(tzinfo=UTC), at, at.replace(tzinfo=UTC))]}


def test_a_parquet_timestamp_with_no_zone_is_on_the_pipelines_clock(feed):
    feed.zone = "America/New_York"

    rows = feed.rows("a.parquet", as_parquet(at=[datetime(2025, 5, 2, 2)]), {"at": "timestamptz"})

    assert rows == [(datetime(2025, 5, 2, 6, tzinfo=UTC),)]


FAR = pa.array([{"at": 2**58}, {"at": 0}], pa.struct({"at": pa.timestamp("us")}))


def test_a_nested_timestamp_past_9999_fails_its_day_alone(feed):
    feed.write("a.parquet", as_parquet(day=[MAY_1, MAY_2], x=FAR))
    feed.declare("a.parquet", {"day": "date", "x": "json"}, date_column="day")

    days = feed.load()

    assert re.match(r"a\.parquet:1: x .*outside the years 1 to 9999", days[MAY_1])
    assert days[MAY_2] == [(MAY_2, '{"at":"1970-01-01 00:00:00"}')]


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ([[b"\xff"]], "not UTF-8"),
        (pa.array([[("k", 1), ("k", 2)]], pa.map_(pa.string(), pa.int8())), "repeated key"),
        (pa.array([2**62], pa.timestamp("us")), "outside the years"),
        (pa.array([2**57], pa.duration("ms")), "outside the years"),
    ],
)
def test_a_typed_value_that_text_cannot_hold_is_refused(feed, values, message):
    with pytest.raises(Refused, match=message):
        feed.rows("a.parquet", as_parquet(x=values), {"x": "text"})


def test_nested_bytes_are_their_text(feed):
    assert feed.rows("a.parquet", as_parquet(x=[[b"ab"]]), {"x": "text[]"}) == [(["ab"],)]


def test_any_depth_follows_links_and_reads_each_folder_once(feed):
    feed.declare("in/**/*.csv")
    for name, id_ in (("in/real/a.csv", 1), ("../archive/b.csv", 2), ("beside.csv", 3)):
        feed.write(name, f"id\n{id_}\n")
    links = {"latest": "real", "old": "../../archive", "old/back": "../pipeline/in", "real/up": "../..", "self": "self"}
    for name, target in links.items():
        (feed.folder / "in" / name).symlink_to(target)

    assert [part.location for part in feed.scan_source()[None].parts] == ["in/old/b.csv", "in/real/a.csv"]


def test_the_days_of_a_file_keep_the_digests_of_release_0_1_0(feed):
    def sheet(book):
        from_1904(book)
        book.active["C2"].number_format = "00000"

    feed.write("a.csv", 'day, at, code\n2025-05-01, x, "y"\n')
    feed.write("b.csv", "day, at, code\n2025-05-01, x, z\n\nSource: till system,,\n")
    feed.write("c.xlsx", as_xlsx([["day", " at", "code"], [MAY_1, time(10, 30), 420], [MAY_1, " x", 10**15]], sheet))
    feed.write("d.parquet", as_parquet(day=[date(2025, 5, 1)], at=[[b"a"]], code=["x"]))
    feed.declare("*", {"day": "date", "at": "text", "code": "text"}, date_column="day", bad_rows=1)

    assert feed.scan_source()[MAY_1].digest == "9434ce9bd5b6b6f283e4adc3ea5daa2d"


@pytest.mark.parametrize(
    "last", ["Gesamtergebnis,600.5", "Eindtotaal,600.5", "Общий итог,600.5", "合計,600.5", "Average,200.17"]
)
def test_totals_in_other_languages_and_averages_are_refused_if_their_figures_prove_them(feed, last):
    table, columns = "name,amount\na,100.5\nb,200\nc,300\n", {"name": "text", "amount": "decimal(8,2)"}

    with pytest.raises(Refused, match="5: this looks like a totals row"):
        feed.rows("a.csv", f"{table}{last}\n", columns)
    assert len(feed.rows("b.csv", f"{table}{last.partition(',')[0]},7\n", columns)) == 4


def test_dates_that_a_spreadsheet_half_converted_are_refused(feed):
    def sheet(*cells):
        return as_xlsx([["day"], *([cell] for cell in (*cells, "13/05/2025"))])

    with pytest.raises(Refused, match="2: day may have its day and month swapped"):
        feed.rows("a.xlsx", sheet(date(2025, 1, 5), date(2025, 2, 5)), {"day": "date"})
    assert feed.rows("b.xlsx", sheet(MAY_1, MAY_2), {"day": "date"}) == [(MAY_1,), (MAY_2,), (date(2025, 5, 13),)]


@pytest.mark.parametrize("separator", ["\t", "|"])
def test_two_stray_quotes_do_not_join_rows_that_were_written_unquoted(feed, separator):
    columns = {"name": "text", "n": "int"}

    with pytest.raises(Refused, match="3: a quoted field runs on to line 4"):
        feed.rows("a.txt", 'name,n\na,1\n",2\n",3\n'.replace(",", separator), columns)
    assert len(feed.rows("b.txt", 'name,n\n"a,b,\nc",1\n'.replace(",", separator), columns)) == 1


def test_an_id_that_was_printed_from_a_float_is_refused(feed):
    with pytest.raises(Refused, match="a float has rounded"):
        feed.rows("a.csv", "id\n1.2345678901234568e+18\n", {"id": "bigint"})
    assert feed.rows("b.csv", "id\n1.5e+18\n", {"id": "bigint"}) == [(15 * 10**17,)]

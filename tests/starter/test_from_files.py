import gzip
import io
import json
from datetime import UTC, date, datetime
from decimal import Decimal

import openpyxl
import pyarrow as pa
import pytest

from partita import Pipeline
from partita.cli.app import invoke
from partita.core.errors import UsageError
from tests.files.contents import parquet, zipped
from tests.support.project import failed

ROW = "id,name\n1,a\n"


@pytest.mark.parametrize(
    ("names", "path", "every"),
    [
        (["o_20250614.csv", "o_20250615.csv"], "o_{date:%Y%m%d}.csv", None),
        (["06-12-2025.csv", "06-13-2025.csv"], "{date:%m-%d-%Y}.csv", None),
        (["12.06.2025.csv", "13.06.2025.csv"], "{date:%d.%m.%Y}.csv", None),
        (["2025/06/30/o.csv", "2025/07/01/o.csv"], "{date:%Y/%m/%d}/o.csv", None),
        (["2025/06/o_2025-06-30.csv", "2025/07/o_2025-07-01.csv"], "{date:%Y}/{date:%m}/o_{date}.csv", None),
        (
            ["year=2025/month=9/day=30/o.csv", "year=2025/month=10/day=1/o.csv", "year=2025/month=10/day=10/o.csv"],
            "year={date:%Y/month=%-m/day=%-d}/o.csv",
            None,
        ),
        (
            ["y=2025/m=9/o.csv", "y=2025/m=10/o.csv", "y=2025/m=11/o.csv"],
            "y={date:%Y/m=%-m}/o.csv",
            "month",
        ),
        (
            ["y=2025/m=10/d=10/hour=9/o.csv", "y=2025/m=10/d=10/hour=10/o.csv"],
            "y={date:%Y/m=%-m/d=%-d/hour=%-H}/o.csv",
            "hour",
        ),
        (["y=2025/m=10/d=10/o.csv", "y=2025/m=10/d=11/o.csv"], "y={date:%Y/m=%m/d=%d}/o.csv", None),
        (["dt=2025-06-14/part-0.csv", "dt=2025-06-14/part-1.csv"], "dt={date}/part-*.csv", None),
        (["o_20250614_0312.csv", "o_20250615_0309.csv"], "o_{date:%Y%m%d}_*.csv", None),
        (["2025-06-14_01.csv", "2025-06-14_02.csv", "2025-06-15_01.csv"], "{date}_*.csv", None),
        (["2025-06-14T01.csv", "2025-06-14T02.csv"], "{date:%Y-%m-%dT%H}.csv", "hour"),
        (["2025-W01.csv", "2025-W02.csv"], "{date:%G-W%V}.csv", "week"),
        (["2025-06-02.csv", "2025-06-09.csv", "2025-06-16.csv"], "{date}.csv", "week"),
        (["q3_2025-05.csv", "q3_2025-06.csv"], "q3_{date:%Y-%m}.csv", "month"),
        (["2025-04-01.csv", "2025-05-01.csv", "2025-06-01.csv"], "{date}.csv", "month"),
        (["2025Q1.csv", "2025Q2.csv"], "{date:%YQ%q}.csv", "quarter"),
        (["sales 2023.csv", "sales 2024.csv"], "sales {date:%Y}.csv", "year"),
        (["part-001.csv", "part-002.csv"], "part*.csv", None),
        (["01-02-2025.csv", "01-03-2025.csv"], "*.csv", None),
    ],
)
def test_the_names_of_files_give_their_pattern_and_period(newcomer, names, path, every):
    [source] = newcomer.has(dict.fromkeys(names, ROW)).init().values()

    assert (source["path"], source.get("every")) == (f"{newcomer.data}/{path}", every)
    assert Pipeline(newcomer.project.folder).plan()["steps"]


def test_a_numbered_folder_below_a_year_is_no_month(newcomer):
    names = [f"year={year}/store={store}/o.csv" for year in (2024, 2025) for store in (1, 2)]

    assert [source["every"] for source in newcomer.has(dict.fromkeys(names, ROW)).init().values()] == ["year"] * 2


def test_files_that_may_be_versions_or_other_tables_are_not_added_up(newcomer):
    names = ["report_v1.csv", "report_v2.csv", "2025-06-14_1.csv", "2025-06-15_2.csv", "2025-06-14_returns.csv"]

    sources = newcomer.has(dict.fromkeys(names, ROW) | {"logo.png": "", "README.txt": "Hello"}).init()

    assert {name: source["path"].rpartition("/")[2] for name, source in sources.items()} == {
        "exports": "{date}_[0-9]*.csv",
        "returns": "{date}_returns.csv",
        "report_v1": "report_v1.csv",
        "report_v2": "report_v2.csv",
    }
    assert newcomer.found["skipped"] == ["logo.png: not named as CSV, JSON, Parquet or xlsx"]


def test_a_series_that_drifts_runs_as_it_is_written(newcomer):
    newcomer.has(
        {
            "cases/01-22-2020.csv": "\ufeffProvince/State,Last Update,Qty,Latitude\nAnhui,1/22/2020 17:00,1,31.82571\n",
            "cases/01-23-2020.csv": "Province/State,Last Update,Qty,Latitude\nAnhui,1/23/20 17:00,,31.82571\n",
            "cases/01-24-2020.csv": "Province/State,Last Update,Qty,Latitude\n",
            "cases/01-26-2020.csv": "FIPS,Province_State,Last_Update,Quantity,Lat\n01001,AL,2020-01-26 23:45,2.0,NA\n",
            "rates/2019-12.csv": "code,rate\nNA,1.5\nNZ,NA\n",
            "rates/2020-01.csv": "code,rate\nNA,1.25\n",
        }
    )

    sources = newcomer.init()
    newcomer.run()

    assert (newcomer.settings["start"], newcomer.settings["end"]) == (date(2019, 12, 1), date(2020, 1, 31))
    assert (sources["cases"]["start"], sources["cases"]["missing"]) == (date(2020, 1, 22), "skip")
    assert newcomer.project.query("select fips, province_state, last_update, quantity, lat from cases order by 3") == [
        (None, "Anhui", datetime(2020, 1, 22, 17), 1, 31.82571),
        (None, "Anhui", datetime(2020, 1, 23, 17), None, 31.82571),
        ("01001", "AL", datetime(2020, 1, 26, 23, 45), 2, None),
    ]
    assert newcomer.project.query("select code, rate from rates order by 2") == [
        ("NA", 1.25),
        ("NA", 1.5),
        ("NZ", None),
    ]
    assert "qty is taken for an earlier name of quantity" in newcomer.unsettled


def test_a_column_that_gives_way_to_another_is_not_taken_for_it(newcomer):
    newcomer.has({"2025-06-14.csv": "id,net,price\n1,2,3\n", "2025-06-15.csv": "id,gross,price_cents\n1,2,3\n"})

    [source] = newcomer.init().values()

    assert list(source["columns"]) == ["id", "net", "price", "gross", "price_cents"]
    assert "Later files have gross, price_cents in place of net, price" in newcomer.unsettled


@pytest.mark.parametrize(
    ("content", "rows", "note"),
    [
        ("Ann,Leeds\nBob,York\nCy,Leeds\n", 3, "header: false"),
        ("Ann,ann@example.com\nBob,bob@example.com\n", 2, "header: false"),
        ("Ann,Leeds\nBob,York\n", 1, "The first row (Ann, Leeds) is taken for the header"),
        ("2025-06-14T10:00:00Z,click\n2025-06-14T11:00:00Z,view\n", 2, "header: false"),
        ("name,town\nBob,York\n", 1, ""),
        ("who,age\nBob,7\n", 1, ""),
    ],
)
def test_a_first_row_of_text_is_not_lost_to_the_header_unsaid(newcomer, content, rows, note):
    newcomer.has({"a.csv": content}).init()

    assert newcomer.found["sources"][0]["rows"] == rows
    assert note in newcomer.unsettled and bool(note) == bool(newcomer.unsettled)


def test_rows_that_leave_out_their_last_fields_are_read_and_said(newcomer):
    [source] = newcomer.has({"a.csv": "id,n,m\n1,2,3\n4,5\n6,7\n8,9,1\n"}).init().values()
    newcomer.run()

    assert source["short_rows"] is True
    assert "# Check: short_rows: true" in (newcomer.project.folder / "pipeline.yaml").read_text()
    assert newcomer.project.query("select id, m from exports order by 1") == [(1, 3), (4, None), (6, None), (8, 1)]


def test_a_table_is_not_taken_for_a_document_by_the_start_of_its_name(newcomer):
    names = ["license-2025-06-14.csv", "changelog.csv", "requirements.csv", "LICENSE.txt", "requirements.txt"]

    assert list(newcomer.has(dict.fromkeys(names, ROW)).init()) == ["changelog", "license", "requirements"]


def test_different_tables_in_a_zip_or_of_one_day_do_not_become_one(newcomer):
    customers, orders = "customer_id,name\n1,a\n", "order_id,customer_id,amount\n7,1,2\n"
    files = {"shop.zip": zipped({"customers.csv": customers, "orders.csv": orders}), "other.csv": ROW}

    assert list(newcomer.has(files | {"2025-06-14_1.csv": customers, "2025-06-14_2.csv": orders}).init()) == ["other"]
    assert ["different tables" in note for note in newcomer.found["skipped"]] == [True, True]


def test_names_that_differ_in_their_currency_are_not_one_column(newcomer):
    files = {"2025-06-14.csv": "id,Price ($)\n1,2\n", "2025-06-15.csv": "id,Price (€)\n1,3\n"}

    newcomer.has(files).init()
    newcomer.run()

    assert newcomer.project.query("select price, price_2 from exports order by 1") == [(2, None), (None, 3)]


def test_a_first_row_of_data_is_not_lost_to_the_header_unsaid(newcomer):
    sources = newcomer.has({"aa.csv": "7,NA,a\n8,2.5,b\n9,3.5,c\n", "bb.csv": "17,n.d.\n18,2.5\n19,3.5\n"}).init()

    assert sources["aa"]["header"] is False
    assert "The first row is taken for the header, though it has 17" in newcomer.unsettled


@pytest.mark.parametrize("day", [14, 16])
def test_a_header_among_files_that_have_none_is_named(newcomer, day):
    files = {f"2025-06-{each}.csv": "who,n\n" * (each == day) + f"Ann,{each}\nBob,7\n" for each in (14, 15, 16)}

    [source] = newcomer.has(files).init().values()

    assert source["header"] is False
    assert f"The first row of 2025-06-{day}.csv looks like a header, but is read as a row" in newcomer.unsettled


def test_the_lists_of_a_document_that_are_not_read_are_named(newcomer):
    newcomer.has({"a.json": '{"refunds": [{"a": 3}], "orders": [{"a": 1}, {"a": 2}]}'}).init()

    assert "Its other lists are not read: refunds." in newcomer.unsettled


def test_a_year_may_be_the_name_of_a_column(newcomer):
    [source] = newcomer.has({"a.csv": "state,2021\nOhio,-12.4\n"}).init().values()

    assert list(source["columns"]) == ["state", "2021"]


def test_a_file_whose_period_is_not_over_is_said_to_wait(newcomer):
    newcomer.has({"2026-02.csv": ROW, "2026-03.csv": ROW}).init()

    assert "A run reads 2026-03 only once it is over" in newcomer.unsettled


def test_the_last_row_of_the_last_file_counts(newcomer):
    rows = "n,m\n" + "10,10\n" * 60_000

    [source] = newcomer.has({"2025-06-14.csv": rows, "2025-06-15.csv": f"{rows}0.5,07\n"}).init().values()

    assert source["columns"] == {"n": "decimal(18,2)", "m": "text"}


def test_files_as_people_save_them_run_as_they_are_written(newcomer):
    book, workbook = openpyxl.Workbook(), io.BytesIO()
    book.active.title = "Staff"
    for row in (["Staff list"], [], ["Name", "Born", "Pay %"], ["Ann", date(1990, 1, 2), 0.25]):
        book.active.append(row)
    book.create_sheet("Sites").append(["site"])
    book["Sites"].append(["Leeds"])
    book.save(workbook)
    records = [
        {"id": 1, "buyer": {"city": "York"}, "tags": ["a"], "at": "2025-06-14T10:00:00Z"},
        {"id": 2, "buyer": None},
    ]
    newcomer.has(
        {
            "umsatz.csv": "Bericht Juni\n\nNr;Größe;Betrag\n1;a;1.250,50\n2;b;19,99\nSumme;;1.270,49\n".encode(
                "cp1252"
            ),
            "bare.csv": "7,2025-06-14,a\n9,2025-06-15,b\n",
            "games.csv.gz": gzip.compress(b",Home,PTS,Away,PTS\n0,a,1,b,2\n1,c,3\n2,d,4\n"),
            "two.zip": zipped({"a.csv": ROW, "b.csv": "id,name\n2,b\n"}),
            "hr.xlsx": workbook.getvalue(),
            "events.json": json.dumps({"meta": {"n": 2}, "data": {"items": records}}),
            "typed.parquet": parquet(code=["01"], n=pa.array([1], pa.int16()), day=["2025-06-14"], list=[[1]]),
        }
    )

    newcomer.init()
    newcomer.run()

    rows = "select * exclude (_version, _run_id) from {} order by 1"
    tables = {
        source["name"]: newcomer.project.query(rows.format(source["name"])) for source in newcomer.found["sources"]
    }
    assert tables == {
        "umsatz": [(1, "a", Decimal("1250.50")), (2, "b", Decimal("19.99"))],
        "bare": [(7, date(2025, 6, 14), "a"), (9, date(2025, 6, 15), "b")],
        "games": [(0, "a", 1, "b", 2), (1, "c", 3, None, None), (2, "d", 4, None, None)],
        "two": [(1, "a"), (2, "b")],
        "hr_staff": [("Ann", date(1990, 1, 2), Decimal("0.25"))],
        "hr_sites": [("Leeds",)],
        "events": [(1, "York", '["a"]', datetime(2025, 6, 14, 10, tzinfo=UTC)), (2, None, None, None)],
        "typed": [("01", 1, date(2025, 6, 14), [1])],
    }
    assert (
        "bad_rows: 1 leaves out 1 of the rows, such as umsatz.csv:6: this looks like a totals row" in newcomer.unsettled
    )


def test_the_suite_passes_the_data_and_blocks_a_repeated_key(newcomer):
    newcomer.has({"2025-06-14.csv": "order_id,user_id,n\n2,7,1\n1,7,-1\n"}).init()
    assert newcomer.run()["warnings"] == []

    newcomer.has({"2025-06-14.csv": "order_id,user_id,n\n1,7,1\n1,7,2\n"})

    assert "expect_column_values_to_be_unique(order_id)" in failed(newcomer.project.run())["exports/2025-06-14"]


def test_a_file_that_cannot_be_read_is_named(newcomer):
    files = {"2025-06-14.csv": ROW, "2025-06-15.csv": 'id,name\n1,"a\n', "old.xls": "no workbook", "void.csv": ""}
    files["ragged.csv"] = "id,name\n" + "1,a\n" * 9 + "1,a,b\n" * 5

    assert list(newcomer.has(files).init()) == ["exports"]
    assert "A run will fail on 2025-06-15.csv:2: a quote opens" in newcomer.unsettled
    assert [note.partition(":")[0] for note in newcomer.found["skipped"]] == ["old.xls", "ragged.csv", "void.csv"]


@pytest.mark.parametrize(("path", "cause"), [("absent", "cannot read"), ("void.csv", "it is empty")])
def test_with_nothing_to_read_nothing_is_written(newcomer, path, cause):
    with pytest.raises(UsageError, match=cause):
        newcomer.has({"void.csv": ""}).init(newcomer.data / path)

    assert not any(newcomer.project.folder.iterdir())


def test_nothing_is_overwritten(newcomer):
    mine = newcomer.project.write("expectations/orders.yaml", "mine")

    with pytest.raises(UsageError, match="exists already"):
        newcomer.has({"orders.csv": ROW}).init()

    assert mine.read_text() == "mine"
    assert not (newcomer.project.folder / "pipeline.yaml").exists()


def test_the_command_says_what_it_found_and_keeps_a_path_inside_the_folder_relative(project, monkeypatch, capsys):
    project.write("in/orders_2025-06-14.csv", "id,code,day\n1,01,05/06/2025\n")
    monkeypatch.chdir(project.folder)

    assert invoke(["init", "--from", "in"]) == 0

    assert capsys.readouterr().out.startswith(
        "orders: 1 row, 3 columns, 1 file by day, 2025-06-14 to 2025-06-14\n"
        "  Chose: text, as they hold codes: code\n"
        '  Check: day is text, as "05/06/2025" does not show whether day or month comes first.'
    )
    assert 'path: "in/orders_{date}.csv"' in (project.folder / "pipeline.yaml").read_text()


@pytest.mark.parametrize(
    ("second", "is_header"),
    [(",net,gross", True), ("name,kg,", True), (",2024,2025", True), ("Hull,NA,NA", False), ("Hull,tbc,4", False)],
)
def test_a_second_row_of_the_header_is_not_taken_for_data_unsaid(newcomer, second, is_header):
    newcomer.has({"a.csv": f"shop,sales,costs\n{second}\nYork,1.5,7\nBath,20,3\n"}).init()

    assert ("The second row" in newcomer.unsettled) == is_header


def test_json_by_columns_is_no_source_of_one_row(newcomer):
    files = {"cities.json": '{"name": {"0": "a", "1": "b"}, "city": {"0": "x", "1": "y"}}', "shops.csv": "id\n1\n"}

    assert list(newcomer.has(files).init()) == ["shops"]
    assert "whole columns" in str(newcomer.found)

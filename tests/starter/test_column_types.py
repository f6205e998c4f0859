from datetime import date
from decimal import Decimal

import pytest


def types_of(newcomer, **columns):
    rows = [("id", *columns), *(("x", *row) for row in zip(*columns.values(), strict=True))]
    [source] = newcomer.has({"a.csv": "".join(f"{'|'.join(row)}\n" for row in rows)}).init().values()
    return source


@pytest.mark.parametrize(
    ("name", "values", "type_", "settings"),
    [
        ("n", ["1", "-20", "1e+05"], "bigint", {}),
        ("n", ["1", "02"], "text", {}),
        ("n", ["-007", "12"], "text", {}),
        ("n", ["+007", "12"], "text", {}),
        ("n", ["(007)", "12"], "text", {}),
        ("n", ["-0.5", "0"], "decimal(18,2)", {}),
        ("n", ["1 200.50", "100 200"], "decimal(18,2)", {"thousands": " "}),
        ("n", ["100 200 €"], "decimal(18,2)", {"thousands": " "}),
        ("price", ["100 200"], "decimal(18,2)", {"thousands": " "}),
        ("n", ["+4915112345678"], "text", {}),
        ("n", ["12345678901234567890"], "text", {}),
        ("n", ["12E3", "1234"], "text", {}),
        ("zip", ["90210"], "text", {}),
        ("app_version", ["1.1", "1.10"], "text", {}),
        ("n", ["1.0", "5.5", "9.0"], "decimal(18,2)", {}),
        ("price", ["5", "7"], "decimal(18,2)", {}),
        ("n", ["0.1234", "N/A"], "decimal(18,4)", {"nulls": ["N/A"]}),
        ("n", ["0.30000000000000004", "1e-7"], "double", {}),
        ("n", ["1.250,50 €", "19,99 €"], "decimal(18,2)", {"decimal": ",", "thousands": "."}),
        ("n", ["1,250,000", "1,250"], "bigint", {"thousands": ","}),
        ("n", ["(1.50)", "2.25"], "decimal(18,2)", {"negatives": "brackets"}),
        ("n", ["Yes", "no"], "boolean", {}),
        ("n", ["F", "F"], "text", {}),
        ("n", ["99999999999.999999"], "decimal(18,6)", {}),
        ("country", ["NO", "NO"], "text", {}),
        ("ip", ["192.168.100.200"], "text", {}),
        ("n", ["1.13.20", "1.14.21"], "text", {}),
        ("v", ["N", "U", "Y"], "text", {}),
        ("n", ["14.06.2025", "05.06.2025"], "date", {"date_format": "%d.%m.%Y"}),
        ("n", ["6/14/2025 5:30 PM"], "timestamp", {"date_format": "%m/%d/%Y %I:%M %p"}),
        ("n", ["Jan 1 2000"], "date", {}),
        ("order_date", ["20250614"], "date", {}),
        ("n", ["2025-06-14T10:00:00+02:00"], "timestamptz", {}),
        ("created_at", ["1749897000"], "timestamptz", {"date_format": "epoch"}),
        ("n", ["10.0.0.1"], "text", {}),
    ],
)
def test_a_column_is_typed_by_its_values(newcomer, name, values, type_, settings):
    source = types_of(newcomer, **{name: values})

    assert source.pop("columns")[name] == type_
    assert source == {"path": source["path"], **settings}


@pytest.mark.parametrize(
    ("values", "note"),
    [
        (["05/06/2025"], '`date_format: "%d/%m/%Y"` or `date_format: "%m/%d/%Y"`'),
        (["25/06/14"], "has no century"),
        (["1/14/20", "6/14/60", "9/14/20"], "has no century"),
        (["1,234"], "may have a thousands mark"),
        (["100 200", "300 400"], '"100 200" may be a code or a list'),
        (["100 200 300", "7"], 'set `thousands: " "`'),
        (["12.000", "250"], "may have a thousands mark"),
        (["14/06/2025", "06/14/2025"], "both orders"),
        ([*(f"1.7{n}" for n in range(10, 99)), "1,5", "1,75"], "may have a thousands mark"),
        ([*(f"1,7{n}" for n in range(10, 99)), "1,5"], "seems to have a decimal comma"),
        (["£1", "$2"], "another currency"),
        ([*map(str, range(10, 30)), "<5"], '"<5" is unlike its other values'),
        (["2025-01-01", "2025-02-30", "2025-12-31"], '"2025-02-30" at a.csv:3 is not a day'),
    ],
)
def test_what_the_values_leave_open_stays_text_and_is_said(newcomer, values, note):
    assert types_of(newcomer, n=values)["columns"]["n"] == "text"
    assert note in newcomer.unsettled
    assert "# Check: n is text" in (newcomer.project.folder / "pipeline.yaml").read_text()


@pytest.mark.parametrize(
    ("content", "value", "note"),
    [
        ('id,n\n1,"1,2"\n2,"3,4"\n', "1,2", 'n is text, as "1,2" may be a list'),
        ("id;n\n1;1,2\n2;3,4\n", Decimal("1.2"), "n is a number, with a decimal comma"),
        ('id,n\n1,"19,99"\n', Decimal("19.99"), "n is a number, with a decimal comma"),
        ("id;n\n1;19,99\n", Decimal("19.99"), ""),
        ('id,n\n1,"1,05"\n2,"3,4"\n', Decimal("1.05"), ""),
        ('id,n,tags\n1,"1,234","1,2"\n', "1,234", "tags is text"),
    ],
)
def test_figures_that_may_be_lists_are_not_decimals_unsaid(newcomer, content, value, note):
    newcomer.has({"a.csv": content}).init()
    newcomer.run()

    assert newcomer.project.query("select n from exports where id = 1") == [(value,)]
    assert note in newcomer.unsettled and bool(note) == bool(newcomer.unsettled)


@pytest.mark.parametrize("texts", [("id;n\n1;19,99\n", "id,n\n1,1.250\n"), ("id,n\n1,19.99\n", "id;n\n1;1,250\n")])
def test_a_file_with_another_separator_does_not_settle_a_number(newcomer, texts):
    [source] = newcomer.has(dict(zip(["2025-06-14.csv", "2025-06-15.csv"], texts, strict=True))).init().values()

    assert source["columns"]["n"] == "text"
    assert "has two readings" in newcomer.unsettled


def test_date_columns_of_opposite_order_each_keep_their_own(newcomer):
    newcomer.has({"a.csv": "uk,us\n14/06/2025,06/14/2025\n05/06/2025,05/06/2025\n"}).init()
    newcomer.run()

    assert newcomer.project.query("select uk, us from exports order by 1")[0] == (date(2025, 6, 5), date(2025, 5, 6))
    assert "differ in the order of day and month" in newcomer.unsettled


def test_one_file_that_fits_its_name_by_chance_gives_no_format(newcomer):
    files = {"2025-01-02.csv": "id,paid\n1,02/01/2025\n", "2025-01-04.csv": "id,paid\n1,02/03/2025\n"}

    [source] = newcomer.has(files).init().values()

    assert (source["columns"]["paid"], source.get("date_format")) == ("text", None)


def test_a_marker_is_kept_among_codes_and_is_named_in_other_text(newcomer):
    source = types_of(newcomer, n=["1", "NA", "None"], region=["EMEA", "NA", "APAC"], pain=["Mild", "None", "Bad"])

    assert source["columns"]["region"] == {"type": "text", "nulls": ["None"]}
    assert "Markers are NULL in text too: pain (None)." in newcomer.unsettled


def test_a_due_date_gets_no_format_from_its_files_name(newcomer):
    [source] = newcomer.has({"2025-01-02.csv": "id,due\n1,02/01/2025\n"}).init().values()

    assert (source["columns"]["due"], source.get("date_format")) == ("text", None)


def test_a_number_of_json_has_a_decimal_point(newcomer):
    [source] = newcomer.has({"a.jsonl": '{"n": 12.000}\n{"n": 250}'}).init().values()

    assert source["columns"] == {"n": "decimal(18,3)"}


@pytest.mark.parametrize(("other", "is_open"), [("250", True), ("2.500", True), ("0.125", False)])
def test_a_point_that_may_mark_thousands_gets_a_check_in_a_file_with_semicolons(newcomer, other, is_open):
    newcomer.has({"a.csv": f"name;qty\na;1.234\nb;{other}\n"}).init()

    assert ('`thousands: "."`' in newcomer.unsettled) == is_open

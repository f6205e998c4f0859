"""A table that goes on in a second sheet, with no header there."""

from datetime import date

import openpyxl
import pytest

from tests.support.project import failed

COLUMNS = {"name": "text", "day": "date", "amount": "decimal(9,2)"}
FIRST = [["name", "day", "amount", "note"], ["a", date(2025, 5, 1), 1.5], ["b", date(2025, 5, 2), 2]]
MORE = ["c", date(2025, 5, 3), 0.1 + 0.2]


def run(project, *sheets, title="Sheet2", **keys):
    book = openpyxl.Workbook(write_only=True)
    for number, rows in enumerate(sheets, 1):
        sheet = book.create_sheet("Sheet1" if number == 1 else title)
        for row in rows:
            sheet.append(row)
    book.save(project.folder / "sales.xlsx")
    project.configure(start="2025-05-01", sources={"sales": {"path": "sales.xlsx", "columns": COLUMNS} | keys})
    return failed(project.run())


@pytest.mark.parametrize("rows", [[MORE], [["Sales, continued"], [], MORE], [[*MORE, "late"]]], ids=str)
def test_rows_on_a_later_sheet_are_not_left_out(project, rows):
    assert "Sheet2 has no header, and seems to continue the table of Sheet1" in run(project, FIRST, rows)["sales"]


def test_a_full_sheet_of_nothing_but_text_is_continued_too(project):
    full = [["name"], *[[]] * (2**16 - 2), ["a"]]

    assert "seems to continue" in run(project, full, [["b"]], columns={"name": "text"})["sales"]


@pytest.mark.parametrize(
    ("rows", "keys"),
    [
        ([MORE], {"sheet": "Sheet1"}),
        ([["Notes"], ["Amounts are in euros"]], {}),
        ([["region", "opened", "budget"], MORE], {}),
        ([["Made by", "Ann", "Finance"]], {}),
        ([], {}),
    ],
    ids=str,
)
def test_other_sheets_are_passed_over(project, rows, keys):
    assert run(project, FIRST, rows, **keys) == {}
    assert project.query("select count(*) from sales") == [(2,)]


def test_a_summary_of_labels_and_values_is_passed_over(project):
    table, summary = [["name", "amount"], ["a", 1]], [["Rows", 1], ["VAT", 0.2]]

    assert run(project, table, summary, columns={"name": "text", "amount": "decimal(9,2)"}) == {}


PEOPLE = [["name", "city", "code"], ["Ann", "Leeds", "x"], ["Bo", "York", "y"]]
CONTACTS = [["name", "city", "code"], ["Ann", "Leeds", "C-17"], ["Bo", "York", "C-18"]]
TEXTS = dict.fromkeys(PEOPLE[0], "text")


@pytest.mark.parametrize(
    ("first", "rows", "title"),
    [
        (PEOPLE, [["Cy", "Hull", "z"]], "Sheet2"),
        (PEOPLE, [["Cy Young", "Hull", "z"], ["Di", "Bath", "code"]], "Sheet1 (continued)"),
        (PEOPLE, [["People, page 2"], ["Cy", "York", "z"], ["Di", "Leeds"]], "Rest"),
        (CONTACTS, [["Cy", "Hull", "C-119"]], "Rest"),
    ],
    ids=["a numbered sheet", "a value that names a column", "the same values", "the same codes"],
)
def test_a_table_of_text_is_continued_by_rows_like_its_own(project, first, rows, title):
    assert "seems to continue" in run(project, first, rows, title=title, columns=TEXTS)["sales"]


@pytest.mark.parametrize(
    ("first", "rows", "title"),
    [
        (PEOPLE, [["region", "head", "note"], ["North", "Leeds", "x"]], "Sheet2"),
        (PEOPLE, [["Name", "Team", "role"], ["Ann", "Sales", "x"]], "Sheet2"),
        (PEOPLE, [["Region", "Head", "note"], ["North", "Ann", "new"]], "Regions"),
        (PEOPLE, [["Owner", "Ann"], ["Office", "Leeds"]], "Sheet2"),
        (CONTACTS, [["Region", "Head", "Budget"], ["North", "Leeds", "C-17"]], "Sheet2"),
        ([["name"], ["Ann"]], [["Notes"], ["Names are as given at the desk"]], "Sheet2"),
    ],
)
def test_another_table_of_text_is_passed_over(project, first, rows, title):
    assert run(project, first, rows, title=title, columns=dict.fromkeys(first[0], "text")) == {}


def test_a_header_of_years_starts_another_table(project):
    sales, budget = [["name", "units", "amount"], ["a", 3, 1.5]], [["Region", 2024, 2025], ["North", 7, 3]]

    assert (
        run(project, sales, budget, title="Budget", columns={"name": "text", "units": "int", "amount": "double"}) == {}
    )


@pytest.mark.parametrize("name", ["amount (GBP)", "Amount £", "amount_eur"])
@pytest.mark.parametrize("order", [1, -1])
def test_a_sheet_whose_header_adds_a_unit_is_not_left_out(project, name, order):
    sheets = [FIRST, [["name", "day", name, "note"], MORE]][::order]

    assert "but for a unit or mark" in run(project, *sheets)["sales"]


def test_a_sheet_with_the_same_keys_and_another_figure_is_passed_over(project):
    assert run(project, FIRST, [["name", "day", "target", "note"], MORE]) == {}

"""A table that goes on in a second sheet, with no header there."""

from datetime import date

import openpyxl
import pytest

from tests.support.project import failed

COLUMNS = {"name": "text", "day": "date", "amount": "decimal(9,2)"}
FIRST = [["name", "day", "amount", "note"], ["a", date(2025, 5, 1), 1.5], ["b", date(2025, 5, 2), 2]]
MORE = ["c", date(2025, 5, 3), 0.1 + 0.2]


def run(project, *sheets, **keys):
    book = openpyxl.Workbook(write_only=True)
    for number, rows in enumerate(sheets, 1):
        sheet = book.create_sheet(f"Sheet{number}")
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

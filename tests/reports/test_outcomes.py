from datetime import date, timedelta

import pytest
from markdown_it import MarkdownIt

from partita.reports.diff.markdown import diff_markdown
from partita.reports.diff.text import diff_lines
from partita.reports.outcome_markdown import changes_markdown, checks_markdown, partitions_markdown
from partita.reports.problems import failure_lines, warning_lines

YEAR = [str(date(2025, 1, 1) + timedelta(n)) for n in range(365)]


def entry(day, rows=(2, 2), **sums):
    return {"table": "sales", "partition": day, "rows_before": rows[0], "rows_after": rows[1], "sums": sums}


def change(**more):
    columns = {"columns_added": [], "columns_removed": [], "columns_retyped": []}
    return {"table": "sales", "versions_before": ["v1"], "version_after": "v2", "code_diff": "", **columns, **more}


def shown(entries, in_full=False, **more):
    return [" ".join(line.split()) for line in diff_lines({"diff": entries, "changes": [change(**more)]}, in_full)]


def test_a_years_diff_is_months_and_the_largest_days_with_exact_totals():
    entries = [entry(day, amount=[0.1, 0.7 if day == "2025-03-09" else 0.2]) for day in YEAR]

    lines = shown(entries)

    assert len(lines) < 35
    assert "2025-02 (28 days) 56 2.8 -> 5.6" in lines
    assert lines[lines.index("largest changes rows sum(amount)") + 1] == "2025-03-09 2 0.1 -> 0.7"
    assert "sum(amount) 36.5 73.5 +37.0 +101.37%" in lines
    assert sum(line.startswith("2025-") for line in shown(entries, in_full=True)) == 365


def test_totals_keep_more_digits_than_a_float_or_pythons_default_decimal():
    big = "12345678901234567890123456789012.01"

    lines = shown([entry(YEAR[0], amount=[big, big]), entry(YEAR[1], amount=[0, 0.01])])

    assert f"sum(amount) {big} {big[:-1]}2 +0.01 +0.00%" in lines


def test_new_days_new_columns_and_sums_that_are_no_number_are_shown_as_such():
    entries = [entry(YEAR[0], (None, 3), tax=[None, 5], odd=["inf", "nan"]), entry(YEAR[1], odd=["-inf", "nan"])]

    lines = shown(entries, columns_added=["tax"], columns_removed=["note"])

    assert "2025-01-01 - -> 3 - -> 5 Infinity -> NaN" in lines
    assert {"sum(tax) - 5", "Columns added: tax", "Columns removed: note"} <= set(lines)


def test_unlike_errors_are_all_told_and_like_ones_once():
    failed = [{"table": "t", "partition": day, "error": f'{day}.csv:{n}: qty is "{n}x"'} for n, day in enumerate(YEAR)]
    failed[100]["error"] = "2025-04-11.csv:1: price is missing"

    assert list(failure_lines(failed)) == [
        'Failed: t/2025-01-01: 2025-01-01.csv:0: qty is "0x"',
        "  Likewise on 363 days: 2025-01-02..2025-04-10, 2025-04-12..2025-12-31",
        "Failed: t/2025-04-11: 2025-04-11.csv:1: price is missing",
    ]


def test_each_of_a_dozen_scattered_days_with_a_warning_is_named():
    days = YEAR[::31]

    lines = list(warning_lines([f"t/{day}: {n + 1} rows are negative, such as -{n}" for n, day in enumerate(days)]))

    assert len(lines) <= 3
    assert all(day in " ".join(lines) for day in days)


@pytest.mark.parametrize("render", [partitions_markdown, checks_markdown, diff_markdown, changes_markdown])
def test_users_text_stays_text_in_markdown(render):
    odd = "<img src=x> [a](b) | *c* _d_ `e` &amp; ```\n```\n# f"
    check = {"table": "sales", "check": "c", "column": odd, "severity": "critical", "passed": 0, "failed": 1}
    outcome = {"run_id": "r", "command": "reprocess", "dry_run": False, "unchanged": 0, "verified": 0}
    outcome |= {"published": [{"table": odd, "partition": None, "version": "v1", "rows": 1}], "warnings": [odd]}
    outcome |= {"notes": [odd]}
    outcome |= {
        "failed": [{"table": "sales", "partition": None, "error": odd}],
        "checks": [check | {"failures": [odd]}],
    }
    outcome |= {"diff": [entry(None, **{odd: [1, 2]})], "changes": [change(code_diff=odd, columns_added=[odd])]}

    html = MarkdownIt("commonmark").enable("table").render(render(outcome))

    assert not any(tag in html for tag in ("<img", "<a ", "<em>", "<h1>", "<code>e"))
    assert "&lt;img src=x&gt; [a](b) | *c* _d_ `e` &amp;amp;" in html.partition("<table>")[2].partition("</table>")[0]

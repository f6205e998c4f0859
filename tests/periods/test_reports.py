"""Outcomes, `status`, the diff and the report, for periods other than days."""

from datetime import UTC, datetime

import pytest

from partita.inspect.diff import read_diff
from partita.registry.history import read_history
from partita.reports.diff.markdown import diff_markdown
from partita.reports.html.diff_page import diff_page
from partita.reports.outcome import account_lines, closing_lines
from partita.reports.problems import warning_lines
from partita.reports.status import status_lines
from partita.reports.text import extent
from tests.periods.mixed import DAYS, SUMMER, WINTER, mixed
from tests.report.reading import section

OPEN_MONTH = {"monthly": {"every": "month", "partial": True}}
CHANGED = "select id, if(id = '2025-10-30-0', 11, amount) as amount from orders where id <> '2025-10-27-0'"


def words(lines):
    return [" ".join(line.split()) for line in lines]


def test_a_partial_period_is_marked_wherever_it_is_listed(project):
    outcome = mixed(project, OPEN_MONTH).run()
    with project.open() as workspace:
        [past] = read_history(workspace.registry)["runs"]

    for entries in (outcome["published"], past["published"]):
        assert [(each["partition"], each["partial"]) for each in entries if "partial" in each] == [("2025-11", True)]
    assert {"monthly v1 7 rows 2025-10", "monthly v1 1 row 2025-11 (partial)"} <= set(words(account_lines(outcome)))
    assert "10 published (1 partial)" in next(closing_lines(outcome))
    status = words(status_lines("test", list(project.status().values())))
    assert (status[0].split()[-1], status[3]) == ("periods", "monthly partial v1 1 1 2025-11")
    assert section(project, "summary").startswith("Up to date: 10 partitions, 1 partial")
    assert "monthly 2025-11 (partial)" in section(project, "runs")


def test_a_delivery_that_is_not_due_needs_no_attention_until_it_is(project):
    mixed(project, {"daily": {}}, absent=DAYS[-1:], delay="2 days").run()
    assert section(project, "summary").startswith("Up to date: 16 partitions, 2 not due yet")

    project.now = datetime(2025, 11, 4, 12, tzinfo=UTC)
    assert section(project, "summary").startswith("Needs attention")


@pytest.mark.parametrize(
    ("keys", "text"),
    [
        (["2025-10-26T03+01:00", WINTER, SUMMER], "3 hours: 2025-10-26T02+02:00..2025-10-26T03+01:00"),
        (["2025-W52", "2026-W01", "2026-W02", "2026-W09"], "4 weeks: 2025-W52..2026-W02, 2026-W09"),
        (["2026-01-01", "2026-01-02", "2026-01"], "3 partitions: 2026-01-01, 2026-01-02, 2026-01"),
    ],
)
def test_spans_follow_time_and_name_their_unit(keys, text):
    assert extent([{"table": "t", "partition": key} for key in keys]) == text


def test_a_warning_about_many_hours_is_told_once():
    lines = list(warning_lines(f"events/2026-01-10T0{hour}+01:00: {hour} rows are odd" for hour in range(5)))

    assert lines[1:] == ["  Likewise on 4 hours: 2026-01-10T01+01:00..2026-01-10T04+01:00"]


def regrained(project, sql=None, **settings):
    mixed(project, {"sales": settings}).configure(end=DAYS[-1])
    project.run()
    project.configure(models={"sales": {"kind": "partitioned", "every": "month", **settings}})
    if sql:
        project.write("models/sales.sql", sql)
    return project.reprocess(sample_rows=5)


@pytest.mark.parametrize("key", [{}, {"key": "id"}, {"key": ["_partition", "id"]}])
def test_a_change_of_grain_alone_changes_no_row(project, key):
    outcome = regrained(project, **key)

    [table] = outcome["tables"]
    assert [table[name] for name in ("added", "removed", "changed", "moved", "samples")] == [0, 0, 0, 0, []]
    assert {"sales (v1 -> v2): from 8 days to 2 months", "2025-10 7 70"} <= set(words(account_lines(outcome)))


@pytest.mark.parametrize(("key", "counts"), [({}, [1, 2, 0]), ({"key": "id"}, [0, 1, 1])])
def test_rows_that_change_along_with_the_grain_are_found(project, key, counts):
    outcome = regrained(project, CHANGED, **key)

    [table] = outcome["tables"]
    assert [table[name] for name in ("added", "removed", "changed")] == counts
    assert table["columns"] == {"amount": 1}
    assert {each["before"]["id"] for each in table["samples"] if each["before"]} == {"2025-10-27-0", "2025-10-30-0"}
    assert [(each["partition"], each["after"]["amount"]) for each in table["samples"] if each["after"]] == [
        ("2025-10", 11)
    ]
    with project.open() as workspace:
        diff = read_diff(workspace, outcome["run_id"], sample_rows=5)
    assert "from 8 days to 2 months" in diff_markdown(diff)
    assert "Rows by partition" in diff_page(diff)


def test_a_diff_of_many_hours_is_summed_by_day(project):
    mixed(project, {"hourly": {"every": "hour"}}, DAYS[:2]).configure(end=DAYS[1])
    project.run()
    project.write("models/hourly.sql", "select id, amount + 1 as amount from orders")

    outcome = project.reprocess()

    lines = words(account_lines(outcome))
    assert lines[0] == "hourly (v1 -> v2): 49 hours change"
    assert any(line.startswith("2025-10-26 (25 hours) 25 250 -> 275") for line in lines)
    assert 'viewBox="0 0 49 100"' in diff_page({**outcome, "name": "it"})

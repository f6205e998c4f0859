import pytest

from partita.core.request import Command
from partita.engine.executor import LocalExecutor
from partita.workspace.workspace import open_for_writing


def test_status_gives_spans_reasons_and_the_next_command(partita, feed):
    project = feed([1, 1, 1, None, 1, 1, 1], {"totals": {"kind": "partitioned"}})
    project.write("models/totals.sql", "select count(*) as n from events")
    project.run()
    project.edit("models/totals.sql", "count(*)", "count(*) + 1")

    result = partita("status")

    assert result.status == 0
    assert result.line("totals", "stale") == "totals stale (code) v1 6 6 2025-01-01..2025-01-03, 2025-01-05..2025-01-07"
    assert result.line("totals", "waiting") == "totals waiting (for events) - 1 - 2025-01-04"
    assert result.line("events", "missing") == "events missing (no delivery) - 1 - 2025-01-04"
    assert "`partita skip events 2025-01-04 --reason ...`" in result.out
    assert "Next: `partita reprocess --dry-run`" in result.out


def test_status_as_json_has_a_row_for_each_selected_partition(partita, fixed_shop):
    rows = partita("status", "--select", "daily_sales", "--json").json["partitions"]

    shared = {"table": "daily_sales", "state": "stale", "reason": "code", "version": "v1", "verified_by": None}
    shared |= {"run_id": fixed_shop.first_run, "rows": 1}
    assert rows == [shared | {"partition": "2026-01-10"}, shared | {"partition": "2026-01-11"}]


def test_a_monitor_fails_only_on_the_states_and_tables_that_it_names(partita, fixed_shop):
    alarm = partita("status", "--fail-on", "failed,stale")

    assert (alarm.status, alarm.err) == (1, "Error: daily_sales is stale (2026-01-10, 2026-01-11)\n")
    assert partita("status", "--fail-on", "failed", "--fail-on", "held").status == 0
    assert partita("status", "--fail-on", "stale", "--select", "orders").status == 0


def test_plan_says_what_a_run_would_do_and_does_none_of_it(partita, fixed_shop):
    assert partita("plan").out == "Nothing to do.\n"
    fixed_shop.edit("data/orders/2026-01-11.csv", "210000", "220000")

    assert partita("plan").line("orders") == "build orders source: its delivery has changed 2026-01-11"
    ranged = partita("plan", "--start", "2026-01-10", "--end", "2026-01-10", "--json").json
    assert ranged["steps"] == [{"table": "daily_sales", "partition": "2026-01-10", "action": "build", "reason": "code"}]
    assert fixed_shop.states()["orders/2026-01-11"] == "stale:source"


def test_history_shows_what_each_run_published_and_what_was_undone(partita, fixed_shop):
    dry = fixed_shop.reprocess(dry_run=True)["run_id"]
    fix = fixed_shop.reprocess()["run_id"]
    undo = fixed_shop.rollback()["run_id"]

    runs = partita("history", "--json").json["runs"]

    assert [run["run_id"] for run in runs] == [undo, fix, dry, fixed_shop.first_run]
    assert [len(run["published"]) for run in runs] == [1, 1, 0, 4]
    assert runs[1]["published"] == [{"table": "daily_sales", "partition": "2026-01-10", "version": "v2", "rows": 1}]
    assert (runs[0]["undoes"], runs[1]["rolled_back_by"], runs[1]["verified"]) == (fix, undo, 1)
    assert partita("history").line(dry).endswith("reprocess --dry-run")
    assert dry not in partita("history", "--limit", "2").out


def test_a_run_whose_rollback_was_rolled_back_stands_again(partita, fixed_shop):
    fixed_shop.reprocess()
    fixed_shop.rollback()
    redo = fixed_shop.rollback()["run_id"]

    runs = partita("history", "--json").json["runs"]

    assert [run["rolled_back_by"] for run in runs] == [None, redo, None, None]


def test_history_shows_a_crash_and_a_run_that_ended_after_it_had_published(partita, feed):
    class Interrupted(LocalExecutor):
        def load(self, job):
            raise KeyboardInterrupt

    project = feed([2])
    with open_for_writing(project.location, "run") as (_, writer):
        writer.start_run("dead", project.request(Command.RUN), None, None)
    with pytest.raises(KeyboardInterrupt):
        project.run(steps=Interrupted())

    runs = partita("history", "--json").json["runs"]

    assert [(run["status"], len(run["published"])) for run in runs] == [("cancelled", 1), ("crashed", 0)]
    assert "crashed" in partita("history").line("  dead  ")


def test_a_query_reads_the_present_or_the_past(partita, fixed_shop):
    fixed_shop.reprocess()
    sql = "select revenue, _version from daily_sales order by order_date"

    assert partita("query", sql, "--format", "csv").out == "revenue,_version\n910000.00,v2\n960000.00,v1\n"
    assert partita("query", sql, "--as-of", fixed_shop.first_run, "--format", "json").json[0]["revenue"] == 1030000
    assert partita("query", sql, "--json").json["rows"][0] == {"revenue": 910000, "_version": "v2"}
    assert partita("query", sql).line("v2") == "910000.00 v2"


def test_a_query_that_fails_late_prints_only_its_error_as_json(partita, shop):
    result = partita("query", "select if(range = 900000, error('late'), range) from range(1000000)", "--json")

    assert result.status == 1
    assert "late" in result.json["error"]


def test_report_writes_the_file_that_it_names(partita, fixed_shop):
    result = partita("report", "--output", "shop.html", "--json")

    assert result.json == {"output": str(fixed_shop.folder / "shop.html")}
    assert "daily_sales" in (fixed_shop.folder / "shop.html").read_text()

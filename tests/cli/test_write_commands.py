import json
import shutil
import threading

import duckdb
import pytest

from partita.workspace.workspace import open_for_writing

BAD_DAY = "order_id,order_date,quantity,unit_price,status\n1,2026-01-10,-2,5,paid\n"
REVENUE = "select revenue::int from daily_sales order by order_date"


def test_a_new_pipeline_runs_as_it_is(partita):
    written = partita("init", "my demo")

    ran = partita("run", "--pipeline", "my demo")

    assert "partita run --pipeline 'my demo'" in written.out
    assert (ran.status, ran.err) == (0, "")
    assert ran.out.endswith(": 6 published, 0 unchanged, 0 warnings, 0 failed.\n")
    assert partita("init", "my demo").status == 2


def test_the_pipeline_may_come_from_the_environment(partita, shop, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    assert partita("status").status == 2

    monkeypatch.setenv("PARTITA_PIPELINE", str(shop.folder))

    assert partita("status", "--json").json["pipeline"] == "shop"


def test_a_run_lists_what_it_published_and_the_next_has_nothing_to_do(partita, shop):
    first = partita("run", "--date", "2026-01-10", "--select", "orders", "--json").json
    partita("backfill", "--start", "2026-01-10", "--end", "2026-01-11")

    assert [(each["table"], each["partition"]) for each in first["published"]] == [("orders", "2026-01-10")]
    assert partita("run").out.endswith("\nNothing to do: 0 published, 4 unchanged, 0 warnings, 0 failed.\n")
    assert partita("run", "--json").json["run_id"] is None


def test_a_run_that_finds_nothing_to_do_says_that_the_pipeline_has_ended(partita, shop):
    partita("run")
    shop.write("data/orders/2026-01-12.csv", "order_id,order_date,quantity,unit_price,status\n1,2026-01-12,2,5,paid\n")

    assert partita("run").out.startswith("The pipeline ends on 2026-01-11. To read later days, move or remove `end`")
    assert partita("run", "--date", "2026-01-11", "--json").json["notes"] == []


@pytest.mark.parametrize(("flag", "published"), [("--no-atomic", 2), ("--atomic", 0)])
def test_a_failed_check_is_named_on_stderr_and_exits_with_1(partita, shop, flag, published):
    shop.write("data/orders/2026-01-10.csv", BAD_DAY)

    result = partita("run", flag, "--json")

    assert (result.status, len(result.json["published"])) == (1, published)
    assert "Failed: orders/2026-01-10: expect_column_values_to_be_between(quantity)" in result.err
    assert "partita accept orders 2026-01-10" in result.err


def test_many_days_that_fail_alike_are_told_once(partita, feed):
    project = feed([1] * 20)
    for day in range(1, 20):
        project.write(f"events/2025-01-{day:02}.csv", f"id,kind\n{day}.5,1\n")

    result = partita("run")

    assert len(result.err.splitlines()) == 3
    assert "Likewise on 18 days: 2025-01-02..2025-01-19" in result.err
    assert result.out.endswith("1 published, 0 unchanged, 0 warnings, 19 failed.\n")


def test_a_fix_is_shown_then_published_then_undone(partita, fixed_shop):
    dry = partita("reprocess", "--dry-run")
    assert dry.line("sum(revenue)") == "sum(revenue) 1030000 910000 -120000 -11.65%"
    assert "+where status <> 'refunded'" in dry.out
    assert fixed_shop.query(REVENUE) == [(1030000,), (960000,)]

    real = partita("reprocess", "--json").json
    assert real["diff"][0]["sums"]["revenue"] == [1030000, 910000]
    assert fixed_shop.query(REVENUE) == [(910000,), (960000,)]

    undone = partita("rollback", real["run_id"][:8])
    assert "the folder's v2 was rejected" in undone.err
    assert fixed_shop.query(REVENUE) == [(1030000,), (960000,)]
    assert partita("status").line("daily_sales", "held").startswith("daily_sales held v1 2 2")


def test_a_query_picks_the_days_to_reprocess(partita, fixed_shop):
    partita("reprocess", "--dates-from", "select distinct order_date from orders where status = 'refunded'")

    assert fixed_shop.states()["daily_sales/2026-01-10"] == "current"
    assert fixed_shop.states()["daily_sales/2026-01-11"] == "stale:code"


@pytest.mark.parametrize(("flags", "published"), [((), 0), (("--no-atomic",), 1)])
def test_reprocess_is_atomic_unless_told_otherwise(partita, shop, flags, published):
    shop.run()
    shop.edit("models/daily_sales.sql", "as revenue", "- 1000000 as revenue")

    result = partita("reprocess", *flags, "--json")

    assert (result.status, len(result.json["published"])) == (1, published)
    assert "daily_sales/2026-01-11" in result.err


def test_what_a_python_model_prints_stays_out_of_the_json(partita, feed):
    code = "import os\n\ndef model(events):\n    print('hello')\n    os.write(1, b'from C')\n    return events\n"
    feed([2]).write("models/copied.py", code)

    result = partita("run", "--json")

    assert len(result.json["published"]) == 2
    assert "hello" in result.err
    assert "from C" in result.err


def test_delivered_text_is_never_markup_or_an_escape_sequence(partita, feed):
    feed([1]).write("events/2025-01-01.csv", "id,kind\n[/red]\x1b[2J,1\n")

    result = partita("run")

    assert "[/red]" in result.err
    assert "\x1b" not in result.err + partita("status").out + partita("history").out


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("run --date 2026-13-45", "'2026-13-45' is not a day"),
        ("run --date 2026-W02-6", "is not a day"),
        ("backfill --start 2026-01-11 --end 2026-01-10", "before the start"),
        ("backfill --start 2026-01-10", "--end"),
        ("run --select ordrs", "Did you mean orders?"),
        ("run --select=", "names no table"),
        ("reprocess --dates-from=", "the query is empty"),
        ("rollback", "--last"),
        ("status --fail-on stael", "Did you mean stale?"),
        ("history --limit 0", "--limit"),
        ("explain orders 2030-01-01", "2026-01-10..01-11"),
        ("query from --as-of=", "names no run"),
        ("skip orders 2026-01-10", "--reason"),
        ("staus", "status"),
        ("--pipeline . status", "after the command's name"),
    ],
)
def test_wrong_usage_exits_with_2_and_is_still_one_json_object(partita, shop, arguments, cause):
    result = partita(*arguments.split(), "--json")

    assert result.status == 2
    assert cause in result.json["error"]
    assert cause in result.err


def test_ctrl_c_is_quiet(partita, shop, monkeypatch):
    def interrupted(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr("partita.flows.launch.launch", interrupted)

    assert partita("run", "--json") == (130, json.dumps({"error": "interrupted"}) + "\n", "Interrupted.\n")


def test_a_second_writer_says_for_whom_it_waits(partita, feed, monkeypatch):
    project, locked, told = feed([1]), threading.Event(), threading.Event()
    from partita.cli.output import complain

    def hold():
        with open_for_writing(project.location, "a long backfill"):
            locked.set()
            told.wait(60)

    monkeypatch.setattr("partita.cli.progress.complain", lambda lines: (complain(lines), told.set()))
    holder = threading.Thread(target=hold)
    holder.start()
    locked.wait(60)

    result = partita("run")
    holder.join()

    assert result.status == 0
    assert "waiting for a long backfill" in result.err


def test_check_validates_what_is_published_with_todays_suite(partita, shop):
    shop.run()
    assert partita("check").out.endswith("Checked 4 partitions: 0 warnings, 0 failed.\n")
    shop.edit("expectations/daily_sales.json", '"min_value": 0', '"min_value": 1000000')

    result = partita("check", "--select", "daily_sales", "--json")

    assert (result.status, result.json["passed"]) == (1, False)
    assert [each["passed"] for each in result.json["partitions"]] == [True, False]
    assert "daily_sales/2026-01-11" in result.err


def test_decisions_take_effect_and_are_on_record(partita, shop):
    shop.write("data/orders/2026-01-10.csv", BAD_DAY)
    (shop.folder / "data/orders/2026-01-11.csv").unlink()
    shop.run()

    accepted = partita("accept", "orders/2026-01-10", "--reason", "a return", "--json")
    partita("skip", "orders", "2026-01-11", "--reason", "closed")
    shop.run()

    assert accepted.json["partition"] == "2026-01-10"
    assert [shop.states()[f"orders/2026-01-1{n}"] for n in (0, 1)] == ["current", "skipped"]
    assert "accepted orders/2026-01-10: a return" in partita("history").out
    assert "skipped orders/2026-01-11: closed" in partita("explain", "daily_sales", "2026-01-11").out


def test_verify_names_a_damaged_file_and_its_remedy_works(partita, feed):
    project = feed([2, 3])
    project.run()
    assert partita("verify", "--recompute").out == "Hashed 4 files of 2 partitions, and recomputed 2: all intact.\n"
    next(project.folder.glob(".partita/store/builds/events/2025-01-02*")).write_text("damaged")

    result = partita("verify", "--json")

    assert (result.status, result.json["passed"]) == (1, False)
    assert "events/2025-01-02: its build has been altered" in result.err
    assert partita("verify", "--date", "2025-01-01").status == 0
    assert partita("reprocess", "--full-refresh").status == 0
    assert partita("verify").status == 0


def test_gc_frees_a_replaced_build_unless_it_is_a_dry_run(partita, fixed_shop):
    fixed_shop.reprocess()

    assert partita("gc", "--json").json["builds"] == 0
    assert partita("gc", "--keep-days", "0", "--dry-run").line("Would free").endswith("1 build and 0 delivered files.")
    assert partita("gc", "--keep-days", "0", "--json").json["builds"] == 1
    assert "freed by gc" in partita("explain", "daily_sales", "2026-01-10").out


def test_a_skip_is_named_by_a_run_of_its_day_and_can_be_taken_back(partita, shop):
    shop.edit("data/orders/2026-01-11.csv", ",3,", ",2.5,")
    shop.run()
    shop.skip("orders", "2026-01-11")
    shop.edit("pipeline.yaml", "    columns:", "    bad_rows: 1\n    columns:")
    assert "skipped, so not built" in partita("run", "--date", "2026-01-11").err

    assert partita("skip", "orders", "2026-01-11", "--undo", "--reason", "one row can go").status == 0
    assert partita("skip", "orders", "2026-01-11", "--undo", "--reason", "again").status == 1

    assert partita("run").status == 0
    assert shop.states()["daily_sales/2026-01-11"] == "current"
    assert "took back the skip of orders/2026-01-11: one row can go" in partita("history").out


def test_adopt_takes_over_the_target_that_a_new_registry_is_refused(partita, feed, tmp_path):
    project, out = feed([2]), tmp_path / "shared"
    project.configure(targets=[{"type": "parquet", "path": str(out)}])
    project.run()
    shutil.rmtree(project.folder / ".partita")
    feed([3])

    refused = partita("run")

    assert refused.status and "partita adopt" in refused.err
    assert duckdb.sql(f"select count(*) from '{out}/events/*/*.parquet'").fetchall() == [(2,)]
    assert partita("adopt").out.startswith("Adopted ")
    assert partita("adopt", "--json").json["adopted"] == []
    assert partita("run").status == 0
    assert duckdb.sql(f"select count(*) from '{out}/events/*/*.parquet'").fetchall() == [(3,)]

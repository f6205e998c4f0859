"""The diff of real runs."""

import json
import shutil

import pytest

from partita import Pipeline
from partita.core.changeset import Move
from partita.core.errors import UsageError
from partita.core.snapshot import UNPUBLISHED
from partita.inspect.diff import diff_of, moves_of
from tests.support.shop import DAYS, MAY_1, MAY_2, MAY_3


def tables(diff):
    return {table["table"]: table for table in diff["tables"]}


def diff(shop, outcome, **options):
    return Pipeline(shop.folder).diff(outcome["run_id"], **options)


def test_a_changed_label_shows_although_no_sum_moves(shop):
    shop.edit("models/lines.sql", "status,", "replace(status, 'refunded', 'returned') as status,")

    outcome = shop.reprocess()

    row = {"id": 2, "status": "refunded", "amount": 5}
    [lines] = diff(shop, outcome, rows=5)["tables"]
    assert (lines["partitions"], lines["changed"], lines["columns"]) == ([MAY_2], 1, {"status": 1})
    assert lines["sums"] == {"id": [3, 3], "amount": [15, 15]}
    assert lines["samples"] == [{"partition": MAY_2, "before": row, "after": row | {"status": "returned"}}]
    assert all(diff(shop, outcome)[key] == outcome[key] for key in ("tables", "diff", "changes"))


def test_samples_reach_the_caller_and_nothing_that_is_kept(shop):
    shop.edit("models/lines.sql", "status,", "reverse(status) as status,")

    outcome = shop.reprocess(sample_rows=9)

    assert "dednufer" in json.dumps(outcome)
    kept = [path for path in shop.folder.glob(".partita/**/*") if path.is_file() and path.suffix != ".parquet"]
    assert kept
    assert [path for path in kept if b"dednufer" in path.read_bytes()] == []


def test_a_rollback_is_the_inverse_and_includes_the_code(shop):
    shop.fix_refunds()
    shop.reprocess()

    undone = diff(shop, shop.rollback(), select="lines")

    assert [(each["table"], each["added"], each["removed"]) for each in undone["tables"]] == [("lines", 1, 0)]
    assert undone["changes"][0]["code_diff"].startswith("--- v2\n+++ v1")


def test_only_the_partitions_that_differ_are_opened(shop):
    shop.fix_refunds()
    outcome = shop.reprocess()
    others = [path for path in shop.folder.glob(".partita/store/builds/lines/*") if MAY_2 not in path.name]
    assert len(others) == 3
    for path in others:
        shutil.rmtree(path) if path.is_dir() else path.unlink()

    assert diff(shop, outcome)["tables"] == outcome["tables"]


def test_a_new_table_is_added_but_a_new_day_is_a_change(shop):
    shop.write("models/ids.sql", "select id from orders")
    shop.configure(end="2025-05-05")
    shop.deliver("2025-05-05", "9,1,paid")

    found = diff(shop, shop.run())

    assert [(tables(found)[name]["status"], tables(found)[name]["added"]) for name in ("ids", "lines")] == [
        ("added", 6),
        ("changed", 1),
    ]
    assert [each["table"] for each in found["changes"] if "+select" in each["code_diff"]] == ["ids"]


def test_a_table_that_has_left_the_pipeline_can_be_removed_and_selected(shop):
    (shop.folder / "models/total.sql").unlink()
    with shop.open() as workspace:
        [move] = [move for move in moves_of(workspace, shop.first_run) if move.partition.table == "total"]

        found = diff_of(workspace, [Move(move.partition, move.after, UNPUBLISHED)], 1)

    [total] = found["tables"]
    assert (total["status"], total["removed"], total["sums"]) == ("removed", 1, {"revenue": [45, None]})
    assert "-select sum(revenue)" in found["changes"][0]["code_diff"]
    assert list(tables(Pipeline(shop.folder).diff(shop.first_run, select="total"))) == ["total"]


def test_upserts_and_scd2s_use_their_own_key_and_hide_internal_tables(project):
    columns = {"id": "int", "day": "date", "tier": "text"}
    project.configure(
        start=MAY_1,
        end=MAY_2,
        sources={"feed": {"path": "{date}.csv", "columns": columns}},
        models={
            "latest": {"kind": "upsert", "from": "feed", "key": "id", "date_column": "day"},
            "history": {"kind": "scd2", "from": "feed", "key": "id", "feed": "changes"},
        },
    )
    project.write(f"{MAY_1}.csv", f"id,day,tier\n1,{MAY_1},low\n")
    project.write(f"{MAY_2}.csv", f"id,day,tier\n2,{MAY_2},low\n")
    project.run()
    project.write(f"{MAY_2}.csv", f"id,day,tier\n2,{MAY_2},low\n1,{MAY_2},high\n")

    found = tables(diff(project, project.run()))

    assert {name: (each["added"], each["removed"], each["changed"], each["moved"]) for name, each in found.items()} == {
        "feed": (1, 0, 0, 0),
        "latest": (0, 0, 1, 1),
        "history": (1, 0, 1, 0),
    }


def test_a_damaged_file_is_left_out_by_name_and_does_not_stop_its_replacement(shop):
    [path] = [path for path in shop.folder.glob(".partita/store/builds/lines/**/*.parquet") if MAY_3 in str(path)]
    path.chmod(0o600)
    path.write_bytes(b"damaged")
    shop.edit("models/lines.sql", "amount * rate", "amount * 2")

    lines = tables(shop.reprocess())["lines"]

    assert (lines["partitions"], lines["not_compared"], lines["changed"], shop.total()) == (DAYS, [MAY_3], 4, 90)


def test_a_dry_run_and_a_run_whose_files_are_freed_have_no_diff(shop):
    shop.fix_refunds()
    with pytest.raises(UsageError, match="was a dry run"):
        diff(shop, shop.reprocess(dry_run=True))
    outcome = shop.reprocess()
    Pipeline(shop.folder).gc(keep_days=0)

    with pytest.raises(UsageError, match=f"`partita gc` has freed the rows of lines/{MAY_2}"):
        diff(shop, outcome)


def test_a_key_is_no_part_of_a_version(shop):
    shop.declare_orders(key="id")
    shop.configure(models={"lines": "partitioned", "daily": {"kind": "partitioned", "key": "day"}})

    assert shop.unsettled() == {}


def test_a_key_that_is_no_declared_column_is_refused_at_load(shop):
    shop.declare_orders(key="idd")

    with pytest.raises(UsageError, match=r"pipeline.yaml:\d+: sources.orders.key: .* named idd\n  Did you mean id\?"):
        shop.status()


def test_a_key_that_is_no_column_of_a_model_stops_the_reprocess_before_it_publishes(shop):
    shop.edit("pipeline.yaml", "key: id", "key: idd")
    shop.fix_refunds()

    with pytest.raises(UsageError, match=r"models.lines.key: .* named idd\n  Did you mean id\?"):
        shop.reprocess()

    assert shop.total() == 45


def test_a_column_that_changes_its_case_has_one_pair_of_sums(shop):
    shop.edit("models/lines.sql", "amount * rate as amount", "2 * amount * rate as Amount")

    [sums] = [table["sums"] for table in shop.reprocess()["tables"] if table["table"] == "lines"]

    assert list(sums) == ["id", "Amount"]
    assert sums["Amount"][1] == 2 * sums["Amount"][0]

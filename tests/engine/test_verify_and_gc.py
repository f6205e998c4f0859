import os
import shutil
from datetime import UTC, datetime, timedelta

import pytest

from partita.core.errors import PartitaError
from partita.core.request import Command
from partita.maintenance.gc import collect
from partita.maintenance.verify import verify
from tests.support.project import name_of
from tests.support.shop import MAY_1, MAY_2, MAY_3


def verified(project, recompute=False, **options):
    with project.open() as workspace:
        return verify(workspace, project.request(Command.CHECK, **options), recompute)


def stored(project):
    return {path for path in project.folder.glob(".partita/store/*/*/*") if path.is_file()}


def test_verify_names_each_altered_or_lost_file(shop):
    assert verified(shop, recompute=True) == {
        "partitions": 14,
        "files": 17,
        "recomputed": 14,
        "problems": [],
        "not_recomputed": [],
    }
    next(shop.folder.glob(f".partita/store/builds/daily/{MAY_1}-*")).unlink()
    [raw] = [path for path in shop.folder.glob(".partita/store/raw/*/*") if b"refunded" in path.read_bytes()]
    raw.write_text("id,amount,status\n")

    problems = {name_of(each): each["problem"] for each in verified(shop)["problems"]}

    assert problems.keys() == {f"orders/{MAY_2}", f"daily/{MAY_1}"}
    assert "altered" in problems[f"orders/{MAY_2}"] and "gone" in problems[f"daily/{MAY_1}"]


def test_recomputing_finds_a_model_that_does_not_give_the_same_rows_twice(shop, monkeypatch):
    shop.write("models/moody.py", "import os\n\ndef model(total):\n    return total.assign(mood=os.environ['MOOD'])\n")
    monkeypatch.setenv("MOOD", "good")
    shop.run()
    shop.fix_refunds()
    monkeypatch.setenv("MOOD", "bad")
    before = stored(shop)

    found = verified(shop, recompute=True, day=MAY_1)

    assert [name_of(each) for each in found["problems"]] == ["moody"]
    assert [name_of(each) for each in found["not_recomputed"]] == [f"lines/{MAY_1}"]
    assert stored(shop) == before


def test_gc_frees_only_what_is_old_and_unpublished(shop):
    shop.deliver(MAY_1, "1,11,paid")
    shop.run()
    shop.deliver(MAY_1, "1,12,paid")
    corrected = shop.run()["run_id"]
    shop.deliver(MAY_3, "1,oops,paid")
    shop.run()
    before = stored(shop)
    next_month = datetime.now(UTC) + timedelta(31)

    assert collect(shop.location)["bytes"] == 0
    dry = collect(shop.location, dry_run=True, now=next_month)
    assert (dry["builds"], dry["raw"], stored(shop)) == (8, 1, before)

    assert collect(shop.location, now=next_month) == dry | {"dry_run": False}
    assert len(before - stored(shop)) == 9
    assert verified(shop, recompute=True)["problems"] == []
    assert any(b"oops" in path.read_bytes() for path in stored(shop))

    status = shop.status()
    with pytest.raises(PartitaError, match="`partita gc` has freed"):
        shop.rollback(corrected)
    assert (shop.status(), shop.total()) == (status, 47)


def test_a_query_of_the_past_is_refused_only_for_a_freed_table_that_it_reads(shop):
    first = shop.run()["run_id"]
    shop.deliver(MAY_1, "1,10,shipped")
    shop.run()
    collect(shop.location, keep_days=0)

    assert shop.query("select count(*) as orders from lines", as_of=first) == [(5,)]
    with pytest.raises(PartitaError, match="has freed builds that orders had"):
        shop.query("select count(*) from Orders", as_of=first)


def test_gc_frees_orphans_and_keeps_what_a_recent_rollback_needs(shop):
    orphan = shop.write(f".partita/store/builds/lines/2025-05-01-{64 * 'a'}.parquet", "left by a crash")
    os.utime(orphan, (0, 0))
    shop.fix_refunds()
    shop.reprocess()

    collect(shop.location, keep_days=1)

    shop.rollback()
    assert (orphan.exists(), shop.total()) == (False, 45)


def test_gc_leaves_files_that_partita_did_not_write(shop):
    names = "raw/2024/orders.csv", "raw/de/orders.csv", "builds/v1/app.parquet", "scratch/notes.txt", "scratch/tmp/a"
    mine = [shop.write(f".partita/store/{name}", "mine") for name in names]
    left = [shop.write(f".partita/store/scratch/{name}/a", "") for name in ("tmpab_12xyz", f"spill-{32 * 'a'}")]
    for path in mine:
        os.utime(path, (0, 0))

    collect(shop.location)

    assert [path for path in mine + left if path.exists()] == mine


def test_gc_refuses_a_store_that_its_registry_knows_nothing_of(shop):
    for path in shop.folder.glob(".partita/registry.db*"):
        path.unlink()
    before = stored(shop)

    with pytest.raises(PartitaError, match="knows no run"):
        collect(shop.location, keep_days=0)
    assert stored(shop) == before


def test_a_copy_of_the_folder_is_a_whole_backup(shop, tmp_path):
    moved = shutil.move(shop.folder, tmp_path / "restored")
    shop.folder = moved

    outcome = shop.run()

    assert (outcome["published"], shop.total(), verified(shop)["problems"]) == ([], 45, [])

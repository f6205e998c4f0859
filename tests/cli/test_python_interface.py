"""`partita.Pipeline`, which the commands call."""

import pickle
import subprocess
import sys
from datetime import date, datetime

import pyarrow as pa
import pytest

from partita import PartitaError, Pipeline, UsageError
from partita.cli.app import COMMANDS
from tests.service.helpers import deliver
from tests.support.project import failed, published


@pytest.fixture
def pipeline(partita, shop):
    return Pipeline(shop.folder)


def test_every_command_has_a_documented_method():
    methods = {*COMMANDS} - {"branch"} | {"branches", "drop_branch"}

    assert [name for name in methods if not getattr(Pipeline, name).__doc__] == []


def test_importing_the_interface_loads_no_library():
    script = (
        "import sys, zoneinfo\nbefore = set(sys.modules)\nimport partita\nassert 'partita.api' not in sys.modules\n"
        "partita.Pipeline('.')\n"
        "print({name.partition('.')[0] for name in set(sys.modules) - before} - sys.stdlib_module_names)"
    )

    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "{'partita'}\n"


def test_methods_return_what_the_commands_print(partita, pipeline):
    outcome = pipeline.run(date(2026, 1, 10), select="+daily_sales")

    assert published(outcome) == ["daily_sales/2026-01-10", "orders/2026-01-10"]
    assert pipeline.status(select=["orders"]) == partita("status", "-s", "orders", "--json").json
    assert pipeline.plan("2026-01-11") == partita("plan", "--date", "2026-01-11", "--json").json
    assert pipeline.history() == partita("history", "--json").json
    assert pipeline.explain("orders", "2026-01-10") == partita("explain", "orders/2026-01-10", "--json").json
    assert pipeline.verify() == partita("verify", "--json").json
    assert pipeline.gc(dry_run=True) == partita("gc", "--dry-run", "--json").json


@pytest.mark.parametrize("end", ["", ";", "; -- by kind", " /* a; b */ ;;\n"])
def test_a_pivot_may_end_as_any_query_does(pipeline, end):
    table = pipeline.query(f"pivot (select 'é;' as kind, 2 as n) on kind using max(n){end}")

    assert table.to_pylist() == [{"é;": 2}]


def test_a_query_gives_an_arrow_table(pipeline):
    first = pipeline.backfill("2026-01-10", date(2026, 1, 10))
    pipeline.run()
    sql = "select order_date from daily_sales order by 1"

    assert pipeline.query(sql) == pa.table({"order_date": [date(2026, 1, 10), date(2026, 1, 11)]})
    assert pipeline.query(sql, as_of=first["run_id"]).num_rows == 1


def test_a_failed_run_raises_an_error_that_carries_its_result(pipeline, shop):
    deliver(shop, "2026-01-11", quantity=-2)

    with pytest.raises(PartitaError, match=r"orders/2026-01-11: .*quantity") as raised:
        pipeline.run()
    with pytest.raises(PartitaError, match="orders/2026-01-11: failed") as alarm:
        pipeline.status(fail_on="failed")

    assert published(raised.value.result) == ["daily_sales/2026-01-10", "orders/2026-01-10"]
    assert list(failed(pickle.loads(pickle.dumps(raised.value)).result)) == ["orders/2026-01-11"]
    assert alarm.value.result == pipeline.status()


@pytest.mark.parametrize("options", [{"select": []}, {"select": ""}, {"date": datetime(2026, 1, 10)}, {"date": 5}])
def test_an_unclear_argument_is_refused_with_no_result(pipeline, options):
    with pytest.raises(UsageError) as raised:
        pipeline.run(**options)

    assert raised.value.result is None
    assert pipeline.history()["runs"] == []


def test_the_registry_and_store_can_be_given(pipeline, shop, tmp_path):
    elsewhere = Pipeline(shop.folder, registry=f"sqlite:///{tmp_path}/other.db", store=tmp_path / "lake")

    elsewhere.run()

    assert elsewhere.query("from daily_sales").num_rows == 2
    assert list((tmp_path / "lake/shop").rglob("*.parquet"))
    assert pipeline.history()["runs"] == []


def test_a_path_may_start_at_the_home_folder(partita, shop, monkeypatch):
    monkeypatch.setenv("HOME", str(shop.folder.parent))
    pipeline = Pipeline(f"~/{shop.folder.name}")

    pipeline.diff(pipeline.run(date="2026-01-10")["run_id"], output="~/diff.md")

    assert pipeline.report("~/report.html") == {"output": str(shop.folder.parent / "report.html")}
    assert (shop.folder.parent / "diff.md").exists()

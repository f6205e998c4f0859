"""The team's story on a month of the shop year: a second checkout builds the refund fix while main gains a day."""

import shutil
from datetime import timedelta

import duckdb
import psycopg

from benchmarks.workload import LAST_DAY, generate
from partita import Pipeline
from tests.support.project import ROOT, Project

COLUMNS = {
    "order_lines": "order_id, order_date, customer_id, category, amount",
    "daily_sales": "order_date, category, orders, revenue",
}


def diff_in_sql(data):
    """From the generator's files alone, without the day that main gains."""
    with duckdb.connect() as db:
        db.execute(f"""
            create table lines as
            select *, quantity * unit_price::decimal(12, 2) as amount, status <> 'refunded' as stays
            from '{data}/orders/*.csv' join '{data}/products.csv' using (product_id) where order_date < '{LAST_DAY}';
            create table sales as
            select order_date, count(*) as before, count(*) filter (stays) as after from lines group by 1, category;
            create table days as select distinct order_date from lines where not stays
        """)
        [(days, removed, before, after)] = db.sql("""
            select list(distinct order_date::text order by order_date::text), count(*) filter (not stays),
                sum(amount), sum(amount) filter (stays)
            from lines semi join days using (order_date)
        """).fetchall()
        [(emptied, changed)] = db.sql(
            "select count(*) filter (after = 0), count(*) filter (after between 1 and before - 1) from sales"
        ).fetchall()
    sums = [float(before), float(after)]
    return {
        "order_lines": (days, 0, removed, 0, {}, sums),
        "daily_sales": (days, 0, emptied, changed, {"orders": changed, "revenue": changed}, sums),
    }


def in_short(table):
    sums = [float(each) for each in table["sums"].get("amount") or table["sums"]["revenue"]]
    return *(table[key] for key in ("partitions", "added", "removed", "changed", "columns")), sums


def test_the_diff_equals_one_made_in_sql_and_after_publish_every_target_equals_a_build_from_scratch(
    project, tmp_path, new_database, monkeypatch
):
    month, url = generate(tmp_path, days=31, rows=200), new_database()
    monkeypatch.setenv("SHOP_YEAR", str(month.folder))
    monkeypatch.setenv("WAREHOUSE", url)
    shutil.copytree(ROOT / "benchmarks/projects/partita", project.folder, dirs_exist_ok=True)
    keys = {"order_lines": ["order_id"], "daily_sales": ["order_date", "category"]}
    project.configure(
        start=month.first_day,
        end=LAST_DAY - timedelta(1),
        models={name: {"kind": "partitioned", "key": key} for name, key in keys.items()},
        targets=[
            {"type": "duckdb", "path": "warehouse.duckdb"},
            {"type": "parquet", "path": "out"},
            {"type": "postgres", "database": "${WAREHOUSE}"},
        ],
    )
    colleague = Project(shutil.copytree(project.folder, tmp_path / "colleague"))
    assert project.run()["failed"] == []

    with monkeypatch.context() as elsewhere:
        elsewhere.setenv("PARTITA_STATE", str(project.folder / ".partita"))
        elsewhere.delenv("SHOP_YEAR")
        elsewhere.delenv("WAREHOUSE")
        colleague.edit("models/order_lines.sql", "where true", "where status <> 'refunded'")
        assert colleague.on("fix/refunds").reprocess()["failed"] == []
    project.configure(end=LAST_DAY)
    assert project.run()["failed"] == []
    assert project.query("select sum(revenue) from daily_sales") == [(month.revenue(),)]

    diff = Pipeline(project.folder).diff("fix/refunds")
    assert {table["table"]: in_short(table) for table in diff["tables"]} == diff_in_sql(month.folder)
    assert project.publish("fix/refunds")["failed"] == []

    colleague.configure(end=LAST_DAY, targets=[{"type": "duckdb", "path": "scratch.duckdb"}])
    assert colleague.run()["failed"] == []
    assert colleague.query("select sum(revenue) from daily_sales") == [(month.revenue(refunds=False),)]
    with duckdb.connect(project.folder / "warehouse.duckdb", read_only=True) as db, psycopg.connect(url) as postgres:
        for table, columns in COLUMNS.items():
            select = f"select _partition, {columns} from"
            from_scratch = sorted(colleague.query(f"{select} {table}"))
            assert sorted(db.execute(f"{select} {table}").fetchall()) == from_scratch
            files = f"'{project.folder}/out/{table}/**/*.parquet'"
            assert sorted(db.execute(f"{select} {files}").fetchall()) == from_scratch
            assert sorted(postgres.execute(f"{select} {table}").fetchall()) == from_scratch

"""Parquet files that belong to a table with a log of its own."""

import uuid

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyiceberg.catalog.sql import SqlCatalog

from tests.support.project import failed
from tests.support.shop import MAY_1


def run(project, path):
    project.configure(start=MAY_1, end=MAY_1, sources={"sales": {"path": path, "columns": {"id": "int"}}})
    return failed(project.run())


@pytest.mark.parametrize(
    ("log", "kind"), [("_delta_log/00000000000000000000.json", "Delta"), (".hoodie/hoodie.properties", "Hudi")]
)
def test_spark_files_are_read_until_a_log_claims_them(project, log, kind):
    folder = project.folder / f"sales/day={MAY_1}"
    folder.mkdir(parents=True)
    pq.write_table(pa.table({"id": [1]}), folder / f"part-00000-{uuid.UUID(int=7)}-c000.snappy.parquet")
    assert run(project, "sales/day={date}/*.parquet") == {}

    project.write(f"sales/{log}", "{}")

    assert f"{kind}'s format" in run(project, "sales/day={date}/*.parquet")["sales"]


def test_the_replaced_files_of_an_iceberg_table_are_not_published(project):
    catalog = SqlCatalog("lake", uri=f"sqlite:///{project.folder}/lake.db", warehouse=f"file://{project.folder}/lake")
    catalog.create_namespace("shop")
    table = catalog.create_table("shop.sales", pa.schema({"id": pa.int64()}))
    table.append(pa.table({"id": [1]}))
    table.overwrite(pa.table({"id": [2]}))

    assert "Iceberg's format" in run(project, "lake/**/*.parquet")["sales"]

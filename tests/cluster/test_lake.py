"""Every kind of model, from S3 to S3."""

from datetime import date

import psycopg
import pyarrow.parquet
import pytest

from tests.support.dask_cluster import relay_to
from tests.support.project import published
from tests.support.s3 import SECRET_KEY, write_object

pytestmark = pytest.mark.cluster

ORDERS = {"2026-05-01": "1,10,open\n2,20,open\n", "2026-05-02": "1,10,paid\n3,5,open\n"}
PIPELINE = """
    name: lake
    start: 2026-05-01
    end: 2026-05-02
    sources:
      orders:
        path: ${LAKE}/in/{date}.csv
        columns: {id: int, amount: int, status: text}
      rates:
        database: DATABASE
        table: rates
        columns: {rate: int}
      guarded: {database: "BLOCK", table: rates, columns: {rate: int}}
    models:
      fees: {kind: partitioned}
      balance: {kind: partitioned, columns: {total: bigint}}
      newest: {kind: upsert, from: orders, key: id}
      history: {kind: scd2, from: orders, key: id, feed: changes}
    targets:
      - {type: parquet, path: "${LAKE}/out"}
"""
FEES = """
    from pricing import FACTOR

    def model(orders, rates):
        return orders.assign(fee=orders.amount * rates.rate[0] * FACTOR)[["id", "fee"]]
"""
SEEN = """
    import os

    import pandas as pd

    def model(orders):
        names = [name for name in ("LAKE", "PARTITA_STORE", "PARTITA_REGISTRY_URL") if name in os.environ]
        return pd.DataFrame({"pid": [os.getpid()], "variables": [len(names)]})
"""
BALANCE = "select (sum(amount) + coalesce((select total from balance), 0))::bigint as total from orders"


@pytest.fixture
def lake(remote, s3, s3_url, postgres_url):
    with psycopg.connect(postgres_url) as database:
        database.execute("create table rates as select 2 as rate")
    for day, rows in ORDERS.items():
        write_object(s3, f"in/{day}.csv", f"id,amount,status\n{rows}".encode())
    files = {"models/fees.py": FEES, "models/seen.py": SEEN, "models/balance.sql": BALANCE, "pricing.py": "FACTOR = 1"}
    url = postgres_url.replace("partita@", "partita:written-password@")
    block = remote.api.secret(url.replace("written-password", "block-password"))
    for name, text in (files | {"pipeline.yaml": PIPELINE.replace("DATABASE", url).replace("BLOCK", block)}).items():
        remote.project.write(name, text)
    remote.shell = remote.shell.having(LAKE=s3_url)
    return remote


def test_every_kind_of_model_is_built_reprocessed_and_rolled_back_and_no_secret_travels(lake, cluster, s3):
    def exported(table, *columns):
        rows = pyarrow.parquet.read_table(f"out/{table}", filesystem=s3, columns=list(columns)).to_pylist()
        return sorted(tuple(row.values()) for row in rows)

    cluster.scale(2)
    with relay_to(cluster) as relay:
        run_id = lake.run("run", PARTITA_DASK_ADDRESS=relay.address)["run_id"]

    assert exported("fees", "fee") == [(10,), (20,), (20,), (40,)]
    assert exported("guarded", "rate") == [(2,)]
    assert exported("balance", "total") == [(30,), (45,)]
    assert exported("newest", "id", "status") == [(1, "paid"), (2, "open"), (3, "open")]
    assert exported("history", "id", "valid_to")[:2] == [(1, date(2026, 5, 2)), (1, date(9999, 12, 31))]
    assert exported("seen", "pid", "variables")[0] in [(worker.pid, 0) for worker in cluster.workers.values()]
    sent = b"".join(relay.traffic.values())
    recorded = str([lake.api.get(f"/flow_runs/{run_id}"), lake.api.tasks(run_id), lake.api.log(run_id)])
    assert b"import FACTOR" in sent
    for secret in (SECRET_KEY, "prefect-password", "registry-password", "written-password", "block-password"):
        assert secret.encode() not in sent
        assert secret not in recorded

    lake.project.write("pricing.py", "FACTOR = 3")
    outcome = lake.run("reprocess")

    assert published(outcome) == [f"fees/{day}" for day in ORDERS]
    assert [entry["sums"]["fee"] for entry in outcome["diff"]] == [[60, 180], [30, 90]]
    assert list(lake.workers_by_task(outcome["run_id"])) == ["transform fees 2026-05-01..05-02"]
    assert exported("fees", "fee") == [(30,), (60,), (60,), (120,)]

    lake.run("rollback", outcome["run_id"])

    assert exported("fees", "fee") == [(10,), (20,), (20,), (40,)]

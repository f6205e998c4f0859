"""Reading Iceberg tables with ClickHouse, which shares no code with pyiceberg and looks at the folder alone."""

from contextlib import chdir
from functools import cache

import duckdb
import pyarrow


def iceberg_settings(lake, **catalog):
    catalog = {"name": "lake", "uri": f"sqlite:///{lake}/catalog.db", "warehouse": str(lake)} | catalog
    return {"type": "iceberg", "catalog": catalog, "namespace": "shop"}


@cache
def _clickhouse():
    import chdb

    return chdb.connect(":memory:")


def ask_clickhouse(sql):
    """An Arrow table. ClickHouse gives every timestamp a zone, so one that it was given for this is taken off again."""
    settings = "use_iceberg_metadata_files_cache = 0, session_timezone = 'Etc/GMT'"
    rows = _clickhouse().query(f"{sql} SETTINGS {settings}", "ArrowTable")
    zoned = pyarrow.timestamp("us", "Etc/GMT")
    return rows.cast(
        pyarrow.schema(each.with_type(pyarrow.timestamp("us")) if each.type == zoned else each for each in rows.schema)
    )


def read_iceberg(folder, select="FROM {} ORDER BY ALL", where="true"):
    """DuckDB's SELECT over the rows that ClickHouse finds. Empty if there is no table."""
    if not folder.exists():
        return []
    # ClickHouse reads local files only under the working folder.
    with chdir(folder), duckdb.connect() as db:
        db.register("found", ask_clickhouse(f"SELECT * FROM icebergLocal('{folder}') WHERE {where}"))
        return db.sql(select.replace("{}", "found")).fetchall()

import duckdb
import pytest

from tests.support.iceberg import iceberg_settings, read_iceberg
from tests.support.shelf import Shelf, query


@pytest.fixture
def shelf(tmp_path):
    return Shelf(tmp_path / "pipeline")


@pytest.fixture
def postgres_url(postgres_url, postgres_server):
    """Dropped at once, as removing a hundred databases that have reached the disk takes a minute."""
    yield postgres_url
    query(f"{postgres_server}/postgres", f"DROP DATABASE {postgres_url.rpartition('/')[2]} WITH (FORCE)")


class Reader:
    """One kind of target's settings, and reading it as its users would."""

    def __init__(self, kind, folder, url):
        self.kind, self.folder, self.url = kind, folder, url
        self.settings = {
            "duckdb": {"type": "duckdb", "path": "warehouse.duckdb"},
            "parquet": {"type": "parquet", "path": "out"},
            "postgres": {"type": "postgres", "database": url},
            "append": {"type": "postgres", "database": url, "mode": "append"},
            "iceberg": iceberg_settings("lake"),
        }[kind]

    def rows(self, table, columns="id"):
        """Sorted by the first column; empty if the table is not there."""
        select = f"SELECT {columns} FROM {{}} ORDER BY 1"
        if self.url:
            name = f"{table}_latest" if self.kind == "append" else table
            return query(self.url, select.replace("{}", f'"{name}"'))
        if self.kind == "iceberg":
            return read_iceberg(self.folder / "lake/shop" / table, select.replace("_partition", "_period"))
        if self.kind == "parquet":
            folder = self.folder / "out" / table
            if not folder.exists():
                return []
            with duckdb.connect() as db:
                return db.sql(select.replace("{}", f"'{folder}/**/*.parquet'")).fetchall()
        with duckdb.connect(self.folder / "warehouse.duckdb", read_only=True) as db:
            is_there = (table,) in db.sql("SHOW TABLES").fetchall()
            return db.sql(select.replace("{}", f'"{table}"')).fetchall() if is_there else []

    def ids(self, table):
        return [number for (number,) in self.rows(table)]


@pytest.fixture(params=["duckdb", "parquet", "postgres", "append", "iceberg"])
def reader(request, tmp_path):
    url = request.getfixturevalue("postgres_url") if request.param in ("postgres", "append") else None
    return Reader(request.param, tmp_path / "pipeline", url)

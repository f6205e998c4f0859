"""A job never sees what an earlier job left in the DuckDB instance that it is lent."""

import duckdb
import pytest

from partita.storage.session import ExecutionContext, open_session
from partita.storage.store import Store


def test_a_session_starts_empty_confined_and_in_its_own_zone(tmp_path):
    store = Store(tmp_path / "store")
    (tmp_path / "private.csv").write_text("a\n1\n")
    for zone in ("Asia/Tokyo", "Asia/Tokyo", "UTC"):
        with open_session(ExecutionContext(store, zone)) as session:
            seen = "SELECT (SELECT count(*) FROM (SHOW ALL TABLES)), getvariable('date'), current_setting('TimeZone')"
            assert session.db.execute(seen).fetchall() == [(0, None, zone)]
            with pytest.raises(duckdb.PermissionException):
                session.db.execute(f"FROM '{tmp_path}/private.csv'")

            session.db.execute("CREATE VIEW orders AS SELECT 1; CREATE TEMP TABLE held AS SELECT 1")
            session.db.execute("SET VARIABLE date = 1")

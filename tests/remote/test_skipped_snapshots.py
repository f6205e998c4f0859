"""A published day of a feed that its keyed table cannot take, and that cannot be captured again."""

from datetime import UTC, datetime

import pytest

from partita.core.errors import PartitaError
from partita.maintenance.overrides import Asked, decide
from tests.support.project import failed


def test_a_history_goes_on_without_a_snapshot_that_repeats_a_key(project):
    source = {"path": "stock.csv", "capture": "snapshot", "columns": {"id": "int", "state": "text"}}
    models = {"history": {"kind": "scd2", "from": "stock", "key": "id", "feed": "snapshot"}}
    project.configure(start="2025-05-01", sources={"stock": source}, models=models)
    for day, rows in enumerate(["1,a\n2,a", "1,b\n1,c", "1,c\n2,a"], 2):
        project.write("stock.csv", f"id,state\n{rows}\n")
        project.now = datetime(2025, 5, day, 6, tzinfo=UTC)
        errors = failed(project.run())
    with pytest.raises(PartitaError, match="partita skip history 2025-05-02"):
        project.skip("stock", "2025-05-02")
    assert "partita skip history" in errors["history"]

    project.skip("history", "2025-05-02")

    assert not project.run()["failed"]
    versions = "select id, state, day(valid_from), is_current from history order by id, valid_from"
    assert project.query(versions) == [(1, "a", 1, False), (1, "c", 3, True), (2, "a", 1, True)]
    assert set(project.states().values()) == {"current"}
    with pytest.raises(PartitaError, match="has not failed"):
        project.skip("history", "2025-05-01")
    decide("unskip", project.location, Asked("history", "2025-05-02"), "a mistake", project.now)
    assert list(failed(project.run())) == ["history"]

"""Every target holds each row once, with the right `_partition`, whatever the grain and however it changes."""

from datetime import UTC, date, datetime

import pandas
import pytest

from partita.core.errors import PartitaError
from tests.periods.mixed import DAYS, SUMMER, WINTER, mixed
from tests.support.shelf import ids, query
from tests.targets.conftest import postgres_url, reader, shelf  # noqa: F401

# ruff: noqa: F811

CUTS = {
    "day": {"2026-01-01": [1, 2], "2026-01-02": [3]},
    "month": {"2026-01": [1, 2, 3]},
    "year": {"2026": [1, 2, 3]},
    "week": {"2026-W01": [1, 2, 3]},
    "hour": {"2026-01-01T00+00:00": [1], "2026-01-01T01+00:00": [2], "2026-01-02T00+00:00": [3]},
}
STARTS = {
    "day": [date(2026, 1, 1), date(2026, 1, 1), date(2026, 1, 2)],
    "month": [date(2026, 1, 1)] * 3,
    "year": [date(2026, 1, 1)] * 3,
    "week": [date(2025, 12, 29)] * 3,
    "hour": [datetime(2026, 1, day, hour, tzinfo=UTC) for day, hour in ((1, 0), (1, 1), (2, 0))],
}


def test_the_two_autumn_hours_are_loaded_and_replaced_apart(shelf, reader):
    target = shelf.target(**reader.settings)
    shelf.publish("events", SUMMER, ids(1))
    shelf.publish("events", WINTER, ids(2))
    shelf.load(target)
    shelf.publish("events", WINTER, ids(3))

    line = shelf.load(target)

    assert reader.rows("events", "id, _partition") == [
        (1, datetime(2025, 10, 26, 0, tzinfo=UTC)),
        (3, datetime(2025, 10, 26, 1, tzinfo=UTC)),
    ]
    assert reader.kind == "duckdb" or " 1 partition " in line
    shelf.withdraw("events", SUMMER)
    shelf.load(target)
    assert reader.ids("events") == [3]


def test_a_change_of_grain_and_its_rollback_leave_each_row_once(shelf, reader):
    target, builds = shelf.target(**reader.settings), {}
    for grain in ("day", "month", "year", "day", "hour", "day", "hour", "week"):
        shelf.tables["sales"] = {}
        if grain not in builds:
            version = f"v{len(builds) + 1}"
            builds[grain] = [shelf.publish("sales", key, ids(*rows), version) for key, rows in CUTS[grain].items()]
        for build in builds[grain]:
            shelf.restore("sales", build)
        shelf.load(target)

        assert reader.rows("sales", "id, _partition") == list(enumerate(STARTS[grain], 1)), grain
    if reader.kind == "append":
        # Someone else's write makes the next load copy the whole history again.
        query(reader.url, "DELETE FROM sales WHERE id = 2")
        shelf.load(target)
        assert query(reader.url, "SELECT id, count(*) FROM sales GROUP BY 1 ORDER BY 1") == [(1, 5), (2, 5), (3, 5)]


def test_targets_follow_a_reprocess_from_days_to_months_and_its_rollback(project, reader):
    reader.folder = project.folder
    mixed(project, {"sales": {}}, DAYS[5:]).configure(targets=[reader.settings], end=DAYS[-1])
    project.run()
    by_day = reader.rows("sales", "id, _partition")
    project.configure(models={"sales": {"kind": "partitioned", "every": "month"}})

    project.reprocess()
    assert reader.rows("sales", "id, _partition") == [(id_, day.replace(day=1)) for id_, day in by_day]

    project.rollback()
    assert reader.rows("sales", "id, _partition") == by_day
    assert len(by_day) == 3


def test_a_folder_of_hours_reads_with_its_keys_and_is_known_without_its_index(shelf):
    target, out = shelf.target(type="parquet", path="out"), shelf.folder / "out"
    for number, key in enumerate((SUMMER, WINTER)):
        shelf.publish("events", key, ids(number))
    shelf.load(target)

    assert list(pandas.read_parquet(out / "events").sort_values("id")["partition"]) == [SUMMER, WINTER]

    (out / ".partita-shop.index").unlink()
    shelf.withdraw("events", SUMMER)
    shelf.load(target)
    assert [folder.name for folder in (out / "events").iterdir()] == ["partition=2025-10-26T02+01%3A00"]


def test_views_check_the_file_of_a_new_hour_without_reading_the_others_again(shelf, monkeypatch):
    from partita.storage import store

    target, hashed, sha256_of = shelf.target(type="duckdb", path="warehouse.duckdb"), [], store.sha256_of
    shelf.publish("events", SUMMER, ids(1))
    shelf.load(target)
    new = shelf.publish("events", WINTER, ids(2))
    # As in a new process.
    monkeypatch.setattr(store, "_proven", {})
    monkeypatch.setattr(store, "sha256_of", lambda path: hashed.append(str(path)) or sha256_of(path))

    shelf.load(target)

    assert hashed == [shelf.context.store.local(new.file.key)]


def test_a_value_that_postgres_cannot_store_is_named_by_its_hour(shelf, postgres_url):
    shelf.publish("events", SUMMER, "SELECT 'a' AS note")
    shelf.publish("events", WINTER, "SELECT chr(0) AS note")

    with pytest.raises(PartitaError, match=r"events/2025-10-26T02\+01:00: the column note"):
        shelf.target(type="postgres", database=postgres_url).load(shelf.catalog)

"""A URL that partita cannot write to is never taken for the name of a local folder."""

import pytest

from partita.core.errors import UsageError
from tests.support.project import failed
from tests.targets.test_ownership import set_up


@pytest.mark.parametrize(
    ("kind", "path"),
    [
        ("parquet", "gs://lake/out"),
        ("parquet", "s3a://lake/out"),
        ("parquet", "${OUT}"),
        ("duckdb", "s3://lake/warehouse.duckdb"),
        ("duckdb", "md:shop"),
    ],
)
def test_a_target_at_an_unknown_url_fails(project, monkeypatch, kind, path):
    monkeypatch.setenv("OUT", "abfss://lake@shop/out")

    outcome = set_up(project, {"type": kind, "path": path}).run()

    assert "cannot begin with" in str(failed(outcome))
    assert not list(project.folder.glob("*:*"))


@pytest.mark.parametrize("store", ["gs://lake/partita", "S3://lake/partita", "file:///srv/partita"])
def test_a_store_at_an_unknown_url_is_refused(project, monkeypatch, store):
    monkeypatch.chdir(project.folder)
    monkeypatch.setenv("PARTITA_STORE", store)

    with pytest.raises(UsageError, match="cannot begin with"):
        set_up(project).run()

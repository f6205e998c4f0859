"""Files and columns that would be misread as what they resemble."""

import bz2
import io
import lzma
import tarfile

import pandas as pd
import pytest

from tests.files.feed import Refused


def test_pandas_periods_are_not_read_as_their_counts(feed):
    content = pd.DataFrame({"month": pd.period_range("2025-01", periods=2, freq="M"), "id": [1, 2]}).to_parquet()

    with pytest.raises(Refused, match="month is a pandas period"):
        feed.rows("a.parquet", content, {"month": "text"})
    assert feed.rows("a.parquet", content, {"id": "int"}) == [(1,), (2,)]


def as_tar(content):
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w:gz") as archive:
        member = tarfile.TarInfo("a.csv")
        member.size = len(content)
        archive.addfile(member, io.BytesIO(content))
    return packed.getvalue()


@pytest.mark.parametrize(("pack", "kind"), [(bz2.compress, "bzip2"), (lzma.compress, "xz"), (as_tar, "tar archive")])
def test_an_archive_of_another_kind_is_named_and_not_blamed_on_the_encoding(feed, pack, kind):
    with pytest.raises(Refused, match=f"{kind}, which partita does not read"):
        feed.rows("a.csv.z", pack(b"id\n1\n"))

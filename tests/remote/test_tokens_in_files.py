"""A credential is not kept when a reply that is packed, Parquet or a workbook repeats it."""

import gzip
import io
import json
import zipfile
from datetime import UTC, datetime

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.files.contents import parquet, workbook, zipped
from tests.support.remote import Feed, refusal

TOKEN = "tok8f3a9c1d7e5b2a4c6d/x"
LINK = f"/1?k={TOKEN}"


def feed_of(project, api, body, **keys):
    api.script(body)
    source = {"headers": {"Authorization": f"Bearer {TOKEN}"}, "columns": {"id": "int", "link": "text"}} | keys
    return Feed(project, url=api.url, **source)


def raw(feed, delivery):
    with feed.context.store.raw(delivery.parts[0].sha256).open("rb") as stream:
        return stream.read()


def opened(content):
    if content.startswith(b"\x1f\x8b"):
        return content + opened(gzip.decompress(content))
    if content.startswith(b"PK"):
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            return content + b"".join(opened(archive.read(name)) for name in archive.namelist())
    if content.startswith(b"PAR1"):
        table = pq.read_table(io.BytesIO(content))
        return content + repr((table.to_pylist(), table.schema.metadata)).encode()
    return content.replace(b"\0", b"")


def written(table, **options):
    content = io.BytesIO()
    pq.write_table(table, content, **options)
    return content.getvalue()


def replies(link):
    text = f"id,link\n1,{link}\n"
    return {
        "gzip": (gzip.compress(text.encode()), {"format": "csv"}),
        "utf-16": (gzip.compress(text.encode("utf-16")), {"format": "csv", "encoding": "utf-16"}),
        "jsonl": (gzip.compress(json.dumps({"id": 1, "link": link}).encode()), {"format": "jsonl"}),
        "zip": (zipped({"a.csv": text, "README.txt": f"From {link}"}), {"format": "csv"}),
        "gzip in zip": (zipped({"a.csv.gz": gzip.compress(text.encode())}), {"format": "csv"}),
        "xlsx": (workbook(["id", "link"], [1, link]), {"format": "xlsx"}),
        "parquet": (parquet(id=[1], link=[link]), {"format": "parquet"}),
    }


@pytest.mark.parametrize("kind", replies(""))
def test_it_is_masked_in_raw_and_in_the_table(project, api, kind):
    body, keys = replies(LINK)[kind]
    feed = feed_of(project, api, body, **keys)

    delivery = feed.one()

    assert TOKEN[:16].encode() not in opened(raw(feed, delivery))
    assert feed.read(delivery) == [(1, "/1?k=***")]


@pytest.mark.parametrize("kind", replies(""))
def test_a_reply_without_it_is_kept_byte_for_byte(project, api, kind):
    body, keys = replies("/1")[kind]
    feed = feed_of(project, api, body, **keys)

    assert raw(feed, feed.one()) == body


def test_parquet_loses_it_at_any_depth_and_nothing_else(project, api):
    def table(link):
        columns = {
            "id": [1, 2],
            "link": pa.array([link, None]).dictionary_encode(),
            "bytes": [b"\xff" + link.encode(), None],
            "deep": [None, {"links": [None, link], "n": 2**62 + 1}],
            "map": pa.array([[("a", link)], None], pa.map_(pa.string(), pa.large_string())),
            "json": pa.array([json.dumps([link]), None], pa.json_()),
        }
        return pa.table(columns, metadata={"request": link})

    feed = feed_of(project, api, written(table(LINK), row_group_size=1), format="parquet")

    kept = raw(feed, feed.one())

    assert TOKEN.encode() not in opened(kept)
    assert pq.read_table(io.BytesIO(kept)).to_pylist() == table("/1?k=***").to_pylist()


def test_int96_stays_in_utc(project, api):
    times = [datetime(2025, 5, 1, 12, tzinfo=UTC), datetime(9999, 12, 31, tzinfo=UTC)]
    body = written(pa.table({"at": times, "link": [LINK, ""]}), use_deprecated_int96_timestamps=True)
    feed = feed_of(project, api, body, format="parquet", timezone="Asia/Tokyo", columns={"at": "timestamptz"})

    assert feed.read(feed.one()) == [(each,) for each in times]


def test_a_reply_that_cannot_lose_it_is_not_kept(project, api):
    feed = feed_of(project, api, parquet(id=[1], link=[""], **{TOKEN: [1]}), format="parquet")

    assert "repeats a credential" in refusal(feed.one())

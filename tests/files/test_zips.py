"""A zip of several files, read whole or refused."""

import zlib

import pytest

from tests.files.contents import workbook, zipped
from tests.files.feed import Refused

PAIR = {"id": "int", "name": "text"}


def test_a_zip_gives_the_rows_of_all_its_files(feed):
    clutter = {"README.txt": "Hello", "__MACOSX/._b.csv": "\0"}
    content = zipped(
        {"b.csv": "name;id\nb;2\n", "in/c.jsonl": '{"id": 3, "name": "c"}', "a.csv": "id,name\n1,a\n"} | clutter
    )

    assert feed.rows("a.zip", content, PAIR) == [(1, "a"), (2, "b"), (3, "c")]


def test_a_table_in_a_zip_is_read_though_its_name_starts_like_a_documents(feed):
    tables = {"licenses.csv": "id\n1\n", "license_sales.txt": "id\n2\n", "readmeter.csv": "id\n3\n"}

    assert feed.rows("a.zip", zipped(tables | {"LICENSE.txt": "Free", "LICENSE-MIT": "Free"})) == [(2,), (1,), (3,)]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (zipped({"a.csv": "id,name\n1,a\n", "b.csv": "id,name\nx,b\n"}), 'a.zip/b.csv:2: id is "x"'),
        (zipped({"a.csv": "id,name\n1,a\n", "b.dat": "other\n1\n"}), "a.zip/b.dat:1: there is no column"),
        (zipped({"a.csv": "id,name\n1,a\n", "a (1).csv": "id,name\r\n1,a\r\n"}), "has the same rows as"),
        (zipped({"a.csv": "id,name\n1,a\n2,b\n", "b.csv": "id,name\n2,b\n1,a\n"}), "has the same rows as"),
        (zipped({"a.csv": "id,name\n1,a\n", "a.json": '[{"id": 1, "name": "a"}]'}), "has the same rows as"),
        (zipped({"a.csv": "id,name\n1,a\n", "all.csv": "id,name\n1,a\n2,b\n"}), "part of all.csv has the same rows"),
        (zipped({"a.csv": "id,name\n1,a\n"})[:-30], "damaged or cut short"),
        (
            zipped({"a.csv": "id,name\n1,a\n"}).replace(zlib.crc32(b"id,name\n1,a\n").to_bytes(4, "little"), b"1234"),
            "damaged or cut short",
        ),
        (zipped({"README.md": "Hello"}), "holds no data file"),
        (workbook(["id", "name"]), "format: xlsx"),
    ],
    ids=["bad value", "another table", "copy", "sorted", "as json", "contained", "cut", "damaged", "empty", "workbook"],
)
def test_a_zip_that_cannot_be_read_whole_is_refused(feed, content, message):
    with pytest.raises(Refused, match=message):
        feed.rows("a.zip", content, PAIR)

"""A CSV reply is read in the charset that it states."""

import pytest

from tests.support.api import Answer
from tests.support.remote import Feed


@pytest.mark.parametrize(
    ("stated", "actual", "keys"),
    [
        ("iso-8859-1", "cp1252", {}),
        ('"UTF-16"', "utf-16", {}),
        ("iso-8859-1", "utf-8", {}),
        ("iso-8859-1", "iso-8859-15", {"encoding": "iso-8859-15"}),
    ],
)
def test_a_stated_charset_counts_unless_the_bytes_or_a_setting_say_otherwise(project, api, stated, actual, keys):
    answer = Answer("city\nKöln €\n".encode(actual), 200, {"Content-Type": f"text/csv; charset={stated}"})
    api.answer = lambda request: answer
    feed = Feed(project, url=f"{api.url}/cities", columns={"city": "text"}, **keys)

    assert feed.read(feed.one()) == [("Köln €",)]

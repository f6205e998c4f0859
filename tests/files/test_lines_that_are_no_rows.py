"""The message says what such a line is, and not only where reading it stopped."""

import pytest

from tests.files.feed import Refused


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.csv", "n,price\nkg,$\n1,2\n", '2: this looks like a row of units: "kg,\\$"'),
        ("a.csv", "n,price\nNA,NA\n1,2\n", '2: n is "NA"'),
        ("a.jsonl", '// sales\n{"n": 1, "price": 2}\n', "1: .* a comment"),
        ("a.jsonl", '{"n": 1, "price": 2, }\n', "1: .*comma"),
    ],
)
def test_the_message_names_the_cause(feed, name, content, cause):
    with pytest.raises(Refused, match=cause):
        feed.rows(name, content, {"n": "int", "price": "double"})

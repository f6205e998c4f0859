"""A list inside a record may be paged itself."""

import pytest

from tests.support.remote import Feed, refusal


@pytest.mark.parametrize(
    ("flag", "lines"),
    [("has_more", {"has_more": True}), ("pageInfo.hasNextPage", {"pageInfo": {"hasNextPage": True}})],
)
def test_a_column_does_not_take_the_first_page_of_a_list_for_all_of_it(project, api, flag, lines):
    def read(**columns):
        feed = Feed(project, url=api.url, columns={"id": "int"} | columns)
        return feed, feed.one()

    listed = {"type": "json", "path": "lines.data"}
    api.script([{"id": 1, "lines": {"data": [{"amount": 5}]} | lines}])
    assert f"lines.{flag} says" in refusal(read(items=listed)[1])
    assert f"lines.{flag} says" in refusal(read(lines="json")[1])
    for columns in ({}, {"items": listed, "is_cut": {"type": "boolean", "path": f"lines.{flag}"}}):
        assert Feed.ids(*read(**columns)) == [1]

    api.script([{"id": 1, "lines": {"data": [{"amount": 5}], "has_more": False}}])
    assert Feed.ids(*read(items=listed)) == [1]


@pytest.mark.parametrize(
    ("flag", "cut"),
    [
        ("lines@odata.nextLink", {"lines": [5], "lines@odata.nextLink": "https://api.test/lines?skip=1"}),
        ("lines.total", {"lines": {"startAt": 0, "maxResults": 1, "total": 30, "worklogs": [5]}}),
        ("lines.totalCount", {"lines": {"totalCount": 30, "nodes": [5]}}),
        ("lines.next", {"lines": {"items": [5], "next": "https://api.test/lines?offset=1"}}),
        ("lines.paging.next", {"lines": {"data": [5], "paging": {"next": "https://api.test/lines?after=a"}}}),
    ],
)
def test_a_link_or_a_count_shows_that_a_nested_list_is_cut(project, api, flag, cut):
    api.script([{"id": 1} | cut])
    columns = {"id": "int", "lines": "json"}
    assert f"{flag} says" in refusal(Feed(project, url=api.url, columns=columns).one())

    feed = Feed(project, url=api.url, columns=columns | {"more": {"type": "text", "path": flag}})
    [(_, _, more)] = feed.read(feed.one())
    assert more


@pytest.mark.parametrize(
    "lines",
    [
        {"total": 30, "items": [10, 20]},
        {"total": 30, "limit": 500, "charges": [10, 20]},
        {"total": 2, "maxResults": 2, "worklogs": [10, 20], "tags": []},
        {"totalCount": 2, "nodes": [10, 20]},
        {"totalCount": 7, "items": [{"quantity": 7}]},
        {"items": [10], "next": None},
        {"items": [10], "next": "review"},
        {"paragraphs": ["a"], "next": "https://api.test/chapters/2"},
    ],
    ids=str,
)
def test_a_whole_nested_list_may_have_a_total_or_a_link(project, api, lines):
    api.script([{"id": 1, "lines": lines}])
    feed = Feed(project, url=api.url, columns={"id": "int", "lines": "json"})

    assert feed.ids(feed.one()) == [1]

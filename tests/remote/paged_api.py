"""An API that answers in pages."""

from tests.support.api import Answer
from tests.support.remote import Feed

DAY = "2025-05-01"
CURSOR = {"cursor": "meta.following", "param": "after"}
PAGE = {"page": "page"}


def orders(project, api, query="", **keys):
    return Feed(project, **{"url": api.url + "/{date}" + query, "records": "data", "columns": {"id": "int"}} | keys)


def page(*ids, status=200, headers=None, **envelope):
    return Answer({"data": [{"id": id_} for id_ in ids], **envelope}, status, headers or {})

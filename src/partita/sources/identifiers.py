"""Columns that are named like an id."""

import re

IDENTIFIER = re.compile(r"(?i:(^|[_ ])(id|key|no|number|code|ref|uuid))$|[a-z](Id|ID)$")
EVENT_ID = re.compile(r"(order|invoice|transaction|payment|receipt|booking|event)(id|no|number|ref)|uuid")
"""Of a name in lower case, without its separators."""


def is_event_id(name: str) -> bool:
    return bool(EVENT_ID.fullmatch(re.sub(r"[\W_]", "", name.lower())))

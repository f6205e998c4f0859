"""Columns that are named like an id, or like the time of an export or an edit."""

import re

ID = re.compile(r"(?i:(^|[_ ])(id|key|no|number|ref|uuid))$|[a-z](Id|ID)$")
ID_OR_CODE = re.compile(rf"{ID.pattern}|(?i:(^|[_ ])code)$")
"""A code may be a list's key, but it numbers no events."""
EVENT_ID = re.compile(r"(order|invoice|transaction|payment|receipt|booking|event)(id|no|number|ref)|uuid")
"""Of a name in lower case, without its separators."""
EXPORT_TIME = re.compile(
    r"(?i)(^|[_ ])(export|extract|generat|load|ingest|sync|fetch|scrap)(ed|e|ion)?[_ ]?(at|on|time(stamp)?|ts|date)$"
)
EDIT_TIME = re.compile(r"(?i)(^|[_ ])(last)?(updated?|modified|changed|edited)([_ ]?(at|on|time(stamp)?|ts|date))?$")


def is_event_id(name: str) -> bool:
    return bool(EVENT_ID.fullmatch(re.sub(r"[\W_]", "", name.lower())))

"""Columns that are named like an id."""

import re

IDENTIFIER = re.compile(r"(?i:(^|[_ ])(id|key|no|number|code|ref|uuid))$|[a-z](Id|ID)$")

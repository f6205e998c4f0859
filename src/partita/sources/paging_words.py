"""The keys by which a page of an API, asked for or saved, says whether another follows. They are in `plain` form."""

import re
from typing import Any

MORE = re.compile(
    r"(has|is)?more(results?|records|items|pages?|data|available|itemsincollection)?|hasnext(page)?|nextpageexists"
    r"|(is)?truncated|exceededtransferlimit|incompleteresults|timedout|(is)?partial(results?)?"
)
LAST = re.compile(r"done|(is)?last(page)?|endof(stream|records|results|data)")
NEXT = re.compile(
    r"(odata)?next(page|records|results)?(url|uri|href|link|cursor|token|offset|marker|key|id|number|start)?"
    r"|continuation(token|key)?|continue|lastevaluatedkey|next(startingafter|batch|maxid|pageparams|pageinfo)"
)
_NAMESPACE = re.compile(r"^@(?!odata)\w+\.|^\w+:")
_FLAGS = dict.fromkeys(("true", "1", "y", "yes"), True) | dict.fromkeys(("false", "0", "n", "no"), False)


def plain(key: str) -> str:
    """In lower case, without punctuation or a namespace such as `hydra:`."""
    return re.sub(r"[\W_]", "", _NAMESPACE.sub("", key.lower()))


def words(key: str) -> str:
    """In lower case, with an underscore between its words."""
    return "_".join(re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+", key)).lower()


def flag(value: Any) -> bool | None:
    return _FLAGS.get(str(value).lower()) if isinstance(value, str | int) else None

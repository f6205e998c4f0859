"""What the keys beside the records of a saved reply say about a next page."""

import re
from typing import Any

from partita.sources.paging_words import LAST, NEXT, flag, plain

_HAS_MORE = re.compile(r"has(more\w*|next(page)?)")
_ABOUT_PAGES = re.compile(r"(response)?(meta|pag|info|cursor|links).*")
_LINK_TO_PAGE = re.compile(r"(?i)[?&][^=&]*(page|cursor|offset|skip|token|after)[^=&]*=")
_ONLY_A_PAGE = re.compile(r"next(page|records)(token|url|uri)|odatanextlink|nexttoken")


class Envelope:
    """A file may be one of several, and may be about anything, so only plain words count."""

    def __init__(self) -> None:
        self._said = self._named = ""
        self._is_last = self.has_records = False

    def add(self, key: str, value: Any) -> None:
        is_paging = isinstance(value, dict) and _ABOUT_PAGES.fullmatch(plain(key))
        for name, each in value.items() if is_paging else [(key, value)]:
            word, target = plain(name), each.get("href") if isinstance(each, dict) else each
            if _HAS_MORE.fullmatch(word) and flag(each):
                self._said = f"says `{name}: true`"
            elif _HAS_MORE.fullmatch(word):
                self._is_last |= flag(each) is False
            elif LAST.fullmatch(word):
                self._is_last |= each is True
            elif _names_a_page(word, target):
                self._named = f"names a next one in `{name}`"

    @property
    def promise(self) -> str:
        """Completes "every page ...". Some APIs name a next page on their last, which then says so or is empty."""
        return self._said or (self._named if self.has_records and not self._is_last else "")


def _names_a_page(word: str, target: Any) -> bool:
    """A bare `next` may as well lead to the next day."""
    is_next = NEXT.fullmatch(word) and isinstance(target, str) and target
    return bool(is_next and (_ONLY_A_PAGE.fullmatch(word) or _LINK_TO_PAGE.search(target)))

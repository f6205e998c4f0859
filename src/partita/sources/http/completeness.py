"""Whether the pages that were read are all that there are, each record once."""

from collections import Counter
from collections.abc import Callable

from partita.core import limits
from partita.core.errors import PartitaError, TransientError
from partita.pipeline.settings import SourceSettings
from partita.sources.http.more_pages import Signs
from partita.sources.http.overlaps import Overlaps
from partita.sources.http.pages import ABSENT, Page

NO_TOTAL = "none"
CHECK_PAGING = "Check the source's `paging` against the API's manual."


class PagesRead:
    """Is given each page in turn. What finds the next page is another's job."""

    def __init__(self, source: SourceSettings) -> None:
        self._source = source
        self._fingerprints: set[int] = set()
        self._first_next_pages: dict[str, str] = {}
        self._record_counts: dict[str, list[int]] = {}
        """What the pages seem to give as the count of all records, by key."""
        self._page_counts: dict[str, int] = {}
        self._sums: Counter[str] = Counter()
        self._pages_counted = 0
        self._capped_count: int | None = None
        self._remaining: dict[str, list[tuple[int, int]]] = {}
        """By key, what the first and the last page give as the count still to come, with the count read by then."""
        self.filled_limit: str | None = None
        """The page size that the only page just fills."""
        self._lone_page: Signs | None = None
        self.overlaps = Overlaps()
        self.total: int | None = None
        self.number = 0
        self.empty_in_a_row = 0
        self.records = 0
        self.fingerprint = 0

    @property
    def is_complete(self) -> bool:
        return self.records == self.total

    @property
    def is_count_confirmed(self) -> bool:
        return self.is_complete or any(set(counts) == {self.records} for counts in self._record_counts.values())

    def repeats(self, page: Page) -> bool:
        return bool(page.records) and page.fingerprint in self._fingerprints

    def check_may_go_on(self) -> None:
        if self.number >= limits.PAGES:
            raise PartitaError(f"there are more pages than the limit of {limits.PAGES:,}", "Ask for larger pages.")
        if self.empty_in_a_row >= limits.EMPTY_PAGES:
            raise PartitaError(f"the paging loops: {limits.EMPTY_PAGES:,} pages in a row were empty", CHECK_PAGING)

    def add(self, page: Page, signs: Signs, is_numbered: bool) -> None:
        """Numbered pages end with an empty one, which an API does not count."""
        if self.repeats(page):
            raise PartitaError("the paging loops: this page repeats an earlier one", CHECK_PAGING)
        if name := signs.gap():
            cause = f"the reply's {name} says that there is more, which the server could not read"
            raise PartitaError(cause, "Run again later, or ask for less at a time.")
        self.number += 1
        self._fingerprints.add(page.fingerprint)
        self.empty_in_a_row = 0 if page.records else self.empty_in_a_row + 1
        self.fingerprint += page.fingerprint
        self.records += len(page.records)
        self.overlaps.add(page)
        if self._source.total and self._source.total != NO_TOTAL:
            self._read_total(page, self._source.total)
        if self.total is not None and self.records > self.total:
            self._check_total()
        if self.number == 1:
            self._first_next_pages = signs.next_pages()
            self._capped_count = signs.capped_count()
        self.filled_limit = signs.filled_limit() if self.number == 1 else None
        self._lone_page = signs if self.number == 1 else None
        left = signs.remaining()
        self._remaining = {name: [*self._remaining.get(name, [])[:1], (left[name], self.records)] for name in left}
        if page.records or self.number == 1:
            self._page_counts |= signs.page_counts()
            self._sums.update(signs.sums())
            for name, count in signs.record_counts().items():
                self._record_counts.setdefault(name, []).append(count)
        if page.records or not is_numbered:
            self._pages_counted = self.number

    def check_last_page(self, signs: Signs, is_known_empty: Callable[[str], bool]) -> None:
        """`is_known_empty` says whether a next page that the reply names is only the next number past the end."""
        paging = self._source.paging
        if name := signs.promise_of_more():
            raise PartitaError(f"the reply's {name} says that there is more, but no next page is known", CHECK_PAGING)
        if paging and (paging.none or self.is_complete):
            return
        next_pages = signs.next_pages()
        is_unpaged = not paging or (paging.link and not signs.has_page_links())
        if self.number == 1 and is_unpaged and not next_pages and (cursor := signs.open_cursor()):
            next_pages = {cursor: ""}
        for name, target in next_pages.items():
            if name == "Link header" and not is_known_empty(target):
                raise PartitaError("the reply links to a next page, which would be left out", "Set `paging: link`.")
            # What is the same on the first page and the last is about something else, such as the next day.
            is_constant = self.number > 1 and self._first_next_pages.get(name) == target
            if not (self.is_complete or is_constant or is_known_empty(target)):
                raise PartitaError(
                    f"the reply's {name} seems to name a next page, which would be left out",
                    "Set `paging: {cursor: PATH, param: NAME}` to it. If it is no page, set `total` or `paging: none`.",
                )
        if not self.is_count_confirmed and (name := signs.later_last_page(is_first=self.number == 1)):
            raise PartitaError(
                f"the reply's {name} names a later page as the last, so pages would be left out",
                "Set `paging: {page: PARAM}` or `{offset: PARAM}`. If these are all that you want, set `paging: none`.",
            )

    def check_records(self) -> None:
        self._check_total()
        if not self._source.allow_duplicates:
            self.overlaps.check(self.is_count_confirmed)

    def check_counts(self) -> None:
        if self.records == self._capped_count and self._source.total != NO_TOTAL:
            raise PartitaError(
                f"the API stopped counting at {self.records:,} records and served just those, so there are more",
                "Page with a cursor, and ask for the whole count, as `track_total_hits` does. "
                f"If these are all that you want, set `total: {NO_TOTAL}`.",
            )
        if self._source.total is None:
            self._check_stated_counts()
        if self.filled_limit and not (self._source.paging or self.is_complete):
            raise PartitaError(
                f"the reply has as many records as its {self.filled_limit} allows, so there may be more",
                "Set `paging`, or ask for a larger page. If these are all that you want, set `paging: none`.",
            )
        self._check_loose_signs()

    def _check_loose_signs(self) -> None:
        paging = self._source.paging
        if self._lone_page is None or self.is_complete or (paging and paging.none):
            return
        if name := self._lone_page.loose_sign(self._source.total is None, has_paging=paging is not None):
            raise PartitaError(
                f"the reply's {name} suggests that there is more, but only one page was read",
                f"{CHECK_PAGING} If these are all that you want, set `paging: none`.",
            )

    def _read_total(self, page: Page, path: str) -> None:
        stated = page.find(path)
        # Some APIs count only for the first page, and some count an empty page as 0.
        if self.number > 1 and (stated is ABSENT or stated is None or not page.records):
            return
        if not str(stated).isdecimal():
            raise PartitaError(f"the reply has no count of records at {path}", "Check the source's `total`.")
        if self.total is not None and self.total != int(stated):
            raise _shifted("total", self.total, int(stated))
        self.total = int(stated)

    def _check_total(self) -> None:
        if self.total is not None and not self.is_complete:
            cause = f"the API states a total of {self.total:,} records, but served {self.records:,}"
            raise PartitaError(cause, "Check the source's `paging` and `total`, or run again later.")

    def _check_stated_counts(self) -> None:
        remedy = f"{CHECK_PAGING} If that number counts something else, set `total: {NO_TOTAL}`."
        for name, counts in self._record_counts.items():
            # A `total` may be an amount.
            if counts[-1] > self.records and counts[-1] not in self._sums.values():
                cause = f"the reply's {name} seems to count {counts[-1]:,} records, but {self.records:,} were served"
                raise PartitaError(cause, remedy)
            # A record that is deleted from a page already read moves an unread one onto it. A token keeps its place.
            if counts[0] > counts[-1] == self.records and not (self._source.paging and self._source.paging.param):
                raise _shifted(f"reply's {name}", counts[0], counts[-1])
        for name, pages in self._remaining.items():
            (first, read_first), (last, _) = pages[0], pages[-1]
            # A count of records falls by those that come. Some APIs count the page at hand among them.
            is_count = first + read_first == last + self.records and (self.number == 1 or first != self.records)
            if last and self.records and is_count and not self.is_count_confirmed:
                raise PartitaError(f"the reply's {name} seems to count {last:,} records that were not served", remedy)
        for name, count in self._page_counts.items():
            if count > max(self._pages_counted, 1):
                cause = f"the reply's {name} seems to count {count:,} pages, but {self._pages_counted:,} were read"
                raise PartitaError(cause, remedy)


def _shifted(name: str, before: int, after: int) -> TransientError:
    cause = f"the {name} went from {before:,} to {after:,} between pages, so records may have shifted"
    return TransientError(cause, "Run again when the data is at rest.")

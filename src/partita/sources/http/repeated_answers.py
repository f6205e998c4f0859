"""Records that an API gives for several periods, as it includes the end of a range or ignores the date."""

from partita.core.errors import PartitaError
from partita.core.grain import Grain
from partita.core.period import PartitionKey, Period
from partita.pipeline.date_fields import fields_of
from partita.pipeline.settings import SourceSettings
from partita.sources.http.pages import Page

_ALIKE_PERIODS = 7
"""Rates and prices may stand still over a long weekend."""


class RepeatedAnswers:
    def __init__(self, source: SourceSettings, timezone: str) -> None:
        is_range = any(field.is_next for field in fields_of(source.request))
        self._applies = not (source.date_column or source.capture or source.allow_duplicates)
        self._has_range_ends, self._timezone = is_range and source.every is not Grain.HOUR, timezone
        self._answers: dict[Period, tuple[int, int]] = {}
        """The number of records, and the sum of their hashes."""
        self._naming: dict[tuple[Period, Period], set[int]] = {}
        """By the period asked for and the one whose first day they name, the hashes of records."""

    def add(self, period: PartitionKey, page: Page) -> None:
        if not self._applies or period is None:
            return
        count, total = self._answers.get(period, (0, 0))
        self._answers[period] = count + len(page.hashes), total + page.fingerprint
        if not self._has_range_ends:
            return
        # A record counts only if it names that day: the figures of two days may be equal by chance.
        texts = list(map(repr, page.records))
        for named in (period, period.shift(1, self._timezone)):
            day = str(named.first_day)
            found = (each for each, text in zip(page.hashes, texts, strict=True) if day in text)
            self._naming.setdefault((period, named), set()).update(found)

    def fault(self) -> PartitaError | None:
        """If there is one, every period has it, also the last, whose next was not asked for."""
        answers = set(self._answers.values())
        if len(self._answers) >= _ALIKE_PERIODS and len(answers) == 1 and (count := min(answers)[0]) > 1:
            return PartitaError(
                f"all {len(self._answers):,} periods that were asked for have the same {count:,} records, "
                "so the API seems to ignore the date",
                "Check the name and format of the date in the request. "
                "If the records do stay the same, set `allow_duplicates: true`.",
            )
        for (asked, named), hashes in self._naming.items():
            if asked != named and not hashes.isdisjoint(self._naming.get((named, named), ())):
                return PartitaError(
                    f"a record of {named.first_day} is in the answers for both {asked} and {named}, "
                    "so the API seems to include the end of a range",
                    "Name a `date_column`, or ask up to the period's last day. "
                    "If a record does belong to several periods, set `allow_duplicates: true`.",
                )
        return None

"""An API that takes the end of a range as included gives the next period's first day twice."""

from partita.core.errors import PartitaError
from partita.core.grain import Grain
from partita.core.period import PartitionKey, Period
from partita.pipeline.date_fields import fields_of
from partita.pipeline.settings import SourceSettings
from partita.sources.http.pages import Page


class RangeEnds:
    """A record counts only if it names that day: the figures of two days may be equal by chance."""

    def __init__(self, source: SourceSettings, timezone: str) -> None:
        is_range = any(field.is_next for field in fields_of(source.request))
        is_exempt = source.date_column or source.capture or source.allow_duplicates or source.every is Grain.HOUR
        self._applies, self._timezone = is_range and not is_exempt, timezone
        self._naming: dict[tuple[Period, Period], set[int]] = {}
        """By the period asked for and the one whose first day they name, the hashes of records."""

    def add(self, period: PartitionKey, page: Page) -> None:
        if not self._applies or period is None:
            return
        texts = list(map(repr, page.records))
        for named in (period, period.shift(1, self._timezone)):
            day = str(named.first_day)
            found = (each for each, text in zip(page.hashes, texts, strict=True) if day in text)
            self._naming.setdefault((period, named), set()).update(found)

    def fault(self) -> PartitaError | None:
        """If there is one, every period has it, also the last, whose next was not asked for."""
        for (asked, named), hashes in self._naming.items():
            if asked != named and not hashes.isdisjoint(self._naming.get((named, named), ())):
                return PartitaError(
                    f"a record of {named.first_day} is in the answers for both {asked} and {named}, "
                    "so the API seems to include the end of a range",
                    "Name a `date_column`, or ask up to the period's last day. "
                    "If a record does belong to several periods, set `allow_duplicates: true`.",
                )
        return None

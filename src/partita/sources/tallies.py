"""What each file holds for each period, and the deliveries that follow from it."""

from collections.abc import Collection, Iterable, Mapping, Sequence

from partita.core.delivery import Delivery, Part
from partita.core.digest import digest_of
from partita.core.errors import PartitaError
from partita.core.period import Period

Tally = Mapping[str, Sequence[int]]
"""By a period's key: the sum of the hashes of its rows, blind to their order but not to duplicates, and their count."""


def deliveries_by_period(tallies: Iterable[tuple[Part, Tally]]) -> dict[Period, Delivery]:
    sums: dict[str, int] = {}
    parts: dict[str, list[Part]] = {}
    for part, tally in tallies:
        for text, (total, _) in tally.items():
            sums[text] = sums.get(text, 0) + total
            parts.setdefault(text, []).append(part)
    keys = {Period.parse(text): text for text in sorted(sums)}
    return {key: Delivery(key, digest_of([str(sums[text])]), tuple(parts[text])) for key, text in keys.items()}


def missing_page(promises: Collection[str], location: str) -> PartitaError | None:
    """`promises` has how each saved page says that more follow, or else ""."""
    if not (promises and all(promises)):
        return None
    cause = f"every page {min(promises)}, so the last one is missing"
    remedy = "Deliver the remaining pages. If these are all that is wanted, set `paging: none`."
    return PartitaError(cause, remedy, location)

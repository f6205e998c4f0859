"""What each file holds for each day, and the deliveries that follow from it."""

from collections.abc import Iterable, Mapping, Sequence

from partita.core.delivery import Delivery, Part
from partita.core.digest import digest_of
from partita.core.period import Period

Tally = Mapping[str, Sequence[int]]
"""By ISO day: the sum of the hashes of that day's rows, blind to their order but not to duplicates, and their count."""


def deliveries_by_day(tallies: Iterable[tuple[Part, Tally]]) -> dict[Period, Delivery]:
    sums: dict[str, int] = {}
    parts: dict[str, list[Part]] = {}
    for part, tally in tallies:
        for day, (total, _) in tally.items():
            sums[day] = sums.get(day, 0) + total
            parts.setdefault(day, []).append(part)
    keys = {Period.parse(text): text for text in sorted(sums)}
    return {key: Delivery(key, digest_of([str(sums[text])]), tuple(parts[text])) for key, text in keys.items()}

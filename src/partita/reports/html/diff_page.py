"""A diff as one HTML page, which has no script and loads nothing."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from markupsafe import Markup

from partita.core import limits
from partita.core.clock import HOUR
from partita.core.diff import NamedDiff, PartitionCounts, Sample, TableDiff
from partita.core.grain import Grain
from partita.core.period import Period, periods_between
from partita.reports.diff.samples import cell_texts, columns_of
from partita.reports.diff.sections import headline, sections_of
from partita.reports.html.page import SIGNATURE, content_policy, environment_for, static_files
from partita.reports.text import unit_of

SAMPLE_ROWS = 6
_CELL_WIDTH = 400
_MOST_SLOTS = 1_500


class Cell(NamedTuple):
    column: str
    before: str
    after: str
    differs: bool


class Card(NamedTuple):
    """A sample row, before and after."""

    kind: str
    place: str
    cells: list[Cell]


class Bar(NamedTuple):
    slot: int
    counts: PartitionCounts


class Chart(NamedTuple):
    unit: str
    slots: int
    highest: int
    bars: list[Bar]


def diff_page(diff: NamedDiff, in_full: bool = False) -> str:
    style = static_files(("page.css", "diff.css"))
    page = environment_for("UTC").get_template("diff.html")
    return page.render(
        signature=Markup(SIGNATURE),
        policy=content_policy(style, ""),
        style=style,
        diff=diff,
        headline=headline(diff),
        sections=list(sections_of(diff, in_full)),
        cards_of=_cards,
        chart_of=_chart,
    )


def _cards(table: TableDiff) -> list[Card]:
    cards = []
    for kind, sample in _side_by_side(table):
        before, after = sample["before"], sample["after"]
        cells = [
            Cell(
                name,
                *cell_texts(name, before, after, _CELL_WIDTH),
                (before or {}).get(name, ()) != (after or {}).get(name, ()),
            )
            for name in columns_of([sample])
        ]
        cards.append(Card(kind, " → ".join(filter(None, (sample.get("moved_from"), sample["partition"]))), cells))
    return cards


def _side_by_side(table: TableDiff) -> Iterator[tuple[str, Sample]]:
    """With no key, a removed row stands beside one that its partition gains."""
    samples = list(table["samples"])
    while samples:
        sample = samples.pop(0)
        kind = "added" if not sample["before"] else "changed" if sample["after"] else "removed"
        following = samples[0] if samples and samples[0]["partition"] == sample["partition"] else None
        if kind == "removed" and not table["key"] and following and following["after"]:
            yield (
                "removed and added",
                Sample(partition=sample["partition"], before=sample["before"], after=samples.pop(0)["after"]),
            )
        else:
            yield kind, sample


def _chart(table: TableDiff) -> Chart | None:
    partitions = [each for each in table["by_partition"] if each["partition"]]
    highest = max((each["added"] + each["removed"] + each["changed"] for each in partitions), default=0)
    if not highest:
        return None
    keys = [each["partition"] or "" for each in partitions]
    slots = _slots(keys)
    return Chart(unit_of(keys), slots[-1] + 1, highest, list(map(Bar, slots, partitions)))


def _slots(keys: Sequence[str]) -> Sequence[int]:
    """Each partition's place on the axis. Those that do not change leave gaps, unless they are too many to draw."""
    periods = list(map(Period.parse, keys))
    first, wanted = periods[0], set(periods)
    is_near = (periods[-1].first_day - first.first_day).days < limits.RANGE_DAYS
    if all(period.grain is Grain.HOUR for period in periods):
        slots = [(period.instant - first.instant) // HOUR for period in periods]
    elif all(period.grain is first.grain for period in periods):
        axis = periods_between(first.first_day, periods[-1].first_day, first.grain, "UTC") if is_near else []
        slots = [slot for slot, period in enumerate(axis) if period in wanted]
    else:
        slots = []
    return slots if len(set(slots)) == len(keys) and slots[-1] < _MOST_SLOTS else range(len(keys))

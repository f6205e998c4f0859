"""Lays the graph of tables out in columns, each table to the right of its parents."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import pairwise
from statistics import fmean
from typing import NamedTuple

from partita.reports.html.values import TableView

BOX_HEIGHT = 44
_LANE_HEIGHT = 4
_ROW_GAP, _COLUMN_GAP, _MARGIN = 12, 56, 4
_LETTER_WIDTH, _BOX_PADDING, _NARROWEST_BOX = 8, 46, 168

Slot = tuple[str, int]
"""A table in a column: its box, or a lane that leads its edges past that column's boxes."""


class Box(NamedTuple):
    view: TableView
    x: int
    y: int
    width: int


class Edge(NamedTuple):
    parent: str
    child: str
    path: str
    checks_only: bool


class Graph(NamedTuple):
    width: int
    height: int
    boxes: list[Box]
    edges: list[Edge]


def lay_out(views: Sequence[TableView]) -> Graph:
    parents = {view.name: tuple(dict.fromkeys((*view.inputs, *view.table.suite.tables))) for view in views}
    depths = _depths(parents)
    routes = {
        (parent, child): [
            *((parent, column) for column in range(depths[parent], depths[child])),
            (child, depths[child]),
        ]
        for child in parents
        for parent in parents[child]
    }
    middles = _middles(depths, list(routes.values()))
    widths, lefts = _columns(depths)
    inputs = {view.name: view.inputs for view in views}
    edges = []
    for (parent, child), route in routes.items():
        stops = [(lefts[column], lefts[column] + widths[column], middles[name, column]) for name, column in route]
        edges.append(Edge(parent, child, _path(stops), parent not in inputs[child]))
    boxes = [
        Box(view, lefts[depth], middles[view.name, depth] - BOX_HEIGHT // 2, widths[depth])
        for view, depth in zip(views, depths.values(), strict=True)
    ]
    height = max(middles.values(), default=0) + BOX_HEIGHT // 2 + _MARGIN
    return Graph(lefts[-1] - _COLUMN_GAP + _MARGIN, height, boxes, edges)


def _depths(parents: Mapping[str, Sequence[str]]) -> dict[str, int]:
    depths: dict[str, int] = {}
    for name, some in parents.items():
        depths[name] = max((depths[parent] + 1 for parent in some), default=0)
    return depths


def _columns(depths: Mapping[str, int]) -> tuple[list[int], list[int]]:
    """Their widths, and where each starts, with one start more than there are columns."""
    widths = [_NARROWEST_BOX] * (max(depths.values(), default=0) + 1)
    for name, depth in depths.items():
        widths[depth] = max(widths[depth], len(name) * _LETTER_WIDTH + _BOX_PADDING)
    lefts = [_MARGIN]
    for width in widths:
        lefts.append(lefts[-1] + width + _COLUMN_GAP)
    return widths, lefts


def _middles(depths: Mapping[str, int], routes: Sequence[Sequence[Slot]]) -> dict[Slot, int]:
    """Each slot sits level with what feeds it, or as near as there is room."""
    feeders: dict[Slot, set[Slot]] = {slot: set() for slot in depths.items()}
    for route in routes:
        for before, after in pairwise(route):
            feeders.setdefault(after, set()).add(before)
    columns = defaultdict(list)
    for slot in feeders:
        columns[slot[1]].append(slot)
    middles: dict[Slot, int] = {}
    for column in sorted(columns):
        wanted = {slot: round(fmean([middles[each] for each in feeders[slot]] or [0])) for slot in columns[column]}
        middles |= _stacked(wanted, depths)
    return middles


def _stacked(wanted: Mapping[Slot, int], depths: Mapping[str, int]) -> dict[Slot, int]:
    """One column's middles, in the order wanted and with no overlap."""
    middles, tops, free_from = {}, [], _MARGIN
    for slot in sorted(wanted, key=wanted.__getitem__):
        name, column = slot
        half = (BOX_HEIGHT if depths[name] == column else _LANE_HEIGHT) // 2
        middles[slot] = max(wanted[slot], free_from + half)
        tops.append(middles[slot] - half)
        free_from = middles[slot] + half + _ROW_GAP
    # Making room only pushes down, so a deep graph would slide off to the lower right.
    lift = min(tops[0] - _MARGIN, round(fmean(middles[slot] - wanted[slot] for slot in wanted)))
    return {slot: middle - lift for slot, middle in middles.items()}


def _path(stops: Sequence[tuple[int, int, int]]) -> str:
    """Through stops of left, right and height."""
    steps: list[str] = []
    for (_, start, from_y), (end, _, to_y) in pairwise(stops):
        bend = (start + end) // 2
        steps.append(f"{'L' if steps else 'M'}{start} {from_y}C{bend} {from_y} {bend} {to_y} {end} {to_y}")
    return "".join(steps)

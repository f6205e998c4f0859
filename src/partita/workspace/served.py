"""The rows that leave main, or come back, with a table's code. Its heads stay, so no move records them."""

from collections.abc import Iterable

from partita.core.changeset import Move
from partita.core.partition import Partition
from partita.core.period import in_order
from partita.core.snapshot import UNPUBLISHED
from partita.planning.published_code import Code, Published
from partita.registry.reader import Registry


def served_moves(registry: Registry, moves: Iterable[Move], before: Published, after: Code, number: int) -> list[Move]:
    """`moves` as readers see them, once the code `after` replaces that of `before`. The publication `number` has the
    heads that they leave alone."""
    turned = [name for name, code in after.items() if name in before and bool(code) != bool(before[name].code)]
    if not turned:
        return list(moves)
    heads = registry.heads(number)[1]
    served = {move.partition: move for move in moves}
    for name in turned:
        for period in in_order(heads.get(name, {})):
            partition, head = Partition(name, period), heads[name][period]
            served.setdefault(partition, Move(partition, head, head))
    return [_turned(move, after) if move.partition.table in turned else move for move in served.values()]


def _turned(move: Move, code: Code) -> Move:
    return move._replace(before=UNPUBLISHED) if code[move.partition.table] else move._replace(after=UNPUBLISHED)

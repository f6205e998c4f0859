"""The line of a journal that balances the others. It is their sum, and no total."""

import re

from partita.sources.formats.grids import Grid
from partita.sources.formats.headers import loose

_SIDES = ({"d", "c"}, {"dr", "cr"}, {"db", "cr"}, {"debit", "credit"}, {"s", "h"}, {"soll", "haben"})
_SIDE_COLUMNS = re.compile(r"debit.*|dr|soll"), re.compile(r"credit.*|cr|haben")
_ENTRY = re.compile(r"(journal|voucher|entry)(entry)?(id|no|number|ref)?")
_ACCOUNT = re.compile(r"(gl|ledger|nominal)?(account|acct)(id|no|number|code)?|(gl|nominal)code")


def is_posting(grid: Grid, own: int) -> bool:
    """Whether it alone is on the other side, or has the others' entry and the code of an account."""
    names = [loose(name) for name in grid.header.names]
    columns = [[(cell or "").strip().casefold() for cell in column.to_pylist()] for column in grid.cells]

    def is_opposite(cells: list[str]) -> bool:
        return cells.count(cells[own]) == 1 and set(cells) in _SIDES

    def named(pattern: re.Pattern[str]) -> list[list[str]]:
        return [cells for name, cells in zip(names, columns, strict=True) if pattern.fullmatch(name)]

    debits, credits = map(named, _SIDE_COLUMNS)
    pairs = zip(debits[0], credits[0], strict=True) if debits and credits else ()
    sides = ["d" * _is_amount(debit) + "c" * _is_amount(credit) for debit, credit in pairs]
    if any(map(is_opposite, filter(None, [*columns, sides]))):
        return True
    has_entry = any(cells[own] and len(set(cells)) == 1 for cells in named(_ENTRY))
    return has_entry and any(cells[own][:1].isdigit() for cells in named(_ACCOUNT))


def _is_amount(text: str) -> bool:
    return bool(re.search("[1-9]", text))

"""The row diff: which rows, columns and code a list of moves changes."""

from partita.inspect.diff.named import moves_of, read_diff
from partita.inspect.diff.tables import diff_of

__all__ = ["diff_of", "moves_of", "read_diff"]

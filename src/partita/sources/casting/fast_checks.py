"""Cheap proofs that Arrow's cast of a whole column of text will either refuse it or lose nothing."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow.compute as pc

Screen = Callable[[Any], bool]


def short_numbers(longest: int, point: str = "") -> Screen:
    """No letter means no hex or exponent, and a short number cannot wrap around."""
    alphabet = f"0123456789-{point}".encode()

    def screen(texts: Any) -> bool:
        _, offsets, characters = texts.buffers()
        if not len(texts) or characters is None:
            return False
        ends = np.frombuffer(offsets, np.int32, len(texts) + 1, texts.offset * 4)
        others = characters[int(ends[0]) : int(ends[-1])].to_pybytes().translate(None, alphabet)
        return not others and int(np.diff(ends).max()) <= longest

    return screen


def usual_years(texts: Any) -> bool:
    """Arrow reads a date only as YYYY-MM-DD, but takes any year."""
    least, most = pc.min_max(texts).as_py().values()
    return least is not None and least >= "1" and most < "3"

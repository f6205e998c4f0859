"""Settings for a process that is partita's own. The Python interface leaves its caller's alone."""

import gc
import sys

_SWITCH_SECONDS = 0.0005


def tune_interpreter(allocations_per_collection: int) -> None:
    # At Python's default of 700, a short command spends a quarter of its time looking for garbage.
    gc.set_threshold(allocations_per_collection)
    # A job comes back from Arrow or DuckDB many times a day, and by default may wait 5 ms each time for its turn.
    sys.setswitchinterval(_SWITCH_SECONDS)

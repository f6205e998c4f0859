"""Settings for a process that is partita's own. The Python interface leaves its caller's alone."""

import gc
import sys

_ALLOCATIONS_PER_COLLECTION = 200_000
_SWITCH_SECONDS = 0.0005


def tune_interpreter() -> None:
    # At Python's default of 700, a short command spends a quarter of its time looking for garbage.
    gc.set_threshold(_ALLOCATIONS_PER_COLLECTION)
    # A job comes back from Arrow or DuckDB many times a partition, and by default may wait 5 ms each time for its turn.
    sys.setswitchinterval(_SWITCH_SECONDS)

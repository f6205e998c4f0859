"""Whatever happens, what is published is right for its inputs, and ends equal to a build from scratch.

HISTORY_EXAMPLES sets how many histories are tried, and HISTORY_SEED which is the first."""

import os

import pytest

from tests.history.moves import History

FIRST = int(os.environ.get("HISTORY_SEED", 0))
SEEDS = range(FIRST, FIRST + int(os.environ.get("HISTORY_EXAMPLES", 12)))


@pytest.mark.parametrize("seed", SEEDS)
def test_any_history_ends_equal_to_a_build_from_scratch(tmp_path, seed):
    history = History(tmp_path, seed)

    history.play()

    history.settle()

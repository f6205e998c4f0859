import pytest

from tests.support.gating import Gating


@pytest.fixture
def gating(tmp_path):
    return Gating(tmp_path / "store")

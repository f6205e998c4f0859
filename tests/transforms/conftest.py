import pytest

from tests.transforms.bench import Bench


@pytest.fixture
def bench(tmp_path):
    yield from Bench.open(tmp_path / "store", "Europe/Rome")

import pytest

from tests.files.feed import Feed


@pytest.fixture
def feed(tmp_path):
    return Feed(tmp_path)

import pytest

from tests.support.shop import Shop


@pytest.fixture
def new_shop(tmp_path):
    return Shop(tmp_path / "shop")


@pytest.fixture
def shop(new_shop):
    """With every day published."""
    assert new_shop.run()["failed"] == []
    return new_shop

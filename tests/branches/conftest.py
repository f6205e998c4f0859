import shutil

import pytest

from tests.support.shop import MAY_3, MAY_4, Shop


@pytest.fixture
def shop(tmp_path):
    """Three days are published: 10, 15 and 10. `gain_a_day` brings a fourth, of 20 and a refund of 7."""
    shop = Shop(tmp_path / "shop")
    shop.configure(end=MAY_3)
    shop.remove(MAY_4)
    assert shop.run()["failed"] == []

    def gain_a_day(**options):
        shop.configure(end=MAY_4)
        shop.deliver(MAY_4, "1,20,paid", "2,7,refunded")
        return shop.run(**options)

    shop.gain_a_day = gain_a_day
    return shop


@pytest.fixture
def checkout(shop, tmp_path, monkeypatch):
    """Makes a second checkout of the shop's code, with no source files, that reaches its state."""
    monkeypatch.setenv("PARTITA_STATE", str(shop.folder / ".partita"))

    def clone(name="colleague"):
        other = Shop(tmp_path / name)
        shutil.rmtree(other.folder)
        shutil.copytree(shop.folder, other.folder, ignore=shutil.ignore_patterns(".*", "*.duckdb", "*.csv"))
        return other

    return clone

import pytest

from tests.support.shop import Shop


@pytest.fixture
def shop(tmp_path):
    """Published, with ids that are unique across days."""
    shop = Shop(tmp_path / "shop")
    for number, day in enumerate(("2025-05-01", "2025-05-03", "2025-05-04"), start=3):
        shop.deliver(day, f"{number},10,paid")
    shop.write("models/lines.sql", "select id, status, amount * rate as amount from orders, rates\n")
    shop.configure(models={"lines": {"kind": "partitioned", "key": "id"}, "daily": "partitioned"})
    shop.first_run = shop.run()["run_id"]
    return shop

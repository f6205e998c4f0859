"""A query's bounds hold for all the rows that it gives."""

import pytest

from tests.support.remote import Feed, refusal

DAYS = ("2025-05-01", "2025-05-02")
RANGE = "{0} >= :start and {0} < :end"
SOLD, O_SOLD = RANGE.format("sold"), RANGE.format("o.sold")


def sales(project, database, query, **keys):
    database.run(
        "create table orders (id int, shop int, sold date); create table shops (no int); "
        "create table archive (id int, sold date); insert into shops values (7), (8); "
        "insert into orders values (1, 7, '2025-05-01'), (2, 8, '2025-05-02'); "
        "insert into archive values (3, '2025-05-01')"
    )
    return Feed(project, **{"database": database.url, "query": query, "columns": {"id": "int"}} | keys)


@pytest.mark.parametrize(
    "query",
    [
        f"select id from orders o left join shops s on s.no = o.shop and {O_SOLD}",
        f"select id from orders left join shops on no = shop and {SOLD}",
        f"with o as (select * from orders) select id from o left join shops on no = shop and {SOLD}",
        f"select * from (select id from orders o left join shops s on s.no = o.shop and {O_SOLD}) j",
        f"select id from orders o left join shops s on s.no = o.shop and {O_SOLD} where s.no is null or id > 0",
        "select id from orders o left join shops s on s.no = o.shop and date(o.sold) = date(:start)",
        f"select id from shops s right join orders o on s.no = o.shop and {O_SOLD}",
        f"select id from shops s full join orders o on s.no = o.shop and {O_SOLD}",
        f"select id from archive union all select id from orders where {SOLD}",
        f"with a as (select * from archive) select id from orders where {SOLD} union select id from a",
        f"select * from (select id from archive union all select id from orders where {SOLD}) u",
        "select id from orders where shop = 7 or shop = 8 and sold = :start",
        f"select id from orders o join shops s on s.no = o.shop or o.shop is null and {O_SOLD}",
    ],
)
def test_rows_that_pass_the_bounds_by_are_not_published_in_every_day(project, database, query):
    assert "every period" in refusal(sales(project, database, query).one(DAYS[0]))


@pytest.mark.parametrize(
    ("query", "ids"),
    [
        (f"select count(id) id from shops s left join orders o on no = shop and {O_SOLD} group by no", [0, 1]),
        (f"select count(id) id from shops left join orders on no = shop and {SOLD} group by no", [0, 1]),
        (f"select count(id) id from orders o right join shops on no = shop and {O_SOLD} group by no", [0, 1]),
        (f"select id from orders o join shops s on s.no = o.shop and {O_SOLD}", [1]),
        (f"select id from orders o left join shops s on s.no = o.shop and {O_SOLD} where {O_SOLD}", [1]),
        (f"select id from orders o left join shops s on s.no = o.shop and {O_SOLD} where s.no is not null", [1]),
        (f"select id from orders o left join shops s on s.no = o.shop and {O_SOLD} where s.no > 0", [1]),
        (f"select id from orders where {SOLD} union all select id from archive where {SOLD}", [1, 3]),
        (f"select id from (select id, sold from orders union all select * from archive) u where {SOLD}", [1, 3]),
        (f"with o as (select * from orders where {SOLD}) select id from o union all select -id from o", [-1, 1]),
        (f"select id from orders where {SOLD} union all select 0", [0, 1]),
        (f"select id from orders where {SOLD} except select id from archive", [1]),
        (
            f"select no id from shops where no in (select shop from orders where {SOLD} union select id from archive)",
            [7],
        ),
    ],
)
def test_a_join_or_union_that_is_bounded_is_published(project, database, query, ids):
    assert sales(project, database, query).ids_by_day(DAYS[0]) == [ids]


@pytest.mark.parametrize(
    ("keys", "ids"),
    [
        ({"allow_duplicates": True}, [[1, 3], [2, 3]]),
        ({"date_column": "sold", "columns": {"id": "int", "sold": "date"}}, [[1, 3], [2]]),
    ],
)
def test_unbounded_rows_may_be_meant_or_sorted_out(project, sqlite, keys, ids):
    query = f"select * from archive union all select id, sold from orders where {SOLD}"

    assert sales(project, sqlite, query, **keys).ids_by_day(*DAYS) == ids

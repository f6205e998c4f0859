"""A join, a subquery or a merge that reads earlier rows of its own table needs those before `lookback` too."""

import pytest

from tests.support.recurring_customers import DAYS, TOTAL, days_with, run

EARLIER = "b.{key} = o.{key} and b.id <= o.id"
COUNTED = f"select day, (select count(*) from orders b where {EARLIER}) as n from orders o"
JOINED = f"select o.day, o.id, count(*) as n from orders o join orders b on {EARLIER} group by all"


@pytest.mark.parametrize(("key", "days"), [("customer", DAYS[1:]), ("visit", [])])
@pytest.mark.parametrize(
    "code",
    [
        COUNTED,
        JOINED,
        COUNTED.replace(".id", ".ts"),
        "select id, (select sum(amount) from orders where {key} = o.{key} and o.id > id) as n from orders o",
        "select o.id, count(*) filter (b.id <= o.id) as n from orders b join orders o using ({key}) group by 1",
        "select id from orders o where not exists (from orders b where b.{key} = o.{key} and b.id < o.id)",
        "select id from orders o anti join orders b on b.{key} = o.{key} and b.id < o.id",
        "select o.id from orders o left join orders b on b.{key} = o.{key} and b.id < o.id where b.id is null",
        TOTAL.format(f"(select count(*) from orders b where {EARLIER})").replace("orders)", "orders o)"),
    ],
)
def test_a_join_or_subquery_may_count_the_earlier_rows(project, code, key, days):
    assert days_with(run(project, code, key)) == days


@pytest.mark.parametrize("code", [COUNTED, JOINED])
@pytest.mark.parametrize(
    ("bound", "days", "numbers"),
    [("true", DAYS[2:], [2, 4]), ("b.day = o.day", [], [2, 2, 2]), ("b.day >= $date - 1", [], [2, 4, 4])],
)
def test_such_a_count_needs_a_start(project, code, bound, days, numbers):
    assert days_with(run(project, code.replace("b.id <=", f"{bound} and b.id <="), lookback=1)) == days
    assert project.query("select max(n) from out group by day order by day") == [(each,) for each in numbers]


@pytest.mark.parametrize(
    "code",
    [
        "select id from orders o where not exists (from orders b where b.customer = o.customer and b.id > o.id)",
        "select o.id from orders o left join orders b on b.customer = o.customer and b.id > o.id where b.id is null",
        "select a.amount, b.amount as other, count(*) as n from orders a join orders b "
        "on a.customer = b.customer and a.id < b.id group by all",
        COUNTED.replace(".id", ".amount"),
        "select id, row_number() over (order by customer, ts) as line from orders",
    ],
)
def test_the_newest_row_pairs_and_line_numbers_are_those_of_the_day(project, code):
    assert run(project, code) == {}


def test_another_table_may_carry_the_count_of_a_subquery(project):
    for place, day in enumerate(DAYS):
        project.write(f"before/{day}.csv", f"customer,earlier\nann,{2 * place}\n")
    before = {"path": "before/{date}.csv", "columns": {"customer": "text", "earlier": "int"}}
    code = COUNTED.replace("day, ", "day, earlier + ") + " join before using (customer)"

    assert run(project, code, sources={"before": before}) == {}
    assert project.query("select max(n) from out group by day order by day") == [(2,), (4,), (6,)]


ROW_BEFORE = "from orders o asof left join orders b on b.{key} = o.{key} and o.ts > b.ts"
SELF_LOOKUPS = [
    f"select o.day, o.id, b.amount as n {ROW_BEFORE}",
    f"select $date as day, max(o.amount), sum(b.amount) as n {ROW_BEFORE}",
    "with big as (from orders where amount > 9), small as (from orders where amount < 9) select s.id, big.id as n "
    "from small s asof join big on big.ts <= s.ts and big.{key} = s.{key}",
    "select id, (select max(b.ts) from orders b where b.{key} = o.{key} and b.ts < o.ts) as n from orders o",
    "select id, (select amount from orders b where b.{key} = o.{key} and b.ts < o.ts order by ts desc limit 1) as n "
    "from orders o",
    "with p as (select {key}, ts, amount as before from orders) select o.id, sum(before) as n "
    "from orders o asof left join p on p.{key} = o.{key} and o.ts > p.ts group by o.id",
    f"select id, amount as n from (select o.id, b.* exclude (id) {ROW_BEFORE})",
    "with p as (select {key} as who, ts as seen, ts from orders), pairs as (select * from orders o asof left join p "
    "on who = o.{key} and o.ts > p.ts) select id, seen as n from pairs",
]


def test_an_asof_join_passes_if_the_row_before_is_too_old_to_count(project):
    gaps = f"select o.ts - b.ts as gap {ROW_BEFORE}"
    code = f"select $date as day, count(*) filter (coalesce(gap > interval 30 minutes, true)) as n from ({gaps})"

    assert run(project, code) == {}
    assert project.query("select n from out") == [(3,)] * 3


def tied_orders_of(place):
    day = DAYS[place]
    return [f"{place * 9000 + at},{day} 0{at % 7}:00:00,{day},ann,{day}{at % 40},{at % 19}" for at in range(3000)]


@pytest.mark.parametrize("code", SELF_LOOKUPS)
def test_rows_that_tie_do_not_fail_a_lookup_within_the_day(project, code):
    assert run(project, code, "visit", rows=tied_orders_of) == {}


@pytest.mark.parametrize("join", ["left join orders b on", "join orders b on b.day = o.day and"])
@pytest.mark.parametrize(("key", "days"), [("customer", DAYS[1:]), ("visit", [])])
def test_a_running_sum_of_what_an_asof_join_finds_needs_earlier_rows(project, join, key, days):
    code = (
        f"select o.id, sum(b.amount) over (partition by o.{key} order by o.ts) as n "
        f"from orders o asof {join} b.visit = o.visit and o.ts > b.ts"
    )

    assert days_with(run(project, code, rows=tied_orders_of)) == days


MERGED = "pd.merge_asof({}, o, on='{}', by=by.keys, allow_exact_matches=False)"
SELF_MERGES = [
    MERGED.format("o", "ts"),
    MERGED.format("o[o.day >= date]", "id"),
    f"pd.DataFrame(dict(day=[date], n={MERGED.format('o', 'ts')}.amount_y.sum()))",
    "pd.merge_asof(t := o.set_index('ts'), t, left_index=True, right_index=True, by=by.keys, "
    "allow_exact_matches=False).reset_index()",
]


@pytest.mark.parametrize("code", [*SELF_LOOKUPS, *SELF_MERGES])
@pytest.mark.parametrize(("key", "days"), [("customer", DAYS[1:]), ("visit", [])])
def test_a_lookup_in_the_same_table_needs_the_row_before(project, code, key, days):
    assert days_with(run(project, code, key)) == days


@pytest.mark.parametrize("code", [SELF_MERGES[0], SELF_MERGES[2]])
def test_rows_that_tie_do_not_fail_a_merge_within_the_day(project, code):
    assert run(project, code, "visit", rows=tied_orders_of) == {}


TODAY = "with today as (from orders where ts >= $start) "


@pytest.mark.parametrize(
    "code",
    [
        TODAY + f"select o.id, b.amount as n {ROW_BEFORE}".replace("orders", "today"),
        TODAY + SELF_LOOKUPS[1].replace("orders", "today"),
        TODAY + SELF_LOOKUPS[4].replace("orders", "today"),
        "pd.merge_asof(o, o[o.day >= date].rename(columns=dict(amount='n')), on='ts', by=by.keys, "
        "allow_exact_matches=False)",
    ],
)
def test_a_lookup_of_the_row_before_may_be_kept_to_the_day(project, code):
    assert run(project, code) == {}
    assert project.query("select n from out where n is not null order by n") == [(5,), (6,), (7,)]


BEFORE = "with p as (select {key}, ts as seen, amount as before from orders) "
SMALL = "with p as (select {key}, ts, id as other from orders where amount > 9 and hour(ts) < 9) "
SPELLINGS = [
    BEFORE + "select * exclude (visit) from orders o asof left join (select {key} as who, seen, before from p) q "
    "on who = o.{key} and o.ts > q.seen",
    "select id, n from (select * replace (n + 1 as n) from orders o asof left join "
    "(select {key} as who, ts, amount as n from orders) p on who = o.{key} and o.ts > p.ts)",
    SMALL + "select * from orders asof left join p using ({key}, ts)",
    SMALL + "select id, other from orders o asof left join p using ({key}, ts)",
    SMALL + "select id, other from orders asof join p using ({key}, ts)",
    "select o.id, amount from (select id, ts, {key} from orders) o asof left join orders b "
    "on b.{key} = o.{key} and o.ts > b.ts",
    BEFORE + "select id, before from orders asof left join p on p.{key} = orders.{key} and ts > seen",
    BEFORE + "select id, before from orders o asof left join p on p.{key} = o.{key} and ts - interval 1 second >= seen",
    "select id, before from orders o asof left join (select {key} as who, id as last, amount as before from orders) "
    "on who = o.{key} and last < id",
    f"with pairs as (select o.id, b.amount from orders o join orders b on {EARLIER}) "
    "select id, sum(amount) as n from pairs group by id",
]


@pytest.mark.parametrize("code", SPELLINGS)
def test_the_spelling_of_a_join_changes_no_verdict(project, code):
    assert days_with(run(project, code)) == DAYS[1:]


@pytest.mark.parametrize("code", SPELLINGS)
def test_no_spelling_fails_within_the_day_though_rows_tie(project, code):
    assert run(project, code, "visit", rows=tied_orders_of) == {}


def test_pairs_may_be_counted_in_another_select(project):
    pairs = "select a.amount, b.amount as other from orders a join orders b on a.customer = b.customer and a.id < b.id"

    assert run(project, f"select amount, other, count(*) as n from ({pairs}) group by all") == {}

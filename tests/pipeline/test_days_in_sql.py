"""SQL that is certain to be a day off, or to miss days, is refused when the pipeline is read."""

import pytest

AVERAGE = "avg(amount) over (order by day range interval 1 day preceding) as average"
VISITS = "  visits: {path: 'visits/{date}.csv', columns: {id: int, seen: timestamp}}\n"


def rolling(folder, lookback=1):
    folder.settings(f"{VISITS}models: {{m: {{kind: partitioned, lookback: {lookback}, date_column: day}}}}")


def history(folder, valid_to, kind="partitioned"):
    scd2 = f"{{kind: scd2, from: orders, key: id, feed: snapshot, valid_to: {valid_to}}}"
    folder.settings(f"{VISITS}models: {{m: {kind}, h: {scd2}}}")


@pytest.mark.parametrize(
    "text",
    [
        f"select day, {AVERAGE} from orders where day = $date",
        f"select day, {AVERAGE} from orders o where amount > 0 and ($date = o.DAY)",
        f"select day, {AVERAGE} from orders where _partition = $date",
        f"select day, {AVERAGE} from orders where day >= $date",
        f"select day, {AVERAGE} from orders where day > $date - interval 1 day",
        f"select day, {AVERAGE} from orders where day in ($date)",
        f"select day, {AVERAGE} from orders where day between $date and $date",
        f"select day, {AVERAGE} from orders join products using (id) where day::date = $date::date",
        f"select day, {AVERAGE} from orders join (select $date as d) p on day = p.d",
        f"select day, {AVERAGE} from orders join (select $date as day) using (day)",
        f"with p as (select $date as d) select day, {AVERAGE} from orders where day = (select d from p)",
        f"select day, {AVERAGE} from orders where strftime(day, '%Y%m%d') = strftime($date, '%Y%m%d')",
        f"with today as (from orders where day = $date) select day, {AVERAGE} from today",
        f"select day, {AVERAGE} from (select day as d, amount from orders where d = $date) t(day, amount)",
        f"from (select day, {AVERAGE} from orders where day = $date)",
        "select day, lag(sum(amount)) over (order by day) from orders group by day having day = $date",
        "select day, sum(amount) over w from orders where day = $date window w as (order by day rows 1 preceding)",
        "select day, sum(amount) over (order by day) from orders where day = $date",
        "select day, avg(amount) over (partition by status) from orders where day = $date",
        "select _partition as day, lag(amount) over (order by _partition) from orders where _partition = $date",
        "select seen::date as day, lag(id) over (order by seen) from visits where seen::date = $date",
    ],
)
def test_a_filter_that_hides_earlier_days_from_a_window_is_refused(folder, text):
    rolling(folder)

    assert "QUALIFY" in folder.model_refusal(text)


@pytest.mark.parametrize(
    ("window", "lookback"),
    [
        ("avg(amount) over (order by day range interval 6 days preceding)", 6),
        ("avg(amount) over (order by day range between interval '1 week' preceding and current row)", 7),
        ("avg(amount) over (partition by id order by day rows between 6 preceding and current row)", 6),
        ("avg(amount) over (order by _partition groups 2 preceding)", 2),
        ("avg(amount) over (order by day desc rows between current row and 3 following)", 3),
        ("lag(amount, 7) over (order by o.day)", 7),
        ("lead(amount, 2) over (order by day desc)", 2),
    ],
)
def test_a_window_longer_than_lookback_is_refused_with_the_lookback_that_it_needs(folder, window, lookback):
    rolling(folder)
    text = f"with o as (from orders)\nselect day, {window} as x from o".replace("from orders", "select * from orders")

    assert f"lookback: {lookback}" in folder.model_refusal(text)
    rolling(folder, lookback)
    assert folder.model(text).inputs == ("orders",)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("select day,\nlead(amount) over (order by day) from orders", "m.sql:2: this window reads later days"),
        ("select day, avg(amount) over (order by day rows between 1 preceding and 1 following) from orders", "later"),
        ("select $date as day, sum(amount) from orders where day between $date - 6 and $date", "lookback: 6"),
        ("select $date as day, amount from orders where _partition = $date - 7", "lookback: 7"),
        ("select $date as day, sum(amount) filter (where orders.day >= $date - 6) from orders", "lookback: 6"),
        ("select $date as day, sum(case when orders.day > $date - 7 then amount end) from orders", "lookback: 6"),
        ("select $date as day, sum(amount) from orders where date_diff('day', orders.day, $date) < 7", "lookback: 6"),
        ("select $date as day, sum(amount) from orders where $date - orders.day <= 6", "lookback: 6"),
        ("select $date as day, sum(amount) from orders where orders.day >= date_trunc('month', $date)", "lookback: 30"),
        ("with w as (from orders where day >= $date - 6) select $date as day, sum(amount) from w", "lookback: 6"),
        ("select a.day, b.amount from orders a left join orders b on b.day = a.day - 7", "lookback: 7"),
        ("select day, sum(amount) over (order by day rows unbounded preceding) from orders", "read itself"),
    ],
)
def test_other_reads_of_days_that_are_not_in_view_are_refused(folder, text, expected):
    rolling(folder)

    assert expected in folder.model_refusal(text)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("select lag(amount) over (order by _partition) from orders", "lookback: 1"),
        ("select sum(amount) from orders where _partition >= $date - 6", "lookback: 6"),
        ("select amount from orders where _partition = $date - 1", "lookback: 1"),
        ("select sum(amount) over (order by _partition) from orders", "read itself"),
    ],
)
def test_a_read_of_earlier_partitions_needs_a_lookback(folder, text, expected):
    folder.settings("models: {m: partitioned}")

    assert expected in folder.model_refusal(text)


def test_a_date_that_does_not_give_rows_their_day_can_be_filtered_freely(folder):
    folder.settings("models: {m: partitioned}")

    assert folder.model("select sum(amount) from orders where day >= $date - 6").sql


@pytest.mark.parametrize(
    "text",
    [
        f"select day, {AVERAGE} from orders",
        f"select day, {AVERAGE} from orders qualify day = $date",
        f"with w as (select day, {AVERAGE} from orders) from w where day = $date",
        f"select day, {AVERAGE} from orders where day = $date or status = 'open'",
        f"select day, {AVERAGE} from orders where day between $date - 1 and $date",
        f"select day, {AVERAGE} from orders where day >= $date - 365",
        f"select day, {AVERAGE} from orders left join products p on day = $date",
        f"select day, {AVERAGE} from orders where id in (select id from orders where day = $date)",
        f"select day, {AVERAGE} from (from orders where day = $date union all from orders where day < $date)",
        "select a.day, avg(b.amount) over (order by b.day) from orders a join orders b using (id) where a.day = $date",
        "select day, amount / sum(amount) over (partition by day) from orders where day = $date",
        "select day, row_number() over (order by amount) from orders where day = $date",
        "select day, sum(amount) over (order by id) from orders where day = $date",
        "select day, sum(amount) over () / (select sum(amount) from orders) from orders where day = $date",
        "select day, avg(amount) over (order by day, id rows 6 preceding) from orders",
        "select day, lead(amount) over (partition by day order by id) from orders",
        "select day, sum(amount) over (partition by month(day) order by day rows 1 preceding) from orders",
        "select day, sum(amount) over (order by day) from orders where day >= $date - 1",
        "select day, sum(amount) from orders where day >= $date - 30 group by all",
        "select $date as day, sum(amount) filter (orders.day = $date - 1) from orders",
        "select $date as day, sum(amount) from orders where date_diff('day', orders.day, $date) < 2",
        "select a.day, b.amount from orders a left join orders b on b.day = a.day - 1",
        "select seen::date as day, lag(id, 5) over (order by seen) from visits",
        "select lead(day) over (order by day) as next, $date as day from orders",
        "select day, lag(day, 7) over (order by day) from (select $date - range::int as day from range(9))",
    ],
)
def test_a_window_that_sees_what_it_needs_is_accepted(folder, text):
    rolling(folder)

    assert folder.model(text).sql


@pytest.mark.parametrize(
    ("valid_to", "text"),
    [
        ("exclusive", "from orders join h using (id) where $date between valid_from and valid_to"),
        ("exclusive", "from orders o join h c on o.day between c.valid_from and c.valid_to"),
        ("exclusive", "from orders o left join h on h.valid_from <= o.day where h.valid_to >= o.day"),
        ("exclusive", "from h where valid_to >= $date"),
        ("exclusive", "from h where not ($date < valid_from or $date > valid_to)"),
        ("exclusive", "from h where $date >= valid_from and (valid_to is null or $date <= valid_to)"),
        ("exclusive", "from h where $date between valid_from::date and coalesce(valid_to, '9999-12-31')"),
        ("exclusive", "from h where valid_from <= $date and $date < valid_to + 1"),
        ("exclusive", "from h where $date > valid_from and $date < valid_to"),
        ("exclusive", "with c as (select valid_from a, valid_to b from h) from c where $date between a and b"),
        ("exclusive", "select (select status from h where o.day between valid_from and valid_to) from orders o"),
        ("exclusive", "select count(*) filter ($date between valid_from and valid_to) from h"),
        ("exclusive", "from copy_of_h where $date between valid_from and valid_to"),
        ("inclusive", "from orders o join h on o.day >= valid_from and o.day < valid_to"),
        ("inclusive", "from orders o join h on o.day between valid_from and valid_to - interval 1 day"),
        ("inclusive", "from copy_of_h where valid_from <= $date and $date < valid_to"),
        ("inclusive", "from visits v join h on v.seen between valid_from and valid_to"),
    ],
)
def test_a_comparison_that_is_a_day_off_for_valid_to_is_refused(folder, valid_to, text):
    history(folder, valid_to)
    folder.write("models/copy_of_h.sql", "select * from h")

    refusal = folder.model_refusal(text)

    assert refusal.startswith("models/m.sql:1")
    assert "is_current" in refusal
    assert "valid_to: inclusive" in refusal


@pytest.mark.parametrize(
    ("valid_to", "text"),
    [
        ("exclusive", "from h where valid_from <= $date and $date < valid_to"),
        ("exclusive", "from h where $date between valid_from and valid_to - 1"),
        ("exclusive", "from h where $date between valid_from and valid_to - interval 1 second"),
        ("exclusive", "from h where $date between valid_from and valid_to and is_current"),
        ("exclusive", "from (from h where is_current) where $date between valid_from and valid_to"),
        ("exclusive", "from h where $date between valid_from and valid_to and valid_to <> $date"),
        ("exclusive", "from h where valid_from < $date and valid_to >= $date"),
        ("exclusive", "from h where valid_to = $date or valid_to >= $date - 7"),
        ("exclusive", "from h where valid_to between $date - 7 and $date"),
        ("exclusive", "from h where valid_from <= $date and valid_to >= $date - 7"),
        ("exclusive", "from h a join h b on a.valid_from <= b.valid_to and a.valid_to >= b.valid_from"),
        ("exclusive", "from h where $date between valid_from and valid_to order by valid_from desc limit 1"),
        ("exclusive", "from (select valid_from, valid_to - 1 valid_to from h) where $date <= valid_to"),
        ("exclusive", "from (select * replace (valid_to - 1 as valid_to) from h) where $date <= valid_to"),
        ("exclusive", "with h as (select day valid_from, day valid_to from orders) from h where $date <= valid_to"),
        ("inclusive", "from orders o join h on o.day between valid_from and valid_to"),
        ("inclusive", "from h where valid_from <= $date and $date < valid_to"),
        ("inclusive", "from visits v join h on v.seen::date between valid_from and valid_to"),
        ("inclusive", "from visits v join h on v.seen >= valid_from and v.seen < valid_to + 1"),
    ],
)
def test_a_comparison_that_finds_one_version_or_asks_something_else_is_accepted(folder, valid_to, text):
    history(folder, valid_to)

    assert folder.model(text).sql


def test_a_full_model_is_held_to_valid_to_as_well(folder):
    history(folder, "exclusive", "full")

    assert "two versions" in folder.model_refusal("from orders o join h on o.day between valid_from and valid_to")


CALENDAR = "(select range::date as day from range(date '2025-01-01', date '2026-01-01', interval 1 day))"
WEEK = "sum(amount) over (order by day range interval 6 days preceding)"
SELF_JOIN = "select a.day, sum(b.amount) from (select distinct day from orders) a join orders b on {} group by all"


@pytest.mark.parametrize(
    ("text", "lookback"),
    [
        ("select day, sum(amount) over (partition by date_trunc('month', day) order by day) from orders", 30),
        ("select day, max(amount) over (partition by date_trunc('week', day) order by day) from orders", 6),
        ("select day, sum(amount) over (partition by year(day), month(day) order by day) from orders", 30),
        ("select day, sum(amount) over (partition by year(day), quarter(day) order by day) from orders", 91),
        ("select day, sum(amount) over (partition by strftime(day, '%Y-%m') order by day) from orders", 30),
        ("select day, sum(id) over (partition by year(day) order by day rows unbounded preceding) from orders", 365),
        (f"with u as (from orders union all from orders) select day, {WEEK} from u", 6),
        (f"select day, {WEEK} from (select c.day, o.amount from {CALENDAR} c left join orders o on o.day = c.day)", 6),
        (SELF_JOIN.format("b.day between date_trunc('month', a.day) and a.day"), 30),
        (SELF_JOIN.format("date_trunc('month', b.day) = date_trunc('month', a.day) and b.day <= a.day"), 30),
        (f"select c.day, sum(id) from {CALENDAR} c join orders o on o.day between c.day - 6 and c.day group by 1", 6),
    ],
)
def test_a_total_to_date_or_over_a_calendar_needs_a_lookback_that_covers_it(folder, text, lookback):
    rolling(folder, lookback - 1)
    assert f"lookback: {lookback} " in folder.model_refusal(text)

    rolling(folder, lookback)
    assert folder.model(text).sql


BOTH = "(select day, amount from orders union all select day as paid, id from orders)"


@pytest.mark.parametrize("rows", [BOTH, "(from orders union all by name from orders)"])
@pytest.mark.parametrize(
    "window", ["lag(amount, 3) over (order by day)", "sum(amount) over (order by day rows 3 preceding)"]
)
def test_rows_are_counted_through_a_union(folder, window, rows):
    text = f"select day, {window} from {rows}"
    rolling(folder)
    assert "lookback: 3 " in folder.model_refusal(text)

    rolling(folder, 3)
    assert folder.model(text).sql


@pytest.mark.parametrize(
    "text",
    [
        SELF_JOIN.format("b.day <= a.day"),
        SELF_JOIN.format("a.day - b.day >= 0"),
        SELF_JOIN.format("date_diff('day', b.day, a.day) >= 0"),
        SELF_JOIN.format("b.day between date '2025-01-01' and a.day"),
        SELF_JOIN.format("b.day >= '2025-01-01' and b.day <= a.day"),
        "select a.day, a.status, count(*) from orders a, orders b where a.day >= b.day and a.id = b.id group by all",
        "select day, (select sum(amount) from orders b where b.day <= a.day) from orders a",
        "select $date as day, sum(amount) from orders where orders.day <= $date",
        "select $date as day, status, sum(amount) from orders where _partition < $date + 1 group by all",
        "select $date as day, sum(amount) filter (orders.day <= $date) from orders",
        "with past as (from orders where day <= $date) select $date as day, avg(amount) from past",
        f"with u as {BOTH} select a.day, sum(b.amount) from u a join u b on b.day <= a.day group by 1",
        f"select day, sum(amount) over (order by day rows unbounded preceding) from {BOTH}",
    ],
)
def test_a_total_with_no_start_is_refused(folder, text):
    rolling(folder, 6)

    assert "read itself" in folder.model_refusal(text)


@pytest.mark.parametrize(
    "text",
    [
        "select $date as day, sum(amount) from orders",
        "select $date as day, sum(amount) from orders where orders.day <= $date and orders.day >= $date - 30",
        "select $date as day, sum(amount) filter (orders.day > $date - 7) from orders where orders.day <= $date",
        "select $date as day, avg(amount) filter (orders.day < $date) from orders",
        "select $date as day, arg_max(amount, orders.day) from orders where orders.day <= $date",
        "select day, sum(amount) from orders where day <= $date group by 1",
        "select day, sum(amount) over (order by day rows 6 preceding) from orders where day <= $date",
        SELF_JOIN.format("b.day < a.day"),
        "select a.day from orders a join orders b on b.id = a.id and b.day <= a.day "
        "anti join (select 1 as id) c on c.id = a.id",
        SELF_JOIN.format("a.day - b.day between 0 and 6"),
        SELF_JOIN.format("a.day - b.day >= 0 and a.day - b.day < 7"),
        SELF_JOIN.format("b.day between date '2025-01-01' and a.day and b.day > a.day - 7"),
        SELF_JOIN.format("b.day <= a.day and b.day > a.day - 7"),
        SELF_JOIN.format("b.day <= a.day and a.day - b.day < 7"),
        SELF_JOIN.format("b.day <= a.day and month(a.day) = month(b.day)"),
        "with o as (select *, strftime(day, '%Y%m') as ym from orders) "
        "select a.day, sum(b.amount) from o a join o b on b.ym = a.ym and b.day <= a.day group by 1",
        "with o as (select *, strftime(day, '%Y%m') as ym from orders) "
        "select a.day, sum(b.amount) from o a join o b using (ym) where b.day <= a.day group by 1",
        "select a.day, sum(a.amount * b.amount) from orders a asof join orders b on a.day >= b.day group by 1",
        "select a.seen::date as day, count(*) from visits a join visits b on b.seen <= a.seen group by 1",
        "select day, sum(amount) over (order by day rows unbounded preceding) "
        "from (from orders where day > $date - 7 union all from orders where day > $date - 7)",
        "with recursive d as (select $date as day union all select day - 1 from d where day > $date - 3) "
        "select day, lag(day) over (order by day) from d",
    ],
)
def test_a_total_that_has_a_start_or_takes_it_from_lookback_is_accepted(folder, text):
    rolling(folder, 30)

    assert folder.model(text).sql


@pytest.mark.parametrize(
    "rows",
    [
        "where not exists (from sales b where b.id = a.id and b.day < a.day)",
        "where id not in (select b.id from sales b where b.day < $date)",
        "anti join sales b on b.id = a.id and b.day < a.day",
        "where (select count(*) from sales b where b.id = a.id and b.day < $date) = 0",
    ],
)
def test_a_search_for_any_earlier_row_needs_a_lookback(folder, rows):
    text = f"select a.day, a.id from sales a {rows}"
    sales = "  sales: {path: sales.csv, date_column: day, columns: {id: int, day: date}}\n"
    folder.settings(sales + "models: {m: partitioned}")
    assert "sees only 0" in folder.model_refusal(text)

    folder.settings(sales + "models: {m: {kind: partitioned, lookback: 30, date_column: day}}")
    assert folder.model(text).sql


def test_a_model_cannot_look_up_its_own_rows_before_its_last_partition(folder):
    folder.settings("models: {m: {kind: partitioned, lookback: 7, date_column: day, columns: {day: date, n: int}}}")
    text = "select o.day, o.id + m.n as n from orders o left join m on m.day = $date - {}"

    assert "only its last partition" in folder.model_refusal(text.format(7))
    assert folder.model(text.format(1)).sql

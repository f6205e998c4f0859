"""What went wrong, and why, found in a browser from the report alone."""

import re

from playwright.sync_api import expect

from tests.report.screen import card, day, details, facts, paint, part
from tests.support.shop import MAY_1, MAY_2, MAY_3, MAY_4, NOT_NEGATIVE

MARKUP = "<img src=x onerror=alert(1)>"
ROLLING = "select day, sum(revenue) over (order by day rows 1 preceding) as revenue from daily"


def counts(page, *names):
    return [facts(page)[f"Rows {name}"] for name in names]


def test_a_day_with_rejected_rows_is_marked_and_gives_counts_reasons_and_lines(shop, view):
    shop.declare_orders(bad_rows=40)
    shop.deliver(MAY_2, *(f"{n},10,paid" for n in range(60)), *(f"{n},EUR {n},paid" for n in range(39)), "7,1")
    shop.run()
    page = view(shop)

    expect(part(page, "summary")).to_contain_text("40 rows rejected; otherwise up to date")
    expect(part(page, "summary")).to_contain_text("100 rows read, 40 rejected, 60 published")
    expect(card(page, "orders").locator(".tally")).to_contain_text("1 with rejected rows")
    assert paint(day(page, f"orders/{MAY_2}")) != paint(day(page, f"orders/{MAY_3}"))
    part(page, "summary").get_by_role("link", name="orders").click()

    expect(details(page)).to_contain_text(f'orders/{MAY_2}.csv:62 amount is "EUR 0"')
    expect(details(page)).to_contain_text("and 36 more for this reason, on lines 65\N{EN DASH}100")
    expect(details(page)).to_contain_text(f"orders/{MAY_2}.csv:101 the row has 2 fields")
    assert counts(page, "read", "rejected", "published") == ["100", "40", "60"]
    day(page, f"daily/{MAY_2}").click()
    assert facts(page)["Incomplete"] == "rows of its period were rejected or skipped upstream"


def test_a_blocked_day_has_its_counts_its_rejected_rows_and_its_failing_rows(shop, view):
    shop.declare_orders(bad_rows=1)
    shop.expect("orders", NOT_NEGATIVE)
    shop.deliver(MAY_3, "1,-7,paid", f"2,{MARKUP},paid", "3,1,paid")
    shop.run()
    page = view(shop, f"#orders/{MAY_3}")

    assert counts(page, "read", "rejected", "blocked") == ["3", "1", "2"]
    expect(details(page)).to_contain_text(f'orders/{MAY_3}.csv:3 amount is "{MARKUP}"')
    expect(details(page)).to_contain_text("Nothing is published")
    for place in (details(page), part(page, "checks")):
        expect(place.locator(".failing-rows li")).to_have_text([re.compile(rf"orders/{MAY_3}.csv:2: .*amount=-7")])


def test_a_warning_on_a_model_shows_the_keys_of_its_rows_as_text(shop, view):
    shop.configure(models={"lines": {"kind": "partitioned", "key": "id"}, "daily": "partitioned"})
    shop.write("models/lines.sql", "select id, amount, status from orders")
    in_set = {"column": "status", "value_set": ["paid", "refunded"]}
    shop.expect("lines", {"type": "expect_column_values_to_be_in_set", "kwargs": in_set, "severity": "warning"})
    shop.deliver(MAY_3, f"77,1,{MARKUP}")
    shop.run()
    page = view(shop, f"#lines/{MAY_3}")

    for place in (details(page), part(page, "checks")):
        expect(place.locator(".failing-rows li")).to_have_text([re.compile(f"id=77, status=.*{re.escape(MARKUP)}")])
    assert page.locator("img").count() == 0


def test_a_stale_day_names_the_edit_the_file_or_the_upstream_day(shop, view):
    shop.run()
    shop.deliver(MAY_1, "1,11,paid")
    shop.run(select=("orders",))
    shop.deliver(MAY_3, "1,12,paid")
    shop.edit("models/daily.sql", "sum(amount)", f"sum(amount) filter ('{MARKUP}' <> '')")
    page = view(shop, f"#daily/{MAY_2}")
    causes = details(page).locator(".causes")

    expect(causes).to_contain_text("daily was edited in models/daily.sql (v1 to v2)")
    expect(causes.locator("ins")).to_contain_text(MARKUP)
    day(page, f"lines/{MAY_3}").click()
    expect(causes).to_have_text(f"orders/{MAY_3} has a changed file, orders/{MAY_3}.csv")
    day(page, f"lines/{MAY_1}").click()
    expect(causes).to_have_text(f"orders/{MAY_1} has changed since this was built")
    causes.get_by_role("link").click()
    expect(day(page, f"orders/{MAY_1}")).to_be_focused()


def test_a_missing_day_gives_its_path_and_skip_and_the_day_built_over_it_is_marked(shop, view):
    window = {"kind": "partitioned", "lookback": 1, "date_column": "day", "allow_gaps": True}
    shop.configure(models={"lines": "partitioned", "daily": "partitioned", "rolling": window})
    shop.write("models/rolling.sql", ROLLING)
    shop.remove(MAY_2)
    shop.run()
    page = view(shop, f"#rolling/{MAY_3}")

    assert paint(day(page, f"rolling/{MAY_3}")) != paint(day(page, f"rolling/{MAY_4}"))
    assert facts(page)["Built without"] == f"daily {MAY_2} not published"
    details(page).get_by_role("link", name=f"daily {MAY_2}").click()
    details(page).get_by_role("link", name=f"orders/{MAY_2}").click()

    expect(details(page)).to_contain_text(f"partita skip orders {MAY_2} --reason")
    assert facts(page)["Expected at"] == f"orders/{MAY_2}.csv"


def test_a_table_lists_its_readers_and_a_model_that_groups_drops_nothing(shop, view):
    shop.run()
    page = view(shop, f"#lines/{MAY_2}")

    expect(card(page, "lines")).to_contain_text(re.compile(r"Reads orders, rates\s*Read by daily"))
    assert facts(page)["Read by"] == "daily current"
    details(page).get_by_role("link", name="daily").click()

    expect(day(page, f"daily/{MAY_2}")).to_be_focused()
    assert {name: rows for name, rows in facts(page).items() if "Rows" in name} == {"Rows in": "2", "Rows out": "1"}
    assert not re.search("dropped|rejected", details(page).inner_text())


def test_a_closed_day_says_who_closed_it_and_which_correction_waits(shop, view):
    shop.run()
    shop.close(MAY_2)
    shop.deliver(MAY_2, "1,99,paid")
    shop.run()
    page = view(shop, f"#daily/{MAY_2}")

    assert paint(day(page, f"daily/{MAY_2}")) != paint(day(page, f"daily/{MAY_1}"))
    assert facts(page)["Closed"].endswith(f"closed daily through {MAY_2}: books closed")
    expect(details(page)).to_contain_text(f"Waiting behind the closeorders/{MAY_2} has a changed file")
    expect(card(page, "daily")).to_contain_text(f"closed through {MAY_2}")
    expect(part(page, "summary")).to_contain_text(re.compile("3 closed with a change waiting.*--restate-closed", re.S))
    expect(part(page, "runs")).to_contain_text(f"through {MAY_2}: books closed")


def test_a_branch_is_listed_with_its_diff_and_its_own_report_says_whose_it_is(shop, view):
    shop.run()
    shop.fix_refunds()
    shop.on("fix/refunds").reprocess()
    shop.on("fix/refunds").reprocess()
    page = view(shop)

    part(page, "summary").get_by_role("link", name="1 branch").click()
    expect(part(page, "branches")).to_contain_text(re.compile(r"fix/refunds.*New code\s*lines", re.S))
    page.get_by_role("link", name="fix/refunds against main").click()

    diff = page.locator(".diff:focus")
    expect(diff).to_be_in_viewport()
    expect(diff).to_contain_text(re.compile(r"none of this was applied.*sum\(amount\)\s*15\s*10.*refunded", re.S))
    page = view(shop.on("fix/refunds"), f"#lines/{MAY_2}")
    expect(page.get_by_role("banner")).to_contain_text("branch fix/refunds")
    expect(details(page)).to_contain_text(f"partita explain lines {MAY_2} --branch fix/refunds")


def test_a_day_leads_to_the_diff_of_the_run_that_wrote_it(shop, view):
    shop.run()
    shop.deliver(MAY_2, "1,10,paid", "2,5,paid", "3,1,paid")
    run_id = shop.run()["run_id"]
    page = view(shop, f"#orders/{MAY_2}")

    details(page).get_by_role("link", name="diff").click()

    diff = page.locator(".diff:focus")
    expect(diff).to_be_in_viewport()
    expect(diff).to_contain_text(f"orders {MAY_2}: 2 rows before, 3 after")
    expect(diff).to_contain_text(f"partita diff {run_id}")


def test_descriptions_of_a_table_and_its_columns_are_shown_as_text(shop, view):
    columns = f"[{{name: REVENUE, description: 'In euros {MARKUP}'}}]"
    shop.write("models/schema.yml", f"models: [{{name: daily, description: 'Takings {MARKUP}', columns: {columns}}}]")
    shop.run()
    page = view(shop)

    card(page, "daily").get_by_text("2 columns, 1 described").click()

    expect(card(page, "daily").get_by_text(f"Takings {MARKUP}")).to_be_visible()
    expect(card(page, "daily").get_by_role("row", name="revenue")).to_contain_text(f"In euros {MARKUP}")
    assert page.locator("img").count() == 0

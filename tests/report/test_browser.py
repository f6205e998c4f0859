import re
from datetime import date

from playwright.sync_api import expect

from partita.maintenance.overrides import Asked, decide
from tests.report.screen import day, details, facts, glyph
from tests.support.shop import MAY_1, MAY_2, MAY_3, MAY_4, NOT_NEGATIVE

MARKUP = "</script><img src=x onerror=alert(1)><!--"


def test_clicking_a_day_shows_its_build_delivery_and_checks(shop, view):
    shop.declare_orders(bad_rows=1)
    shop.expect("orders", NOT_NEGATIVE)
    shop.deliver(MAY_2, "1,10,paid", "2,5,refunded", "3,ten,paid")
    run_id = shop.run()["run_id"]
    page = view(shop)

    day(page, f"orders/{MAY_2}").click()

    shown = facts(page)
    assert [shown[name] for name in ("Version", "Rows read", "Rows published", "Rows rejected")] == [
        "v1",
        "3",
        "2",
        "1",
    ]
    assert shown["Delivered"].startswith(f"orders/{MAY_2}.csv")
    assert float(shown["Seconds"]) < 60
    expect(details(page)).to_contain_text("expect_column_values_to_be_between(amount)Passed")
    details(page).get_by_role("link", name=run_id[:8]).click()
    expect(page.get_by_text(run_id, exact=True)).to_be_in_viewport()


def test_the_summary_leads_to_a_blocked_day_with_both_its_verdicts(shop, view):
    shop.expect("orders", NOT_NEGATIVE)
    shop.run()
    shop.deliver(MAY_3, "1,-7,paid", "2,1,paid")
    shop.run()
    page = view(shop)

    page.locator("[id='-summary']").get_by_role("link", name="orders").click()

    expect(day(page, f"orders/{MAY_3}")).to_be_focused()
    expect(details(page)).to_contain_text(re.compile(r"blocked build \(2 rows\).*-7.*Published.*Checks \(1 row\)"))
    assert facts(page)["New delivery"] != facts(page)["Delivered"]


def test_colouring_by_version_tells_the_day_that_a_fix_changed_from_those_it_verified(shop, view):
    shop.run()
    shop.fix_refunds()
    shop.reprocess()
    page = view(shop)

    page.get_by_label("version", exact=True).check()
    day(page, f"lines/{MAY_1}").click()

    assert page.locator("[data-table=lines] button").all_inner_texts() == ["v1", "v2", "v1", "v1"]
    expect(page.locator("[data-table=lines] .tally")).to_contain_text("3 in v1, verified by v2")
    assert facts(page)["Verified by"].startswith("v2")


def test_every_state_has_a_glyph_of_its_own(shop, view):
    shop.deliver(MAY_3, "1,ten,paid")
    shop.run()
    page = view(shop)

    legend = [glyph(mark) for mark in page.locator("[id='-state-legend'] .mark:not([class*=flag-])").all()]

    assert len(set(legend)) == len(legend) == 10
    assert [glyph(day(page, f"orders/{each}")) for each in (MAY_2, MAY_3)] == ["2", '"✕"']


def test_days_sit_under_their_weekdays_and_bars_are_as_high_as_their_rows(shop, view):
    shop.run()
    page = view(shop)
    table = page.locator("[data-table=orders]")
    thursday = table.locator(".weekdays i").nth(date.fromisoformat(MAY_1).weekday())

    bars = table.locator("path.current")
    assert day(page, f"orders/{MAY_1}").bounding_box()["x"] == thursday.bounding_box()["x"]
    assert re.findall(r"v-([\d.]+)", bars.get_attribute("d")) == ["50.0", "100.0", "50.0", "50.0"]
    bars.click(position={"x": bars.bounding_box()["width"] * 0.4, "y": 20})
    expect(details(page)).to_contain_text(f"orders/{MAY_2}")


def test_the_keyboard_walks_a_calendar_and_leaves_it_with_one_tab(shop, view):
    shop.run()
    page = view(shop, "#orders")

    expect(day(page, f"orders/{MAY_4}")).to_be_focused()
    for key in ("Home", "ArrowRight"):
        page.keyboard.press(key)
    expect(details(page)).to_contain_text(f"orders/{MAY_2}")
    page.keyboard.press("Escape")
    expect(details(page)).not_to_contain_text("orders")
    expect(day(page, f"orders/{MAY_2}")).to_be_focused()
    page.keyboard.press("Tab")
    expect(page.locator("[data-table=orders] summary").first).to_be_focused()


def test_markup_in_values_sql_columns_and_reasons_stays_text(shop, view):
    shop.deliver(MAY_3, f"1,{MARKUP},paid")
    shop.deliver(MAY_4, f"1,{MARKUP},paid")
    shop.deliver(MAY_2, f"1,5,{MARKUP}\u202e")
    shop.write("models/größe.sql", f'select status as "{MARKUP}" from orders')
    shop.configure(models={"lines": "partitioned", "daily": "partitioned", "größe": "partitioned"})
    in_set = {"column": MARKUP, "value_set": ["paid"]}
    shop.expect("größe", {"type": "expect_column_values_to_be_in_set", "kwargs": in_set})
    shop.run()
    decide("skip", shop.location, Asked("orders", MAY_4), MARKUP)
    page = view(shop)

    for name in (f"orders/{MAY_3}", f"orders/{MAY_4}", f"größe/{MAY_2}"):
        day(page, name).click()
        expect(details(page)).to_contain_text(re.compile(re.escape(name) + ".*<img src=x", re.DOTALL))
    for section in ("summary", "tables", "checks", "runs"):
        expect(page.locator(f"[id='-{section}']")).to_contain_text(MARKUP)
    page.locator(".lineage").get_by_role("link", name="größe").click()
    expect(day(page, f"größe/{MAY_2}")).to_be_focused()
    assert page.locator("img").count() == 0
    assert page.locator("script").count() == 2
    source = (shop.folder / "report.html").read_text()
    assert "<img" not in source and "\u202e" not in source + page.inner_text("body")


def test_the_lineage_has_each_edge_and_each_table_right_of_its_parents(project, view):
    project.copy_example("star-schema")
    page = view(project)

    edges = page.locator(".edge").evaluate_all("(all) => all.map((edge) => [edge.dataset.parent, edge.dataset.child])")
    boxes = {box.get_attribute("data-name"): box.bounding_box() for box in page.locator(".lineage a").all()}

    assert ["stg_products", "dim_product"] in edges and ["dim_product", "fact_orders"] in edges
    assert all(boxes[parent]["x"] + boxes[parent]["width"] < boxes[child]["x"] for parent, child in edges)
    assert len({(box["x"], box["y"]) for box in boxes.values()}) == len(boxes)


def test_a_partitioned_upsert_that_fails_as_a_whole_shows_under_its_own_name(project, view):
    feed = {"path": "{date}.csv", "columns": {"id": "int", "day": "date"}}
    orders = {"kind": "upsert", "from": "feed", "key": "id", "date_column": "day"}
    project.configure(start=MAY_1, end=MAY_2, sources={"feed": feed}, models={"orders": orders})
    project.write(f"{MAY_1}.csv", f"id,day\n1,{MAY_1}\n")
    project.run(MAY_1)
    project.write(f"{MAY_2}.csv", f"id,day\n,{MAY_2}\n")
    project.run()
    page = view(project)

    day(page, "orders").click()

    expect(details(page)).to_contain_text("failed")
    assert (facts(page)["Reads"], facts(page)["Rows out"]) == ("feed", "1")
    assert "orders.all" not in page.inner_text("body")


def test_years_of_days_are_drawn_only_when_reached_and_fit_a_narrow_dark_window(shop, view):
    shop.configure(start="2019-01-01")
    page = view(shop)
    page.set_viewport_size({"width": 360, "height": 700})
    page.emulate_media(color_scheme="dark")
    daily = page.locator("[data-table=daily]")

    assert daily.locator("button").count() == 0
    page.get_by_label("Find a table").fill("dai")
    page.get_by_label("Year").select_option("2024")
    expect(daily.locator("button")).to_have_count(366)
    daily.locator("[data-day='2024-02-29']").click()

    expect(details(page)).to_be_in_viewport(ratio=1)
    expect(details(page)).to_contain_text("Nothing is published")
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    assert page.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(18, 21, 26)"

"""Getting around the report: on a phone, by keyboard, by search and by link."""

import pytest
from playwright.sync_api import expect

from tests.report.screen import PHONE, card, day, details, part
from tests.support.shop import MAY_1, MAY_2, MAY_3, MAY_4, NOT_NEGATIVE, Shop


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    """Its calendars start in 2024, and a check has failed on May 3."""
    shop = Shop(tmp_path_factory.mktemp("controls") / "shop")
    shop.expect("orders", NOT_NEGATIVE)
    shop.deliver(MAY_3, "1,-7,paid")
    shop.run()
    shop.configure(start="2024-12-01")
    return shop


def title(page):
    return details(page).get_by_role("heading", level=3)


def test_on_a_phone_each_check_reads_without_scrolling_sideways(shop, view):
    page = view(shop, viewport=PHONE)
    cells = part(page, "checks").locator("td")

    boxes = [cell.bounding_box() for cell in cells.all()]

    assert all(box["x"] + box["width"] <= PHONE["width"] for box in boxes)
    assert boxes[0]["width"] > 300 and boxes[-1]["width"] > 300
    labels = cells.evaluate_all("(all) => all.map((cell) => getComputedStyle(cell, '::before').content)")
    assert labels[1:4] == ['"Severity "', '"Passed "', '"Not passed "']
    assert page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]


def test_on_a_phone_the_sheet_leaves_its_day_in_sight_and_its_buttons_in_reach(shop, view):
    page = view(shop, viewport=PHONE)
    chosen, close = day(page, f"orders/{MAY_3}"), page.get_by_role("button", name="Close the details")
    chosen.evaluate("(button) => button.scrollIntoView({block: 'end'})")

    chosen.click()

    assert 0 <= chosen.bounding_box()["y"] < details(page).bounding_box()["y"] - chosen.bounding_box()["height"]
    assert details(page).evaluate("(sheet) => (sheet.scrollTop = 9999, sheet.scrollTop)") > 0
    expect(close).to_be_in_viewport(ratio=1)
    assert min(close.bounding_box()[side] for side in ("width", "height")) >= 44
    page.get_by_role("button", name="Previous period").click()
    expect(title(page)).to_have_text(f"orders/{MAY_2}")
    page.get_by_role("button", name="Full height").click()
    assert details(page).bounding_box()["height"] > 0.9 * PHONE["height"]
    details(page).get_by_role("link", name="diff").click()
    expect(details(page)).to_be_hidden()
    expect(page.locator(".diff:focus")).to_be_in_viewport()


@pytest.mark.parametrize("key", ["Enter", "Space", "Tab"])
def test_one_key_takes_focus_into_the_details_and_escape_brings_it_back_on_screen(shop, view, key):
    page = view(shop, f"#orders/{MAY_2}")

    page.keyboard.press(key)
    expect(details(page)).to_be_focused()
    page.evaluate("scrollTo(0, document.body.scrollHeight)")
    expect(day(page, f"orders/{MAY_2}")).not_to_be_in_viewport()
    page.keyboard.press("Escape")

    expect(day(page, f"orders/{MAY_2}")).to_be_focused()
    expect(day(page, f"orders/{MAY_2}")).to_be_in_viewport(ratio=1)


def test_tab_leaves_the_details_beside_the_day_that_it_came_from(shop, view):
    page = view(shop, f"#orders/{MAY_2}")

    for key in ("Tab", "Shift+Tab"):
        page.keyboard.press(key)
    expect(day(page, f"orders/{MAY_2}")).to_be_focused()
    details(page).get_by_role("link").last.focus()
    page.keyboard.press("Tab")

    expect(card(page, "orders").locator("summary").first).to_be_focused()


def test_finding_a_table_counts_the_matches_and_scrolls_to_the_first(shop, view):
    page = view(shop, "#total", viewport={"width": 1280, "height": 300})
    search = page.get_by_label("Find a table")

    search.fill("ES")

    expect(page.get_by_role("status")).to_have_text("2 of 5 tables")
    expect(card(page, "rates").get_by_role("heading", level=3)).to_be_in_viewport(ratio=1)
    search.press("Enter")
    expect(day(page, "rates")).to_be_focused()
    search.fill("nothing")
    expect(page.get_by_role("status")).to_have_text("No table matches")


def test_back_keeps_the_colour_mode_and_returns_to_the_chosen_day(shop, view):
    page = view(shop, f"#orders/{MAY_1}")
    page.get_by_label("version", exact=True).check()
    day(page, f"orders/{MAY_2}").click()

    details(page).get_by_role("link", name="lines").click()
    expect(title(page)).to_have_text(f"lines/{MAY_2}")
    for leave in (lambda: None, lambda: page.goto("about:blank")):
        leave()
        page.go_back()

        expect(title(page)).to_have_text(f"orders/{MAY_2}")
        expect(page.get_by_label("version", exact=True)).to_be_checked()
        expect(day(page, f"orders/{MAY_2}")).to_have_text("v1")


def test_a_link_finds_its_table_in_any_letter_case_or_says_that_there_is_none(shop, view):
    page = view(shop, f"#DAILY/{MAY_4}")

    expect(day(page, f"daily/{MAY_4}")).to_be_focused()
    page.evaluate("location.hash = 'weekly%'")
    expect(page.get_by_role("status")).to_have_text("No table is named weekly%")


def test_a_years_tally_counts_that_year(shop, view):
    page = view(shop)
    tally = card(page, "orders").locator(".tally > span")

    page.get_by_label("Year").select_option("2024")
    expect(tally).to_have_text(["31 missing"])
    page.get_by_label("Year").select_option("2025")
    expect(tally).to_have_text(["1 failed", "120 missing", "3 current"])

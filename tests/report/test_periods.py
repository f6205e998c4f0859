"""The calendars of other grains than days, in a browser."""

from playwright.sync_api import expect

from tests.periods.mixed import DAYS, SUMMER, WINTER, mixed
from tests.report.screen import PHONE, card, day, details, facts, glyph


def test_each_grain_has_a_calendar_that_fits_a_phone_and_leads_to_its_inputs(project, view):
    models = {f"by_{grain}": {"every": grain, "partial": True} for grain in ("week", "month", "quarter", "year")}
    mixed(project, {"by_hour": {"every": "hour"}, **models}).run(select=("orders", *models))
    page = view(project, "#by_hour/2025-10-26T02%2B02%3A00", viewport=PHONE)

    expect(day(page, f"by_hour/{SUMMER}")).to_be_focused()
    page.keyboard.press("ArrowRight")
    expect(details(page).get_by_role("heading", level=3)).to_have_text(f"by_hour/{WINTER}")
    page.keyboard.press("Escape")
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    shown = ("by_week/2025-W43", "by_month/2025-10", "by_month/2025-11", "by_quarter/2025-Q4", "by_year/2025")
    assert [glyph(day(page, name)) for name in shown] == ["43", "Oct", '"◐"', '"◐"', '"◐"']
    expect(card(page, "by_week")).to_contain_text("partitioned, by week")
    day(page, "by_month/2025-10").click()
    assert facts(page)["Reads"] == f"orders {len(DAYS) - 1} current"

"""Finding things on an open report, as a reader would."""

PHONE = {"width": 390, "height": 800}


def day(page, name):
    return page.get_by_role("button", name=f"{name}: ")


def details(page):
    return page.get_by_role("complementary")


def facts(page):
    panel = details(page)
    return dict(zip(panel.locator("dt").all_inner_texts(), panel.locator("dd").all_inner_texts(), strict=True))


def glyph(locator):
    return locator.evaluate("(mark) => mark.textContent || getComputedStyle(mark, '::before').content")


def part(page, name):
    return page.locator(f"[id='-{name}']")


def card(page, table):
    return page.locator(f"[data-table={table}]")


def paint(locator):
    return locator.evaluate("(mark) => getComputedStyle(mark).background")

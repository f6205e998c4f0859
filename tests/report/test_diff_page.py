from partita import Pipeline
from tests.support.shop import MAY_2

MARKUP = "</td></table><img src=x onerror=alert(1)><script>alert(2)</script><!--"


def test_a_value_a_column_and_code_that_hold_html_stay_text_on_a_narrow_page(shop, browser):
    shop.write("models/lines.sql", f'select id, amount, status as "{MARKUP}" from orders')
    shop.configure(models={"lines": {"kind": "partitioned", "key": ["_partition", "id"]}, "daily": "partitioned"})
    shop.run()
    shop.edit("models/lines.sql", "status as", f"replace(status, 'refunded', '{MARKUP}') as")
    output = shop.folder / "diff.html"
    Pipeline(shop.folder).diff(shop.reprocess()["run_id"], output=output)
    page, mishaps = browser.new_page(offline=True, viewport={"width": 390, "height": 800}), []
    page.on("request", lambda request: request.url == output.as_uri() or mishaps.append(request.url))
    page.on("console", lambda message: mishaps.append(message.text))

    page.goto(output.as_uri())

    assert page.locator(".samples tr:has(ins) > *").all_inner_texts() == [MARKUP, "refunded", MARKUP]
    assert MARKUP in page.locator("pre").inner_text()
    assert page.locator("svg title").all_text_contents() == [f"{MAY_2}: 0 added, 0 removed, 1 changed"]
    assert (page.locator("img, script").count(), mishaps) == (0, [])
    assert page.evaluate("document.documentElement.scrollWidth") == 390

import pytest

from tests.report import chromium
from tests.report.reading import write
from tests.support.shop import Shop


@pytest.fixture
def shop(tmp_path):
    return Shop(tmp_path / "shop")


@pytest.fixture(scope="module")
def browser():
    # Not for the session: Playwright keeps an event loop running, which other tests must not meet.
    if not chromium.PATH:
        pytest.skip("chromium is not on PATH")
    with chromium.open_browser() as opened:
        yield opened


@pytest.fixture
def view(browser):
    """Opens a pipeline's report. A request for anything else, or a word on the console, fails the test."""
    context, mishaps = browser.new_context(offline=True), []

    def open_report(project, address="", viewport=None):
        page, uri = context.new_page(), write(project).as_uri()
        if viewport:
            page.set_viewport_size(viewport)
        page.on("request", lambda request: request.url == uri or mishaps.append(request.url))
        page.on("console", lambda message: mishaps.append(message.text))
        page.on("pageerror", lambda error: mishaps.append(str(error)))
        page.goto(uri + address)
        return page

    yield open_report
    context.close()
    assert mishaps == []

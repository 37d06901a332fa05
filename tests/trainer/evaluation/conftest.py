import shutil

import pytest
from playwright.sync_api import sync_playwright

PHONE_WIDTH = 375


@pytest.fixture(scope="module")
def on_a_phone():
    """Opens a report, and checks that it needs no other file and no sideways scrolling."""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))

        def open_report(path):
            page = browser.new_page(viewport={"width": PHONE_WIDTH, "height": 800})
            fetched, complaints = [], []
            page.on("request", lambda request: fetched.append(request.url))
            page.on("console", lambda message: complaints.append(message.text))
            page.goto(path.as_uri())
            assert [url for url in fetched if not url.startswith("data:")] == [page.url]
            assert not complaints
            assert page.evaluate("document.documentElement.scrollWidth") <= PHONE_WIDTH
            too_wide = "all => all.filter(one => one.scrollWidth > one.clientWidth).map(one => one.innerText)"
            assert page.locator("section, td").evaluate_all(too_wide) == []
            return page

        yield open_report

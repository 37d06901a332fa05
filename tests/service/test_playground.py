import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from cyp_model.stores import open_store
from tests.model.made_up import made_up
from tests.processes.service import Service

MARKUP = "<img src=x onerror=document.title='ran'><b>Bold</b>"


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


def settled(page):
    expect(page.locator("main")).to_have_attribute("aria-busy", "false", timeout=30_000)


def search(page, query):
    page.get_by_label("Query", exact=True).fill(query)
    page.get_by_role("button", name="Rank", exact=True).click()
    settled(page)


def write_ad(page, title):
    page.get_by_label("Title").fill(title)
    page.get_by_role("button", name="See where it lands").click()
    settled(page)


@pytest.fixture
def page(browser, market_service):
    page, faults = browser.new_page(), []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda message: message.type == "error" and faults.append(message.text))
    page.on(
        "request", lambda request: request.url.startswith(market_service.url) or faults.append(request.url)
    )
    page.goto(market_service.url)
    settled(page)
    yield page
    page.close()
    assert not faults


def test_it_opens_on_an_example_with_the_rankers_own_numbers(page, market_service, ranker):
    query = page.get_by_label("Query", exact=True).input_value()
    pool = market_service.http.get("/playground/pool", params={"query": query}).json()
    assert query == pool["examples"][0]
    assert all(word in " ".join(next(iter(pool["ads"].values())).values()) for word in query.split())

    expected = ranker.compose(query, list(pool["ads"]), explain=True)
    yields = [float(text) for text in page.locator("summary strong").all_inner_texts()]
    assert len(yields) >= 4 and yields == sorted(yields, reverse=True)
    assert yields[0] == round(expected.best.click_yield, 3)
    shown = page.locator("details[open] .part.FM > :last-child").all_inner_texts()
    parts = [round(slot.parts["FM"], 2) for slot in expected.explanation.slots]
    assert [float(text.replace("−", "-")) for text in shown] == parts

    page.locator("#examples button").nth(1).click()
    settled(page)
    expect(page.get_by_label("Query", exact=True)).to_have_value(pool["examples"][1])


def test_a_new_ad_lands_somewhere_and_stays_text(page):
    search(page, MARKUP)
    expect(page.locator("#status")).to_contain_text("The query is new")
    write_ad(page, MARKUP)
    expect(page.locator("#landing")).to_contain_text("Your ad is")
    expect(page.locator("details[open] .yours .title").first).to_have_text(MARKUP)
    assert page.locator("img").count() == 0

    page.get_by_role("button", name="Remove").click()
    settled(page)
    expect(page.locator(".yours")).to_have_count(0)
    expect(page.locator("#landing")).to_be_hidden()


def test_it_asks_for_the_api_key_and_works_without_click_rates(browser, tmp_path):
    open_store(tmp_path).publish(made_up("paper").model)
    with Service(tmp_path, playground=True, api_key="secret") as service:
        assert service.http.get("/playground/pool").status_code == 401
        page = browser.new_page()
        page.goto(f"{service.url}/playground")
        expect(page.get_by_role("alert")).to_contain_text("API key")
        page.get_by_label("API key").fill("secret")
        search(page, "red shoes")
        write_ad(page, "Red shoes")
        expect(page.get_by_role("alert")).to_be_hidden()
        expect(page.locator("#landing")).to_contain_text("Your ad is")


def test_it_is_off_by_default(tmp_path):
    with Service(tmp_path, ready=False) as service:
        paths = ("/", "/playground", "/playground/pool")
        assert {service.http.get(path).status_code for path in paths} == {404}

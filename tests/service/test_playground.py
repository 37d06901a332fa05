"""The pages that the service serves, in one browser: the playground and the API docs."""

import json
import os
import re
import shutil
import signal

import pytest
from playwright.sync_api import expect, sync_playwright

from cyp_model.stores import open_store
from tests.model.made_up import made_up
from tests.processes.basics import wait_for
from tests.processes.learner import learner
from tests.processes.service import Service

MARKUP = "<img src=x onerror=document.title='ran'><b>Bold</b>"
PHONE = {"width": 390, "height": 700}


@pytest.fixture(scope="module")
def browser():
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture(scope="module")
def tab(browser):
    return browser.new_page()


@pytest.fixture
def page(tab, market_service):
    faults = []
    listeners = {
        "pageerror": lambda error: faults.append(error),
        "console": lambda message: "Content Security Policy" in message.text and faults.append(message.text),
        "request": lambda sent: sent.url.startswith((market_service.url, "data:")) or faults.append(sent.url),
    }
    for event, listener in listeners.items():
        tab.on(event, listener)
    tab.set_viewport_size({"width": 1280, "height": 720})
    tab.goto(market_service.url)
    settled(tab)
    yield tab
    tab.unroute_all(behavior="ignoreErrors")
    for event, listener in listeners.items():
        tab.remove_listener(event, listener)
    assert not faults


def settled(page):
    expect(page.locator("main")).to_have_attribute("aria-busy", "false")


def search(page, query):
    page.locator("#query").fill(query)
    page.get_by_role("button", name="Rank", exact=True).click()
    settled(page)


def write_ad(page, title):
    page.get_by_label("Title").fill(title)
    page.get_by_role("button", name="See where it lands").click()
    settled(page)


def test_it_opens_on_an_example_and_explains_it_with_the_rankers_own_numbers(page, market_service, ranker):
    query = page.locator("#query").input_value()
    pool = market_service.http.get("/playground/pool", params={"query": query}).json()
    assert query == pool["examples"][0]
    expected = ranker.compose(query, list(pool["ads"]), explain=True)
    best = expected.best
    clicks = [float(text) for text in page.locator("summary strong").all_inner_texts()]
    assert len(clicks) >= 4 and clicks == sorted(clicks, reverse=True)
    expect(page.locator("#verdict")).to_contain_text(f"{100 * best.click_yield:.1f} clicks in 100 searches")

    def loss(lists):
        return f"would lose {1 - ranker.rank(query, lists).best.click_yield / best.click_yield:.1%}"

    first, second, *rest = best.ads
    top = page.locator(".slot").first
    expect(top).to_contain_text(f"the ad below {loss([[second, first, *rest]])}")
    expect(top).to_contain_text(loss([[ad, second, *rest] for ad in pool["ads"] if ad not in best.ads]))
    expect(top.locator(".part.FM")).to_be_hidden()
    top.get_by_text("The parts of its score").click()
    shown = top.locator(".part.FM b").inner_text().replace("−", "-")
    assert float(shown) == round(expected.explanation.slots[0].parts["FM"], 2)

    page.locator("#examples button").nth(1).click()
    expect(page.locator("#query")).to_have_value(pool["examples"][1])


def test_only_ads_that_share_a_whole_word_are_candidates(page):
    for query in ("car insurance", "ноутбуки", "", "art", "runn"):
        search(page, query)
        expect(page.locator("#verdict")).to_contain_text("No ad matches")
        expect(page.locator(".list, #pool .title")).to_have_count(0)
    search(page, "my sister and I want to know where we can shop for the best " * 15 + "running shoes")
    titles = page.locator("#pool .title").all_inner_texts()
    assert titles and all("Running Shoes" in title for title in titles)


def test_a_new_ad_stays_text_as_typed_and_rank_scores_its_latest_text(page):
    search(page, f"{MARKUP} running shoes")
    expect(page.locator("#status")).to_contain_text("The query is new")
    write_ad(page, MARKUP)
    expect(page.locator("#landing")).to_contain_text("Your ad is")
    expect(page.locator(".slot.yours .title").first).to_have_text(MARKUP)
    assert page.locator("img").count() == 0
    rate = page.locator("#pool .yours .own").inner_text()

    page.get_by_label("Title").fill("iPhone running shoes")
    search(page, f"{MARKUP} running shoes")
    assert page.locator("#pool .yours .own").inner_text() != rate
    page.locator(".list[open] > summary").last.click()
    shown = page.locator("main").inner_text()
    assert "iPhone running shoes" in shown and "IPhone" not in shown

    page.get_by_role("button", name="Remove").click()
    settled(page)
    expect(page.locator(".yours")).to_have_count(0)
    expect(page.locator("#landing")).to_be_hidden()


def test_the_state_outlasts_a_reload_and_going_back_and_can_be_shared(page):
    title = "Shoes & más #1 100%"
    search(page, "running shoes")
    write_ad(page, title)
    address = page.url
    lists = page.locator("#lists").inner_text()

    def share():
        page.goto("about:blank")
        page.goto(address.replace("/playground", "/playground/"))

    def leave_and_go_back():
        search(page, "nothing")
        page.go_back()

    for step in (page.reload, leave_and_go_back, share):
        step()
        expect(page.locator("#landing")).to_contain_text("Your ad is")
        expect(page.locator("#query")).to_have_value("running shoes")
        expect(page.get_by_label("Title")).to_have_value(title)
        settled(page)
        assert page.locator("#lists").inner_text() == lists


def test_a_failure_is_said_plainly_in_view_and_old_results_are_marked(page):
    page.set_viewport_size(PHONE)
    page.clock.install()
    search(page, "running shoes")
    write_ad(page, "Running shoes")
    failures = {
        "cannot be reached": lambda route: route.abort(),
        "status 502": lambda route: route.fulfill(status=502, body="<html>Bad gateway"),
        "status 200": lambda route: route.fulfill(body="<html>Sign in"),
        "did not answer in time": lambda route: None,
    }
    for message, handler in failures.items():
        page.route("**/v1/compose", handler)
        with page.expect_request("**/v1/compose"):
            page.get_by_role("button", name="See where it lands").click()
        if "in time" in message:
            page.clock.fast_forward(10_000)
        expect(page.get_by_role("alert")).to_contain_text(message)
        expect(page.get_by_role("alert")).to_contain_text("old: they were for “running shoes”")
        expect(page.get_by_role("alert")).to_be_in_viewport(ratio=1)
        expect(page.locator(".result").first).to_have_css("filter", "grayscale(1)")
        expect(page.locator("#landing")).to_be_hidden()
    page.unroute_all(behavior="ignoreErrors")
    search(page, "running shoes")
    expect(page.get_by_role("alert")).to_be_hidden()
    expect(page.locator(".result").first).to_have_css("filter", "none")


def test_on_a_phone_the_answer_is_in_view_and_no_title_is_cut(page):
    page.set_viewport_size(PHONE)
    write_ad(page, "Nothing to do with it")
    expect(page.locator("#landing")).to_be_in_viewport(ratio=1)
    is_cut = "elements => elements.some(element => element.scrollWidth > element.clientWidth)"
    assert not page.locator("html, .title, .titles").evaluate_all(is_cut)
    assert page.locator(".titles:visible").first.bounding_box()["width"] > 200


def edit(page, label, value):
    page.get_by_label(label, exact=True).fill(value)
    page.get_by_label(label, exact=True).press("Enter")
    settled(page)


def test_a_high_bid_wins_the_top_slot_and_pays_its_second_price(page, market_service, ranker):
    query = page.locator("#query").input_value()
    pool = list(market_service.http.get("/playground/pool", params={"query": query}).json()["ads"])
    outsider = next(ad for ad in pool if ad not in ranker.compose(query, pool).best.ads)
    edit(page, f"bid of {outsider}", "50")
    bids = dict.fromkeys(pool, 1) | {outsider: 50}
    best = ranker.compose(query, pool, objective="revenue", bids=bids, auction={}).best
    for step in (lambda: None, page.reload):
        step()
        expect(page.locator("#verdict")).to_contain_text("judged by revenue")
        expect(page.locator(".slot").first).to_contain_text(outsider)
        expect(page.locator(".pays")).to_have_text([f"{price:.2f}" for price in best.prices])
    expect(page.locator(".teach, #shopper label")).to_have_count(0)


def test_the_shopper_and_a_price_change_the_list_and_clicks_teach_the_model(browser, shop_model, tmp_path):
    store = tmp_path / "store"
    open_store(store).publish(shop_model)
    values = json.dumps({"segment": ["bargain"]})
    with (
        learner(store, tmp_path / "archive"),
        Service(store, playground=True, playground_feedback=True, playground_values=values) as service,
        browser.new_page() as page,
    ):
        page.goto(service.url)
        settled(page)
        query = page.locator("#query").input_value()
        pool = service.http.get("/playground/pool", params={"query": query}).json()
        cheap = list(pool["ads"])[-1]
        page.get_by_label("segment").select_option("bargain")
        settled(page)
        edit(page, f"price of {cheap}", "9")
        ads = {
            ad: {"features": {"price": 9 if ad == cheap else pool["price"]["usual"]}} for ad in pool["ads"]
        }
        request = {"query": query, "candidates": list(ads), "ads": ads, "features": {"segment": "bargain"}}
        rates = service.http.post("/v1/compose", json=request).json()["best"]["click_rates"]
        expect(page.locator(".list").first.locator(".rate")).to_have_text([f"{rate:.1%}" for rate in rates])

        for button, opening in (
            ("Click this ad", "Your click"),
            ("shoppers who like it", "from 300 shoppers"),
        ):
            page.get_by_role("button", name=button).first.click()
            expect(page.locator("#learned")).to_contain_text(opening, timeout=90_000)
            before, after = re.search(
                r"from (\S+)% to (\S+)%", page.locator("#learned").inner_text()
            ).groups()
            assert float(after) > float(before)


def test_it_asks_for_the_api_key_and_works_without_click_rates(page, tmp_path):
    open_store(tmp_path).publish(made_up("paper").model)
    with (
        Service(tmp_path, playground=True, api_key="secret") as service,
        page.context.browser.new_page() as page,
    ):
        assert service.http.get("/playground/pool").status_code == 401
        page.set_viewport_size(PHONE)
        page.goto(f"{service.url}/playground")
        expect(page.get_by_role("alert")).to_contain_text("needs its API key")
        assert page.locator("#query").bounding_box()["width"] > 250
        for wrong in ("wrong", "“secret”"):
            page.get_by_label("API key").fill(wrong)
            search(page, "red shoes")
            expect(page.get_by_role("alert")).to_have_text("That API key was not accepted.")
        page.get_by_label("API key").fill("secret")
        write_ad(page, "Red shoes")
        page.reload()
        expect(page.locator("#landing")).to_contain_text("Your ad is")
        assert "secret" not in page.url


def test_every_example_of_the_docs_works_as_it_stands(market_service):
    paths = market_service.http.get("/openapi.json").json()["paths"]
    for path in ("/v1/rank", "/v1/compose", "/v1/feedback"):
        examples = paths[path]["post"]["requestBody"]["content"]["application/json"]["examples"]
        answers = [market_service.http.post(path, json=example["value"]) for example in examples.values()]
        assert answers and all(answer.is_success for answer in answers)
        assert path == "/v1/feedback" or all(answer.json()["best"]["ads"] for answer in answers)


def test_the_docs_run_an_example_and_load_nothing_from_other_sites(page, market_service):
    page.goto(f"{market_service.url}/docs/")
    page.get_by_text("Build the best list from a pool").click()
    page.get_by_role("button", name="Execute").click()
    expect(page.locator(".live-responses-table")).to_contain_text("click_yield")


def test_a_plain_service_leads_to_its_docs_and_says_when_a_model_is_warming(tmp_path, model):
    with Service(tmp_path, ready=False, workers=2) as service:
        assert service.http.get("/", follow_redirects=True).url.path == "/docs"
        assert {service.http.get(path).status_code for path in ("/playground", "/playground/pool")} == {404}
        assert "cyp train" in service.http.get("/readyz").text
        os.kill(service.worker_pids[0], signal.SIGSTOP)  # The model stays warming until this one has it too.
        open_store(tmp_path).publish(model)
        wait_for(lambda: "warming" in service.http.get("/readyz").text)
        assert service.http.get("/readyz").status_code == 503

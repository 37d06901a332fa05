import shutil

import numpy as np
import pytest
from playwright.sync_api import sync_playwright

from cyp_model.ads import Ad
from cyp_model.lists import Scores
from cyp_trainer.evaluation import Estimate, Table
from cyp_trainer.evaluation.report.fewer_ads import shorter_wins
from cyp_trainer.evaluation.report.page import Report, write_report
from tests.builders import make_log

MARKUP = "<b>Sale</b> & \"more\" <script>document.title='run'</script> $5 or $\\frac 腕時計"
LOG = make_log(
    [
        (MARKUP, ["a"], [500], 1_000),
        (MARKUP, ["a", "b"], [200, 50], 1_000),
        (MARKUP, ["b", "a", "c"], [50, 50, 0], 1_000),
        ("longer wins", ["a"], [100], 1_000),
        ("longer wins", ["a", "b"], [200, 200], 1_000),
        ("noise", ["a"], [6], 30),
        ("noise", ["a", "b"], [3, 2], 30),
        ("unproven", ["a"], [10], 10),
        ("unproven", ["a", "b"], [0, 0], 1_000),
    ]
)
SCORES = Scores(np.linspace(0.4, 0.1, len(LOG)), None)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def show(browser, tmp_path):
    def open_page(report):
        write_report(report, tmp_path / "new folder" / "report.html")
        page = browser.new_page(viewport={"width": 400, "height": 800})
        page.fetched = []
        page.complaints = []
        page.on("request", lambda request: page.fetched.append(request.url))
        page.on("console", lambda message: page.complaints.append(message.text))
        page.goto((tmp_path / "new folder" / "report.html").as_uri())
        return page

    return open_page


def test_only_a_clear_win_of_a_shorter_list_is_listed():
    (win,) = shorter_wins(LOG, SCORES, {"a": Ad(title="Swiss watches")})
    assert win.shorter == (["Swiss watches"], 1_000, 0.5, 0.4)
    assert (win.longer.ads, win.longer.observed) == (["Swiss watches", "b"], 0.25)


def test_the_page_is_whole_self_contained_and_keeps_text_as_text(show):
    table = Table(MARKUP, [MARKUP, "MAP"], [[MARKUP, Estimate(0.5, np.linspace(0, 1, 1_000))]], MARKUP)
    extras = {"a": Ad(title=MARKUP)}, {MARKUP: [3, 2, 1], "other": [1, 0.5]}, np.eye(10), [[MARKUP, "word"]]
    page = show(Report(MARKUP, [MARKUP], [table], LOG, SCORES, *extras))

    assert page.title() == MARKUP and page.locator("script, b").count() == 0
    for place in ("h1", "p", "h2", "th", "td", "td li", ".topics li", "svg text"):
        assert page.locator(place, has_text=MARKUP).count(), place
    assert page.locator("td.figure").first.inner_text().split() == ["0.5000", "[0.0250,", "0.9750]"]
    charts = page.get_by_role("img").and_(page.locator("div")).all()
    assert len(charts) == 4 and all(chart.bounding_box()["height"] > 200 for chart in charts)
    assert [url for url in page.fetched if not url.startswith("data:")] == [page.url]
    assert not page.complaints
    assert page.evaluate("document.documentElement.scrollWidth") <= 400


def test_a_bare_report_says_what_it_lacks(show):
    log = make_log([("", ["a"], 0, 5)])
    page = show(Report("Bare", [], [], log, Scores(np.zeros(1), None), learning_curves={"model": []}))
    assert page.locator("svg").count() == 2
    assert "no topics" in page.inner_text("body") and "No query in this log" in page.inner_text("body")

import numpy as np
import pytest

from cyp_model.ads import Ad
from cyp_model.lists import Scores
from cyp_trainer.evaluation import Estimate, Table
from cyp_trainer.evaluation.report.contents import Report
from cyp_trainer.evaluation.report.fewer_ads import shorter_wins
from cyp_trainer.evaluation.report.page import write_report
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


@pytest.fixture
def show(on_a_phone, tmp_path):
    def open_page(report):
        write_report(report, tmp_path / "new folder" / "report.html")
        return on_a_phone(tmp_path / "new folder" / "report.html")

    return open_page


def test_only_a_clear_win_of_a_shorter_list_is_listed():
    (win,) = shorter_wins(LOG, SCORES, {"a": Ad(title="Swiss watches")})
    assert win.shorter == (["Swiss watches"], 1_000, 0.5, 0.4)
    assert (win.longer.ads, win.longer.observed) == (["Swiss watches", "b"], 0.25)


def test_the_page_is_whole_self_contained_and_keeps_text_as_text(show):
    row = [MARKUP, Estimate(0.5, np.linspace(0, 1, 1_000))]
    narrow = Table(MARKUP, [MARKUP, "MAP"], [row], MARKUP, {MARKUP: MARKUP})
    wide = Table("Wide", [MARKUP] * 8, [row * 4])
    manifest = {"omega": np.eye(32), "topics": [[MARKUP, "word"]]}
    curves = {MARKUP: [3, 2, 1], "other": [1, 0.5]}
    ads = {"a": Ad(title=MARKUP)}
    page = show(Report(MARKUP, [MARKUP], [narrow, wide], LOG, ads, SCORES, MARKUP, manifest, MARKUP, curves))

    assert page.title() == MARKUP and page.locator("script, b").count() == 0
    for place in ("h1", "p", "h2", "th", "td", "td li", "dt", "dd", "h2 small", ".topics li", "svg text"):
        assert page.locator(place, has_text=MARKUP).count(), place
    assert page.locator("td.figure").first.inner_text().split() == ["0.5000", "[0.0250,", "0.9750]"]
    charts = page.get_by_role("img").and_(page.locator("div")).all()
    assert len(charts) == 4 and all(chart.bounding_box()["height"] > 200 for chart in charts)


def test_a_bare_report_says_what_it_lacks(show):
    log = make_log([("", ["a"], 0, 5)])
    page = show(Report("Bare", [], [], log, {}, Scores(np.zeros(1), None), "m", {}, "m", {"m": []}))
    assert page.locator("svg").count() == 2
    assert "no topics" in page.inner_text("body") and "No query in this log" in page.inner_text("body")

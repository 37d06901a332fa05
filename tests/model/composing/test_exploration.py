from collections import Counter

import pytest
from scipy.stats import chisquare

from cyp_model.errors import RequestError
from tests.model.made_up import ADS, BIDS, IDS, made_up

POOL = IDS[:8]
LISTS = [["a0", "a1"], ["a1", "a0"], ["a0", "a1"], ["a2", "a3"], ["a4"], []]
RULES = {"pinned": {"a3": 2}, "blocked_domains": ["shop1.example"], "min_click_rate": 0.03, "max_depth": 3}


def rank(**options):
    return made_up("rivals").rank("q", LISTS, **options)


def compose(**options):
    return made_up("rivals").compose("q", POOL, **RULES, **options)


@pytest.mark.parametrize("ask", [rank, compose])
def test_each_list_is_shown_as_often_as_its_propensity_says(ask):
    explore = {"rate": 0.5, "within": 0.5, "lists": 6}
    responses = [ask(request_id=n, explore=explore, log=True) for n in range(3000)]
    counts = Counter((tuple(response.best.ads), response.propensity) for response in responses)
    assert 2 < len(counts) == len({ads for ads, _ in counts}) <= 6
    assert sum(propensity for _, propensity in counts) == pytest.approx(1)
    assert chisquare(list(counts.values()), [3000 * propensity for _, propensity in counts]).pvalue > 0.001
    for row in (response.log for response in responses[:50]):
        chances = [sum(propensity for ads, propensity in counts if ad in ads) for ad in row.ads]
        assert row.ad_propensities == pytest.approx(chances)

    best = ask().best
    assert list(counts.most_common(1)[0][0][0]) == best.ads
    assert all(0.5 <= response.best.click_yield / best.click_yield <= 1 for response in responses)


def test_explored_lists_keep_the_constraints_and_report_their_own_numbers():
    options = {"explore": {"rate": 1, "within": 1, "lists": 1000}, "objective": "revenue", "bids": BIDS}
    ranker, depths = made_up("rivals"), set()
    for n in range(200):
        best = ranker.compose(
            "q", [*POOL, "a40"], one_per_advertiser=True, request_id=n, **RULES, **options
        ).best
        assert best.ads[1] == "a3" and "a1" not in best.ads and min(best.click_rates) >= 0.03
        assert len({ADS[ad].domain for ad in best.ads}) == len(best.ads)
        assert best.score == pytest.approx(
            ranker.rank("q", [best.ads], objective="revenue", bids=BIDS).best.score
        )
        depths.add(len(best.ads))
    assert depths == {2, 3}


@pytest.mark.parametrize("ask", [rank, compose])
def test_the_draw_depends_on_the_request_id_alone(ask):
    explore = {"rate": 1, "within": 1}
    assert all(
        ask(request_id=n, explore=explore) == ask(request_id=str(n), explore=explore) for n in range(20)
    )
    assert all(ask(request_id=n) == ask() for n in range(20))
    assert ask(request_id=1, explore={"rate": 0}).propensity == 1
    with pytest.raises(RequestError) as refusal:
        ask(explore=True)
    assert refusal.value.field == "request_id"


def test_a_request_that_does_not_draw_gets_the_composed_list():
    ranker = made_up("rivals")
    for first in range(0, 800, 20):
        pool = IDS[first : first + 200]
        assert (
            ranker.compose("q", pool, request_id=1, explore={"rate": 0}).best
            == ranker.compose("q", pool).best
        )

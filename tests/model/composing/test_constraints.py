import pytest

from cyp_model.errors import RequestError
from tests.model.made_up import made_up

POOL = ["a0", "a1", "a2", "a40"]  # a0 and a40 share a domain.


def compose(pool=POOL, kind="rivals", **options):
    return made_up(kind).compose("q", pool, **options)


@pytest.mark.parametrize(
    ("options", "field", "cause"),
    [
        ({"min_depth": 3, "max_depth": 2}, "min_depth", "maximum depth"),
        ({"min_depth": 5}, "min_depth", "only 4"),
        ({"min_depth": 4, "one_per_advertiser": True}, "min_depth", "only 3"),
        ({"min_depth": 3, "blocked_domains": ["shop0.example"]}, "min_depth", "only 2"),
        ({"pinned": {"a9": 1}}, "pinned", "not a candidate"),
        ({"pinned": {"a0": 3}, "max_depth": 2}, "pinned", "maximum depth"),
        ({"pinned": {"a0": 5}}, "pinned", "only 4"),
        ({"pinned": {"a0": 1, "a1": 1}}, "pinned", "position 1"),
        ({"pinned": {"a0": 1}, "blocked_domains": ["shop0.example"]}, "pinned", "blocked"),
        ({"pinned": {"a0": 1, "a40": 2}, "one_per_advertiser": True}, "pinned", "advertiser"),
        ({"min_depth": 1, "min_click_rate": 0.99}, "min_click_rate", "no list"),
    ],
)
def test_constraints_that_cannot_be_met_say_why(options, field, cause):
    with pytest.raises(RequestError, match=cause) as refusal:
        compose(**options)
    assert (refusal.value.code, refusal.value.field) == ("infeasible", field)


@pytest.mark.parametrize(
    "options", [{"max_depth": 0}, {"min_click_rate": 0.99}, {"blocked_domains": ["example"]}]
)
def test_showing_nothing_is_an_answer_unless_min_depth_forbids_it(options):
    response = compose(**options, explain=True, explore=True, request_id=1)
    assert (response.best.ads, response.best.click_yield, response.exact) == ([], 0, True)
    assert (response.propensity, response.explanation.slots) == (1, [])


@pytest.mark.parametrize("max_depth", [10, 11, 10**30])
def test_max_depth_stops_at_the_models(ranker, market, max_depth):
    response = ranker.compose(
        market.queries[0], market.pool(market.queries[0]), max_depth=max_depth, log=True
    )
    assert response.log.constraints.max_depth == ranker.max_depth >= len(response.best.ads)


def test_a_candidate_counts_once_however_it_is_written():
    response = compose([7, "7", "a1", "a1"], min_depth=2)
    assert sorted(response.best.ads) == ["7", "a1"]
    assert (response.ads_scored, response.unknown_ads) == (2, ["7"])


@pytest.mark.parametrize(
    "blocked", ["fox.com", "FOX.com", "https://www.fox.com/sale", "*.fox.com", "fox.com."]
)
def test_a_blocked_domain_takes_its_subdomains_and_no_lookalike(blocked):
    domains = [
        "fox.com",
        "www.Fox.com \u203a Watches",
        "http://shop.fox.com:8080/a",
        "firefox.com",
        "fox.com.au",
        None,
    ]
    ads = {f"n{n}": {"domain": domain} for n, domain in enumerate(domains)}
    options = {"ads": ads, "blocked_domains": [blocked]}
    assert sorted(compose(list(ads), min_depth=3, **options).best.ads) == ["n3", "n4", "n5"]
    with pytest.raises(RequestError):
        compose(list(ads), min_depth=4, **options)


def test_the_requests_domain_wins_over_the_stored_one():
    ads = {"a0": {"domain": "moved.example"}, "a40": {"title": "only the title changed"}}
    assert compose(["a0", "a40"], ads=ads, blocked_domains=["shop0.example"]).best.ads == ["a0"]


def test_an_advertiser_is_an_account_or_a_domain():
    ads = {
        "x": {"account": 1, "domain": "one.example"},
        "y": {"account": 1, "domain": "two.example"},
        "z": {"domain": "two.example"},
    }
    options = {"ads": ads, "one_per_advertiser": True}
    shown = compose([*ads, "nameless", "also nameless"], min_depth=3, **options).best.ads
    assert len(set(shown) & set(ads)) == 1
    with pytest.raises(RequestError):
        compose(list(ads), min_depth=2, **options)


@pytest.mark.parametrize(
    "options",
    [
        {"min_click_rate": 0.1},
        {"click_scores": True},
        {"objective": "revenue", "bids": dict.fromkeys(POOL, 1)},
    ],
)
def test_a_model_without_click_rates_refuses_what_needs_them(options):
    assert compose(kind="paper", objective="clicks").best.click_rates is None
    with pytest.raises(RequestError) as refusal:
        compose(kind="paper", **options)
    assert (refusal.value.code, refusal.value.field) == ("needs_click_rates", next(iter(options)))

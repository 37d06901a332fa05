import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment

from cyp_model.composing.bounds import ABOVE, BELOW, HIGH, LOW, MEASURED_POOL, pair_ranges
from cyp_model.composing.hungarian import assign
from cyp_model.composing.rules import rules_of
from cyp_model.composing.screening import BARRED, new_screen, next_stand_in
from cyp_model.errors import RequestError
from cyp_model.requests.encoded import EncodedRequest
from cyp_model.requests.messages import ComposeRequest, RankRequest
from cyp_model.scoring.lists import new_scorer, remembered_pair_terms
from tests.model.composing.brute_force import best_score
from tests.model.made_up import ADS, BIDS, IDS, made_up


def random_request(rng, pool, ads, bids, max_depth, rates=True):
    def sometimes(**fields):
        return fields if rng.random() < 0.4 else {}

    request = {"candidates": pool, "max_depth": max_depth}
    request |= sometimes(min_depth=int(rng.integers(1, max_depth + 1))) | sometimes(one_per_advertiser=True)
    request |= sometimes(blocked_domains=[ads[ad].domain for ad in rng.choice(pool, 2)])
    positions = (1 + rng.permutation(max_depth)).tolist()
    request |= sometimes(pinned=dict(zip(pool[: rng.integers(1, 3)], positions, strict=False)))
    if rates:
        request |= sometimes(min_click_rate=rng.uniform(0.01, 0.12))
        request |= sometimes(objective="revenue", bids={ad: bids[ad] for ad in pool})
        request |= sometimes(objective={"clicks": 2, "revenue": 0.5}, bids={ad: bids[ad] for ad in pool})
    return request


def compare(ranker, request, ads):
    """The share of the best score that the search reached, and whether it claimed to be exact."""
    expected = best_score(ranker, request, ads)
    if expected is None:
        with pytest.raises(RequestError) as refusal:
            ranker.compose(**request)
        assert refusal.value.code == "infeasible"
        return None
    response = ranker.compose(**request)
    best, pinned = response.best, request.get("pinned", {})
    domains = [ads[ad].domain for ad in best.ads]
    assert request.get("min_depth", 0) <= len(set(best.ads)) == len(best.ads) <= request["max_depth"]
    assert all(best.ads[position - 1] == ad for ad, position in pinned.items())
    assert not set(domains) & set(request.get("blocked_domains", []))
    assert len(set(domains)) == len(domains) or not request.get("one_per_advertiser")
    assert min(best.click_rates or [1]) >= request.get("min_click_rate", 0)
    ranked = ranker.rank(request["query"], [best.ads], request.get("ads")).best
    assert best.click_yield == pytest.approx(ranked.click_yield, rel=1e-12)
    score = best.click_yield if best.score is None else best.score
    return score / expected if expected else 1.0, response.exact


def compare_many(kind, count, pool_size, max_depth):
    rng, results = np.random.default_rng(2), []
    for _ in range(count):
        pool = rng.choice(IDS[:120], pool_size, replace=False).tolist()
        request = random_request(rng, pool, ADS, BIDS, max_depth, rates=kind != "paper")
        results.append(compare(made_up(kind), {"query": "red shoes", **request}, ADS))
    assert kind == "paper" or None in results
    return np.array([result for result in results if result]).T


@pytest.mark.parametrize("kind", ["rivals", "additive", "paper"])
@pytest.mark.parametrize(("pool_size", "max_depth"), [(12, 4), (6, 7)])
def test_small_pools_get_the_optimum_or_a_true_refusal(kind, pool_size, max_depth):
    shares, exact = compare_many(kind, 60, pool_size, max_depth)
    assert shares == pytest.approx(1, abs=1e-9)
    assert exact.all()


@pytest.mark.parametrize("kind", ["additive", "paper"])
def test_an_additive_model_is_exact_for_any_pool(kind):
    shares, exact = compare_many(kind, 40, 30, 3)
    assert shares == pytest.approx(1, abs=1e-9)
    assert exact.all()
    assert made_up(kind).compose("q", IDS).exact


@pytest.mark.parametrize("kind", ["rivals", "alike"])
def test_a_large_pool_loses_little_and_says_that_it_is_not_exact(kind):
    shares, exact = compare_many(kind, 80, 30, 3)
    assert shares.max() < 1 + 1e-9
    assert shares.mean() > 0.99
    assert not exact.all()
    assert shares[exact == 1] == pytest.approx(1, abs=1e-9)


def test_a_trained_model_gets_the_optimum(ranker, market):
    rng, results = np.random.default_rng(3), []
    for query in market.queries[:40]:
        pool = market.pool(query)
        request = random_request(rng, pool, market.ads, market.bids, 4)
        request |= {"query": query, "ads": {ad: market.ads[ad] for ad in pool}}
        results.append(compare(ranker, request, market.ads))
    shares = [result[0] for result in results if result]
    assert len(shares) > 20
    assert shares == pytest.approx([1] * len(shares), abs=1e-9)


@pytest.mark.parametrize("pool_size", [20, 1000])
def test_a_minimum_click_rate_that_some_list_meets_is_never_refused(pool_size):
    """The minimum is that of the best of many lists, so that few others meet it."""
    ranker, rng = made_up("rivals"), np.random.default_rng(4)
    for depth in [2, 3, 4, 6, 10] * 3:
        pool = rng.choice(IDS, pool_size, replace=False).tolist()
        drawn = [rng.permutation(pool[:20])[:depth].tolist() for _ in range(100)]
        floor = max(min(ranker.rank("q", [ads]).best.click_rates) for ads in drawn)
        options = {"min_depth": depth, "max_depth": depth, "objective": "revenue", "bids": BIDS}
        assert min(ranker.compose("q", pool, min_click_rate=floor, **options).best.click_rates) >= floor


def test_the_largest_request_is_answered_or_refused():
    ranker = made_up("rivals")
    response = ranker.compose("q", IDS, min_depth=10, one_per_advertiser=True)
    assert len({ADS[ad].domain for ad in response.best.ads}) == 10
    assert not response.exact
    with pytest.raises(RequestError) as refusal:
        ranker.compose("q", IDS, min_depth=10, min_click_rate=0.5)
    assert (refusal.value.code, refusal.value.field) == ("search_limit", "min_click_rate")


@pytest.mark.parametrize("depth", [12, 32])
def test_a_deep_list_keeps_its_constraints_and_beats_the_best_ads_in_order(depth):
    ranker = made_up("rivals")
    rng = np.random.default_rng(7)
    for _ in range(10):
        pool = rng.choice(IDS, 300, replace=False).tolist()
        page = {"positions": list(range(1, depth + 1)), "objective": "revenue", "bids": BIDS}
        alone = ranker.rank("q", [[ad] for ad in pool], **page).scores
        in_order = [pool[n] for n in np.argsort(alone)[::-1]]
        plain = ranker.rank("q", [in_order[:n] for n in range(1, depth + 1)], **page).best
        assert ranker.compose("q", pool, **page).best.score > plain.score

        rules = {"one_per_advertiser": True, "pinned": {pool[0]: 5}, "min_depth": depth}
        for explore in (False, {"rate": 1}):
            shown = ranker.compose("q", pool, **page, **rules, explore=explore, request_id=1).best.ads
            assert shown[4] == pool[0]
            assert len({ADS[ad].domain for ad in shown}) == depth


def test_one_advertisers_ads_do_not_crowd_the_others_out():
    ads = {ad: {"account": "big"} for ad in IDS[:200] if ADS[ad].domain < "shop3"}
    others = {f"new{n}": {"account": n} for n in range(5)}
    bids = dict.fromkeys(ads, 100) | dict.fromkeys(others, 1)
    options = {"objective": "revenue", "bids": bids, "one_per_advertiser": True, "min_depth": 6}
    assert set(others) < set(made_up("rivals").compose("q", list(bids), ads | others, **options).best.ads)


def test_screening_passes_over_an_advertisers_ads_at_once():
    request = ComposeRequest(query="q", candidates=[*IDS[:400:40], "a1"], one_per_advertiser=True)
    encoded = EncodedRequest(made_up("alike").snapshot, request, [request.candidates], is_pool=True)
    rules = rules_of(encoded, request, np.ones(11), None)
    screen = new_screen(new_scorer(encoded.snapshot.arrays, *encoded.ads), rules, 2)
    screen.estimates[:] = [0, 9, *[1] * 8, 2]
    assert next_stand_in(rules, screen, np.array([0, 5]), 1) == (10, 2)
    assert (screen.estimates == BARRED).all()


def test_the_assignment_equals_scipys():
    rng = np.random.default_rng(5)
    for rows in [*range(11)] * 5:
        gains = rng.integers(-5, 5, (rows, rows + rng.integers(1, 6))).astype(float)
        columns = assign(gains)
        assert len(set(columns)) == rows
        assert gains[range(rows), columns].sum() == gains[linear_sum_assignment(gains, maximize=True)].sum()


def test_ranges_from_weights_hold_every_pair_term(ranker, market):
    ids = list(market.train_ads)[: MEASURED_POOL + 1]
    request = RankRequest(query=market.queries[0], lists=[])
    ads = EncodedRequest(ranker.snapshot, request, [ids], is_pool=True).ads
    scorer = new_scorer(ranker.snapshot.arrays, *ads)
    ranges = pair_ranges(scorer)
    assert ranges.any()
    for upper, lower in np.random.default_rng(6).integers(len(ids), size=(2000, 2)).tolist():
        on_upper, on_lower = remembered_pair_terms(scorer, upper, lower, False)
        assert ranges[upper, BELOW, LOW] <= on_upper <= ranges[upper, BELOW, HIGH]
        assert ranges[lower, ABOVE, LOW] <= on_lower <= ranges[lower, ABOVE, HIGH]

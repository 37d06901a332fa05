from datetime import date
from itertools import permutations
from pathlib import Path

import duckdb
import msgspec
import numpy as np
import pytest

from cyp_model.errors import RequestError
from tests.model.composing.brute_force import every_list, reserve_of
from tests.model.composing.test_best_list import random_request
from tests.model.made_up import ADS, BIDS, IDS, made_up

RULES = ["second_price", "vcg", "first_price"]
STEP = 1e-6


def auctions(rule, count, pool_size, max_depth):
    """Requests with random constraints, objectives and reserves, and some bids that tie or are 0."""
    rng = np.random.default_rng(7)
    for n in range(count):
        pool = rng.choice(IDS[:120], pool_size, replace=False).tolist()
        bids = {ad: BIDS[ad] for ad in pool} | {pool[-1]: 0.0, pool[-2]: BIDS[pool[-3]]}
        reserve = [0, 0.5, {ad: rng.uniform(0, 0.8) for ad in pool[1:]}][n % 3]
        money = {"objective": "revenue", "bids": bids, "auction": {"rule": rule, "reserve": reserve}}
        yield {"query": "red shoes", **money, **random_request(rng, pool, ADS, bids, max_depth)}


def compose(pool=IDS[:4], kind="rivals", **options):
    return made_up(kind).compose("q", pool, **{"objective": "revenue", "bids": BIDS, "auction": {}} | options)


def rank(lists, **options):
    return made_up("rivals").rank(
        "q", lists, **{"objective": "revenue", "bids": BIDS, "auction": {}} | options
    )


def assert_between_reserve_and_bid(request, best):
    for ad, price in zip(best.ads, best.prices, strict=True):
        assert reserve_of(request, ad) <= price <= request["bids"][ad]
    assert best.charged == pytest.approx(np.dot(best.prices, best.click_rates))


def assert_second_price(request, lists, best, slot):
    ad = best.ads[slot]
    price = best.prices[slot]

    def keeps_slot(bid):
        return lists.ads[lists.scores(request, {ad: bid}).argmax(), slot] == request["candidates"].index(ad)

    assert all(keeps_slot(bid) for bid in np.linspace(price + STEP, request["bids"][ad], 12))
    assert price == reserve_of(request, ad) or not keeps_slot(price - STEP)


def assert_vcg(request, lists, best, slot, withdraws=True):
    ad = best.ads[slot]
    bid = request["bids"][ad]
    weight = 1 if request["objective"] == "revenue" else request["objective"]["revenue"]
    scores = lists.scores(request, {ad: 0})
    absent = (lists.ads != request["candidates"].index(ad)).all(axis=1)
    otherwise = scores[absent].max() if withdraws and absent.any() else scores.max()
    cost = bid - (best.score - otherwise) / (weight * best.click_rates[slot])
    assert best.prices[slot] == pytest.approx(np.clip(cost, reserve_of(request, ad), bid), abs=1e-9)


@pytest.mark.parametrize("kind", ["rivals", "additive"])
@pytest.mark.parametrize(
    ("rule", "assert_price"), [("second_price", assert_second_price), ("vcg", assert_vcg)]
)
@pytest.mark.parametrize(("pool_size", "max_depth"), [(8, 4), (5, 5), (60, 1)])
def test_exact_prices_equal_brute_force(kind, rule, assert_price, pool_size, max_depth):
    ranker = made_up(kind)
    contested = 0
    for request in auctions(rule, 30, pool_size, max_depth):
        lists = every_list(ranker, request, ADS)
        if len(lists.ads) == 0:
            with pytest.raises(RequestError) as refusal:
                ranker.compose(**request)
            assert refusal.value.code == "infeasible"
            continue
        response = ranker.compose(**request)
        best = response.best
        assert response.exact
        assert best.score == pytest.approx(lists.scores(request).max())
        assert_between_reserve_and_bid(request, best)
        for slot, ad in enumerate(best.ads):
            assert_price(request, lists, best, slot)
            contested += best.prices[slot] > reserve_of(request, ad)
    assert contested > 10


@pytest.mark.parametrize("rule", RULES)
def test_given_lists_are_priced_against_each_other(rule):
    ranker = made_up("rivals")
    rng = np.random.default_rng(8)
    for drawn in auctions(rule, 20, 7, 3):
        request = {name: drawn[name] for name in ("query", "objective", "bids", "auction")}
        pool = drawn["candidates"]
        lists = every_list(ranker, request | {"candidates": pool, "max_depth": 3}, ADS)
        some = np.sort(rng.permutation(len(lists.ads))[:12])
        lists = lists._make(array[some] for array in lists)
        offered = [[pool[n] for n in ads if n >= 0] for ads in lists.ads]
        under_reserve = [[ad] for ad in pool if request["bids"][ad] < reserve_of(request, ad)]
        best = ranker.rank(lists=offered + under_reserve, **request).best

        assert best.index == lists.scores(drawn).argmax()
        assert_between_reserve_and_bid(request, best)
        for slot, ad in enumerate(best.ads):
            if rule == "second_price":
                assert_second_price(drawn, lists, best, slot)
            elif rule == "vcg":
                assert_vcg(drawn, lists, best, slot, withdraws=False)
            else:
                assert best.prices[slot] == request["bids"][ad]


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize(("pool_size", "max_depth"), [(40, 4), (100, 10)])
def test_a_bounded_composition_prices_between_reserve_and_bid(rule, pool_size, max_depth):
    for request in auctions(rule, 15, pool_size, max_depth):
        request["min_click_rate"] = request.get("min_click_rate", 0) / 100  # Some list must meet it.
        for ad in request.get("pinned", ()):
            request["bids"][ad] = 1.0
        request.pop("blocked_domains", None)
        response = made_up("rivals").compose(**request)
        assert not response.exact
        assert_between_reserve_and_bid(request, response.best)


@pytest.mark.parametrize("pool_size", [3, 10, 200])
@pytest.mark.parametrize("max_depth", [4, 10])
def test_rates_that_are_an_ads_factor_times_a_positions_give_the_textbook_prices(pool_size, max_depth):
    pool = IDS[:pool_size]
    ranker = made_up("separable")
    factors = dict(zip(pool, ranker.rank("q", [[ad] for ad in pool]).click_yields, strict=True))
    order = sorted(pool, key=lambda ad: -factors[ad] * BIDS[ad])
    next_values = np.array([factors[ad] * BIDS[ad] for ad in order[1:]] + [0])[:max_depth]
    shown_factors = np.array([factors[ad] for ad in order[:max_depth]])

    best = compose(pool, "separable", max_depth=max_depth).best
    assert best.ads == order[:max_depth]
    assert best.prices == pytest.approx(next_values / shown_factors, rel=1e-4)

    attention = best.click_rates / shown_factors
    displaced = np.cumsum((-np.diff(attention, append=0) * next_values)[::-1])[::-1]
    vcg = compose(pool, "separable", max_depth=max_depth, auction={"rule": "vcg"}).best
    assert vcg.prices == pytest.approx(displaced / best.click_rates, rel=1e-4)


def outcome(best, ad):
    """The ad's click rate and its price."""
    if ad not in best.ads:
        return 0.0, 0.0
    slot = best.ads.index(ad)
    return best.click_rates[slot], best.prices[slot]


@pytest.mark.parametrize("route", ["compose", "rank"])
def test_a_higher_bid_never_gets_fewer_clicks_and_no_false_bid_pays_under_vcg(route):
    rng = np.random.default_rng(9)
    compared = 0
    for _ in range(12):
        pool = rng.choice(IDS, 6, replace=False).tolist()
        ad = pool[0]
        lists = list(permutations(pool[:3])) + list(permutations(pool[:4], 2))
        outcomes = {}
        for bid in sorted([BIDS[ad], *np.geomspace(0.1, 10, 12)]):
            options = {"bids": {name: BIDS[name] for name in pool} | {ad: bid}, "auction": {"rule": "vcg"}}
            response = rank(lists, **options) if route == "rank" else compose(pool, max_depth=3, **options)
            outcomes[bid] = outcome(response.best, ad)
        rates, prices = np.array(list(outcomes.values())).T
        assert (np.diff(rates) >= 0).all()

        true_rate, true_price = outcomes[BIDS[ad]]
        if route == "rank" or true_rate == 0 or true_price > 0:  # A price of 0 was clipped.
            assert (rates * (BIDS[ad] - prices)).max() <= true_rate * (BIDS[ad] - true_price) + 1e-12
            compared += rates.min() < rates.max()
    assert compared > 6


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("route", ["compose", "rank"])
def test_an_explored_ad_pays_its_price_in_the_best_list_or_else_its_reserve(rule, route):
    pool = IDS[:8]
    reserves = dict.fromkeys(pool, 0.2) | {"a1": 99}

    def ask(**options):
        options["auction"] = {"rule": rule, "reserve": reserves}
        if route == "rank":
            return rank(list(permutations(pool, 2)), **options).best
        return compose(pool, max_depth=2, **options).best

    best = ask()
    expected = reserves | dict(zip(best.ads, best.prices, strict=True))
    shown = set()
    for n in range(40):
        explored = ask(request_id=n, explore={"rate": 1, "within": 1, "lists": 100})
        assert explored.prices == [expected[ad] for ad in explored.ads]
        assert explored.charged == pytest.approx(np.dot(explored.prices, explored.click_rates))
        shown.update(explored.ads)
    assert set(best.ads) < shown <= set(pool) - {"a1"}


@pytest.mark.parametrize("rule", ["second_price", "vcg"])
def test_twins_pay_their_bid_and_a_lone_ad_pays_its_reserve(rule):
    twins = {"bids": {"x": 2, "y": 2}, "max_depth": 1, "auction": {"rule": rule, "reserve": 0.3}}
    assert compose(["x", "y"], **twins).best.prices == pytest.approx([2])
    assert compose(["x"], **twins).best.prices == [0.3]
    assert compose(["x", "y"], pinned={"y": 1}, **twins).best.prices == [0.3]


def test_a_bid_at_its_reserve_is_shown_and_none_under_it():
    assert compose(["a0"], auction={"reserve": BIDS["a0"]}).best.prices == [BIDS["a0"]]
    for best in (compose(auction={"reserve": 99}).best, rank([["a0"], []], auction={"reserve": 99}).best):
        assert (best.ads, best.prices, best.charged) == ([], [], 0)


def test_an_auction_with_no_reserve_adds_prices_and_changes_nothing_else():
    priced = msgspec.to_builtins(compose(IDS[:50], auction={"rule": None, "reserve": None}))
    assert priced["best"].pop("prices") == compose(IDS[:50]).best.prices
    assert priced["best"].pop("charged") > 0
    assert priced == msgspec.to_builtins(compose(IDS[:50], auction=None))


@pytest.mark.parametrize("unit", [1e-300, 1e13])
@pytest.mark.parametrize("rule", RULES)
def test_prices_are_in_the_bids_unit(rule, unit):
    bids = {ad: BIDS[ad] * unit for ad in IDS[:4]}
    prices = compose(bids=bids, auction={"rule": rule, "reserve": 0.1 * unit}).best.prices
    assert np.divide(prices, unit) == pytest.approx(
        compose(auction={"rule": rule, "reserve": 0.1}).best.prices
    )


@pytest.mark.parametrize(
    ("options", "code", "field"),
    [
        ({"objective": None}, "invalid_request", "objective"),
        ({"objective": "clicks"}, "invalid_request", "objective"),
        ({"objective": {"clicks": 1}}, "invalid_request", "objective"),
        ({"bids": None}, "missing_bid", "bids"),
        ({"auction": {"rule": "dutch"}}, "invalid_request", "auction.rule"),
        ({"auction": {"reserve": -1}}, "invalid_request", "auction.reserve"),
        ({"auction": {"reserve": np.nan}}, "invalid_request", "auction.reserve"),
        ({"auction": {"floor": 1}}, "invalid_request", "auction.floor"),
    ],
)
def test_both_routes_refuse(options, code, field):
    for ask in (lambda: rank([["a0"]], **options), lambda: compose(**options)):
        with pytest.raises(RequestError) as refusal:
            ask()
        assert (refusal.value.code, refusal.value.field) == (code, field)


@pytest.mark.parametrize(
    ("ask", "field"),
    [
        (lambda auction: rank([["a0"], ["a1", "a0"]], auction=auction), "lists"),
        (lambda auction: compose(pinned={"a0": 1}, auction=auction), "pinned"),
        (lambda auction: compose(min_depth=4, auction=auction), "min_depth"),
    ],
)
def test_a_reserve_that_leaves_no_list_is_refused(ask, field):
    with pytest.raises(RequestError, match="reserve") as refusal:
        ask({"reserve": {"a0": 99}})
    assert (refusal.value.code, refusal.value.field) == ("infeasible", field)


def test_the_documented_query_turns_log_rows_into_invoice_lines(tmp_path, monkeypatch):
    query = (Path(__file__).parents[3] / "docs/prices.md").read_text().split("```sql")[1].split("```")[0]
    monkeypatch.chdir(tmp_path)
    rows = [compose(request_id=n, time="2025-03-01T12:00:00Z", log=True).log for n in (1, 2, 3)]
    ad = rows[0].ads[1]
    Path("shown.jsonl").write_bytes(msgspec.json.Encoder().encode_lines(rows + rows[:1]))
    Path("clicks.csv").write_text(f"request_id,ad_id\n1,{ad}\n1,{ad}\n3,{ad}\n")
    assert duckdb.connect().sql(query).fetchall() == [
        (date(2025, 3, 1), ad, 2, round(2 * rows[0].prices[1], 2))
    ]

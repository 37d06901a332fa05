from itertools import permutations

import msgspec
import numpy as np
import pytest

from cyp_model.errors import RequestError
from cyp_model.options.log_row import request_of
from tests.model.made_up import BIDS, IDS, made_up

POOL = IDS[:5]
EVERY_LIST = [list(ads) for depth in range(4) for ads in permutations(POOL, depth)]
MIX = {"clicks": 0.1, "revenue": 1, "conversions": 2, "value": 0.5}


def worth(ads, weights):
    best = made_up("converting").rank("q", [ads]).best
    rates = np.array(best.conversion_rates)
    of_a_click = {
        "clicks": np.ones(len(ads)),
        "revenue": [BIDS[ad] for ad in ads],
        "conversions": rates,
        "value": rates * best.conversion_values,
    }
    return sum(weight * np.dot(best.click_rates, of_a_click[name]) for name, weight in weights.items())


@pytest.mark.parametrize("objective", ["conversions", "value", MIX])
def test_both_routes_pick_the_list_that_is_worth_most(objective):
    ranker = made_up("converting")
    weights = objective if objective == MIX else {objective: 1}
    expected = [worth(ads, weights) for ads in EVERY_LIST]
    ranked = ranker.rank("q", EVERY_LIST, objective=objective, bids=BIDS)
    composed = ranker.compose("q", POOL, objective=objective, bids=BIDS, max_depth=3, log=True)
    assert ranked.scores == pytest.approx(expected)
    for best in (ranked.best, composed.best):
        assert best.ads == EVERY_LIST[np.argmax(expected)] != ranker.rank("q", EVERY_LIST).best.ads
        assert best.score == pytest.approx(max(expected))
        for name in ("conversions", "value"):
            assert getattr(best, name) == (
                pytest.approx(worth(best.ads, {name: 1})) if name in weights else None
            )
    assert ranker.answer(request_of(msgspec.to_builtins(composed.log))).best == composed.best


def test_an_ads_conversions_count_towards_keeping_its_slot():
    def compose(bids, **options):
        objective = {"revenue": 1, "conversions": 0.3}
        return made_up("converting").compose(
            "q", POOL, objective=objective, bids=bids, max_depth=2, **options
        )

    best = compose(BIDS, auction={}).best
    for slot, (ad, price) in enumerate(zip(best.ads, best.prices, strict=True)):
        assert 0 < price < BIDS[ad]
        assert compose(BIDS | {ad: price + 1e-6}).best.ads[slot] == ad
        assert compose(BIDS | {ad: price - 1e-6}).best.ads[slot : slot + 1] != [ad]


@pytest.mark.parametrize(
    ("kind", "options", "code"),
    [
        ("rivals", {"objective": "conversions"}, "needs_conversions"),
        ("paper", {"objective": {"clicks": 1, "value": 1}}, "needs_conversions"),
        ("converting", {"objective": "value", "bids": BIDS, "auction": {}}, "invalid_request"),
    ],
)
def test_both_routes_refuse(kind, options, code):
    for route, ads in ((made_up(kind).rank, [POOL]), (made_up(kind).compose, POOL)):
        with pytest.raises(RequestError) as refusal:
            route("q", ads, **options)
        assert (refusal.value.code, refusal.value.field) == (code, "objective")

from itertools import permutations

import numpy as np
import pytest

from cyp_model.kernels.hashing import keys_of
from cyp_model.scoring.overlay import OWN_EFFECT, UNTRIED, Overlay, overlay_index, variance_keys
from tests.model.made_up import made_up

OLD = ["a0", "a1", "a2"]  # Only these have a click history.
POOL = [*OLD, "a3", "a4"]
RESERVE = 0.01
HOPEFUL = {"rate": 0, "optimism": 2}


def doubting(**variances):
    """Any other new ad has a variance of 0.2."""
    keys = np.append(variance_keys(OWN_EFFECT.keys(keys_of(list(variances)))), UNTRIED)
    index = overlay_index(keys, np.array([*variances.values(), 0.2]))
    return made_up("separable").with_overlay(Overlay(1, [OWN_EFFECT], index))


@pytest.fixture(params=["rank", "compose"])
def ask(request):
    """Shows one ad. The bids make a0 worth 1, a1 0.9, a2 0.1, a3 0.8 and a4 0.5."""
    rates = made_up("separable").rank("q", [[ad] for ad in POOL]).click_yields
    bids = dict(zip(POOL, np.array([1, 0.9, 0.1, 0.8, 0.5]) * rates[0] / rates, strict=True))
    options = {"objective": "revenue", "auction": {"reserve": RESERVE}, "request_id": "r", "log": True}
    options["bids"] = {ad: float(bid) for ad, bid in bids.items()}

    def ask(ranker, **more):
        if request.param == "rank":
            return ranker.rank("q", list(permutations(POOL, 1)), **options | more)
        return ranker.compose("q", POOL, max_depth=1, **options | more)

    return ask


def test_a_new_ad_is_tried_at_its_reserve_and_with_its_own_rate(ask):
    tried = ask(doubting(), explore=HOPEFUL)
    assert (tried.best.ads, tried.best.prices, tried.propensity) == (["a3"], [RESERVE], 1)
    assert tried.best.click_rates == doubting().rank("q", [["a3"]]).best.click_rates
    assert tried.best.score == pytest.approx(0.8 * ask(doubting()).best.score)


def test_the_best_list_and_its_price_stand_without_enough_doubt_or_optimism(ask):
    best = ask(made_up("separable")).best
    assert best.ads == ["a0"]
    assert ask(doubting(a3=0.1), explore=HOPEFUL).best == best  # 0.8 * exp(2 * 0.1) is under 1.
    assert ask(doubting(), explore={"rate": 0}).best == best
    assert ask(made_up("separable"), explore=HOPEFUL).best == best


def test_a_draw_is_from_the_lists_near_the_hopeful_one(ask):
    explore = HOPEFUL | {"rate": 0.6, "within": 0.2}
    responses = [ask(doubting(), explore=explore, request_id=n) for n in range(30)]
    chances = {response.best.ads[0]: response.propensity for response in responses}
    assert chances == pytest.approx({"a3": 0.7, "a0": 0.3})


def test_optimism_shows_no_ad_under_its_reserve(ask):
    assert ask(doubting(), explore=HOPEFUL, auction={"reserve": {"a3": 1e6}}).best.ads == ["a0"]

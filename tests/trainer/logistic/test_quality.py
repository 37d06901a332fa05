from dataclasses import replace

import numpy as np
import pytest

from cyp_trainer.builder import KeyedRows
from cyp_trainer.evaluation import Judge
from cyp_trainer.logistic.click_feedback.histories import count_history
from cyp_trainer.settings import Feature
from cyp_trainer.simulator import Market
from tests.builders import make_log
from tests.trainer.logistic.planted import fit, log_loss

NOISE = 1.002  # what a few dozen weights cost when each is fitted to 2,000 clicks


def figures(ranker, market, log):
    judge = Judge(log, market.truth(log.lists).click_yields)
    return {name: figure.value for name, figure in judge.measure(ranker.score(log.lists, market.ads)).items()}


def calibration(ranker, market):
    """Each list counts once, because a few queries have most of the impressions."""
    lists = market.test.lists
    return ranker.score(lists, market.ads).click_yields.sum() / market.truth(lists).click_yields.sum()


@pytest.mark.parametrize("seed", [11, 12])
def test_quality_floor(seed):
    market = Market(2000, seed=seed)
    ranker = fit(market.train, market.train_ads)
    test = figures(ranker, market, market.test)
    fresh = figures(ranker, market, market.fresh)
    assert test["rgcy@1"] > 0.85 and test["rmse"] < 0.06
    assert fresh["rgcy@1"] > 0.8
    assert calibration(ranker, market) == pytest.approx(1, abs=0.03)


def test_list_totals_alone_are_enough():
    market = Market(1000, seed=3)
    ranker = fit(replace(market.train, slot_clicks=market.train.slot_clicks * np.nan), market.train_ads)
    test = figures(ranker, market, market.test)
    assert test["rgcy@1"] > 0.7
    assert calibration(ranker, market) == pytest.approx(1, abs=0.03)
    assert ranker.rank("q", [["a"]]).best.click_rates is None


def test_ids_alone_are_enough_at_depth_ten():
    market = Market(500, seed=3, max_depth=10)
    ranker = fit(market.train)
    assert ranker.max_depth == 10
    assert figures(ranker, market, market.test)["rgcy@1"] > 0.3


@pytest.mark.parametrize(("rate", "shown"), [(0.0, 100), (0.3, 100), (1.0, 100), (1e-5, 10**9), (0.3, 10**9)])
def test_a_dozen_rows_are_enough_whatever_their_counts(rate, shown):
    rows = [(f"q{n % 3}", [f"a{n % 4}"], [rate * shown], shown) for n in range(12)]
    ranker = fit(make_log(rows), on=Feature)
    one, two = ranker.rank("q0", [["a0"], ["a0", "new"]]).click_yields
    assert one == pytest.approx(rate, rel=0.05, abs=0.01 if shown == 100 else 0)
    assert one < two < 2 * one


def test_the_same_seed_gives_the_same_model(market, model):
    assert fit(market.train, market.train_ads).version == model.version
    assert fit(market.train, market.train_ads, seed=1).version != model.version


@pytest.fixture(scope="module")
def noise():
    """A market's lists, with clicks that depend on position alone, and the loss with no optional family."""
    market = Market(400, seed=5, impressions=40, timed=True)
    rng = np.random.default_rng(0)

    def with_noise(log, times):
        lists = log.lists
        shown = log.impressions * times
        clicks = rng.binomial(shown[lists.list_of_slot].astype(int), 0.15 / (lists.position + 1)).astype(
            float
        )
        return replace(
            log, impressions=shown, slot_clicks=clicks, clicks=np.bincount(lists.list_of_slot, clicks)
        )

    past = with_noise(market.train, 1)
    later = with_noise(market.test, 1000)
    return past, later, market.ads, log_loss(fit(past, market.ads, off=Feature), later)


@pytest.mark.parametrize(
    "features", [*([feature] for feature in Feature), list(Feature)], ids=[*Feature, "all"]
)
def test_on_noise_no_family_worsens_the_held_out_loss(noise, features):
    past, later, ads, plain_loss = noise
    ranker = fit(past, ads, on=features, off=set(Feature) - set(features))
    allowed = NOISE if len(features) == 1 else NOISE**2  # The groups' costs add up.
    assert log_loss(ranker, later) < plain_loss * allowed


def test_that_test_would_catch_a_coec_that_saw_its_own_clicks(noise, monkeypatch):
    def leaky(*arguments):
        keys, counts, _ = count_history(*arguments)
        return KeyedRows(keys, np.broadcast_to(counts[:, -1:], counts.shape))

    monkeypatch.setattr("cyp_trainer.logistic.click_feedback.count_history", leaky)
    past, later, ads, plain_loss = noise
    assert (
        log_loss(fit(past, ads, off=set(Feature) - {Feature.COEC}, on=[Feature.COEC]), later)
        > plain_loss * NOISE**5
    )

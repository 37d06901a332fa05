"""What every rival promises, and what sets each apart."""

import sys
from dataclasses import replace

import numpy as np
import pytest

from cyp_model.ads import Ad
from cyp_model.lists import Scores
from cyp_trainer.evaluation import Judge
from cyp_trainer.rivals import RIVALS, Training, Unsupported
from cyp_trainer.simulator import Market
from tests.builders import make_lists, make_log

FROM_THE_AGGREGATE = [name for name in RIVALS if name != "TCM"]


def rates(name, log, rows, ads=None):
    return RIVALS[name](Training(log, ads or {}))(make_lists(rows)).click_rates


@pytest.fixture(scope="module")
def market():
    return Market(queries=300, seed=1)


@pytest.mark.parametrize("name", FROM_THE_AGGREGATE)
def test_beats_a_constant_on_a_simulated_market(name, market):
    lists = market.test.lists
    judge = Judge(market.test, market.truth(lists).click_yields)
    mean = market.train.clicks.sum() / market.train.impressions.sum()
    constant = judge.measure(Scores(np.full(len(lists), mean), None))
    measures = judge.measure(RIVALS[name](Training(market.train, market.ads))(lists))
    assert measures["rmse"].value < 0.9 * constant["rmse"].value
    assert 0.8 < measures["calibration"].value < 1.25


@pytest.mark.parametrize("name", FROM_THE_AGGREGATE)
def test_scores_what_training_never_saw(name):
    rows = [(f"q{n % 3}", [f"a{n % 4}", "b"], [n % 5, 12 * (n == 0)], 10) for n in range(12)]
    score = RIVALS[name](Training(make_log([*rows, ("", [], [], 5)]), {}))
    scores = score(make_lists([("Q1 ", ["a1"]), ("q1", ["a1"]), ("", []), ("new", list("0123456789"))]))
    assert scores.click_yields[0] == scores.click_yields[1] > scores.click_yields[2] == 0
    assert np.all((scores.click_rates >= 0) & (scores.click_rates <= 1))
    assert scores.click_yields[3] == pytest.approx(scores.click_rates[2:].sum())


def test_says_why_a_log_cannot_support_a_method(monkeypatch):
    with pytest.raises(Unsupported, match="only list totals"):
        Training(make_log([("q", ["a", "b"], 3, 10)]), {})
    with pytest.raises(Unsupported, match="no clicks"):
        Training(make_log([("q", ["a"], [0], 10)]), {})
    training = Training(make_log([("q", ["a"], [3], 10)]), {})
    for name, reason in (("CRF", "no list"), ("TCM", "click_time"), ("LightGBM", "at least 10 lists")):
        with pytest.raises(Unsupported, match=reason):
            RIVALS[name](training)
    monkeypatch.setitem(sys.modules, "lightgbm", None)
    with pytest.raises(Unsupported, match="not installed"):
        RIVALS["LightGBM"](training)


def test_coec_is_not_misled_by_position():
    log = make_log([("q", ["x", "x2"], [400, 100], 1000), ("q", ["a", "b"], [300, 200], 1000)])
    a_first, _, b_first, _ = rates("COEC", log, [("q", ["a", "b"]), ("q", ["b", "a"])])
    assert b_first == pytest.approx(0.35 * 200 / 150, rel=0.01)
    assert a_first == pytest.approx(0.3, rel=0.01)


def test_factorisations_complete_a_planted_matrix():
    rng = np.random.default_rng(0)
    truth = 0.3 + 0.2 * np.outer(rng.uniform(-1, 1, 30), rng.uniform(-1, 1, 30))
    rows = []
    for query in range(30):
        for ads in rng.permutation(np.delete(np.arange(30), query))[:28].reshape(-1, 2):
            rows.append((f"q{query}", [f"a{ad}" for ad in ads], truth[query, ads] * [1000, 500], 1000))
    unseen = [(f"q{n}", [f"a{n}", f"a{n - 1 if n else 1}"]) for n in range(30)]
    assert rates("MFCM", make_log(rows), unseen)[::2] == pytest.approx(truth.diagonal(), abs=0.03)
    pmf = rates("PMF", make_log(rows), unseen)[::2]
    assert np.corrcoef(pmf, truth.diagonal())[0, 1] > 0.8
    assert pmf.mean() == pytest.approx(0.75 * truth.diagonal().mean(), abs=0.02)  # blind to position


def test_crf_learns_that_similar_ads_steal_clicks():
    ads = {f"{kind}{n}": Ad(title=f"{kind} sale") for kind in ("shoe", "hat") for n in range(40)}
    rng = np.random.default_rng(0)
    rows = []
    for n in range(200):
        pair = rng.choice(list(ads), 2, replace=False).tolist()
        clicks = 100 if pair[0][0] == pair[1][0] else 200
        rows.append((f"q{n % 5}", pair, [clicks, clicks], 1000))
    found = rates("CRF", make_log(rows), [("q0", ["hat1", "hat2"]), ("q0", ["hat1", "shoe2"])], ads)
    assert found == pytest.approx([0.1, 0.1, 0.2, 0.2], rel=0.1)


def test_lightgbm_scores_cold_ads_from_their_words():
    ads = {f"a{n}": Ad(title=f"{'free' if n % 2 else 'dull'} thing{n}") for n in range(302)}
    log = make_log([(f"q{n // 3}", [f"a{n}"], [20 if n % 2 else 5], 100) for n in range(300)])
    assert rates("LightGBM", log, [("new", ["a300"]), ("new", ["a301"])], ads) == pytest.approx(
        [0.05, 0.2], abs=0.02
    )


def test_lightgbm_finds_nothing_in_noise(market):
    log = market.train
    shown = log.impressions[log.lists.list_of_slot].astype(int)
    noise = replace(log, slot_clicks=np.random.default_rng(0).binomial(shown, 0.1).astype(float))
    assert RIVALS["LightGBM"](Training(noise, {}))(log.lists).click_rates.std() < 0.005

"""What every rival promises, and what sets each apart."""

from dataclasses import replace

import numpy as np
import pytest

from cyp_model.ads import Ad
from cyp_model.lists import FeatureColumn, Scores
from cyp_model.schema import DEFAULT_SCHEMA, Column
from cyp_trainer.clicklog import ClickLog
from cyp_trainer.evaluation import Judge
from cyp_trainer.rivals import RIVALS, Training, Unsupported, trees
from tests.builders import make_lists, make_log

FROM_THE_AGGREGATE = [name for name in RIVALS if name != "TCM"]


def rates(name, log, rows, ads=None):
    return RIVALS[name](Training(log, ads or {}))(make_lists(rows)).click_rates


@pytest.fixture(autouse=True)
def fewer_fits(monkeypatch):
    monkeypatch.setattr(trees, "MOST_FITS", 2)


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


def test_says_why_a_log_cannot_support_a_method():
    with pytest.raises(Unsupported, match="only list totals"):
        Training(make_log([("q", ["a", "b"], 3, 10)]), {})
    with pytest.raises(Unsupported, match="no clicks"):
        Training(make_log([("q", ["a"], [0], 10)]), {})
    training = Training(make_log([("q", ["a"], [3], 10)]), {})
    for name, reason in (("CRF", "no list"), ("TCM", "click_time"), ("LightGBM", "at least 10 lists")):
        with pytest.raises(Unsupported, match=reason):
            RIVALS[name](training)
    far_down = replace(training.lists, stated_position=np.array([99]))
    with pytest.raises(Unsupported, match="goes past 64"):
        RIVALS["UBM"](Training(replace(make_log([("q", ["a"], [3], 10)]), lists=far_down), {}))


def single_requests(count, rng, depth, alone=False):
    """Ads in every second place. A click needs a low price, or a member and a style from the ads file."""
    ads = {f"a{n}": Ad(features={"style": "bold" if n % 2 else "plain"}) for n in range(400)}
    ids = [[f"a{n}" for n in rng.choice(400, 1 if alone else depth, replace=False)] for _ in range(count)]
    lists = make_lists([(f"q{n % 7}", shown) for n, shown in enumerate(ids)], times=range(count))
    position = 2 * (rng.integers(depth, size=count) if alone else lists.rank)
    price, member = rng.random(len(lists.ad)), 1.0 * rng.integers(2, size=count)
    lists = replace(
        lists,
        schema=DEFAULT_SCHEMA.plus(
            Column("price", "slot", "number"), Column("member", "request", "boolean"), Column("style", "ad")
        ),
        features={"price": FeatureColumn(price), "member": FeatureColumn(member)},
        stated_position=position.astype(np.int32),
        stated_depth=np.full(count, depth, np.int32) if alone else None,
    )
    bold = np.array([int(ad[1:]) % 2 for ad in lists.ad_ids])[lists.ad]
    truth = (0.1 + 0.4 * (price < 0.3) + 0.4 * bold * member[lists.list_of_slot]) / (1 + position / 8)
    clicks = 1.0 * (rng.random(len(truth)) < truth)
    return ClickLog(lists, np.ones(count), np.bincount(lists.list_of_slot, clicks), clicks), ads, truth


@pytest.mark.parametrize("alone", [False, True], ids=["lists of 32", "a row per ad"])
def test_every_rival_takes_page_positions_and_lightgbm_learns_from_own_columns(alone):
    rng = np.random.default_rng(0)
    shape = (4_000, rng, 4, True) if alone else (150, rng, 32)
    log, ads, _ = single_requests(*shape)
    test, _, truth = single_requests(*shape)
    position = test.lists.position
    errors = {}
    for name in FROM_THE_AGGREGATE:
        if name == "CRF" and alone:
            continue
        score = RIVALS[name](Training(log, ads))
        found = score(test.lists).click_rates
        errors[name] = np.mean((found - truth) ** 2)
        assert found.mean() == pytest.approx(truth.mean(), rel=0.2), name
        if name != "PMF":
            assert found[position == 0].mean() > 1.25 * found[position >= 6].mean(), name
        unseen = replace(test.lists, stated_position=test.lists.stated_position + 1)
        assert score(unseen).click_rates.mean() == pytest.approx(found.mean(), rel=0.2), name
    assert errors.pop("LightGBM") < 0.35 * min(errors.values())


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

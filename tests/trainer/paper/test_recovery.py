"""Parameters that are planted in a log are found again."""

import numpy as np
import pytest

from cyp_model import Ranker
from cyp_model.ads import Ad
from cyp_model.kernels.hashing import keys_of
from cyp_trainer.paper.examples import MEAN_TARGET, mean_yield
from cyp_trainer.paper.fitting import PaperFit
from cyp_trainer.paper.inputs import AD_WORDS, Inputs
from cyp_trainer.paper.settings import Loss, PaperSettings
from cyp_trainer.train import train
from tests.builders import make_lists, make_log


def planted_log(rate, queries, ads, lists, depth=2):
    """`rate(query, ad, position)` is a slot's click rate. The clicks have no noise."""
    rng = np.random.default_rng(0)
    shown = [(q, rng.choice(ads, depth, replace=False)) for q in range(queries) for _ in range(lists)]
    return make_log(
        [
            (f"q{q}", [f"a{a}" for a in own], [1000 * rate(q, a, i) for i, a in enumerate(own)], 1000)
            for q, own in shown
        ]
    )


def fitted(log, ads=None, **variant):
    settings = PaperSettings(**variant)
    return PaperFit(Inputs(log, ads or {}, settings.rank, 0), settings)


def numbers(names):
    return [int(name[1:]) for name in names]


def correlation(a, b):
    return np.corrcoef(np.ravel(a), np.ravel(b))[0, 1]


@pytest.mark.parametrize("loss", Loss)
def test_positional_ad_biases(loss):
    planted = np.random.default_rng(1).normal(0, 0.04, (30, 2))
    planted -= planted.mean(0)
    result = fitted(planted_log(lambda q, a, i: 0.2 + planted[a, i], 40, 30, 20), loss=loss, parts="lb")
    pooled = result.inputs.pooled
    found = result.descent.parameters.ad_bias
    planted = planted[numbers(pooled.lists.ad_ids)]
    assert correlation(found - found.mean(0), planted) > 0.95
    if not result.settings.ranks:
        assert (found - found.mean(0)) * mean_yield(pooled) / MEAN_TARGET == pytest.approx(planted, abs=0.015)


def test_l1_finds_the_one_word_that_matters():
    rng = np.random.default_rng(1)
    texts = [rng.choice([f"w{n}" for n in range(20)], 4, replace=False) for _ in range(300)]
    ads = {f"a{n}": Ad(title=" ".join(text)) for n, text in enumerate(texts)}
    log = planted_log(lambda q, a, i: 0.1 + 0.1 * ("w0" in texts[a]), 40, 300, 10, depth=1)
    zeros = {}
    for penalty in ("l1", "l2"):
        result = fitted(log, ads, loss="gaussian", parts="lb+fm", penalty=penalty, l1_weight=30)
        weights = result.descent.parameters.ad_word[0]
        assert result.inputs.ad_word_keys[weights.argmax()] == AD_WORDS.keys(keys_of(["w0"]))[0]
        zeros[penalty] = (weights == 0).sum()
    assert zeros["l1"] >= 15
    assert zeros["l2"] == 0


@pytest.mark.parametrize("sign", [1, -1])
def test_the_interaction_and_the_correlation_of_positions(sign):
    rng = np.random.default_rng(1)
    q_factors, a_factors = rng.normal(size=(2, 40, 2)).clip(-1.5, 1.5)
    interaction = 0.05 * q_factors @ a_factors.T
    log = planted_log(lambda q, a, i: 0.25 + sign**i * interaction[q, a], 40, 40, 40)
    result = fitted(log, loss="gaussian", ctr_regularisation=False, rank=4)
    p = result.descent.parameters
    lists = result.inputs.pooled.lists
    omega = result.descent.omega
    planted = interaction[np.ix_(numbers(lists.queries), numbers(lists.ad_ids))]
    assert correlation(p.deviations[:, 0] @ p.ad_factors.T, planted) > 0.85
    assert sign * omega[0, 1] / np.sqrt(omega[0, 0] * omega[1, 1]) > 0.5


def test_ctr_regularisation_brings_the_shared_factors_to_the_click_rates():
    rng = np.random.default_rng(1)
    rates = np.outer(rng.uniform(0.2, 0.6, 20), rng.uniform(0.2, 0.6, 20))
    result = fitted(planted_log(lambda q, a, i: rates[q, a], 20, 20, 30), ctr_weight=5, rank=2)
    p = result.descent.parameters
    pooled = result.inputs.pooled
    planted = rates[np.ix_(numbers(pooled.lists.queries), numbers(pooled.lists.ad_ids))]
    found = p.query_factors @ p.ad_factors.T * mean_yield(pooled) / MEAN_TARGET
    assert np.abs(found - planted).mean() < 0.015


@pytest.mark.parametrize("topics", ["tcl", "tcl-regularised", "none"])
def test_topics_match_cold_ads_to_known_queries(topics):
    rng = np.random.default_rng(1)

    def ad(n):
        return Ad(title=" ".join(f"t{n % 4}w{word}" for word in rng.choice(12, 6, replace=False)))

    log = planted_log(lambda q, a, i: 0.3 if q % 4 == a % 4 else 0.05, 20, 200, 30, depth=1)
    model = train(log, {f"a{n}": ad(n) for n in range(200)}, PaperSettings(topics=topics, rank=4))
    lists = make_lists([(f"q{q}", [f"cold{n}"]) for q in range(20) for n in range(4)])
    yields = Ranker(model).score(lists, {f"cold{n}": ad(n) for n in range(4)}).click_yields
    right = (yields.reshape(20, 4).argmax(1) == np.arange(20) % 4).mean()
    assert right == (0.25 if topics == "none" else 1)
    if topics != "none":
        assert sorted({word[:2] for word in top} for top in model.manifest["topics"]).count({"t0"}) == 1

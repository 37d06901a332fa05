import numpy as np
import pytest
from scipy.special import expit, logit

from cyp_model.ads import Ad
from cyp_model.format.precisions import decode_precisions, encode_precisions
from cyp_trainer.logistic.selection import PESSIMISM
from tests.builders import make_log
from tests.trainer.logistic.planted import clicked, fit, names


def test_an_ads_score_falls_by_the_variance_of_its_weight(monkeypatch):
    rng = np.random.default_rng(0)
    rows = [("q", [ad], [rng.binomial(2000, expit(rng.normal(-2, 0.6)))], 2000) for ad in names("a", 60)]
    log = make_log([*rows, ("q", ["thin"], [0], 1)])

    def gap(ranker):
        thick, thin = logit(ranker.rank("q", [["a0"], ["thin"]]).click_yields)
        return thick - thin

    corrected = fit(log)
    monkeypatch.setattr("cyp_trainer.logistic.selection.PESSIMISM", 0)
    variance = corrected.model.manifest["prior_variances"]["ad"]
    assert variance > 0.03
    assert gap(corrected) - gap(fit(log)) == pytest.approx(PESSIMISM * variance, rel=0.15)
    assert corrected.score(log.lists).click_yields @ log.impressions == pytest.approx(
        log.clicks.sum(), rel=0.01
    )


def test_a_new_advertiser_is_taken_to_be_like_the_small_ones():
    rng = np.random.default_rng(0)
    ads = {f"a{n}": Ad(account=f"small{n}" if n % 2 else f"large{n % 80}") for n in range(1600)}
    shown = [("q", [ad]) for ad in ads]
    log = clicked(rng, shown, lambda row, *_: 0.05 if row % 2 else 0.15, impressions=3)
    ranker = fit(log, ads)
    sent = {name: {"account": name} for name in ("small1", "small3", "small5", "large0", "large2", "large4")}
    rates = np.reshape(ranker.rank("q", [[name] for name in sent], sent).click_yields, (2, 3)).mean(1)
    assert rates == pytest.approx([0.05, 0.15], rel=0.3)


def test_a_precision_survives_its_byte():
    precisions = np.array([0.05, 1, 100, 1e7, np.inf])
    assert decode_precisions(encode_precisions(precisions)) == pytest.approx(precisions, rel=0.05)

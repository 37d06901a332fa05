import time

import numpy as np
import pytest
from scipy.special import logit

from cyp_model.kernels.hashing import keys_of
from cyp_model.scoring.ads import find_records
from cyp_model.scoring.overlay import Overlay, ad_variances, overlay_index
from cyp_trainer.live.joining import Joiner
from cyp_trainer.live.overlay_fit import FitSettings, OverlayFit
from cyp_trainer.live.overlay_weights import BELIEF, OverlayWeights
from cyp_trainer.live.priors import NEW_AD_VARIANCE
from cyp_trainer.live.rows import rows_of
from cyp_trainer.online.list_update import MOST_RAISED
from tests.trainer.live.events import NOON, entry, taken_clicks

LATER = NOON + 10**7


class Fitted:
    def __init__(self, ranker, **settings):
        self.fit = OverlayFit(ranker, FitSettings(**settings), 0, 0)
        self._ranker = ranker
        self._joiner = Joiner()

    def learn(self, impressions=(), clicks=(), step=250):
        self._joiner.add(entry(LATER, impressions=list(impressions), clicks=list(clicks)))
        joined = self._joiner.settle(LATER)
        for first in range(0, len(joined), step):
            part = joined[first : first + step]
            self.fit.learn(part, rows_of([item.shown for item in part]))
        return self

    @property
    def served(self):
        index = overlay_index(*self.fit.weights.take_changes(whole=True))
        return self._ranker.with_overlay(Overlay(1, self.fit.families, index))


def test_clicks_as_predicted_change_little(audience, ranker):
    fitted = Fitted(ranker).learn(audience.traffic(3000))
    assert fitted.fit.guard.fallback is None
    assert audience.lift(fitted.served) == pytest.approx(1, abs=0.08)


def test_a_new_hit_and_a_new_dud_are_told_apart(audience, ranker):
    search = (audience.searches[0][0], ["hit", "dud"])
    fitted = Fitted(ranker).learn(audience.traffic(1500, odds=[3, 0], searches=[search]))
    hit, dud = logit(audience.rates(fitted.served, *search)) - logit(audience.rates(ranker, *search))
    assert fitted.fit.guard.fallback is None
    assert hit == pytest.approx(np.log(3), abs=0.3)
    assert dud < -1


def test_the_doubt_about_a_new_ad_falls_as_it_is_shown(audience, ranker):
    query, ads = audience.searches[0]
    old = ads[ranker.cold(ads).argmin()]
    fitted = Fitted(ranker).learn(audience.traffic(200, searches=[(query, ["tried", old])]))
    expected_clicks = 200 * audience.rates(ranker, query, ["tried", old])[0]
    served = fitted.served
    records = find_records(served.snapshot.boxed, keys_of(["tried", "untried", old]), b"")
    tried, untried, known = ad_variances(served.snapshot.arrays, records.records)
    assert untried >= np.float32(NEW_AD_VARIANCE)
    assert known == 0
    assert 1 / tried - 1 / untried == pytest.approx(expected_clicks, rel=0.4)


@pytest.mark.parametrize(("deviation", "least", "most"), [(0, 1, 1), (0.8, 1.5, 5)])
def test_new_ads_are_doubted_more_where_they_prove_to_differ(audience, ranker, deviation, least, most):
    fitted = Fitted(ranker)
    at_first = fitted.fit.weights.new_ad_variance
    query, _ = audience.searches[0]
    for n, odds in enumerate(np.random.default_rng(0).lognormal(0, deviation, (12, 3))):
        search = (query, [f"new {n} {rank}" for rank in range(3)])
        fitted.learn(audience.traffic(200, odds, searches=[search]))
    assert least <= fitted.fit.weights.new_ad_variance / at_first <= most


def test_a_new_ads_evidence_is_weighed_again_under_a_wider_prior():
    slopes = np.array([2.0, -3.0, 3.0])
    curvature = 4
    beliefs = np.zeros(3, BELIEF)
    beliefs["is_new_ad"] = [True, True, False]
    beliefs["prior_precision"] = 1 / 0.1
    beliefs["precision"] = 1 / 0.1 + curvature
    beliefs["mean"] = slopes / beliefs["precision"]
    weights = OverlayWeights(limit=10, new_ad_variance=0.1)
    weights.put(np.arange(3, dtype=np.uint64), beliefs)
    weights.change_new_ad_variance(0.5)
    precisions = 1 / np.array([0.5, 0.5, 0.1]) + curvature
    assert weights.beliefs["precision"] == pytest.approx(precisions)
    assert weights.beliefs["mean"] == pytest.approx(slopes / precisions)


def test_a_flood_of_a_new_ad_stays_bounded_as_it_widens_the_prior(audience, ranker):
    query, ads = audience.searches[0]
    search = (query, ["new", *ads[1:]])
    fitted = Fitted(ranker).learn(audience.traffic(1000, [1e9, 1, 1], hours=0.01, searches=[search]))
    fitted.learn(audience.traffic(1000, searches=audience.searches[1:]))
    raised = logit(audience.rates(fitted.served, *search)) - logit(audience.rates(ranker, *search))
    assert fitted.fit.weights.new_ad_variance > 1.5 * NEW_AD_VARIANCE
    assert 1 < raised[0] < MOST_RAISED + 0.25


def test_a_sale_is_followed_and_then_forgotten(audience, ranker, monkeypatch):
    fitted = Fitted(ranker).learn(audience.traffic(4000, odds=1.6, hours=6))
    assert fitted.fit.guard.log_losses["live"] < fitted.fit.guard.log_losses["base"]
    during = audience.lift(fitted.served)
    assert during > 1.35
    with monkeypatch.context() as patch:
        patch.setattr(time, "time", lambda: LATER + 2 * 86_400)
        fitted.fit.fade_while_idle()
    assert audience.lift(fitted.served) - 1 < (during - 1) / 3
    assert audience.lift(fitted.learn(audience.traffic(4000, hours=6)).served) == pytest.approx(1, abs=0.08)


@pytest.mark.parametrize(("odds", "fault"), [(0, "no_clicks"), (30, "too_many_clicks")])
@pytest.mark.parametrize("step", [5, 1000])
def test_a_broken_feed_is_not_learned(audience, ranker, odds, fault, step):
    fitted = Fitted(ranker).learn(audience.traffic(1000))
    fitted.learn(audience.traffic(1000, odds), step=step)
    assert fitted.fit.guard.fallback == fault
    assert audience.lift(fitted.served) == pytest.approx(1, abs=0.2)
    assert fitted.learn(audience.traffic(1000)).fit.guard.fallback is None


@pytest.mark.parametrize("user", [{"features": {"user_id": "bot"}}, {"bucket_key": "bot"}])
def test_one_users_flood_is_cut_short(audience, ranker, user):
    search = audience.searches[0]
    flood = audience.traffic(2000, [1e9, 1, 1], hours=0.01, searches=[search], **user)
    assert Fitted(ranker).learn(flood).fit.impressions <= 10


def test_a_nameless_flood_is_bounded_and_honest_clicks_undo_it(audience, ranker):
    search = audience.searches[0]
    fitted = Fitted(ranker).learn(audience.traffic(1000))
    fitted.learn(audience.traffic(2000, [1e9, 1, 1], hours=0.01, searches=[search]))
    raised = logit(audience.rates(fitted.served, *search)) - logit(audience.rates(ranker, *search))
    assert 1 < raised[0] < MOST_RAISED + 0.25  # The last step may pass the limit.
    assert audience.lift(fitted.served, audience.searches[1:]) < 1.15
    fitted.learn(audience.traffic(2500, searches=audience.searches[:3]))
    assert audience.lift(fitted.served, [search]) == pytest.approx(1, abs=0.2)


def test_an_overlay_that_does_worse_than_its_base_is_withheld_until_it_does_better(audience, ranker):
    searches = audience.searches[:2]
    fitted = Fitted(ranker).learn(audience.traffic(4000, odds=3, hours=0.01, searches=searches))
    assert (
        fitted.learn(audience.traffic(500, hours=0.01, searches=searches)).fit.guard.fallback
        == "worse_than_base"
    )
    assert (
        fitted.learn(audience.traffic(1000, odds=3, hours=0.01, searches=searches)).fit.guard.fallback is None
    )


def test_late_clicks_correct_the_impressions_that_were_learned_without_them(audience, ranker):
    rows = audience.traffic(3000, hours=0.01)
    timely = audience.lift(Fitted(ranker).learn(rows).served)
    corrected = Fitted(ranker)
    late = []
    for first in range(0, len(rows), 100):
        clicks = [event for row in rows[first : first + 100 : 3] for event in taken_clicks(row)]
        corrected.learn(rows[first : first + 100], late)
        late = clicks
    assert audience.lift(corrected.served) == pytest.approx(timely, abs=0.05)
    assert audience.lift(Fitted(ranker).learn(rows).served) < 0.8 * timely
    assert corrected.fit.needs_hindsight


def test_a_full_overlay_keeps_the_weights_that_say_most(audience, ranker):
    search = (audience.searches[0][0], ["hit"])
    fitted = Fitted(ranker, max_weights=300).learn(audience.traffic(500, odds=3, searches=[search]))
    before = audience.lift(fitted.served, [search])
    fitted.learn(audience.traffic(1000, searches=[(f"query {n}", [f"ad {n}"]) for n in range(500)]))
    assert fitted.fit.weights.count <= 300
    assert audience.lift(fitted.served, [search]) > 0.7 * before > 1.3


@pytest.mark.parametrize("limit", [1000, 10_000])
def test_dropping_weights_favours_no_outcome(limit):
    """Rare keys, 1% of them clicked once, as the prior expects."""
    beliefs = np.zeros(5000, BELIEF)
    beliefs["mean"] = np.where(np.arange(5000) % 100, -0.01, 0.99) / 100
    beliefs[["precision", "prior_precision", "half_life"]] = (100.01, 100, 1e6)
    weights = OverlayWeights(limit, new_ad_variance=0.1)
    weights.put(np.arange(5000, dtype=np.uint64), beliefs)
    weights.fade(600)
    assert np.mean(weights.beliefs["mean"] > 0) == pytest.approx(0.01, abs=0.003)


def test_an_overlay_is_in_every_answer_and_leaves_its_base_alone(audience, ranker):
    query, ads = audience.searches[0]
    before = audience.rates(ranker, query, ads)
    served = Fitted(ranker).learn(audience.traffic(500, odds=2)).served
    composed = served.compose(query, ads, time=NOON, log=True, explain=True)
    rates = audience.rates(served, query, composed.best.ads)
    assert composed.best.click_rates == composed.log.click_rates == rates.tolist()
    assert [slot.score for slot in composed.explanation.slots] == pytest.approx(logit(rates), abs=1e-4)
    assert (composed.delta, composed.log.delta, ranker.compose(query, ads).delta) == (1, 1, None)
    assert (audience.rates(ranker, query, ads) == before).all()

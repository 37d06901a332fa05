import time

import numpy as np
import pytest
from scipy.special import logit

from cyp_model.scoring.overlay import Overlay, overlay_index
from cyp_trainer.live.joining import Joiner
from cyp_trainer.live.list_update import MOST_RAISED
from cyp_trainer.live.overlay_fit import FitSettings, OverlayFit
from cyp_trainer.live.rows import rows_at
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
            self.fit.learn(part, rows_at((item.shown.body, item.shown.index) for item in part))
        return self

    @property
    def served(self):
        index = overlay_index(*self.fit.weights.take_changes(whole=True))
        return self._ranker.with_overlay(Overlay(1, self.fit.families, index))


def test_clicks_as_predicted_change_little(shop, ranker):
    fitted = Fitted(ranker).learn(shop.traffic(3000))
    assert fitted.fit.guard.fallback is None
    assert shop.lift(fitted.served) == pytest.approx(1, abs=0.08)


def test_a_new_hit_and_a_new_dud_are_told_apart(shop, ranker):
    search = (shop.searches[0][0], ["hit", "dud"])
    fitted = Fitted(ranker).learn(shop.traffic(1500, odds=[3, 0], searches=[search]))
    hit, dud = logit(shop.rates(fitted.served, *search)) - logit(shop.rates(ranker, *search))
    assert fitted.fit.guard.fallback is None
    assert hit == pytest.approx(np.log(3), abs=0.3)
    assert dud < -1


def test_a_sale_is_followed_and_then_forgotten(shop, ranker, monkeypatch):
    fitted = Fitted(ranker).learn(shop.traffic(4000, odds=1.6, hours=6))
    assert fitted.fit.guard.log_losses["live"] < fitted.fit.guard.log_losses["base"]
    during = shop.lift(fitted.served)
    assert during > 1.35
    with monkeypatch.context() as patch:
        patch.setattr(time, "time", lambda: LATER + 2 * 86_400)
        fitted.fit.fade_while_idle()
    assert shop.lift(fitted.served) - 1 < 0.25 * (during - 1)
    assert shop.lift(fitted.learn(shop.traffic(4000, hours=6)).served) == pytest.approx(1, abs=0.08)


@pytest.mark.parametrize(("odds", "fault"), [(0, "no_clicks"), (30, "too_many_clicks")])
@pytest.mark.parametrize("step", [5, 1000])
def test_a_broken_feed_is_not_learned(shop, ranker, odds, fault, step):
    fitted = Fitted(ranker).learn(shop.traffic(1000))
    fitted.learn(shop.traffic(1000, odds), step=step)
    assert fitted.fit.guard.fallback == fault
    assert shop.lift(fitted.served) == pytest.approx(1, abs=0.2)
    assert fitted.learn(shop.traffic(1000)).fit.guard.fallback is None


def test_one_users_flood_is_cut_short(shop, ranker):
    search = shop.searches[0]
    flood = shop.traffic(2000, [1e9, 1, 1], hours=0.01, searches=[search], features={"user_id": "bot"})
    assert Fitted(ranker).learn(flood).fit.impressions <= 10


def test_a_nameless_flood_is_bounded_and_honest_clicks_undo_it(shop, ranker):
    search = shop.searches[0]
    fitted = Fitted(ranker).learn(shop.traffic(1000))
    fitted.learn(shop.traffic(2000, [1e9, 1, 1], hours=0.01, searches=[search]))
    raised = logit(shop.rates(fitted.served, *search)) - logit(shop.rates(ranker, *search))
    assert 1 < raised[0] < MOST_RAISED + 0.25  # The last step may pass the limit.
    assert shop.lift(fitted.served, shop.searches[1:]) < 1.15
    fitted.learn(shop.traffic(1500, searches=shop.searches[:3]))
    assert shop.lift(fitted.served, [search]) == pytest.approx(1, abs=0.2)


def test_an_overlay_that_does_worse_than_its_base_is_withheld_until_it_does_better(shop, ranker):
    searches = shop.searches[:2]
    fitted = Fitted(ranker).learn(shop.traffic(4000, odds=3, hours=0.01, searches=searches))
    assert (
        fitted.learn(shop.traffic(500, hours=0.01, searches=searches)).fit.guard.fallback == "worse_than_base"
    )
    assert fitted.learn(shop.traffic(1000, odds=3, hours=0.01, searches=searches)).fit.guard.fallback is None


def test_late_clicks_correct_the_impressions_that_were_learned_without_them(shop, ranker):
    rows = shop.traffic(3000, hours=0.01)
    timely = shop.lift(Fitted(ranker).learn(rows).served)
    corrected = Fitted(ranker)
    late = []
    for first in range(0, len(rows), 100):
        clicks = [event for row in rows[first : first + 100 : 3] for event in taken_clicks(row)]
        corrected.learn(rows[first : first + 100], late)
        late = clicks
    assert shop.lift(corrected.served) == pytest.approx(timely, abs=0.05)
    assert shop.lift(Fitted(ranker).learn(rows).served) < 0.8 * timely
    assert corrected.fit.needs_hindsight


def test_a_full_overlay_keeps_the_weights_that_say_most(shop, ranker):
    search = (shop.searches[0][0], ["hit"])
    fitted = Fitted(ranker, max_weights=300).learn(shop.traffic(500, odds=3, searches=[search]))
    before = shop.lift(fitted.served, [search])
    fitted.learn(shop.traffic(1000, searches=[(f"query {n}", [f"ad {n}"]) for n in range(500)]))
    assert fitted.fit.weights.count <= 300
    assert shop.lift(fitted.served, [search]) > 0.7 * before > 1.3


def test_an_overlay_is_in_every_answer_and_leaves_its_base_alone(shop, ranker):
    query, ads = shop.searches[0]
    before = shop.rates(ranker, query, ads)
    served = Fitted(ranker).learn(shop.traffic(500, odds=2)).served
    composed = served.compose(query, ads, time=NOON, log=True, explain=True)
    rates = shop.rates(served, query, composed.best.ads)
    assert composed.best.click_rates == composed.log.click_rates == rates.tolist()
    assert [slot.score for slot in composed.explanation.slots] == pytest.approx(logit(rates), abs=1e-4)
    assert (composed.delta, composed.log.delta, ranker.compose(query, ads).delta) == (1, 1, None)
    assert (shop.rates(ranker, query, ads) == before).all()

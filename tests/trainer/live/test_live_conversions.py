import time
from threading import Event

import numpy as np
import pytest

from cyp_model.features.families import Family
from cyp_model.scoring.overlay import Overlay, overlay_index
from cyp_model.stores import open_store
from cyp_trainer.live.joining import Joiner
from cyp_trainer.live.learner import Learner, LearnSettings
from cyp_trainer.live.lease import Lease
from cyp_trainer.live.overlay_fit import FitSettings, OverlayFit
from cyp_trainer.live.rows import rows_of
from tests.trainer.converting import ADS, HOUR, MEAN_DELAY, RATES, converting_ranker
from tests.trainer.live.events import NOON, click, entry, impression, send


def traffic(rates, size=2400, hours=24, mean_delay=MEAN_DELAY):
    """Impressions, of which half are clicked, and the conversions, as (time, part, event)."""
    rng = np.random.default_rng(1)
    events = []
    for n, ad in enumerate(rng.choice(list(ADS), size).tolist()):
        moment = NOON + n * hours * HOUR / size
        events.append((moment, "impressions", impression(f"r{n}", [ad], moment, "q", clicks=[n % 2])))
        if n % 2 and rng.random() < rates.get(ad, rates.get(ad[:4], 0)):
            moment += rng.exponential(mean_delay)
            events.append((moment, "conversions", click(f"r{n}", ad, time=moment)))
    return events


def parts_of(events):
    return {
        name: [event for _, part, event in events if part == name] for name in ("impressions", "conversions")
    }


def lifts(ranker):
    """Each ad's conversion rate over the base's."""

    def rate(each, ad):
        return each.rank("q", [[ad]], time=NOON).best.conversion_rates[0]

    return {ad: rate(ranker, ad) / rate(converting_ranker(), ad) for ad in ADS}


def learned(events, hours=24, uploaded_every=1):
    """The lifts after so many hours, with the conversions sent every so many."""
    fit = OverlayFit(converting_ranker(), FitSettings(), 0, 0)
    joiner = Joiner()
    unsent = []
    for hour in range(1, hours + 1):
        now = NOON + hour * HOUR
        parts = parts_of([event for event in events if now - HOUR <= event[0] < now])
        unsent += parts.pop("conversions")
        if hour % uploaded_every == 0:
            parts["conversions"] = unsent
            unsent = []
        joiner.add(entry(now, **parts))
        joined = joiner.settle(now)
        fit.learn(joined, rows_of([item.shown for item in joined]))
        fit.conversions.learn(now)
    index = overlay_index(*fit.weights.take_changes(whole=True))
    return lifts(converting_ranker().with_overlay(Overlay(1, fit.families, index)))


@pytest.mark.parametrize("uploaded_every", [1, 24])
def test_conversions_that_are_still_to_come_lower_no_rate(uploaded_every):
    """Under half have come by the end."""
    found = learned(traffic(RATES), uploaded_every=uploaded_every)
    assert np.mean(list(found.values())) == pytest.approx(1, abs=0.15)
    assert set(found.values()) != {1}


def test_an_ad_that_starts_or_stops_converting_is_followed():
    found = learned(traffic(RATES | {"lamp0": 0.7, "sofa0": 0}), hours=48)
    assert found["lamp0"] == max(found.values()) > 1.3
    assert found["sofa0"] == min(found.values()) < 0.9


def test_clicks_with_no_feed_of_conversions_change_no_rate():
    assert set(learned(traffic({}, size=600)).values()) == {1}


def test_the_learner_publishes_conversions_and_forgets_trimmed_clicks(tmp_path, monkeypatch):
    store = open_store(tmp_path / "store")
    store.publish(converting_ranker().model)
    send(store, **parts_of(traffic({"sofa": 0.9, "lamp": 0.3}, size=600)))
    lease = Lease(store.learned, seconds=0.01)
    lease.take(Event())
    learner = Learner(store, lease, LearnSettings(tmp_path / "archive", wait_seconds=0, retention_days=1))
    learner.step()
    overlay = store.learned.state().overlay
    [delta] = map(store.learned.read, overlay.deltas)
    families = list(map(Family.from_json, overlay.families))
    assert (
        min(lifts(converting_ranker().with_overlay(Overlay(1, families, overlay_index(*delta)))).values())
        > 1.05
    )
    later = time.time() + 48 * HOUR
    monkeypatch.setattr(time, "time", lambda: later)
    learner.step()
    learner.checkpoint()
    assert not learner._fit.conversions.clicks._clicks

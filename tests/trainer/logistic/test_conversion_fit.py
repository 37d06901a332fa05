from dataclasses import replace

import numpy as np
import pytest

from cyp_model import Ranker
from cyp_model.format.model import Model
from cyp_trainer.clicklog import Conversions
from cyp_trainer.train import train
from tests.builders import make_log
from tests.trainer.converting import (
    ADS,
    DAY,
    RATES,
    SETTINGS,
    START,
    converting_log,
    converting_ranker,
    with_conversions,
)


def best(ads, price=20.0, **sent):
    described = {ad: {"features": {"price": price}, **sent} for ad in ads}
    return converting_ranker().rank("q", [ads], described, time=START).best


def test_clicks_that_may_still_convert_are_no_failures():
    """Over a quarter of this log's conversions come after its end."""
    lists = converting_log().lists
    predicted = converting_ranker().predict(lists)
    is_sofa = np.char.startswith(lists.ad_ids, "sofa")[lists.ad]
    assert predicted.conversion_rates[is_sofa].mean() == pytest.approx(RATES["sofa"], abs=0.05)
    assert predicted.conversion_rates[~is_sofa].mean() == pytest.approx(RATES["lamp"], abs=0.025)


def test_a_new_ad_converts_as_its_words_say():
    [sofa] = best(["new"], title="sofa offer").conversion_rates
    [lamp] = best(["new"], title="lamp offer").conversion_rates
    assert sofa > 0.5
    assert lamp < 0.15


@pytest.mark.parametrize("price", [8.0, 20.0, 60.0])
def test_the_value_follows_the_price(price):
    assert best(["sofa0"], price).conversion_values == pytest.approx([2 * price], rel=0.12)


def test_the_held_out_clicks_are_reported():
    described = converting_ranker().model.manifest["conversions"]
    for held_out in (described["held_out"], described["value"]["held_out"]):
        assert held_out["error"] < 0.97 * held_out["baseline_error"]


def test_every_way_to_score_agrees_after_storing():
    ranker = Ranker(Model.from_bytes(converting_ranker().model.to_bytes()), warm_options=False)
    log = converting_log().take(np.arange(1))
    [ad] = log.lists.ads_of(0)
    sent = {ad: {"features": {"price": log.lists.features["price"].values[0].item()}}}
    predicted = ranker.predict(log.lists)
    ranked = ranker.rank("q", [[ad]], sent, time=START, explain=True)
    composed = ranker.compose("q", [ad], sent, time=START, positions=[7])
    for shown in (ranked.best, composed.best):
        assert shown.conversion_rates == pytest.approx(predicted.conversion_rates)
        assert shown.conversion_values == pytest.approx(predicted.conversion_values)
    [slot] = ranked.explanation.slots
    assert 1 / (1 + np.exp(-slot.score)) == pytest.approx(ranked.best.click_rates[0])


def test_conversions_change_no_click_rate():
    log = converting_log(400)
    both = Ranker(train(log, ADS, SETTINGS), warm_options=False).predict(log.lists)
    alone = Ranker(train(replace(log, conversions=None), ADS, SETTINGS), warm_options=False).predict(
        log.lists
    )
    assert both.click_rates == pytest.approx(alone.click_rates, rel=1e-5)
    assert alone.conversion_rates is None


@pytest.mark.parametrize(("count", "low", "high"), [(1, 0.001, 0.05), (None, 0.9, 1)], ids=["one", "all"])
def test_one_conversion_or_nothing_else_gives_sane_rates(count, low, high):
    log = converting_log(300)
    counts = np.zeros(len(log))
    counts[np.flatnonzero(log.slot_clicks)[:count]] = 1
    log = with_conversions(log, counts=counts, values=counts * 5, delays=counts * 0)
    predicted = Ranker(train(log, ADS, SETTINGS), warm_options=False).predict(log.lists)
    assert low < predicted.conversion_rates.min() <= predicted.conversion_rates.max() < high
    assert predicted.conversion_values == pytest.approx(5, rel=0.05)


def test_a_mistyped_value_a_refund_and_a_blank_leave_the_others_be():
    log = converting_log(1500, mean_delay=0)
    values = log.conversions.values.copy()
    usual = values[values > 0].mean()
    values[np.flatnonzero(values)[:3]] = [1e12, -50, np.nan]
    ranker = Ranker(train(with_conversions(log, values=values), ADS, SETTINGS), warm_options=False)
    assert ranker.predict(log.lists).conversion_values.mean() == pytest.approx(usual, rel=0.3)
    assert ranker.model.manifest["conversions"]["value"]["outliers"] == 1


def half_life_of(searches, converted, times):
    log = make_log([(query, [ad], [1], 1) for query, ad in searches], times)
    counts = np.array(converted, float)
    log = replace(log, conversions=Conversions(counts, counts * np.nan, counts * np.nan, None))
    return train(log, {}, SETTINGS).manifest["conversions"]["half_life_days"]


def test_old_clicks_are_not_forgotten_by_luck():
    """Nothing drifts here, and yet a half-life of 3.5 days gains over a standard error."""
    rng = np.random.default_rng(16)
    rows = [((f"q{rng.integers(300)}", f"a{rng.integers(500)}"), rng.random() < 0.3) for _ in range(1000)]
    assert half_life_of(*zip(*rows, strict=True), np.sort(rng.integers(0, 200 * DAY, 1000))) is None


def test_old_clicks_are_forgotten_when_other_ads_begin_to_convert():
    rng = np.random.default_rng(0)
    times = np.sort(rng.integers(0, 100 * DAY, 3000))
    ads = rng.integers(60, size=len(times))
    converted = rng.random(len(times)) < np.where(ads % 2 == (times > 60 * DAY), 0.7, 0.1)
    assert half_life_of([(f"q{ad // 2}", f"a{ad}") for ad in ads], converted, times) <= 28

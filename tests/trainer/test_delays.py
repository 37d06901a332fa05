from dataclasses import replace

import numpy as np
import pytest

from cyp_model.lists import NO_TIME
from cyp_trainer.delays import NO_DELAYS, maturity_of
from cyp_trainer.reading.loading.arrays import sum_by_period
from tests.trainer.converting import DAY, HOUR, MEAN_DELAY, START, converting_log, with_conversions

TRUE_RATE = 0.35
LOG = converting_log(20_000, days=5)
AT_ONCE = converting_log(4000, days=6, mean_delay=0)


def maturity(log):
    return maturity_of(log, log.conversions)


def test_the_curve_allows_for_the_long_delays_that_a_log_cannot_have():
    found = maturity(LOG)
    ages = np.array([2, 12, 24, 48]) * HOUR
    assert found.delays.share_by(ages) == pytest.approx(1 - np.exp(-ages / MEAN_DELAY), abs=0.025)
    assert LOG.conversions.counts.sum() / LOG.clicks.sum() < 0.87 * TRUE_RATE
    assert found.rate == pytest.approx(TRUE_RATE, rel=0.04)


def test_sums_give_nearly_the_same_rate():
    summed = sum_by_period(replace(LOG, lists=replace(LOG.lists, time=LOG.last_time, features={})))
    assert len(summed) < len(LOG) / 50
    assert maturity(summed).rate == pytest.approx(TRUE_RATE, rel=0.08)


def test_a_misdated_conversion_does_not_make_every_click_old():
    delays = LOG.conversions.delays.copy()
    delays[delays.argmax()] = 900 * DAY
    misdated = with_conversions(LOG, delays=delays, known_until=START + 905 * DAY)
    assert maturity(misdated).rate == pytest.approx(maturity(LOG).rate, rel=0.01)


def test_conversions_that_were_exported_before_the_clicks_end_the_watch():
    counts, _, delays, _ = LOG.conversions
    kept = LOG.last_time + delays < START + 4 * DAY
    stale = with_conversions(LOG, counts=counts * kept, delays=delays * kept)
    assert maturity(stale).rate == pytest.approx(TRUE_RATE, rel=0.05)


@pytest.mark.parametrize(("first", "last"), [(0, 6), (0, 4), (2, 6)])
def test_with_no_conversion_time_only_the_days_that_have_conversions_count(first, last):
    day = (AT_ONCE.last_time - START) // DAY
    counts = AT_ONCE.conversions.counts * (day >= first) * (day < last)
    found = maturity(
        with_conversions(AT_ONCE, counts=counts, delays=np.where(counts, np.nan, 0), known_until=None)
    )
    assert found.delays == NO_DELAYS
    assert found.shares.mean() == pytest.approx((last - first) / 6, abs=0.03)
    assert found.shares[counts > 0].min() == 1


def test_clicks_with_no_time_have_had_their_chance():
    untimed = replace(LOG, lists=replace(LOG.lists, time=np.full(len(LOG), NO_TIME)), last_time=None)
    assert maturity(untimed).shares.min() == 1

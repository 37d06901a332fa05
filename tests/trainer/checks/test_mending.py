"""Wrong clocks and outages, which are put right whatever model is active."""

import time

import numpy as np
import pytest

from cyp_model import Ranker
from cyp_model.lists import NO_TIME
from cyp_trainer.checks.mending import mend
from cyp_trainer.checks.outages import find_outages
from cyp_trainer.logistic.unusual_days import find_unusual_days
from cyp_trainer.train import train
from tests.builders import make_log
from tests.trainer.checks.traffic import (
    DAY,
    HOUR,
    ODD_NIGHTS,
    OUTAGES,
    REAL_CHANGES,
    START,
    long_visits,
    uneven_sums,
    week,
)


@pytest.mark.parametrize("name", REAL_CHANGES)
@pytest.mark.parametrize("requests", [30, 3000])
def test_a_real_change_is_left_alone(name, requests):
    log = REAL_CHANGES[name](week(0, requests)).log()
    mended = mend(log)
    assert mended.log is log
    assert not mended.ongoing


@pytest.mark.parametrize(
    ("name", "first", "last"),
    [
        ("no clicks on five days", 24, 144),
        ("80% of two middle days' clicks lost", 48, 96),
        ("no clicks for 8 hours", 78, 90),
        ("no clicks for 4 hours of one period", 84, 90),
        ("no clicks for 4 hours across two periods", 78, 90),
        ("no clicks for 2 hours", 84, 90),
        ("no clicks for the last 4 hours", 162, 168),
        ("no clicks at position 2 for a day", 72, 96),
        ("a scraper's night", 96, 102),
        ("a scraper's last night", 162, 168),
    ],
)
def test_the_periods_of_an_outage_are_left_out(name, first, last):
    mended = mend((OUTAGES | ODD_NIGHTS)[name](week(0)).log())
    kept = set((mended.log.lists.time - START) // HOUR)
    left_out = set(range(0, 168, 6)) - kept
    assert set(range(first, last, 6)) <= left_out <= set(range(first - 6, last + 6, 6))
    assert mended.changes["outages"]
    assert not mended.ongoing


@pytest.mark.parametrize("seed", range(3))
def test_clicks_that_come_in_bursts_are_not_taken_for_outages_or_sales(seed):
    log = long_visits(seed)
    assert not find_outages(log)
    assert len(find_unusual_days(log)) <= 1  # of 60 days


def test_a_dead_day_is_found_among_bursts():
    (outage,) = find_outages(long_visits(0, dead_day=20))
    assert outage.start <= START + 20 * DAY
    assert outage.end >= START + 21 * DAY


def test_a_dead_day_is_found_in_daily_sums():
    clicks = [900, 1000, 1100, 0, 1000, 600, 500]
    log = make_log([("q", ["a"], [n], 10_000) for n in clicks], START + DAY * np.arange(7))
    assert mend(log).log.clicks.tolist() == [n for n in clicks if n]


@pytest.mark.parametrize("steady", [True, False])
def test_very_uneven_sums_are_no_outage(steady):
    for seed in range(10):
        log = uneven_sums(seed, steady=steady)
        assert find_outages(log) == []


def test_a_dead_day_is_found_among_very_uneven_sums():
    [outage] = find_outages(uneven_sums(rows=40, dead_day=5))
    assert (outage.start, outage.ongoing) == (START + 5 * DAY, False)


def test_a_weak_day_of_the_week_is_no_outage():
    clicks = [1000, 900, 1100, 1000, 950, 1000, 250] * 2
    log = make_log([("q", ["a"], [n], 10_000) for n in clicks], START + DAY * np.arange(14))
    assert not mend(log).ongoing
    assert mend(log.take(np.arange(7, 14))).ongoing


def test_an_outage_does_not_reach_the_model():
    traffic = week(0, requests=1000)
    model = train(traffic.scaled(traffic.hours(48, 72), 0).log(), {})
    assert model.manifest["data"]["impressions"] == 7000
    assert model.manifest["mended"]["outages"] == [
        "clicks are missing from 2024-01-03T00:00Z to 2024-01-04T00:00Z"
    ]
    that_day = traffic.take(traffic.hours(48, 72)).log()
    predicted = Ranker(model, warm_options=False).score(that_day.lists).click_yields @ that_day.impressions
    assert predicted == pytest.approx(that_day.clicks.sum(), rel=0.2)


@pytest.mark.parametrize("name", ["a row dated 2038", "rows dated a month ahead", "a day dated 2038"])
def test_a_wrong_clock_does_not_move_the_end_of_the_log(name):
    log = ODD_NIGHTS[name](week(0, requests=300)).log()
    mended = mend(log)
    assert START + 5 * DAY < mended.log.source["latest_log_time"] < START + 7 * DAY
    assert mended.log.impressions.sum() == log.impressions.sum()
    undated = mended.log.impressions[mended.log.lists.time == NO_TIME].sum()
    assert mended.changes["misdated_impressions"] == undated > 0


def test_a_late_day_counts_unless_it_is_in_the_future():
    for days_ago, misdated in ((60, False), (10, True)):
        traffic = week((int(time.time()) - START) // DAY - days_ago, requests=300)
        mended = mend(traffic.moved(traffic.hours(144, 168), 30).log())
        assert bool(mended.changes["misdated_impressions"]) == misdated
        assert mended.log.source["latest_log_time"] < time.time()


def test_a_log_that_is_all_in_the_future_has_no_end():
    assert mend(week(36_500, requests=30).log()).log.source["latest_log_time"] is None

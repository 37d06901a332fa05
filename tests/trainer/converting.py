"""Logs of single clicks whose conversions come from a planted rule, and come late."""

from dataclasses import replace
from functools import cache

import numpy as np

from cyp_model import Ranker
from cyp_model.ads import Ad
from cyp_model.lists import PERIOD_SECONDS, FeatureColumn
from cyp_model.schema import DEFAULT_SCHEMA, Column
from cyp_trainer.clicklog import Conversions
from cyp_trainer.settings import DEFAULT_FEATURES, Feature, Settings
from cyp_trainer.train import train
from tests.builders import make_log

HOUR = 3600
DAY = 86_400
START = 1_780_012_800  # a midnight
MEAN_DELAY = 20 * HOUR
RATES = {"sofa": 0.6, "lamp": 0.1}  # by the word in an ad's title
ADS = {f"{word}{n}": Ad(title=f"{word} offer") for word in RATES for n in range(8)}
SCHEMA = DEFAULT_SCHEMA.plus(Column("price", "slot", "number"))
SETTINGS = Settings(features=DEFAULT_FEATURES - {Feature.TREES})


def converting_log(size=6000, days=3, mean_delay=MEAN_DELAY, scale=1.0):
    """Half of the ads are clicked. A conversion is worth twice the price on average."""
    rng = np.random.default_rng(0)
    end = START + days * DAY
    times = np.sort(rng.integers(START, end, size))
    shown = rng.choice(list(ADS), size).tolist()
    clicks = rng.integers(2, size=size)
    prices = rng.lognormal(3, 0.7, size)
    delays = rng.exponential(mean_delay, size)
    rates = scale * np.array([RATES[ad[:4]] for ad in shown])
    counts = clicks * (rng.random(size) < rates) * (times + delays < end) * 1.0
    values = counts * prices * rng.gamma(8, 2 / 8, size)
    rows = [("q", [ad], [click], 1) for ad, click in zip(shown, clicks, strict=True)]
    log = make_log(rows, times - times % PERIOD_SECONDS)
    return replace(
        log,
        lists=replace(log.lists, schema=SCHEMA, features={"price": FeatureColumn(prices)}),
        last_time=times,
        conversions=Conversions(counts, values, counts * delays, end),
    )


def with_conversions(log, **changes):
    return replace(log, conversions=log.conversions._replace(**changes))


@cache
def converting_ranker():
    return Ranker(train(converting_log(), ADS, SETTINGS), warm_options=False)

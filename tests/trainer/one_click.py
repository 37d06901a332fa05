"""Simulated logs in which users click one result at most."""

import numpy as np
from scipy.special import expit

from tests.builders import make_log


def at_most_one(appeal):
    odds = np.exp(appeal) / np.arange(1, len(appeal) + 1)
    return odds / (odds.sum() + 1)


def exactly_one(appeal):
    return at_most_one(appeal) / at_most_one(appeal).sum()


def cascade(appeal):
    """Users read down the list, and stop at their first click."""
    passed = np.cumprod(expit(-appeal))
    return expit(appeal) * np.append(1, passed[:-1])


def one_click_log(chances, depth, lists=1000, queries=30, spread=1.0, impressions=1, totals=False):
    rng = np.random.default_rng(0)
    appeal = rng.normal(0, spread, (queries, 20))
    rows = []
    for query in rng.integers(queries, size=lists):
        ads = rng.choice(20, depth, replace=False)
        clicks = rng.multinomial(impressions, [*chances(appeal[query, ads]) * (1 - 1e-9), 0])[:-1]
        ad_ids = [f"a{query}-{ad}" for ad in ads]
        rows.append((f"q{query}", ad_ids, clicks.sum() if totals else clicks, impressions))
    return make_log(rows)


def calibration(ranker, log):
    return ranker.score(log.lists).click_yields @ log.impressions / log.clicks.sum()

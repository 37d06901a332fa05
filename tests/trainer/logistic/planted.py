"""Small logs whose clicks come from a rule that a test plants."""

import numpy as np

from cyp_model import Ranker
from cyp_trainer.settings import DEFAULT_FEATURES, Settings
from cyp_trainer.train import train
from tests.builders import make_log

DAY = 86_400


def fit(log, ads=None, on=(), off=(), **settings):
    features = DEFAULT_FEATURES.union(on).difference(off)
    return Ranker(train(log, ads or {}, Settings(features=features, **settings)), warm_options=False)


def clicked(rng, shown, rate, impressions=100, **columns):
    """A log of the (query, ads) pairs, in which `rate(row, query, ads, position)` is the truth."""
    rows = [
        (
            query,
            ads,
            rng.binomial(impressions, [rate(n, query, ads, p) for p in range(len(ads))]),
            impressions,
        )
        for n, (query, ads) in enumerate(shown)
    ]
    return make_log(rows, **columns)


def random_lists(rng, count, queries, ad_ids, depths=(1, 2, 3)):
    return [
        (str(rng.choice(queries)), rng.choice(ad_ids, rng.choice(depths), replace=False).tolist())
        for _ in range(count)
    ]


def names(prefix, count):
    return [f"{prefix}{n}" for n in range(count)]


def log_loss(ranker, log):
    rates = ranker.score(log.lists).click_rates
    shown = log.impressions[log.lists.list_of_slot]
    return (
        -(log.slot_clicks * np.log(rates) + (shown - log.slot_clicks) * np.log1p(-rates)).sum() / shown.sum()
    )

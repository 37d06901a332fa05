"""Decides which domains are brands. Anyone can register one that spells a query, so clicks must show it."""

import numpy as np

from cyp_model.features import statistics
from cyp_model.features.fields import Stage
from cyp_model.kernels.index import number_keys
from cyp_trainer.builder import ModelBuilder, key_set
from cyp_trainer.coec import clicks_by_slot, reference_rates
from cyp_trainer.features.matrices import EncodedLog
from cyp_trainer.logistic.examples import Examples

LEAST_SCORE = 3.0  # in standard errors


def learn_brands(builder: ModelBuilder, examples: Examples, encoded: EncodedLog, sites: np.ndarray) -> None:
    """A brand's ads get more clicks, on the queries that spell it, than an average ad would in their places.

    `sites` has the key of each ad's registrable domain, or 0.
    """
    if not sites.any():
        return
    builder.statistics["brand sites"] = key_set(statistics.BRAND_SITE, sites)  # to see which are spelt
    encoded.ad_features([])
    encoded.match_features([])

    log = examples.log
    of_slot = log.lists.list_of_slot
    spelt = (encoded.measures.is_brand[encoded.match_of_slot] > 0) & ~examples.held_out[of_slot]
    ads = encoded.row_of_slot[Stage.AD][spelt]
    site, _ = number_keys(sites[ads])
    clicks = np.bincount(site, clicks_by_slot(log)[spelt])
    expected = np.bincount(site, (log.impressions[of_slot] * reference_rates(log))[spelt])
    shown = ads[_are_brands(clicks, expected)[site]]
    builder.statistics["brand sites"] = key_set(statistics.BRAND_SITE, sites[shown])
    builder.statistics["brands"] = key_set(statistics.BRAND, encoded.ads.records["brand"][shown])


def _are_brands(clicks: np.ndarray, expected: np.ndarray) -> np.ndarray:
    """For each site. Unless such sites gain as a whole, those that seem to have only been lucky."""
    stand_out = clicks.sum() - expected.sum() > LEAST_SCORE * np.sqrt(expected.sum())
    return stand_out & (clicks > expected)

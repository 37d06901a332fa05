"""Tries new ads: a click on one counts for more, for as long as the learner is in doubt about its rate.

The bonus follows the variance and not the deviation, so it is small where new ads are much alike, and soon
gone from an ad that has been tried.
"""

import numpy as np

from cyp_model.composing.best_list import Composition, find_best_list
from cyp_model.composing.objective import objective_of
from cyp_model.composing.rules import Rules, scaled
from cyp_model.errors import RequestError
from cyp_model.requests.encoded import EncodedRequest
from cyp_model.requests.messages import Explore
from cyp_model.scoring.overlay import ad_variances


def hopeful_scores(encoded: EncodedRequest, scores: np.ndarray) -> np.ndarray:
    """The `scores` of the request's lists, with the bonuses of their new ads."""
    bonuses = _bonuses(encoded)
    if bonuses is None:
        return scores
    gains = encoded.rates * (objective_of(encoded).click_values * bonuses)[encoded.slots]
    list_of_slot = np.repeat(np.arange(len(scores)), np.diff(encoded.starts))
    return scores + np.bincount(list_of_slot, gains, len(scores))


def hopeful_composition(
    encoded: EncodedRequest, rules: Rules, found: Composition
) -> tuple[Rules, Composition]:
    """The rules with the bonuses of new ads, and the best lists under those."""
    bonuses = _bonuses(encoded)
    if bonuses is None:
        return rules, found
    hopeful = rules._replace(click_values=scaled(rules.click_values * (1 + bonuses)))
    try:
        return hopeful, find_best_list(encoded.snapshot.boxed, encoded.ads, hopeful)
    except RequestError:  # A bounded search can miss the lists that meet `min_click_rate`.
        return rules, found


def _bonuses(encoded: EncodedRequest) -> np.ndarray | None:
    """(ads,): each as a share of a click's value. None if no ad has one."""
    settings = encoded.request.explore
    if not (isinstance(settings, Explore) and settings.optimism):
        return None
    variances = ad_variances(encoded.snapshot.arrays, encoded.ads.records)
    return np.expm1(settings.optimism * variances) if variances.any() else None

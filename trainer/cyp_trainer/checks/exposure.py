"""Each slot's clicks and expected clicks, weighted so that one huge sum cannot speak for its whole period."""

from typing import NamedTuple

import numpy as np

from cyp_trainer.checks.groups import group_numbers
from cyp_trainer.clicklog import ClickLog
from cyp_trainer.coec import clicks_by_slot, coec, expected_clicks

CLICKS_AN_AD = 3  # One ad may be a dud, so it is expected to earn no more clicks than this.


class Exposure(NamedTuple):
    """Each array has shape (slots,). A slot that is due few clicks has a weight of 1."""

    clicks: np.ndarray
    expected: np.ndarray


def exposure_of(log: ClickLog) -> Exposure:
    """A large sum is judged by its ad's other rows, and counts less the more that such sums stray."""
    lists = log.lists
    row = lists.list_of_slot
    clicks = clicks_by_slot(log)
    expected = expected_clicks(log)
    large = np.maximum(clicks, expected) > CLICKS_AN_AD
    if not large.any():
        return Exposure(clicks, expected)

    pair = group_numbers(lists.query[row], lists.ad)
    other_clicks = (np.bincount(pair, clicks)[pair] - clicks)[large].clip(0)
    other_expected = (np.bincount(pair, expected)[pair] - expected)[large].clip(0)
    expected[large] *= coec(other_clicks, other_expected, prior_clicks=1)
    doubt = 1.0 / (other_clicks + 1) + _straying(clicks[large], expected[large], lists.time[row[large]])
    weight = np.ones(len(row))
    excess = doubt * expected[large]
    # Both follow from a negative binomial count, under which no click at all says more than few do.
    weight[large] = np.where(clicks[large] > 0, 1 / (1 + excess), np.log1p(excess) / excess)
    # The reference rates were the huge sums' too, so their level is found again.
    level = coec(np.bincount(lists.position, weight * clicks), np.bincount(lists.position, weight * expected))
    return Exposure(weight * clicks, weight * expected * level[lists.position])


def _straying(clicks: np.ndarray, expected: np.ndarray, time: np.ndarray) -> float:
    """The relative variance of sums around their period's level, beyond that of chance."""
    clicked = clicks > 0
    period = group_numbers(time[clicked])
    surprise = np.log(clicks[clicked] / expected[clicked])
    rows = np.bincount(period)
    surprise -= (np.bincount(period, surprise) / rows)[period]
    chance = (1 - 1 / rows[period]) / clicks[clicked].clip(1)
    variance = (surprise @ surprise - chance.sum()) / max(len(period) - len(rows), 1)
    return float(np.expm1(max(variance, 0)))

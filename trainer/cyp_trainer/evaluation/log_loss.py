"""Log loss per slot, which tells models apart on single requests, where a list's RMSE barely moves."""

from typing import NamedTuple

import numpy as np

from cyp_model.lists import Lists, Scores
from cyp_trainer.clicklog import ClickLog
from cyp_trainer.evaluation.bootstrap import MIN_UNITS, Bootstrap, Estimate

LEAST_RATE = 1e-5


class SlotOutcomes(NamedTuple):
    """Each array has shape (slots,)."""

    clicks: np.ndarray
    impressions: np.ndarray
    rates: np.ndarray  # predicted


def scores_of(scores: Scores, lists: Lists, rows: np.ndarray) -> Scores:
    """The part of `scores`, which are for `lists`, that the mask `rows` picks."""
    rates = None if scores.click_rates is None else scores.click_rates[lists.slots_of(rows)]
    return Scores(scores.click_yields[rows], rates)


def slot_outcomes(log: ClickLog, scores: Scores) -> SlotOutcomes:
    """Where the log or the model has only a list's total, its slots share clicks and yield equally."""
    row = log.lists.list_of_slot
    depth = log.lists.depth[row]
    clicks = log.clicks[row] / depth
    rates = scores.click_yields[row] / depth
    if scores.click_rates is not None:
        known = ~np.isnan(log.slot_clicks)
        clicks = np.where(known, log.slot_clicks, clicks)
        rates = np.where(known, scores.click_rates, rates)
    impressions = log.impressions[row]
    return SlotOutcomes(np.minimum(clicks, impressions), impressions, rates.clip(LEAST_RATE, 1 - LEAST_RATE))


def log_loss(log: ClickLog, scores: Scores) -> Estimate:
    """In nats for each shown ad. Differences between results on one log are paired.

    The interval resamples queries, or lists if there are too few.
    """
    clicks, impressions, rates = slot_outcomes(log, scores)
    losses = -clicks * np.log(rates) - (impressions - clicks) * np.log1p(-rates)
    unit = np.unique(log.lists.query, return_inverse=True)[1]
    if unit.max() + 1 < MIN_UNITS:
        unit = np.arange(len(log))
    return Bootstrap(unit.max() + 1).ratio(unit[log.lists.list_of_slot], losses, impressions)

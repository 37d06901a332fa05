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

    def losses(self) -> np.ndarray:
        """In nats, summed over each slot's impressions."""
        losses = np.log(1 - self.rates)
        losses *= self.clicks - self.impressions
        clicked = np.flatnonzero(self.clicks > 0)  # They are few.
        losses[clicked] -= self.clicks[clicked] * np.log(self.rates[clicked])
        return losses


def scores_of(scores: Scores, lists: Lists, rows: np.ndarray) -> Scores:
    """The part of `scores`, which are for `lists`, that the mask `rows` picks."""
    rates = None if scores.click_rates is None else scores.click_rates[lists.slots_of(rows)]
    return Scores(scores.click_yields[rows], rates)


def slot_outcomes(log: ClickLog, scores: Scores) -> SlotOutcomes:
    """Where the log or the model has only a list's total, its slots share clicks and yield equally."""
    depth = log.lists.depth
    clicks = log.slot_clicks
    rates = scores.click_rates
    if rates is None or not log.has_slot_clicks:
        shared = np.isnan(clicks) | (rates is None)
        clicks = np.where(shared, np.repeat(log.clicks / depth.clip(1), depth), clicks)
        even_rates = np.repeat(scores.click_yields / depth.clip(1), depth)
        rates = even_rates if rates is None else np.where(shared, even_rates, rates)
    impressions = np.repeat(log.impressions, depth)
    return SlotOutcomes(np.minimum(clicks, impressions), impressions, rates.clip(LEAST_RATE, 1 - LEAST_RATE))


def log_loss(log: ClickLog, scores: Scores) -> Estimate:
    """In nats for each shown ad. Differences between results on one log are paired.

    The interval resamples queries, or lists if there are too few.
    """
    slots = slot_outcomes(log, scores)
    unit = np.unique(log.lists.query, return_inverse=True)[1]
    if unit.max() + 1 < MIN_UNITS:
        unit = np.arange(len(log))
    return Bootstrap(unit.max() + 1).ratio(unit[log.lists.list_of_slot], slots.losses(), slots.impressions)

"""The predictions that a model is held against: the incumbent's logged ones, or position alone."""

from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit

from cyp_model.errors import CypError
from cyp_model.lists import Lists, Scores
from cyp_trainer.clicklog import ClickLog
from cyp_trainer.coec import clicks_by_slot
from cyp_trainer.evaluation.choices import placement_codes
from cyp_trainer.evaluation.log_loss import LEAST_RATE, SlotOutcomes, slot_outcomes

POSITION_ALONE = "position alone"
_POSITION_PRECISION = 0.1  # of the prior on a position's offset, in log odds
_PLACEMENT_PRECISION = 4.0  # of that on how one placement's offset differs from it
_MOST_STEPS = 30


class Reference(NamedTuple):
    name: str
    scores: Scores
    got_offsets: bool = False


def position_alone(log: ClickLog, model: Scores) -> Reference:
    """The log's own click rate at each position. `model` is what it will be held against."""
    position = log.lists.position
    clicks = np.bincount(position, log.slot_clicks if log.has_slot_clicks else clicks_by_slot(log))
    shown = np.bincount(position, np.repeat(log.impressions, log.lists.depth))
    return Reference(POSITION_ALONE, _like(model, log.lists, (clicks / shown.clip(1))[position]))


def logged_rates(lists: Lists, column: str) -> np.ndarray:
    """The column's value for each slot, NaN where it is blank. Raises CypError unless they are rates."""
    feature = lists.features.get(column)
    if feature is None:
        raise CypError(f"the log has no column {column!r}; give --baseline one with each ad's predicted rate")
    rates = feature.values
    if feature.labels is not None or column in lists.schema.names("request"):
        raise CypError(f"the model does not read {column!r} as a number for each ad; name another baseline")
    if np.isnan(rates).all():
        raise CypError(f"{column!r} is blank throughout the log; name another baseline")
    if np.nanmin(rates) < 0 or np.nanmax(rates) > 1:
        span = f"{np.nanmin(rates):.4g} to {np.nanmax(rates):.4g}"
        raise CypError(f"{column!r} runs from {span}; a baseline must hold click rates from 0 to 1")
    return rates


def incumbent(log: ClickLog, column: str, model: Scores) -> Reference:
    """The column's rates, with offsets for position if those would help it more than they would the model.

    So a column that ignores position is not beaten for that, and one equal to the model's stays equal.
    """
    lists = log.lists
    rates = logged_rates(lists, column).clip(LEAST_RATE, 1 - LEAST_RATE)
    logged = _like(model, lists, rates)
    cells = _position_cells(lists)
    with_offsets = _like(model, lists, _offset_rates(log, rates, cells))
    saved = _loss(log, logged) - _loss(log, with_offsets)
    if model.click_rates is not None:
        model_with_offsets = _like(model, lists, _offset_rates(log, model.click_rates, cells))
        saved -= _loss(log, model) - _loss(log, model_with_offsets)
    if saved > np.count_nonzero(np.bincount(cells[0])):  # By luck, an offset saves half a nat.
        return Reference(column, with_offsets, got_offsets=True)
    return Reference(column, logged)


def _position_cells(lists: Lists) -> tuple[np.ndarray, np.ndarray]:
    """A code for each slot's position, and one for its position and placement."""
    position = lists.position
    return position, np.repeat(placement_codes(lists), lists.depth) * (position.max() + 1) + position


def _offset_rates(log: ClickLog, rates: np.ndarray, cells: tuple[np.ndarray, np.ndarray]) -> np.ndarray:
    """The rates with a fitted offset to their log odds for each position, and then for each placement's."""
    rates = rates.clip(LEAST_RATE, 1 - LEAST_RATE)
    impressions = np.repeat(log.impressions, log.lists.depth)
    slots = SlotOutcomes(np.minimum(clicks_by_slot(log), impressions), impressions, rates)
    for cell, precision in zip(cells, (_POSITION_PRECISION, _PLACEMENT_PRECISION), strict=True):
        slots = slots._replace(rates=_fit_offsets(slots, cell, precision))
    return slots.rates


def _fit_offsets(slots: SlotOutcomes, cell: np.ndarray, precision: float) -> np.ndarray:
    """Newton's method for an offset in each cell. Returns the new rates."""
    log_odds = logit(slots.rates)
    clicks = np.bincount(cell, slots.clicks)
    offsets = np.zeros(len(clicks))
    rates = slots.rates
    for _ in range(_MOST_STEPS):
        expected = slots.impressions * rates
        slope = clicks - np.bincount(cell, expected) - precision * offsets
        curvature = np.bincount(cell, expected * (1 - rates)) + precision
        if (slope**2 / curvature).max() < 0.01:  # No cell has a hundredth of a nat to gain.
            break
        offsets += (slope / curvature).clip(-1, 1)
        rates = expit(log_odds + offsets[cell])
    return rates


def _like(model: Scores, lists: Lists, rates: np.ndarray) -> Scores:
    """Against a model that cannot tell slots apart, only each list's total counts."""
    yields = np.bincount(lists.list_of_slot, rates, len(lists))
    return Scores(yields, None if model.click_rates is None else rates)


def _loss(log: ClickLog, scores: Scores) -> float:
    return float(slot_outcomes(log, scores).losses().sum())

"""Calibrates the predictions for what training never saw, on held-out lists.

An unseen ad's own effect is unknown, not zero, and the mean of a logistic over that doubt is higher than
its value at zero. New ads also lack the head start of those that the logging system chose to keep.
"""

import numpy as np
from scipy.special import expit, logit

from cyp_trainer.blueprint import Rows
from cyp_trainer.default.examples import Examples
from cyp_trainer.default.features import Features

PRIOR_VARIANCE = 0.05**2


def fit_novelty(
    examples: Examples, rates: np.ndarray, features: Features, match: np.ndarray, drifts: bool
) -> Rows:
    """An offset for each kind of novelty. If the log `drifts`, a shift of every kind alike is left out."""
    log, of_slot = examples.log, examples.log.lists.list_of_slot
    held = examples.held_out[of_slot]
    kind, row, scores = (
        features.matrix.indices[match[held]],
        of_slot[held],
        logit(rates[held].clip(1e-9, 1 - 1e-9)),
    )
    query, shown, kinds = log.lists.query[row], log.impressions[row], len(features.keys)
    offsets, shift = np.zeros(kinds), 0.0
    for _ in range(8):
        rate = expit(scores + offsets[kind] + shift)
        shared = log.clicks[row] * rate / np.bincount(row, rate)[row]
        error = np.where(np.isnan(log.slot_clicks[held]), shared, log.slot_clicks[held]) - shown * rate
        curvature = shown * rate * (1 - rate)
        # Errors go together within a query, so the evidence is less than the count of impressions says.
        scatter = np.bincount(query * kinds + kind, error, (query.max() + 1) * kinds).reshape(-1, kinds)
        information = np.bincount(kind, curvature, kinds) + 1e-9
        precision = np.maximum((scatter**2).sum(0) / information, 1) / PRIOR_VARIANCE
        slope = np.bincount(kind, error, kinds) - precision * offsets
        if drifts:
            own = information / (information + precision)
            step = np.clip((error.sum() - own @ slope) / (information @ (1 - own)), -1, 1)
            shift, slope = shift + step, slope - information * step
        offsets += np.clip(slope / (information + precision), -1, 1)
    return Rows(features.keys, offsets)

"""Calibrates the predictions for what training never saw, on held-out lists.

An unseen ad's own effect is unknown, not zero, and the mean of a logistic over that doubt is higher than
its value at zero. That much is the prior. The clicks add the rest: new ads lack the head start of those
that the logging system chose to keep.
"""

import numpy as np
from scipy.special import expit, logit

from cyp_trainer.blueprint import Rows
from cyp_trainer.logistic.examples import Examples
from cyp_trainer.logistic.features import Features

LEAST_DOUBT, DOUBT_SHARE = 0.02, 0.6  # How far an offset may well be from its prior, and as a share of it.


def fit_novelty(
    examples: Examples,
    rates: np.ndarray,
    echoes: np.ndarray,
    features: Features,
    match: np.ndarray,
    drifts: bool,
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
    expected = _lift_from_doubt(examples, rates, echoes, features.matrix.indices[match], kinds)
    variance = LEAST_DOUBT**2 + (DOUBT_SHARE * expected) ** 2
    offsets, shift = expected.copy(), 0.0
    for _ in range(8):
        rate = expit(scores + offsets[kind] + shift)
        shared = log.clicks[row] * rate / np.bincount(row, rate)[row]
        error = np.where(np.isnan(log.slot_clicks[held]), shared, log.slot_clicks[held]) - shown * rate
        curvature = shown * rate * (1 - rate)
        # Errors go together within a query, so the evidence is less than the count of impressions says.
        scatter = np.bincount(query * kinds + kind, error, (query.max() + 1) * kinds).reshape(-1, kinds)
        information = np.bincount(kind, curvature, kinds) + 1e-9
        precision = np.maximum((scatter**2).sum(0) / information, 1) / variance
        slope = np.bincount(kind, error, kinds) - precision * (offsets - expected)
        if drifts:
            own = information / (information + precision)
            step = np.clip((error.sum() - own @ slope) / (information @ (1 - own)), -1, 1)
            shift, slope = shift + step, slope - information * step
        offsets += np.clip(slope / (information + precision), -1, 1)
    return Rows(features.keys, offsets)


def _lift_from_doubt(
    examples: Examples, rates: np.ndarray, echoes: np.ndarray, kind: np.ndarray, kinds: int
) -> np.ndarray:
    """The echo's square samples a score's posterior variance. The fitted slots' own lift is in the biases."""
    of_slot = examples.log.lists.list_of_slot
    lift, held = (0.5 - rates) * echoes**2, examples.held_out[of_slot]
    fitted = np.average(lift[~held], weights=(rates * examples.log.impressions[of_slot])[~held] + 1e-12)
    excess = np.bincount(kind[held], (rates * (lift - fitted))[held], kinds)
    return excess / (np.bincount(kind[held], rates[held], kinds) + 1)

"""Offsets for cold slots, whose ad, query or pairing of the two training never saw.

An unseen ad's own effect is unknown, not zero, and the mean of a logistic over that uncertainty is higher
than its value at zero. That much is the prior. The held-out lists add the rest: new ads lack the head start
of those that the logging system chose to keep.
"""

import numpy as np
from scipy.special import expit, logit

from cyp_trainer.logistic.examples import Examples

# How far an offset may well be from its prior mean: at least, and as a share of that mean.
LEAST_DEVIATION = 0.02
DEVIATION_SHARE = 0.6
NEWTON_STEPS = 8


def fit_cold_offsets(
    examples: Examples, rates: np.ndarray, score_draws: np.ndarray, kinds: np.ndarray, drifts: bool
) -> np.ndarray:
    """Returns an offset in log odds for each kind of slot.

    For each slot, `rates` is the click rate by a fit without the held-out lists, `score_draws` is a draw of
    its score's error, and `kinds` numbers which of its parts that fit never saw. If the log `drifts` with
    time, a shift of all the held-out lists alike is put down to that, and left out.
    """
    log = examples.log
    count = kinds.max() + 1
    held = examples.held_out[log.lists.list_of_slot]
    prior_mean = _lift_from_uncertainty(examples, rates, score_draws, kinds)
    prior_variance = LEAST_DEVIATION**2 + (DEVIATION_SHARE * prior_mean) ** 2
    # The fitted slots are warm, and the fit has calibrated them already.
    warm = kinds[~held]
    prior_mean[warm] = 0
    prior_variance[warm] = 1e-18

    kind = kinds[held]
    row = log.lists.list_of_slot[held]
    scores = logit(rates[held].clip(1e-9, 1 - 1e-9))
    shown = log.impressions[row]
    slot_clicks = log.slot_clicks[held]
    query_and_kind = log.lists.query[row] * count + kind
    offsets = prior_mean.copy()
    drift = 0.0
    for _ in range(NEWTON_STEPS):
        rate = expit(scores + offsets[kind] + drift)
        share_of_total = log.clicks[row] * rate / np.bincount(row, rate)[row]
        residual = np.where(np.isnan(slot_clicks), share_of_total, slot_clicks) - shown * rate
        curvature = np.bincount(kind, shown * rate * (1 - rate), count) + 1e-9
        # Residuals go together within a query, so the evidence is less than the count of impressions says.
        by_query = np.bincount(query_and_kind, residual, len(log.lists.queries) * count).reshape(-1, count)
        overdispersion = np.maximum((by_query**2).sum(0) / curvature, 1)
        prior_precision = overdispersion / prior_variance
        slope = np.bincount(kind, residual, count) - prior_precision * (offsets - prior_mean)
        if drifts:
            absorbed = curvature / (curvature + prior_precision)
            drift_step = (residual.sum() - absorbed @ slope) / (curvature @ (1 - absorbed))
            drift_step = np.clip(drift_step, -1, 1)
            drift += drift_step
            slope -= curvature * drift_step
        offsets += np.clip(slope / (curvature + prior_precision), -1, 1)
    return offsets


def _lift_from_uncertainty(
    examples: Examples, rates: np.ndarray, score_draws: np.ndarray, kinds: np.ndarray
) -> np.ndarray:
    """A draw's square samples its score's posterior variance. The fitted slots' own lift is in the biases."""
    row = examples.log.lists.list_of_slot
    held = examples.held_out[row]
    count = kinds.max() + 1
    lift = (0.5 - rates) * score_draws**2
    expected_clicks = rates * examples.log.impressions[row] + 1e-12
    excess = lift - np.average(lift[~held], weights=expected_clicks[~held])
    sums = np.bincount(kinds[held], (rates * excess)[held], count)
    return sums / (np.bincount(kinds[held], rates[held], count) + 1)

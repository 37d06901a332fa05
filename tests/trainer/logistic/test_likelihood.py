from dataclasses import replace

import numpy as np
import pytest
from scipy.optimize import approx_fprime
from scipy.special import expit

from cyp_trainer.logistic.likelihood import CURVATURE_CAP, MEAN, SLOPE, Likelihood
from tests.builders import make_log

LOG = make_log(
    [("q", ["a"], [9], 30), ("q", ["a", "b", "c"], [11, 0, 4], 50), ("q", ["c", "b"], [1, 0], 1)],
)
OWN_SCORES, RIVAL_TERMS = np.random.default_rng(0).normal(-0.5, 0.7, (2, 6))


def slopes(log):
    likelihood = Likelihood.of(log, np.ones(len(log)), np.random.default_rng(0))
    likelihood.own_scores[:, MEAN] = OWN_SCORES
    likelihood.rival_terms[:, MEAN] = RIVAL_TERMS
    for _ in range(100):  # The multipliers come to make up all that the cap withholds.
        quadratics = likelihood.quadratics(np.arange(6), 6, CURVATURE_CAP, update=True)
    return quadratics[:, SLOPE]


def test_the_slope_is_the_binomial_likelihoods_numerical_gradient():
    def log_likelihood(scores):
        rates = expit(scores + RIVAL_TERMS)
        misses = LOG.impressions[LOG.lists.list_of_slot] - LOG.slot_clicks
        return LOG.slot_clicks @ np.log(rates) + misses @ np.log1p(-rates)

    assert slopes(LOG) == pytest.approx(approx_fprime(OWN_SCORES, log_likelihood, 1e-6), abs=1e-3)


def test_a_totals_residual_is_shared_by_the_slots_variances():
    row = LOG.lists.list_of_slot
    rates = expit(OWN_SCORES + RIVAL_TERMS)
    variances = rates * (1 - rates)
    residuals = LOG.clicks - LOG.impressions * np.bincount(row, rates)
    expected = variances * (residuals / np.bincount(row, variances))[row]
    assert slopes(replace(LOG, slot_clicks=LOG.slot_clicks * np.nan)) == pytest.approx(expected, abs=1e-3)

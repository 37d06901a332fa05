from dataclasses import replace

import numpy as np
import pytest
from scipy.optimize import approx_fprime
from scipy.special import expit

from cyp_trainer.logistic.likelihood import CURVATURE_CAP, MEAN, Likelihood
from cyp_trainer.logistic.solver import NO_CAP
from tests.builders import make_log

LOG = make_log(
    [("q", ["a"], [9], 30), ("q", ["a", "b", "c"], [11, 0, 4], 50), ("q", ["c", "b"], [1, 0], 1)],
)
OWN_SCORES, RIVAL_TERMS = np.random.default_rng(0).normal(-0.5, 0.7, (2, 6))


def slopes(log):
    likelihood = Likelihood.of(log, np.ones(len(log)), np.random.default_rng(0))
    likelihood.own_scores[MEAN] = OWN_SCORES
    likelihood.rival_terms[MEAN] = RIVAL_TERMS
    for _ in range(100):  # The multipliers come to make up all that the cap withholds.
        quadratics = likelihood.quadratics(CURVATURE_CAP, update=True)
    return quadratics.slopes


def log_likelihood(scores):
    rates = expit(scores)
    misses = LOG.impressions[LOG.lists.list_of_slot] - LOG.slot_clicks
    return LOG.slot_clicks @ np.log(rates) + misses @ np.log1p(-rates)


def test_the_slope_is_the_binomial_likelihoods_numerical_gradient():
    expected = approx_fprime(OWN_SCORES + RIVAL_TERMS, log_likelihood, 1e-6)
    assert slopes(LOG) == pytest.approx(expected, abs=1e-3)


def test_a_totals_residual_is_shared_by_the_slots_variances():
    row = LOG.lists.list_of_slot
    rates = expit(OWN_SCORES + RIVAL_TERMS)
    variances = rates * (1 - rates)
    residuals = LOG.clicks - LOG.impressions * np.bincount(row, rates)
    expected = variances * (residuals / np.bincount(row, variances))[row]
    assert slopes(replace(LOG, slot_clicks=LOG.slot_clicks * np.nan)) == pytest.approx(expected, abs=1e-3)


def test_with_rivalry_the_slope_counts_what_a_score_does_to_the_other_slots():
    weights = np.array([-0.8, -0.3])
    slot = np.arange(6)
    is_rival = LOG.lists.list_of_slot[:, None] == LOG.lists.list_of_slot
    by_rival = is_rival * np.select([slot < slot[:, None], slot > slot[:, None]], weights)
    likelihood = Likelihood.of(LOG, np.ones(len(LOG)), np.random.default_rng(0))
    likelihood.own_scores[MEAN] = OWN_SCORES
    likelihood.rival_terms[MEAN] = by_rival @ expit(OWN_SCORES)
    expected = approx_fprime(OWN_SCORES, lambda own: log_likelihood(own + by_rival @ expit(own)), 1e-6)
    assert likelihood.quadratics(NO_CAP, rivalry=weights).slopes == pytest.approx(expected, abs=1e-3)

import itertools

import numpy as np
import pytest
from scipy.optimize import approx_fprime
from scipy.special import expit

from cyp_trainer.logistic.thinning import Thinning
from tests.builders import make_log

CHANCE = 0.2
SCORES = np.array([-1.0, -2.5, -2.0])
RATES = expit(SCORES)
OUTCOMES = np.array(list(itertools.product([0, 1], repeat=3)))


def chance_given_kept(scores, clicks):
    """By brute force."""
    rates = expit(scores)
    kept = np.where(OUTCOMES, rates, 1 - rates).prod(1) * np.where(OUTCOMES.any(1), 1, CHANCE)
    return kept[(clicks == OUTCOMES).all(1)].item() / kept.sum()


def given_kept(clicks, noise=(0, 0, 0), draws=(0, 0, 0)):
    chances = np.array([1 if clicks.any() else CHANCE])
    thinning = Thinning(chances, np.array([CHANCE]))
    return thinning.given_kept(np.array([0, 3]), 1 / chances, RATES, np.array(noise), np.array(draws))


@pytest.mark.parametrize("clicks", OUTCOMES[[0, 1, 6]])
def test_the_usual_slope_becomes_the_numerical_gradient_of_the_likelihood_of_a_kept_list(clicks):
    impressions, _ = given_kept(clicks)
    gradient = approx_fprime(SCORES, lambda scores: np.log(chance_given_kept(scores, clicks)), 1e-7)
    assert clicks - impressions * RATES == pytest.approx(gradient, abs=1e-5)


def test_the_simulation_has_the_noise_and_the_curvature_of_that_likelihood():
    impressions, _ = given_kept(OUTCOMES[0])
    slopes = OUTCOMES - impressions * RATES
    information = slopes.T * [chance_given_kept(SCORES, clicks) for clicks in OUTCOMES] @ slopes
    curvatures = impressions * RATES * (1 - RATES)
    by_noise = np.array([given_kept(OUTCOMES[0], noise=unit)[1] for unit in np.eye(3)]) * curvatures**0.5
    by_draw = np.array([given_kept(OUTCOMES[0], draws=unit)[1] for unit in np.eye(3)]) * curvatures**0.5
    assert by_noise.T @ by_noise == pytest.approx(information)
    assert np.diag(curvatures) - by_draw == pytest.approx(information)


def test_only_single_impressions_with_no_click_are_thinned_and_no_more_than_the_room_asks():
    log = make_log([("q", ["a"], [1], 1), ("q", ["a"], [0], 30), *[("q", ["a"], [0], 1)] * 10])
    assert Thinning.of(log, slots=1).chances[:3] == pytest.approx([1, 1, 0.1])
    assert Thinning.of(log, slots=7).chances[:3] == pytest.approx([1, 1, 0.5])
    assert Thinning.of(log, slots=99).chances.min() == 1

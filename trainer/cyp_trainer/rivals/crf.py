"""The relational click model of Xiong et al. (2012): a continuous CRF over the log click rates of a list.

Its vertex term is -(y_i - f(x_i)) ** 2 and its edge term is -s_ij (y_i + y_j), so the likeliest rates have a
closed form, y_i = f(x_i) - sum of s_ij / 2. Both f and s are linear, and are fitted to the clicks together.
"""

import numpy as np
from scipy.optimize import minimize

from cyp_model.lists import Lists
from cyp_trainer.rivals.ad_text import AdText
from cyp_trainer.rivals.click_history import APPEAL, FOLDS, LEVELS, LOG_COLUMNS, PRIOR, ClickHistory
from cyp_trainer.rivals.slots import Slots
from cyp_trainer.rivals.training import Scorer, Training, Unsupported

RIDGE = 5.0


def _poisson_regression(x: np.ndarray, clicks: np.ndarray, expected: np.ndarray) -> np.ndarray:
    def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        lift = x @ weights
        mean = expected * np.exp(lift)
        value = mean.sum() - clicks @ lift + RIDGE / 2 * weights @ weights
        return value, x.T @ (mean - clicks) + RIDGE * weights

    def hessian(weights: np.ndarray) -> np.ndarray:
        return (x.T * (expected * np.exp(x @ weights))) @ x + RIDGE * np.eye(len(weights))

    return minimize(loss, np.zeros(x.shape[1]), jac=True, hess=hessian, method="trust-exact").x


def fit_crf(training: Training) -> Scorer:
    if training.lists.depth.max() < 2:
        raise Unsupported("it models the relations between ads, and no list in the log has two")
    text = AdText(training)
    history = ClickHistory(training, training.slots, text, LEVELS)

    def features(slots: Slots, lists: Lists, past: np.ndarray) -> np.ndarray:
        upper, lower = slots.neighbours()
        likeness = [np.ones(len(upper)), -np.abs(past[upper, APPEAL] - past[lower, APPEAL])]
        edges = [
            np.bincount(upper, s, len(slots)) + np.bincount(lower, s, len(slots))
            for s in likeness + text.relations(slots)
        ]
        match = text.query_match(slots, lists)[1:]
        return np.column_stack([np.ones(len(slots)), past[:, APPEAL:LOG_COLUMNS], *match, *edges])

    past = history.out_of_fold(training.folds(training.slots.row, FOLDS))
    x = features(training.slots, training.lists, past)
    weights = _poisson_regression(x, training.clicks, training.shown * np.exp(past[:, PRIOR]))

    def rates(slots: Slots, lists: Lists) -> np.ndarray:
        past = history.of(slots)
        return np.exp(past[:, PRIOR] + features(slots, lists, past) @ weights)

    return training.scorer(rates)

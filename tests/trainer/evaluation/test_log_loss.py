import numpy as np
import pytest
from scipy.stats import bernoulli

from cyp_model.lists import Scores
from cyp_trainer.evaluation.log_loss import log_loss
from tests.builders import make_log


def test_a_sum_has_the_loss_of_its_single_impressions():
    log = make_log([("q", ["a", "b"], [2, 0], 3)])
    by_hand = -bernoulli.logpmf([1, 1, 0, 0, 0, 0], [0.5] * 3 + [0.1] * 3).mean()
    assert log_loss(log, Scores(np.array([0.6]), np.array([0.5, 0.1]))).value == pytest.approx(by_hand)


def test_a_total_is_spread_evenly_over_its_slots():
    by_hand = -bernoulli.logpmf([1, 1, 0, 0, 0, 0], 0.3).mean()
    for clicks, rates in ((2, np.array([0.5, 0.1])), ([2, 0], None)):
        log = make_log([("q", ["a", "b"], clicks, 3)])
        assert log_loss(log, Scores(np.array([0.6]), rates)).value == pytest.approx(by_hand)

import numpy as np
import pytest
from scipy.special import expit

from cyp_model.kernels.logistic import logistic


def test_it_is_scipys_to_twelve_digits():
    scores = np.concatenate([np.linspace(-40, 40, 4001), np.linspace(-690, 690, 999)])
    assert list(map(logistic, scores)) == pytest.approx(expit(scores), rel=1e-12, abs=0)


def test_a_score_out_of_range_gives_a_rate_in_range_and_nan_stays_nan():
    assert 0 <= logistic(-np.inf) == logistic(-1e9) < 1e-290
    assert logistic(np.inf) == logistic(1e9) == 1
    assert np.isnan(logistic(np.nan))

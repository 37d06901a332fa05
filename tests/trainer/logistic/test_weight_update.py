import numpy as np
import pytest
from scipy.sparse import csc_array

from cyp_trainer.logistic.families import AD
from cyp_trainer.logistic.likelihood import MEAN
from cyp_trainer.logistic.residuals import Residuals
from cyp_trainer.logistic.weight_update import WeightGroup

ROWS = 3000


def group_of(matrix):
    return WeightGroup(AD, None, csc_array(matrix, dtype=np.float32), np.True_, "made up", seed=0)


@pytest.fixture
def matrix(monkeypatch):
    """A category, more numbers than there are layers, some rare words, and a column with no rows."""
    monkeypatch.setattr("cyp_trainer.logistic.layers.SPAN_ROWS", ROWS // 3)
    rng = np.random.default_rng(0)
    category = np.eye(3)[rng.integers(3, size=ROWS)]
    words = rng.random((ROWS, 5)) < 0.02
    return np.hstack([category, rng.normal(size=(ROWS, 17)), words, np.zeros((ROWS, 1))])


def test_a_sweep_is_a_newton_step_on_each_weight_in_turn(matrix):
    rng = np.random.default_rng(1)
    gaps = rng.normal(size=ROWS)
    curvatures = rng.random(ROWS)
    group = group_of(matrix)
    residuals = Residuals(*np.array([gaps, gaps, curvatures], np.float32))
    group.update_weights(residuals)
    group.measure_precisions(residuals)

    columns = matrix.T[:-1]
    precisions = 1 / group.variance + columns**2 @ curvatures
    weights = []
    for column, precision in zip(columns, precisions, strict=True):
        weights.append(column @ (curvatures * gaps) / precision)
        gaps -= column * weights[-1]
    assert group.weights[:, MEAN] == pytest.approx(weights, abs=1e-6)
    assert residuals.gaps == pytest.approx(gaps, abs=1e-5)
    assert group.precisions == pytest.approx(precisions, rel=1e-5)
    assert group.scores(np.array(weights)) == pytest.approx(weights @ columns, abs=1e-5)


def test_a_word_that_comes_twice_in_each_row_counts_twice():
    twice = csc_array((np.ones(6, np.float32), [0, 0, 1, 1, 2, 2], [0, 6]), (3, 1))
    assert group_of(twice).scores(np.array([0.5])).tolist() == [1, 1, 1]


def test_only_a_category_that_every_row_has_is_one_hot(matrix):
    assert group_of(matrix[:, :3]).is_one_hot
    assert not any(group_of(other).is_one_hot for other in (matrix[:, :2], matrix[:, :4], matrix[:, 3:4]))

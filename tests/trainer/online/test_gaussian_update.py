import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import expit

from cyp_trainer.online.gaussian_update import update_row

BASE = -2.5


def one_pass(rows, size):
    means = np.zeros(size, np.float32)
    precisions = np.ones(size, np.float32)
    for columns, clicks, impressions in rows:
        columns = np.array(columns)
        values = np.ones(len(columns), np.float32)
        update_row(
            means, precisions, columns, values, BASE + float(means[columns].sum()), clicks, impressions
        )
    return means, precisions


@pytest.mark.parametrize(("impressions", "count"), [(1.0, 20_000), (300.0, 1000)])
def test_one_pass_over_single_or_summed_rows_is_close_to_the_batch_fit(impressions, count):
    random = np.random.default_rng(0)
    columns = random.integers(0, 10, (count, 2)) + np.array([0, 10])
    clicks = random.binomial(int(impressions), expit(BASE + random.normal(0, 0.7, 20)[columns].sum(1))) * 1.0

    def loss_and_slope(weights):
        scores = BASE + weights[columns].sum(1)
        loss = (impressions * np.logaddexp(0, scores) - clicks * scores).sum() + weights @ weights / 2
        residuals = np.repeat(impressions * expit(scores) - clicks, 2)
        return loss, np.bincount(columns.ravel(), residuals) + weights

    batch = minimize(loss_and_slope, np.zeros(20), jac=True).x
    means, _ = one_pass(zip(columns, clicks, [impressions] * count, strict=True), 20)
    assert np.std(means[columns].sum(1) - batch[columns].sum(1)) < 0.06


def test_a_large_sum_lands_on_its_own_rate():
    means, precisions = one_pass([([0], 900_000.0, 1e6)], 1)
    assert expit(BASE + means[0]) == pytest.approx(0.9, abs=1e-3)
    assert precisions[0] == pytest.approx(1e6 * 0.9 * 0.1, rel=0.01)


def test_a_late_click_comes_to_what_a_timely_one_would():
    history = [([0, 1], 30.0, 400.0)]
    timely, _ = one_pass([*history, ([0], 1.0, 1.0)], 2)
    late, _ = one_pass([*history, ([0], 0.0, 1.0), ([0], 1.0, 0.0)], 2)
    without, _ = one_pass([*history, ([0], 0.0, 1.0)], 2)
    assert abs(late[0] - timely[0]) < 0.1 * abs(without[0] - timely[0])

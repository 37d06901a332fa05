"""Turns f into a click yield: g(f) = scale * softplus(slope * f + shift), which keeps the order of lists.

A ranking loss says nothing of a query's level, so the terms that it leaves untrained are fitted here: the
query's words, and a bias that all lists of the query share.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.optimize import minimize
from scipy.special import expit

from cyp_trainer.clicklog import ClickLog
from cyp_trainer.paper.examples import MEAN_TARGET
from cyp_trainer.paper.parameters import Bags

# The scale, in mean yields. Below it g is an exponential, and above it a straight line. A regression's f is
# already a yield, while a ranking's f is a ratio to the query's level.
REGRESSION_SCALE, RANKING_SCALE = 0.25, 2.0
QUERY_PRIOR, WORD_PRIOR, SLOPE_PRIOR = 3.0, 4.0, 1.0  # precisions
LEAST_SLOPE = 0.02  # As a share of the slope that reads f as a yield.


class Calibration(NamedTuple):
    scale: float
    slope: float
    shift: float
    query_bias: np.ndarray  # These two are added to f.
    query_word: np.ndarray
    click_yields: np.ndarray  # of the lists that it was fitted to


def calibrate(
    f: np.ndarray,
    log: ClickLog,
    mean_yield: float,
    query_words: Bags,
    ranks: bool,
    slope: float | None = None,
) -> Calibration:
    """Maximises the Poisson likelihood of the log's clicks. The slope is fitted unless it is given."""
    scale = RANKING_SCALE if ranks else REGRESSION_SCALE
    exposure, queries = log.impressions * mean_yield * scale, len(query_words.starts) - 1
    lengths = np.diff(query_words.starts)
    words = sparse.csr_array(
        (np.repeat(lengths.clip(1) ** -0.5, lengths), query_words.words, query_words.starts),
        (queries, query_words.size),
    )
    levels = sparse.hstack([sparse.eye_array(queries), words], "csr")[:, : None if ranks else 0]
    centre = float(np.average(f, weights=log.impressions + 1e-9))

    # The unknowns are the slope, the shift and the levels. Each is measured in its own rough standard error.
    natural = 1 / (MEAN_TARGET * scale)
    means = np.r_[natural if slope is None else slope, np.log(np.expm1(1 / scale)), np.zeros(levels.shape[1])]
    priors = np.r_[SLOPE_PRIOR / natural**2, 1e-3, [QUERY_PRIOR] * queries, [WORD_PRIOR] * query_words.size]
    priors, f = priors[: len(means)], f - centre
    evidence = (log.clicks + exposure / scale) / 2 * min(1, scale) ** 2
    by_query = np.bincount(log.lists.query, evidence, queries)
    errors = (priors + np.r_[evidence @ f**2, evidence.sum(), (levels**2).T @ by_query]) ** -0.5
    errors[0] *= slope is None
    query = log.lists.query.astype(np.intp)

    def unknowns(x: np.ndarray) -> np.ndarray:
        return means + errors * x

    def linear_of(values: np.ndarray) -> np.ndarray:
        return (values[0] * f + values[1] + (levels @ values[2:])[query]).clip(-50)

    def objective(x: np.ndarray) -> tuple[float, np.ndarray]:
        values = unknowns(x)
        linear = linear_of(values)
        rate, pull = np.logaddexp(0, linear), priors * (values - means)
        slopes = (exposure - log.clicks / rate) * expit(linear)
        gradient = np.r_[slopes @ f, slopes.sum(), levels.T @ np.bincount(query, slopes, queries)]
        loss = exposure @ rate - log.clicks @ np.log(rate) + pull @ (values - means) / 2
        return loss, errors * (gradient + pull)

    options = {"maxiter": 50, "maxcor": 5}
    values = unknowns(
        minimize(objective, np.zeros(len(means)), jac=True, method="L-BFGS-B", options=options).x
    )
    if values[0] < LEAST_SLOPE * natural:
        return calibrate(f + centre, log, mean_yield, query_words, ranks, LEAST_SLOPE * natural)
    added = values[2:] / values[0] if ranks else np.zeros(queries + query_words.size)
    scale, shift = scale * mean_yield, values[1] - values[0] * centre
    yields = scale * np.logaddexp(0, linear_of(values))
    return Calibration(scale, float(values[0]), float(shift), added[:queries], added[queries:], yields)

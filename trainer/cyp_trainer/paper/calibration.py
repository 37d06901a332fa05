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
REGRESSION_SCALE = 0.25
RANKING_SCALE = 2.0
# The precisions of the priors.
QUERY_PRIOR = 3.0
WORD_PRIOR = 4.0
SLOPE_PRIOR = 1.0
SHIFT_PRIOR = 1e-3
LEAST_SLOPE = 0.02  # As a share of the slope that reads f as a yield.


class Calibration(NamedTuple):
    scale: float
    slope: float
    shift: float
    query_bias: np.ndarray  # (queries,). This and the next are added to f.
    query_word: np.ndarray  # (words,)
    click_yields: np.ndarray  # of the lists that it was fitted to


def calibrate(
    f: np.ndarray,
    log: ClickLog,
    mean_yield: float,
    query_words: Bags,
    ranks: bool,
    slope: float | None = None,
) -> Calibration:
    """Maximises the Poisson likelihood of the clicks, given each list's `f`. Fits a `slope` of None."""
    scale = RANKING_SCALE if ranks else REGRESSION_SCALE
    exposure = log.impressions * mean_yield * scale
    query = log.lists.query.astype(np.intp)
    lengths = np.diff(query_words.starts)
    queries = len(lengths)
    unit_values = np.repeat(lengths.clip(1) ** -0.5, lengths)
    words = sparse.csr_array(
        (unit_values, query_words.words, query_words.starts), (queries, query_words.size)
    )
    levels = sparse.hstack([sparse.eye_array(queries), words], "csr")
    level_priors = np.repeat([QUERY_PRIOR, WORD_PRIOR], words.shape)
    if not ranks:
        levels = levels[:, :0]
        level_priors = level_priors[:0]
    centre = float(np.average(f, weights=log.impressions + 1e-9))
    centred = f - centre

    # The unknowns are the slope, the shift and the levels. Each is measured in its own rough standard error.
    natural_slope = 1 / (MEAN_TARGET * scale)
    natural_shift = np.log(np.expm1(1 / scale))
    means = np.r_[natural_slope if slope is None else slope, natural_shift, np.zeros_like(level_priors)]
    priors = np.r_[SLOPE_PRIOR / natural_slope**2, SHIFT_PRIOR, level_priors]
    evidence = (log.clicks + exposure / scale) / 2 * min(1, scale) ** 2
    level_evidence = (levels**2).T @ np.bincount(query, evidence, queries)
    errors = (priors + np.r_[evidence @ centred**2, evidence.sum(), level_evidence]) ** -0.5
    if slope is not None:
        errors[0] = 0

    def linear_of(values: np.ndarray) -> np.ndarray:
        return (values[0] * centred + values[1] + (levels @ values[2:])[query]).clip(-50)

    def objective(x: np.ndarray) -> tuple[float, np.ndarray]:
        values = means + errors * x
        linear = linear_of(values)
        rate = np.logaddexp(0, linear)
        pull = priors * (values - means)
        slopes = (exposure - log.clicks / rate) * expit(linear)
        gradient = np.r_[slopes @ centred, slopes.sum(), levels.T @ np.bincount(query, slopes, queries)]
        loss = exposure @ rate - log.clicks @ np.log(rate) + pull @ (values - means) / 2
        return loss, errors * (gradient + pull)

    options = {"maxiter": 50, "maxcor": 5}
    result = minimize(objective, np.zeros(len(means)), jac=True, method="L-BFGS-B", options=options)
    values = means + errors * result.x
    if values[0] < LEAST_SLOPE * natural_slope:
        return calibrate(f, log, mean_yield, query_words, ranks, LEAST_SLOPE * natural_slope)
    added = values[2:] / values[0] if ranks else np.zeros(queries + query_words.size)
    return Calibration(
        scale=scale * mean_yield,
        slope=float(values[0]),
        shift=float(values[1] - values[0] * centre),
        query_bias=added[:queries],
        query_word=added[queries:],
        click_yields=scale * mean_yield * np.logaddexp(0, linear_of(values)),
    )

"""A step size for each parameter, from its prior and from how much of the log touches it."""

import numpy as np

from cyp_trainer.paper.examples import Examples
from cyp_trainer.paper.losses import WEIGHTS
from cyp_trainer.paper.parameters import Bags, Parameters
from cyp_trainer.paper.settings import PaperSettings, Topics

# Up to this much evidence, an epoch is a share of a Newton step. Past it, steps fall with the square root, so
# that common features, which are nearly collinear, still converge in a few dozen epochs.
NEWTON_LIMIT = 50.0
FACTOR_SQUARE = 0.05  # The usual square of the entry that a factor is multiplied by.


def step_sizes(data: Examples, text_lengths: np.ndarray, settings: PaperSettings) -> Parameters:
    depth = np.diff(data.starts)
    row = np.repeat(np.arange(len(depth)), depth)
    position, weight = np.arange(len(row)) - data.starts[row], data.weight[row] * WEIGHTS[settings.loss]

    def by_position(owner: np.ndarray, bags: Bags) -> np.ndarray:
        shape = len(bags.starts) - 1, depth.max()
        return np.bincount(np.ravel_multi_index((owner, position), shape), weight, np.prod(shape)).reshape(
            shape
        )

    def by_word(bags: Bags, evidence: np.ndarray) -> np.ndarray:
        lengths = np.diff(bags.starts)
        return np.bincount(bags.words, np.repeat(evidence / lengths.clip(1), lengths), bags.size)

    def size(evidence: np.ndarray, prior: float | np.ndarray) -> np.ndarray:
        curvature = 2 * (prior + np.minimum(evidence, np.sqrt(evidence * NEWTON_LIMIT)))
        return (settings.learning_rate / curvature).astype(np.float32)

    queries, ads = by_position(data.query[row], data.query_words), by_position(data.ad, data.ad_words)
    of_queries, of_ads = FACTOR_SQUARE * queries.sum(1), FACTOR_SQUARE * ads.sum(1)
    positions = size(queries.sum(0), settings.coefficient_prior)
    codes = size(of_ads, settings.ad_factor_prior + settings.text_weight * text_lengths)
    return Parameters(
        intercept=positions[:1],
        position=positions,
        query_bias=size(queries, settings.query_bias_prior),
        ad_bias=size(ads, settings.ad_bias_prior),
        query_word=size(by_word(data.query_words, queries[:, 0]), settings.coefficient_prior),
        ad_word=size(np.array([by_word(data.ad_words, at) for at in ads.T]), settings.coefficient_prior),
        coec=positions,
        topic=positions,
        query_factors=size(of_queries, settings.query_factor_prior) * settings.ctr_regularisation,
        deviations=size(of_queries, 1 / settings.omega_floor),
        ad_factors=codes if settings.topics == Topics.TCL else size(of_ads, settings.ad_factor_prior),
        codes=codes,
    )

"""The talk's click-feedback features: COEC and expected clicks for each history, and their mixture."""

import numpy as np

from cyp_model.features.bag import Bag, cross, put, put_number
from cyp_model.features.fields import Field
from cyp_model.jit import leaf
from cyp_model.kernels.index import find
from cyp_model.tables import Tables

PRIOR_CLICKS = 2.0


@leaf
def put_histories(tables: Tables, bag: Bag, era: int) -> None:
    """A history's fact is (clicks, expected clicks), once for each era. A served model has one era."""
    for n in range(len(tables.histories)):
        history, weight, log_coec, total_expected = tables.histories[n], 0.0, 0.0, 0.0
        for entry in cross(bag, history.salt, history.fields):
            fact = find(tables.fact_index, bag.keys[entry])
            if fact >= 0 and tables.facts[fact + 2 * era + 1] > 0:
                clicks, expected = tables.facts[fact + 2 * era], tables.facts[fact + 2 * era + 1]
                confidence = bag.values[entry]
                weight += confidence
                log_coec += confidence * np.log((clicks + PRIOR_CLICKS) / (expected + PRIOR_CLICKS))
                total_expected += confidence * expected
        # Without history the weight is 0, and both numbers are NaN.
        put_number(bag, Field.COEC + n, log_coec / weight, tables.edges)
        put_number(bag, Field.EXPECTED_CLICKS + n, np.log1p(total_expected / weight), tables.edges)


@leaf
def mixture_posterior(mixture: np.ndarray, observed: np.ndarray, posterior: np.ndarray) -> None:
    """Each diagonal Gaussian component's probability, given the values that are not NaN."""
    highest, total = -np.inf, 0.0
    for c in range(len(posterior)):
        log_joint = mixture[0, c, 0]
        for n in range(len(observed)):
            if not np.isnan(observed[n]):
                variance = mixture[2, c, n]
                log_joint -= 0.5 * ((observed[n] - mixture[1, c, n]) ** 2 / variance + np.log(variance))
        posterior[c], highest = log_joint, max(highest, log_joint)
    for c in range(len(posterior)):
        posterior[c] = np.exp(posterior[c] - highest)
        total += posterior[c]
    for c in range(len(posterior)):
        posterior[c] /= total


@leaf
def put_mixture(mixture: np.ndarray, bag: Bag, scratch: np.ndarray) -> None:
    observed = bag.numbers[Field.COEC + 0 : Field.COEC + mixture.shape[2]]
    posterior = scratch[: mixture.shape[1]]
    mixture_posterior(mixture, observed, posterior)
    for c in range(len(posterior)):
        put(bag, Field.POSTERIOR, np.uint64(c), float(posterior[c]))
    for n in range(len(observed)):
        if np.isnan(observed[n]):
            mean, square = 0.0, 0.0
            for c in range(len(posterior)):
                mean += posterior[c] * mixture[1, c, n]
                square += posterior[c] * (mixture[2, c, n] + mixture[1, c, n] ** 2)
            put(bag, Field.IMPUTED_MEAN, np.uint64(n), mean)
            put(bag, Field.IMPUTED_VARIANCE, np.uint64(n), square - mean**2)

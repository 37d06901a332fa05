"""The talk's Gaussian mixture over click-feedback features, fitted by EM with values missing."""

import numpy as np

from cyp_model.features.arrays import frozen
from cyp_model.features.click_feedback import LOG_WEIGHT, MEAN, VARIANCE, mixture_posterior
from cyp_model.jit import kernel
from cyp_trainer.randomness import random_for

COMPONENTS = 6
STEPS = 25
MIN_VARIANCE = 1e-3


@kernel
def posteriors(mixture: np.ndarray, numbers: np.ndarray) -> np.ndarray:
    result = np.empty((len(numbers), mixture.shape[1]), np.float32)
    for n in range(len(numbers)):
        mixture_posterior(mixture, numbers[n], result[n])
    return result


def fit_mixture(numbers: np.ndarray, seed: int, components: int = COMPONENTS) -> np.ndarray:
    """(log weight, mean, variance) x component x feature. NaN in `numbers` is a missing value.

    Covariances are diagonal, so a missing value drops out of the M step.
    """
    numbers = np.ascontiguousarray(numbers, np.float32)
    present = (~np.isnan(numbers)).astype(float)
    values = np.nan_to_num(numbers).astype(float)
    # Starting from slices of the rows' mean spreads the components from low click rates to high.
    level = values.sum(1) / np.maximum(present.sum(1), 1)
    level += random_for("mixture", seed).normal(0, 1e-3, len(values))
    posterior = np.eye(components)[level.argsort().argsort() * components // len(level)]
    mixture = np.empty((3, components, numbers.shape[1]), np.float32)
    for _ in range(STEPS):
        evidence = posterior.T @ present + 1e-3
        mixture[LOG_WEIGHT] = np.log((posterior.sum(0) + 1) / (len(posterior) + components))[:, None]
        mixture[MEAN] = posterior.T @ values / evidence
        mixture[VARIANCE] = np.maximum(posterior.T @ values**2 / evidence - mixture[MEAN] ** 2, MIN_VARIANCE)
        posterior = posteriors(frozen(mixture), numbers)
    return mixture

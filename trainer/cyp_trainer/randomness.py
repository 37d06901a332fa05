"""Random numbers for one purpose, unrelated to those of any other that is given the same seed."""

import numpy as np

from cyp_model.kernels.hashing import salt_of


def random_for(purpose: str, seed: int) -> np.random.Generator:
    return np.random.default_rng([seed, int(salt_of(purpose))])


def order_by_time(times: np.ndarray, purpose: str, seed: int) -> np.ndarray:
    """As `np.argsort`, with equal times in random order."""
    return np.lexsort((random_for(purpose, seed).random(len(times)), times))

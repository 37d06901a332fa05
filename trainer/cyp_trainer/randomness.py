"""Random numbers for one purpose, unrelated to those of any other that is given the same seed."""

import numpy as np

from cyp_model.kernels.hashing import salt_of


def random_for(purpose: str, seed: int) -> np.random.Generator:
    return np.random.default_rng([seed, int(salt_of(purpose))])

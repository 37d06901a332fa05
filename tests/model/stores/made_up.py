import numpy as np

from cyp_model.format.model import Model


def made_up_model(seed, floats=150_000):
    """Three chunks long by default."""
    return Model({"weights": np.random.default_rng(seed).random(floats, np.float32)}, {"seed": seed})

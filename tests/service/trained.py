import numpy as np

from cyp_model.format.model import Model
from cyp_trainer.settings import Settings
from cyp_trainer.simulator import Market
from cyp_trainer.train import train


def trained(seed, max_depth):
    market = Market(queries=30, seed=seed)
    return train(market.train, market.train_ads, Settings(max_depth=max_depth))


def edition(model, number, megabytes=0):
    """Another version with the same scores."""
    ballast = {"ballast": np.ones(megabytes << 20, np.uint8)} if megabytes else {}
    return Model(model.arrays | ballast, model.manifest | {"edition": number})

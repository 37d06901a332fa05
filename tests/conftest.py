import pytest
from hypothesis import settings

from cyp_model import Ranker
from cyp_trainer.simulator import Market
from cyp_trainer.train import train

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def market():
    return Market(queries=300, seed=1)


@pytest.fixture(scope="session")
def model(market):
    return train(market.train, market.train_ads)


@pytest.fixture(scope="session")
def ranker(model):
    return Ranker(model)

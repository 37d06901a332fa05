import pytest
from hypothesis import settings

from cyp_model import Ranker
from cyp_model.stores import open_store
from cyp_trainer.simulator import Market, Marketplace
from cyp_trainer.train import train
from tests.processes.service import Service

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


@pytest.fixture(scope="module")
def market_service(model, tmp_path_factory):
    store = tmp_path_factory.mktemp("store")
    open_store(store).publish(model)
    with Service(store, playground=True) as running:
        yield running


@pytest.fixture(scope="session")
def shop():
    return Marketplace(queries=60, requests=4000)


@pytest.fixture(scope="session")
def shop_model(shop):
    """It has a user's own columns, of every kind."""
    return train(shop.train.log, shop.train_ads)

import pytest

from cyp_model.stores import open_store
from tests.processes.service import Service


@pytest.fixture(scope="session")
def store(model, tmp_path_factory):
    path = tmp_path_factory.mktemp("store")
    open_store(path).publish(model)
    return path


@pytest.fixture(scope="session")
def service(store):
    with Service(store) as running:
        yield running

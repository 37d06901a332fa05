import pytest

from cyp_model.stores import open_store
from tests.processes.service import Service


@pytest.fixture(scope="session")
def service(model, tmp_path_factory):
    open_store(store := tmp_path_factory.mktemp("store")).publish(model)
    with Service(store, playground=True) as running:
        yield running

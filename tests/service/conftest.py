import pytest

from cyp_model.stores import open_store
from tests.processes.redis_server import RedisServer
from tests.service.trained import trained


@pytest.fixture(scope="session")
def old():
    return trained(seed=0, max_depth=5)


@pytest.fixture(scope="session")
def new():
    """Scores differently from `old`, and allows shorter lists."""
    return trained(seed=1, max_depth=4)


@pytest.fixture(scope="session")
def folder(old, tmp_path_factory):
    """A store in which `old` is active, for tests that change nothing."""
    path = tmp_path_factory.mktemp("store")
    open_store(path).publish(old)
    return path


@pytest.fixture
def redis(old):
    """A Redis in which `old` is active."""
    with RedisServer() as server:
        server.store = open_store(server.url)
        server.store.publish(old)
        yield server

import pytest

from tests.trainer.live.shop import Shop


@pytest.fixture
def shop(market, ranker):
    return Shop(market, ranker)

import pytest

from tests.trainer.live.audience import Audience


@pytest.fixture
def audience(market, ranker):
    return Audience(market, ranker)

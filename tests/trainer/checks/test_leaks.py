import pytest

from cyp_trainer.checks.leaks import find_leaks
from cyp_trainer.simulator import Marketplace
from tests.trainer.checks.columns import HONEST, LEAKS, LEAKS_OF_SINGLE_REQUESTS, draw
from tests.trainer.checks.traffic import lone_ads


@pytest.mark.parametrize("summed", [False, True])
@pytest.mark.parametrize("name", HONEST)
def test_an_honest_column_passes(name, summed):
    assert find_leaks(*HONEST[name](draw(summed=summed))) == {}


@pytest.mark.parametrize("summed", [False, True])
@pytest.mark.parametrize("name", LEAKS)
def test_a_leak_is_named(name, summed):
    assert list(find_leaks(*LEAKS[name](draw(8000, summed)))) == ["x"]


@pytest.mark.parametrize("name", LEAKS_OF_SINGLE_REQUESTS)
def test_a_noisy_leak_is_named(name):
    assert list(find_leaks(*LEAKS_OF_SINGLE_REQUESTS[name](draw()))) == ["x"]


@pytest.mark.parametrize("name", ["conversions", "each ad's CTR in the same log", "the true rate"])
def test_a_log_with_no_lists_is_checked_too(name):
    log, ads = (LEAKS | HONEST)[name](draw())
    assert bool(find_leaks(lone_ads(log), ads)) == (name in LEAKS)


def test_a_count_of_clicks_is_found_where_every_request_has_one():
    d = draw()
    log, ads = d.log(d.list_clicks * 1.0, "request")
    assert list(find_leaks(log.take(log.clicks > 0), ads)) == ["x"]


def test_the_marketplaces_features_pass():
    shop = Marketplace(50, requests=3000)
    assert find_leaks(shop.train.log, shop.train_ads) == {}

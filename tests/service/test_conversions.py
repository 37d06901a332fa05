"""A model that knows conversions, behind a real server."""

import numpy as np
import pytest

from cyp_model.stores import open_store
from tests.processes.service import Service
from tests.trainer.converting import RATES, converting_ranker

# A sofa converts six times as often, and a conversion is worth twice the price.
ADS = {"sofa0": {"features": {"price": 5}}, "lamp0": {"features": {"price": 90}}}
OFFERS = {
    "/v1/rank": {"lists": [["lamp0"], ["sofa0"]]},
    "/v1/compose": {"candidates": ["lamp0", "sofa0"], "max_depth": 1},
}


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    store = tmp_path_factory.mktemp("store")
    open_store(store).publish(converting_ranker().model)
    with Service(store) as running:
        yield running


def best(service, route, **fields):
    response = service.http.post(route, json={"query": "q", "ads": ADS, **OFFERS[route], **fields})
    assert response.status_code == 200, response.text
    return response.json()["best"]


@pytest.mark.parametrize("route", OFFERS)
def test_the_objective_conversions_shows_the_ad_that_converts_most(service, route):
    shown = best(service, route, objective="conversions")
    assert shown["ads"] == ["sofa0"]
    assert shown["conversion_rates"] == pytest.approx([RATES["sofa"]], abs=0.1)
    assert shown["conversions"] == pytest.approx(np.dot(shown["click_rates"], shown["conversion_rates"]))


@pytest.mark.parametrize("route", OFFERS)
def test_the_objective_value_shows_the_ad_that_sells_for_most(service, route):
    shown = best(service, route, objective="value")
    assert shown["ads"] == ["lamp0"]
    assert shown["conversion_values"] == pytest.approx([180], rel=0.2)
    factors = [shown["click_rates"], shown["conversion_rates"], shown["conversion_values"]]
    assert shown["value"] == pytest.approx(np.prod(factors))


@pytest.mark.parametrize("route", OFFERS)
def test_the_rates_come_under_any_objective(service, route):
    shown = best(service, route)
    in_process = converting_ranker().rank("q", [shown["ads"]], ADS).best
    assert shown["conversion_rates"] == pytest.approx(in_process.conversion_rates, rel=0.02)

import pytest

from cyp_model.format.model import Model
from cyp_model.stores import open_store
from cyp_service.feature_metrics import LEAST_SAMPLES
from tests.processes.service import Service


def test_metrics_show_a_feature_that_goes_missing_or_drifts(shop, shop_model, tmp_path):
    store = open_store(tmp_path)
    store.publish(shop_model)
    requests = shop.requests(LEAST_SAMPLES)
    for request in requests:
        request["features"]["segmnet"] = request["features"].pop("segment", "new")
        request["placement"] = "footer"
        for ad in request["ads"].values():
            ad["features"]["price"] *= 100  # in cents

    with Service(tmp_path) as service:
        for request in requests:
            service.http.post("/v1/compose", json=request).raise_for_status()
        assert service.metric("cyp_unknown_features_total") == len(requests)
        assert service.metric("cyp_unseen_placements_total") == len(requests)
        assert service.metric("cyp_missing_features_total", feature="price") == 0
        assert service.metric("cyp_feature_missing_excess", feature="segment") == pytest.approx(1, abs=0.3)
        assert service.metric("cyp_feature_drift", feature="price") > 0.7
        assert 0 < service.metric("cyp_feature_drift", feature="cache_age") < 0.25

        retrained = store.publish(Model(shop_model.arrays, shop_model.manifest | {"note": "again"}))
        service.wait_until_serving(retrained.version)
        service.http.post("/v1/compose", json=requests[0]).raise_for_status()
        assert service.metric("cyp_missing_features_total", feature="segment") == len(requests) + 1
        assert not service.metric("cyp_feature_drift")  # It starts again, against the new model's log.

        undescribed = store.publish(Model(shop_model.arrays, shop_model.manifest | {"features": []}))
        service.wait_until_serving(undescribed.version)
        service.http.post("/v1/compose", json=requests[0]).raise_for_status()  # Only the counting fails.
        assert service.logged("answer not recorded")

"""A kernel that is first needed by a request would hold up every other request while it compiled."""

import gc
import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from itertools import product

from cyp_model import Ranker
from cyp_model.kernel_linking import KernelDispatcher
from cyp_model.stores import open_store
from tests.trainer.converting import ADS, converting_ranker

AUCTIONS = [None, *({"rule": rule, "reserve": 1e-6} for rule in ("second_price", "vcg", "first_price"))]
REPORTS = {"log": True, "explain": True, "click_scores": True, "min_relevance": 0.01, "positions": [1, 3, 4]}
OPTIONS = [{}, REPORTS, {"explore": {"rate": 1, "optimism": 1}, "request_id": 1}]
CONSTRAINTS = {"one_per_advertiser": True, "blocked_domains": ["a.example"], "min_click_rate": 1e-6}


def loaded_kernels():
    kernels = [found for found in gc.get_objects() if type(found) is KernelDispatcher]
    return {(kernel.__name__, signature) for kernel in kernels for signature in kernel.overloads}


def loaded_by_requests(store, request, objectives):
    ranker = Ranker.load(store)
    warm = loaded_kernels()
    pool = request.pop("candidates")
    request.pop("max_depth", None)
    for size, objective, auction, options in product((1, 5, 20), objectives, AUCTIONS, OPTIONS):
        fields = request | options | {"objective": objective, "auction": auction}
        ranker.rank(lists=[[], pool[:size][:3]], **fields)
        ranker.compose(candidates=pool[:size], **fields)
        ranker.compose(candidates=pool[:size], pinned={pool[0]: 1}, **fields | CONSTRAINTS)
    return sorted(name for name, _ in loaded_kernels() - warm)


def loaded_late(model, store, request, objectives):
    open_store(store).publish(model)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
        return fresh.submit(loaded_by_requests, store, request, objectives).result()


def test_no_option_needs_a_kernel_that_a_new_ranker_lacks(shop, shop_model, tmp_path):
    (request,) = shop.requests(1)
    assert loaded_late(shop_model, tmp_path, request, ["revenue", {"revenue": 1, "clicks": 2}]) == []


def test_nor_does_one_of_a_model_with_conversions(tmp_path):
    request = {"query": "q", "candidates": list(ADS), "bids": dict.fromkeys(ADS, 1)}
    objectives = [{"revenue": 1, "conversions": 1, "value": 2}]
    assert loaded_late(converting_ranker().model, tmp_path, request, objectives) == []

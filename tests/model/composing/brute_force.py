"""The plain reference for the search: score every list with `Ranker.score`, and filter."""

from itertools import permutations
from typing import NamedTuple

import numpy as np

from cyp_model.lists import NO_TIME, Lists
from tests.builders import context


class EveryList(NamedTuple):
    """The lists that meet a request's constraints, the shortest first."""

    ads: np.ndarray  # (lists, max_depth): places among the candidates, then -1
    rates: np.ndarray  # (lists, max_depth). If the model has none, the first holds the list's click yield.

    def scores(self, request, bids=None):
        objective = request.get("objective", "clicks")
        mix = objective if isinstance(objective, dict) else {objective: 1}
        bids = request.get("bids", {}) | (bids or {})
        values = [
            mix.get("clicks", 0) + mix.get("revenue", 0) * bids.get(ad, 0) for ad in request["candidates"]
        ]
        return (self.rates * np.array(values)[self.ads]).sum(axis=1)


def best_score(ranker, request, ads):
    """The highest score of any list that meets the request's constraints, or None."""
    scores = every_list(ranker, request, ads).scores(request)
    return scores.max() if len(scores) else None


def every_list(ranker, request, ads):
    pool = request["candidates"]
    pinned = request.get("pinned", {})
    width = request["max_depth"]
    least = max([request.get("min_depth", 0), *pinned.values()])
    domains = np.array([ads[ad].domain for ad in pool])
    advertiser = np.unique_inverse(domains)[1]
    allowed = ~np.isin(domains, request.get("blocked_domains", []))
    allowed &= [request.get("bids", {}).get(ad, 0) >= reserve_of(request, ad) for ad in pool]

    found = [EveryList(np.full((int(least == 0), width), -1), np.zeros((int(least == 0), width)))]
    for depth in range(max(least, 1), width + 1):
        orders = orders_of(np.flatnonzero(allowed).tolist(), depth)
        for ad, position in pinned.items():
            orders = orders[orders[:, position - 1] == pool.index(ad)]
        if request.get("one_per_advertiser"):
            orders = orders[np.diff(np.sort(advertiser[orders])).all(axis=1)]
        if len(orders):
            rates = _rates(ranker, request, orders)
            kept = rates.min(axis=1) >= request.get("min_click_rate", 0)
            padding = ((0, 0), (0, width - depth))
            found.append(
                EveryList(np.pad(orders[kept], padding, constant_values=-1), np.pad(rates[kept], padding))
            )
    return EveryList(*map(np.concatenate, zip(*found, strict=True)))


def orders_of(ads, depth):
    return np.fromiter(permutations(ads, depth), (np.int32, (depth,)))


def reserve_of(request, ad):
    reserve = request.get("auction", {}).get("reserve", 0)
    return reserve.get(ad, 0) if isinstance(reserve, dict) else reserve


def _rates(ranker, request, orders):
    count, depth = orders.shape
    zeros = np.zeros(count, np.int32)
    starts = np.arange(count + 1) * depth
    times = np.full(count, NO_TIME)
    pool = request["candidates"]
    lists = Lists([request["query"]], [context()], pool, zeros, zeros, times, starts, orders.ravel())
    yields, rates = ranker.score(lists, request.get("ads"))
    return np.pad(yields[:, None], ((0, 0), (0, depth - 1))) if rates is None else rates.reshape(count, depth)

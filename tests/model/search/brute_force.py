"""The plain reference for the search: score every list with `Ranker.score`, and filter."""

from functools import cache
from itertools import permutations

import numpy as np

from cyp_model.lists import NO_TIME, Lists
from tests.builders import context


@cache
def _orders(count, depth):
    return np.array(list(permutations(range(count), depth)), np.int32).reshape(-1, depth)


def best_score(ranker, request, ads):
    """The highest score of any list that meets the request's constraints, or None."""
    pool, pinned, best = request["candidates"], request.get("pinned", {}), None
    least = max([request.get("min_depth", 0), *pinned.values()])
    domains = np.array([ads[ad].domain for ad in pool])
    blocked, advertiser = np.isin(domains, request.get("blocked_domains", [])), np.unique_inverse(domains)[1]
    if least == 0:
        best = 0.0
    for depth in range(max(least, 1), min(request["max_depth"], len(pool)) + 1):
        orders = _orders(len(pool), depth)
        orders = orders[~blocked[orders].any(axis=1)]
        for ad, position in pinned.items():
            orders = orders[orders[:, position - 1] == pool.index(ad)]
        if request.get("one_per_advertiser"):
            orders = orders[np.diff(np.sort(advertiser[orders])).all(axis=1)]
        scores = _scores(ranker, request, orders) if len(orders) else []
        if len(scores):
            best = max(best or 0.0, scores.max())
    return best


def _scores(ranker, request, orders):
    """Of the lists whose slots all have the minimum click rate."""
    (count, depth), pool = orders.shape, request["candidates"]
    zeros, starts = np.zeros(count, np.int32), np.arange(count + 1) * depth
    times = np.full(count, NO_TIME)
    lists = Lists([request["query"]], [context()], pool, zeros, zeros, times, starts, orders.ravel())
    yields, rates = ranker.score(lists, request.get("ads"))
    if rates is None:
        return yields
    rates, objective = rates.reshape(count, depth), request.get("objective", "clicks")
    mix = objective if isinstance(objective, dict) else {objective: 1}
    bids = np.array([request.get("bids", {}).get(ad, 0) for ad in pool])
    scores = mix.get("clicks", 0) * yields + mix.get("revenue", 0) * (rates * bids[orders]).sum(axis=1)
    return scores[rates.min(axis=1) >= request.get("min_click_rate", 0)]

"""Requests as an ad server would send them."""

import random
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from cyp_trainer.simulator import Market, Marketplace

CANDIDATES = {10: 10, 100: 30, 1000: 100}  # distinct ads, by the number of lists
COLD_SHARE = 0.1
DEPTH = 4
NUMBERS = ("price", "retrieval_score", "pctr")
_FEWEST_PER_CATEGORY = 100


class MarketTraffic:
    """For a model with no own columns."""

    def __init__(self, market: Market) -> None:
        self._market = market
        self._warm = defaultdict(list)
        self._cold = defaultdict(list)
        for ad_id, ad in market.ads.items():
            ads = self._warm if ad_id in market.train_ads else self._cold
            ads[ad.category].append(ad_id)
            ads[None].append(ad_id)

    def rank(self, count: int, lists: int, cold_share: float = COLD_SHARE) -> Iterator[dict[str, Any]]:
        """A request's ads are its query's own, and then others of their category."""
        market = self._market
        rng = random.Random(lists)
        cold_count = round(CANDIDATES[lists] * cold_share)
        for query in rng.choices(market.queries, market.traffic.tolist(), k=count):
            pool = market.pool(query)
            warm = self._pick(self._warm, pool, True, CANDIDATES[lists] - cold_count, rng)
            cold = self._pick(self._cold, pool, False, cold_count, rng)
            texts = {ad_id: market.ads[ad_id] for ad_id in cold}
            yield {"query": query, "lists": _lists_of(warm + cold, lists, rng), "ads": texts}

    def _pick(self, ads: dict, pool: list[str], warm: bool, count: int, rng: random.Random) -> list[str]:
        own = [ad_id for ad_id in pool if (ad_id in self._market.train_ads) == warm]
        others = ads[self._market.ads[pool[0]].category]
        others = others if len(others) >= _FEWEST_PER_CATEGORY else ads[None]
        return list(dict.fromkeys(own + rng.sample(others, count)))[:count]


class MarketplaceTraffic:
    """Each ad comes with three numbers, and each request with a time, a placement, a device and a place."""

    def __init__(self, shop: Marketplace, count: int) -> None:
        self._drawn = shop.requests(count)
        self._by_category = defaultdict(list)
        for request in self._drawn:
            self._by_category[_category(request)] += _offers(request).items()
        self._all = [offer for offers in self._by_category.values() for offer in offers]

    def rank(self, count: int, lists: int) -> Iterator[dict[str, Any]]:
        rng = random.Random(lists)
        for request in self._drawn[:count]:
            search, bids = self._search(request, CANDIDATES[lists], rng)
            yield search | {"lists": _lists_of(list(bids), lists, rng)}

    def compose(self, count: int, candidates: int, **options: Any) -> Iterator[dict[str, Any]]:
        rng = random.Random(candidates)
        for request in self._drawn[:count]:
            search, bids = self._search(request, candidates, rng)
            asked = {"candidates": list(bids), "bids": bids, "objective": "revenue", "max_depth": DEPTH}
            yield search | asked | options

    def _search(self, request: dict[str, Any], size: int, rng: random.Random) -> tuple[dict, dict]:
        """The request with `size` ads, and their bids: its own, then those of others of its category."""
        offers = dict(list(_offers(request).items())[:size])
        others = self._by_category[_category(request)]
        others = others if len(dict(others)) >= 2 * size else self._all
        while len(offers) < size:
            offers.setdefault(*rng.choice(others))
        search = {name: request[name] for name in ("query", "time", "placement", "device", "location")}
        search["ads"] = {ad_id: {"features": numbers} for ad_id, (numbers, _) in offers.items()}
        return search, {ad_id: bid for ad_id, (_, bid) in offers.items()}


def _offers(request: dict[str, Any]) -> dict[str, tuple[dict[str, float], float]]:
    """Each candidate's numbers and bid."""
    return {
        ad_id: ({name: ad["features"][name] for name in NUMBERS}, request["bids"][ad_id])
        for ad_id, ad in request["ads"].items()
    }


def _category(request: dict[str, Any]) -> str:
    return request["ads"][request["candidates"][0]]["category"]


def _lists_of(ads: list[str], count: int, rng: random.Random) -> list[list[str]]:
    """Every ad leads a list, so that every one is scored."""
    lists = []
    for n in range(count):
        first = ads[n % len(ads)]
        rest = [ad_id for ad_id in rng.sample(ads, DEPTH) if ad_id != first]
        lists.append([first, *rest[: rng.randrange(DEPTH)]])
    return lists

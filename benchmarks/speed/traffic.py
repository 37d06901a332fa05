"""Requests as an ad server would send them."""

import random
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import msgspec

from cyp_trainer.simulator import Market

CANDIDATES = {10: 10, 20: 10, 100: 30, 1000: 100}  # distinct ads, by the number of lists
COLD_SHARE = 0.1
DEPTH = 4
_FEWEST_PER_CATEGORY = 100


class Traffic:
    def __init__(self, market: Market) -> None:
        self._market = market
        self._warm, self._cold = defaultdict(list), defaultdict(list)
        for ad_id, ad in market.ads.items():
            ads = self._warm if ad_id in market.train_ads else self._cold
            ads[ad.category].append(ad_id)
            ads[None].append(ad_id)

    def requests(
        self, count: int, lists: int, cold_share: float = COLD_SHARE, by_traffic: bool = True
    ) -> Iterator[dict[str, Any]]:
        """A request's ads are its query's own, and then others of their category."""
        market, rng = self._market, random.Random(lists)
        cold_count = round(CANDIDATES[lists] * cold_share)
        for query in rng.choices(market.queries, market.traffic.tolist() if by_traffic else None, k=count):
            pool = market.pool(query)
            warm = self._pick(self._warm, pool, True, CANDIDATES[lists] - cold_count, rng)
            cold = self._pick(self._cold, pool, False, cold_count, rng)
            ads = warm + cold
            # Every ad leads a list, so that every one is scored.
            chosen = [_list_led_by(ads[n % len(ads)], ads, rng) for n in range(lists)]
            yield {"query": query, "lists": chosen, "ads": {ad_id: market.ads[ad_id] for ad_id in cold}}

    def bodies(self, count: int, lists: int, cold_share: float = COLD_SHARE) -> Iterator[bytes]:
        return map(msgspec.json.encode, self.requests(count, lists, cold_share))

    def _pick(self, ads: dict, pool: list[str], warm: bool, count: int, rng: random.Random) -> list[str]:
        own = [ad_id for ad_id in pool if (ad_id in self._market.train_ads) == warm]
        others = ads[self._market.ads[pool[0]].category]
        others = others if len(others) >= _FEWEST_PER_CATEGORY else ads[None]
        return list(dict.fromkeys(own + rng.sample(others, count)))[:count]


def _list_led_by(first: str, ads: list[str], rng: random.Random) -> list[str]:
    rest = [ad_id for ad_id in rng.sample(ads, DEPTH) if ad_id != first]
    return [first, *rest[: rng.randrange(DEPTH)]]

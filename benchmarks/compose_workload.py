"""A simulated marketplace with pages of 20 ads, a model of it, and requests with pools of any size."""

from cyp_model import Ranker
from cyp_trainer.simulator import Marketplace
from cyp_trainer.train import train

SLOTS = 20
_DRAWN = 1_500  # requests, whose candidates also fill each other's pools


class ShopWorkload:
    def __init__(self, queries=1_000):
        self.shop = Marketplace(queries, requests=20_000, max_depth=SLOTS)
        self.ranker = Ranker(train(self.shop.train.log, self.shop.train_ads))
        self._drawn = self.shop.requests(_DRAWN)

    def requests(self, count, pool_size, depth):
        """For revenue. A pool has its query's own ads, then those of other queries, its category's first."""
        for request in self._drawn[:: _DRAWN // count][:count]:
            ads = dict(request["ads"])
            bids = dict(request["bids"])
            category = _category(request)
            for other in sorted(self._drawn, key=lambda other: _category(other) != category):
                if len(ads) >= pool_size:
                    break
                for ad in other["candidates"]:
                    ads.setdefault(ad, other["ads"][ad])
                    bids.setdefault(ad, other["bids"][ad])
            pool = list(ads)[:pool_size]
            yield request | {
                "candidates": pool,
                "ads": {ad: ads[ad] for ad in pool},
                "bids": {ad: bids[ad] for ad in pool},
                "objective": "revenue",
                "max_depth": depth,
                "positions": request["positions"] if depth <= SLOTS else list(range(1, depth + 1)),
            }


def _category(request):
    return request["ads"][request["candidates"][0]]["category"]

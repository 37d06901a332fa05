"""The ranker that wrote the marketplace's logs: it retrieves candidates, and gives each a pCTR."""

from typing import NamedTuple

import numpy as np

from cyp_trainer.simulator.contexts import Period
from cyp_trainer.simulator.listings import Listings
from cyp_trainer.simulator.products import PRODUCTS_PER_CATEGORY
from cyp_trainer.simulator.queries import distinct_draws
from cyp_trainer.simulator.users import Users, sigmoid

_IN_BUDGET = 0.75


class RetrievedAds(NamedTuple):
    """Each array is (searches, candidates)."""

    ad: np.ndarray  # -1 for one that is not eligible
    retrieval_score: np.ndarray
    pctr: np.ndarray
    bid: np.ndarray

    def best(self, depth: np.ndarray, noise: float, rng: np.random.Generator) -> "RetrievedAds":
        """Each search's first `depth` by pCTR times bid, after noise of that deviation in its log."""
        worth = np.log(self.pctr * self.bid) + rng.normal(0, noise, self.ad.shape)
        order = np.argsort(np.where(self.ad >= 0, -worth, np.inf), axis=1)[:, : depth.max()]
        best = RetrievedAds(*(np.take_along_axis(values, order, axis=1) for values in self))
        best.ad[np.arange(order.shape[1]) >= depth[:, None]] = -1
        return best


class Incumbent:
    """It knows queries, ads and discounts, with lasting errors, and nothing of users or prices."""

    def __init__(self, users: Users, listings: Listings, max_depth: int, rng: np.random.Generator) -> None:
        self._users = users
        self._listings = listings
        first_product = users.queries.product // PRODUCTS_PER_CATEGORY * PRODUCTS_PER_CATEGORY
        start = users.ads.product_starts[first_product]
        stop = users.ads.product_starts[first_product + PRODUCTS_PER_CATEGORY]
        broad = distinct_draws(start, stop, 2 * max_depth, rng)
        is_repeat = (broad[:, :, None] == users.queries.pool[:, None, :]).any(axis=2)
        self._pool = np.hstack((users.queries.pool, broad))
        self._is_repeat = np.hstack((np.zeros(users.queries.pool.shape, bool), is_repeat))
        self._retrieval_error = rng.normal(0, 0.5, self._pool.shape)
        self._pair_error = rng.normal(0, 0.4, self._pool.shape)
        self._ad_error = rng.normal(0, 0.3, len(users.ads.product))

    def retrieve(
        self, query: np.ndarray, day: np.ndarray, period: Period, rng: np.random.Generator
    ) -> RetrievedAds:
        """The candidates of each search. `query` and `day` are (searches,)."""
        ads = self._users.ads
        distinct, row = np.unique(query, return_inverse=True)
        pool = self._pool[distinct]
        if period.first_day > 0:
            pool = ads.successor[pool]
        match = self._users.match(distinct, pool) + self._retrieval_error[distinct]
        log_odds = self._users.log_odds(distinct, pool, np.full(len(distinct), period.middle))
        log_odds += self._pair_error[distinct] + self._ad_error[pool]
        ad = pool[row]
        log_odds = 0.85 * log_odds[row] - 0.9 + 0.8 * self._listings.discount[ad, day[:, None]]
        eligible = (rng.random(ad.shape) < _IN_BUDGET) & ~self._is_repeat[query]
        eligible[:, 0] = True  # No page is empty.
        return RetrievedAds(
            ad=np.where(eligible, ad, -1),
            retrieval_score=sigmoid(1 + match).round(3)[row],
            pctr=sigmoid(log_odds).round(5).clip(1e-5),
            bid=(ads.bid[ad] * rng.uniform(0.8, 1.2, ad.shape)).round(2),
        )

"""A simulated market that writes any number of requests quickly, with ten columns of its own.

Its users, ads and queries are the same whatever the size of the log, so a longer log can teach more.
"""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from scipy.special import expit

USERS = 1_000_000
ADS = 40_000
QUERIES = 20_000
CATEGORIES = 200
BRANDS = 2_000
SEGMENTS = ["bargain", "family", "luxury", "new", "regular"]
POSITIONS = np.array([1, 2, 5, 6])
CATEGORY_FEATURES = ["user_id", "segment", "brand"]
NUMBER_FEATURES = ["price", "discount", "rating", "reviews", "stock", "retrieval_score", "pctr"]
START = 1_767_225_600  # 2026-01-01
DAYS = 28
REQUESTS_A_FILE = 200_000


def long_tail(count, exponent):
    """The cumulative shares of so many things, the commonest first."""
    shares = np.cumsum((np.arange(count) + 10.0) ** -exponent)
    return shares / shares[-1]


def named(prefix, count):
    return pa.array([f"{prefix}{number}" for number in range(count)])


class LargeMarket:
    def __init__(self):
        rng = np.random.default_rng(0)
        self.user_effect = rng.normal(0, 0.4, USERS)
        self.segment = rng.integers(len(SEGMENTS), size=USERS)
        self.query_effect = rng.normal(0, 0.25, QUERIES)
        self.brand = np.searchsorted(long_tail(BRANDS, 1), rng.random(ADS))
        self.campaign = rng.integers(ADS // 10, size=ADS)
        self.words = rng.integers(500, size=(ADS, 3))
        self.ad_effect = rng.normal(0, 0.25, ADS) + rng.normal(0, 0.2, BRANDS)[self.brand]
        self.ad_effect += rng.normal(0, 0.15, ADS // 10)[self.campaign] + rng.normal(0, 0.1, 500)[
            self.words
        ].sum(1)
        self.log_price = rng.normal(0, 0.7, ADS)
        self.rating = rng.uniform(3, 5, ADS).round(1)
        self.reviews = rng.lognormal(4, 1.5, ADS).round()
        self.fit = rng.normal(0, 0.25, 1 << 20)  # of a query and an ad, by their hash
        self.user_ids = named("u", USERS)
        self.ad_ids = named("ad", ADS)
        self.brands = named("brand", BRANDS)
        self.queries = pa.array([f"thing{n % CATEGORIES} word{n // CATEGORIES}" for n in range(QUERIES)])

    def ads(self):
        titles = [
            f"thing{ad % CATEGORIES} word{a} word{b} word{c}" for ad, (a, b, c) in enumerate(self.words)
        ]
        campaigns = named("campaign", ADS // 10).take(self.campaign)
        return pa.table({"ad_id": self.ad_ids, "title": titles, "campaign": campaigns})

    def slots(self, first, count, days, seed):
        """A row for each shown ad of `count` requests. `days` are those of the first and of the last."""
        rng = np.random.default_rng([seed, first])
        shape = (count, len(POSITIONS))
        user = np.searchsorted(long_tail(USERS, 0.7), rng.random((count, 1)))
        query = np.searchsorted(long_tail(QUERIES, 1), rng.random((count, 1)))
        steps = rng.geometric(0.08, shape).clip(1, ADS // CATEGORIES // len(POSITIONS))
        ad = (rng.permuted(steps.cumsum(1), axis=1) - 1) * CATEGORIES + query % CATEGORIES
        segment = self.segment[user]
        discount = rng.choice([0, 0, 0, 0.1, 0.2, 0.4], shape)
        log_price = self.log_price[ad] + np.log1p(-discount)
        stock = rng.poisson(12, shape)
        relevance = rng.normal(0, 0.4, shape)

        known = 0.4 * (self.rating[ad] - 4) + 0.1 * np.log1p(self.reviews[ad]) + discount - 3.2
        scores = known + relevance + self.user_effect[user] + self.query_effect[query] + self.ad_effect[ad]
        scores += self.fit[(query * 40_503 + ad) % len(self.fit)] - 0.3 * (stock < 8)
        scores += np.array([-0.7, -0.3, 0.3, -0.2, -0.2])[segment] * log_price
        scores -= 0.3 * (log_price - log_price.mean(1, keepdims=True)) + 0.5 * np.log(POSITIONS)
        truth = expit(scores)

        def by_slot(values):
            return np.broadcast_to(values, shape).ravel()

        seconds = np.linspace(*days, count, endpoint=False)[:, None] * 86_400
        return pa.table(
            {
                "request_id": by_slot(np.arange(first, first + count)[:, None]),
                "time": by_slot(START + seconds).astype("datetime64[s]"),
                "query": self.queries.take(by_slot(query)),
                "position": by_slot(POSITIONS),
                "ad_id": self.ad_ids.take(ad.ravel()),
                "clicks": (rng.random(shape) < truth).ravel().astype(np.int8),
                "user_id": self.user_ids.take(by_slot(user)),
                "segment": pa.array(SEGMENTS).take(by_slot(segment)),
                "brand": self.brands.take(self.brand[ad].ravel()),
                "price": (30 * np.exp(log_price)).round(2).ravel(),
                "discount": discount.ravel(),
                "rating": self.rating[ad].ravel(),
                "reviews": self.reviews[ad].ravel(),
                "stock": stock.ravel(),
                "retrieval_score": (relevance + rng.normal(0, 0.2, shape)).round(3).ravel(),
                "pctr": expit(known + 0.5 * (relevance + self.ad_effect[ad])).round(4).ravel(),
                "truth": truth.ravel().astype(np.float32),
            }
        )

    def write(self, folder: Path, requests: int):
        """A Parquet file for each stretch of time."""
        folder.mkdir(parents=True)
        for first in range(0, requests, REQUESTS_A_FILE):
            count = min(REQUESTS_A_FILE, requests - first)
            days = (DAYS * first / requests, DAYS * (first + count) / requests)
            pq.write_table(
                self.slots(first, count, days, seed=1).drop_columns("truth"), folder / f"{first:012}.parquet"
            )

    def test(self):
        return self.slots(10**9, 50_000, (DAYS, DAYS + 2), seed=2)

"""How users treat a block of ads: they may skip it, or read down it until satisfied or bored.

This is a cascade, in which a slot's click rate depends on every other ad of the list. No model in
this project has that form.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from cyp_trainer.simulator.advertisers import MarketAds
from cyp_trainer.simulator.contexts import ViewingConditions
from cyp_trainer.simulator.products import PRODUCTS_PER_CATEGORY
from cyp_trainer.simulator.queries import NAVIGATIONAL, MarketQueries


def sigmoid(log_odds: np.ndarray) -> np.ndarray:
    return 1 / (1 + np.exp(-log_odds))


class Cascade(NamedTuple):
    """The chance of each step that a user takes."""

    examination: np.ndarray  # (lists,): reads the first ad
    attraction: np.ndarray  # (lists, depth): clicks the ad, having read it
    satisfaction: np.ndarray  # (lists, depth): stops, having clicked
    continuation: np.ndarray  # (lists, depth): reads the next ad, if not satisfied

    def click_rates(self) -> np.ndarray:
        """The exact click rate of each slot, as (lists, depth)."""
        reads_on = (1 - self.attraction * self.satisfaction) * self.continuation
        reads = np.column_stack((self.examination, reads_on)).cumprod(axis=1)
        return reads[:, :-1] * self.attraction

    def sample(self, impressions: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Clicks as (lists, depth), from walking each list's `impressions` users down it."""
        clicks = np.zeros(self.attraction.shape, np.int64)
        readers = rng.binomial(impressions, self.examination)
        for rank in range(self.attraction.shape[1]):
            clicks[:, rank] = rng.binomial(readers, self.attraction[:, rank])
            satisfied = rng.binomial(clicks[:, rank], self.satisfaction[:, rank])
            readers = rng.binomial(readers - satisfied, self.continuation[:, rank])
        return clicks


@dataclass(frozen=True, eq=False)
class Users:
    """In each method `query` is (lists,) and `ad` is (lists, depth), padded with -1."""

    queries: MarketQueries
    ads: MarketAds

    def match(self, query: np.ndarray, ad: np.ndarray) -> np.ndarray:
        """What it adds to the log odds that an ad sells what the query asks for, as (lists, depth)."""
        wanted = self.queries.product[query, None]
        sold = self.ads.product[ad]
        same_category = wanted // PRODUCTS_PER_CATEGORY == sold // PRODUCTS_PER_CATEGORY
        wanted_attribute = self.queries.attribute[query, None]
        specific = (wanted_attribute > 0) & (self.ads.attribute[ad] > 0)
        by_attribute = specific * np.where(wanted_attribute == self.ads.attribute[ad], 0.7, -0.3)
        return np.select([wanted == sold, same_category], [0, -1.1], -3) + by_attribute

    def log_odds(self, query: np.ndarray, ad: np.ndarray, day: np.ndarray) -> np.ndarray:
        """The log odds that a user who reads an ad on its own clicks it, as (lists, depth)."""
        queries = self.queries
        ads = self.ads
        log_odds = self.match(query, ad) - 1.9
        query = query[:, None]
        log_odds += queries.propensity[query] + ads.quality[ad] + ads.drift[ad] * day[:, None] / 28
        loyalty = np.where(queries.brand[query] == ads.advertiser[ad], 2.0, -1.3)
        log_odds += loyalty * (queries.intent[query] == NAVIGATIONAL)
        log_odds += 0.6 * queries.price[query] * ads.price[ad]
        return log_odds + (queries.factors[query] * ads.factors[ad]).sum(axis=2)

    def cascade(self, query: np.ndarray, ad: np.ndarray, conditions: ViewingConditions) -> Cascade:
        """How users treat each list."""
        shown = ad >= 0
        alone = sigmoid(self.log_odds(query, ad, conditions.day)) * shown
        attraction = alone.copy()
        for lower in range(ad.shape[1]):
            for upper in range(lower):
                similarity = self._similarity(ad[:, upper], ad[:, lower])
                attraction[:, lower] *= 1 - 0.7 * similarity
                # The eye runs ahead, so a strong ad below takes from a similar ad above.
                lowers_share = alone[:, lower] / (alone[:, upper] + alone[:, lower] + 1e-12)
                attraction[:, upper] *= 1 - 0.5 * similarity * lowers_share / (lower - upper)
        # A long block looks like a wall of ads, and an off-topic ad costs the whole block trust.
        off_topic = shown & (self.ads.product[ad] != self.queries.product[query, None])
        wall = self.queries.depth_penalty[query] * (shown.sum(axis=1) - 1).clip(0) ** 1.2
        is_named_brand = self.queries.brand[query, None] == self.ads.advertiser[ad]
        return Cascade(
            examination=0.75 * conditions.attention * np.exp(-wall - 0.07 * off_topic.sum(axis=1)),
            attraction=attraction,
            satisfaction=np.where(is_named_brand, 0.95, self.ads.satisfaction[ad]),
            continuation=np.broadcast_to(conditions.patience[:, None], ad.shape),
        )

    def _similarity(self, one: np.ndarray, other: np.ndarray) -> np.ndarray:
        """From 0 to 1: how far two ads say the same thing."""
        ads = self.ads
        same_product = ads.product[one] == ads.product[other]
        same_attribute = same_product & (ads.attribute[one] == ads.attribute[other])
        same_offers = (ads.offers[one, :, None] == ads.offers[other, None, :]).sum(axis=(1, 2))
        same_price = np.abs(ads.price[one] - ads.price[other]) < 0.3
        text = 0.1 * same_product + 0.25 * same_attribute + 0.15 * same_offers + 0.1 * same_price
        return np.minimum(text + 0.55 * (ads.advertiser[one] == ads.advertiser[other]), 1)

"""How the marketplace's users click and buy. They all like the same things, and read a page in three ways."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from cyp_trainer.simulator.contexts import ViewingConditions
from cyp_trainer.simulator.listings import Listings
from cyp_trainer.simulator.shoppers import Shoppers
from cyp_trainer.simulator.users import Cascade, Users, sigmoid

# In log odds, for each of SEGMENTS.
_CLICK_LEVEL = np.array([0, 0.15, -0.2, 0.1, -0.05])
_PRICE_SLOPE = np.array([-0.4, -1.2, -0.4, -0.2, 0.5])
_SALE_EFFECT = np.array([0.3, 0.7, 0.3, 0.15, -0.1])
_FAVOURITE_EFFECT = np.array([0, 0.5, 0.7, 1.5, 0.9])
_PURCHASE_LEVEL = np.array([-0.4, -0.1, -0.3, 0.5, 0.3])


class Pages(NamedTuple):
    """Lists of ads as users saw them."""

    query: np.ndarray  # (lists,)
    user: np.ndarray  # (lists,)
    conditions: ViewingConditions
    ad: np.ndarray  # (lists, depth), padded with -1
    position: np.ndarray  # (lists, depth), from 0


class IndependentClicks(NamedTuple):
    """A user decides on each ad alone."""

    rates: np.ndarray  # (lists, depth)

    def click_rates(self) -> np.ndarray:
        return self.rates

    def sample(self, impressions: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return rng.binomial(impressions[:, None], self.rates)


class OneChoice(NamedTuple):
    """A user picks one ad or none, in proportion to their weights. No ad at all has a weight of 1."""

    weights: np.ndarray  # (lists, depth)

    def click_rates(self) -> np.ndarray:
        return self.weights / (1 + self.weights.sum(axis=1, keepdims=True))

    def sample(self, impressions: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        # The last outcome, which is no click, takes whatever chance is left.
        return rng.multinomial(impressions, np.pad(self.click_rates(), ((0, 0), (0, 1))))[:, :-1]


@dataclass(frozen=True, eq=False)
class Behaviour:
    """Each method returns (lists, depth), or a process whose rates and samples have that shape."""

    users: Users
    shoppers: Shoppers
    listings: Listings

    def independent(self, pages: Pages) -> IndependentClicks:
        return IndependentClicks(0.7 * _visibility(pages) * sigmoid(self._appeal(pages)))

    def choice(self, pages: Pages) -> OneChoice:
        return OneChoice(_visibility(pages) * np.exp(self._appeal(pages)))

    def cascade(self, pages: Pages) -> Cascade:
        advertiser = self.users.ads.advertiser[pages.ad]
        attraction = sigmoid(self._appeal(pages)) * (pages.ad >= 0)
        for rank in range(1, advertiser.shape[1]):
            seen_before = (advertiser[:, :rank] == advertiser[:, rank, None]).any(axis=1)
            attraction[seen_before, rank] *= 0.6
        steps = np.diff(pages.position, append=pages.position[:, -1:] + 1).clip(1)
        return Cascade(
            examination=0.75 * pages.conditions.attention,
            attraction=attraction,
            satisfaction=self.users.ads.satisfaction[pages.ad],
            continuation=pages.conditions.patience[:, None] ** (0.7 * np.sqrt(steps)),
        )

    def conversion_rates(self, pages: Pages) -> np.ndarray:
        """The chance of a purchase, given a click."""
        ads = self.users.ads
        user = pages.user[:, None]
        log_odds = -2.1 + _PURCHASE_LEVEL[self.shoppers.segment[user]] - 0.8 * self._markup(pages)
        log_odds += 2.5 * (ads.satisfaction[pages.ad] - 0.55)
        log_odds += 0.5 * (self.shoppers.member[user] == 1)
        log_odds += 0.5 * np.nan_to_num(self.listings.rating[pages.ad] - 4)
        log_odds += 0.6 * (self.shoppers.favourite[user] == ads.advertiser[pages.ad])
        log_odds -= 0.9 * (self.users.queries.product[pages.query, None] != ads.product[pages.ad])
        return sigmoid(log_odds)

    def _appeal(self, pages: Pages) -> np.ndarray:
        """The log odds that the user clicks an ad, having read it."""
        shoppers = self.shoppers
        listings = self.listings
        ad = pages.ad
        user = pages.user[:, None]
        segment = shoppers.segment[user]
        day = pages.conditions.day
        log_odds = self.users.log_odds(pages.query, ad, day) - 0.6
        log_odds += _CLICK_LEVEL[segment] + shoppers.propensity[user]

        markup = self._markup(pages)
        log_odds += _PRICE_SLOPE[segment] * np.tanh(1.3 * markup)
        log_odds -= 1.5 * (-0.7 - markup).clip(0)  # Too cheap is suspect.
        log_odds += _SALE_EFFECT[segment] * (listings.discount[ad, day[:, None]] >= 0.2)
        rating = listings.rating[ad]
        log_odds += np.select([np.isnan(rating), rating < 3.5, rating >= 4.5], [-0.2, -0.5, 0.35])
        log_odds += 0.35 * (listings.free_shipping[ad] & (shoppers.member[user] != 1))
        log_odds += 0.5 * (shoppers.interests[user] >> listings.style[ad] & 1)
        log_odds += _FAVOURITE_EFFECT[segment] * (shoppers.favourite[user] == self.users.ads.advertiser[ad])

        shown = ad >= 0
        log_price = np.log(listings.price[ad, day[:, None]])
        mean_log_price = (log_price * shown).sum(axis=1) / shown.sum(axis=1).clip(1)
        log_odds -= 0.35 * (log_price - mean_log_price[:, None])
        best_rating = rating.max(axis=1, where=shown & ~np.isnan(rating), initial=0, keepdims=True)
        return log_odds + 0.2 * (rating == best_rating)

    def _markup(self, pages: Pages) -> np.ndarray:
        """The log of each ad's price over its product's usual one."""
        price = self.listings.price[pages.ad, pages.conditions.day[:, None]]
        return np.log(price / self.listings.usual_price[pages.ad])


def _visibility(pages: Pages) -> np.ndarray:
    """How much of the user's attention each slot gets. Impatient users give the lower ones less."""
    decay = 2.5 * (1 - pages.conditions.patience[:, None])
    return (pages.ad >= 0) * pages.conditions.attention[:, None] * (1.0 + pages.position) ** -decay

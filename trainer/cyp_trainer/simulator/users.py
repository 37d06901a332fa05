"""How users treat a block of ads: they may skip it, or read down it until satisfied or bored.

This is a cascade, in which a slot's click rate depends on every other ad of the list. No model in
this project has that form.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from cyp_trainer.simulator.advertisers import Inventory
from cyp_trainer.simulator.products import PRODUCTS_PER_CATEGORY
from cyp_trainer.simulator.searches import NAVIGATIONAL, Searches


class Showings(NamedTuple):
    """Lists as they are shown, a row each."""

    query: np.ndarray
    ads: np.ndarray  # padded with -1
    day: np.ndarray  # since the market opened
    attention: np.ndarray  # what the placement and the time of the week do to the chance of a look
    patience: np.ndarray  # the chance of reading one more ad, which the device sets


class Cascade(NamedTuple):
    """The chance of each step that a user takes."""

    look: np.ndarray  # a list: reads the first ad
    click: np.ndarray  # a slot: clicks the ad, having read it
    stop: np.ndarray  # a slot: is satisfied, having clicked
    go_on: np.ndarray  # a list: reads the next ad, if not satisfied

    def click_rates(self) -> np.ndarray:
        passes = (1 - self.click * self.stop) * self.go_on[:, None]
        return np.cumprod(np.column_stack((self.look, passes)), axis=1)[:, :-1] * self.click

    def sample(self, impressions: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Clicks a slot, from walking the crowd of each list down it."""
        clicks = np.zeros(self.click.shape, np.int64)
        readers = rng.binomial(impressions, self.look)
        for position in range(self.click.shape[1]):
            clicks[:, position] = rng.binomial(readers, self.click[:, position])
            satisfied = rng.binomial(clicks[:, position], self.stop[:, position])
            readers = rng.binomial(readers - satisfied, self.go_on)
        return clicks


@dataclass(frozen=True, eq=False)
class Users:
    searches: Searches
    inventory: Inventory

    def appeal(self, query: np.ndarray, ads: np.ndarray, day: np.ndarray) -> np.ndarray:
        """The chance that a user who reads an ad on its own clicks it."""
        asked, sold, query = self.searches, self.inventory, query[:, None]
        wanted, product = asked.product[query], sold.product[ads]
        same_category = wanted // PRODUCTS_PER_CATEGORY == product // PRODUCTS_PER_CATEGORY
        relevance = np.where(wanted == product, 0, np.where(same_category, -1.1, -3))
        specific = (asked.attribute[query] > 0) & (sold.attribute[ads] > 0)
        detail = specific * np.where(asked.attribute[query] == sold.attribute[ads], 0.7, -0.3)
        loyalty = np.where(asked.brand[query] == sold.advertiser[ads], 2.0, -1.3)
        log_odds = (
            -1.9
            + asked.eagerness[query]
            + sold.quality[ads]
            + sold.drift[ads] * day[:, None] / 28
            + relevance
            + detail
            + loyalty * (asked.kind[query] == NAVIGATIONAL)
            + 0.6 * asked.price[query] * sold.price[ads]
            + (asked.taste[query] * sold.style[ads]).sum(axis=2)
        )
        return 1 / (1 + np.exp(-log_odds))

    def cascade(self, showings: Showings) -> Cascade:
        query, ads, shown = showings.query, showings.ads, showings.ads >= 0
        appeal = self.appeal(query, ads, showings.day) * shown
        click = appeal.copy()
        for lower in range(ads.shape[1]):
            for upper in range(lower):
                likeness = self._likeness(ads[:, upper], ads[:, lower])
                click[:, lower] *= 1 - 0.7 * likeness
                # The eye runs ahead, so a strong ad below takes from a like ad above.
                rivalry = appeal[:, lower] / (appeal[:, upper] + appeal[:, lower] + 1e-12)
                click[:, upper] *= 1 - 0.5 * likeness * rivalry / (lower - upper)
        # A long block looks like a wall of ads, and an off-topic ad costs the whole block trust.
        off_topic = (shown & (self.inventory.product[ads] != self.searches.product[query, None])).sum(axis=1)
        wall = self.searches.clutter[query] * (shown.sum(axis=1) - 1).clip(0) ** 1.2
        found = self.searches.brand[query, None] == self.inventory.advertiser[ads]
        return Cascade(
            look=0.75 * showings.attention * np.exp(-wall - 0.07 * off_topic),
            click=click,
            stop=np.where(found, 0.95, self.inventory.landing[ads]),
            go_on=showings.patience,
        )

    def _likeness(self, one: np.ndarray, other: np.ndarray) -> np.ndarray:
        """From 0 to 1: how far two ads say the same thing."""
        sold = self.inventory
        same_product = sold.product[one] == sold.product[other]
        same_detail = same_product & (sold.attribute[one] == sold.attribute[other])
        same_offers = (sold.offers[one][:, :, None] == sold.offers[other][:, None, :]).sum(axis=(1, 2))
        same_pitch = np.abs(sold.price[one] - sold.price[other]) < 0.3
        text = 0.1 * same_product + 0.25 * same_detail + 0.15 * same_offers + 0.1 * same_pitch
        return np.minimum(text + 0.55 * (sold.advertiser[one] == sold.advertiser[other]), 1)

"""What the marketplace shows beside an ad's text: its price of the day, its rating and so on."""

from dataclasses import dataclass

import numpy as np

from cyp_trainer.simulator.advertisers import MarketAds
from cyp_trainer.simulator.contexts import TEST_PERIOD
from cyp_trainer.simulator.shoppers import STYLES

DAYS = TEST_PERIOD.first_day + TEST_PERIOD.days
_DISCOUNTS = (0.05, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5)
_DAYS_OF_A_SALE = 3


@dataclass(frozen=True, eq=False)
class Listings:
    """Each array has a row for each ad."""

    usual_price: np.ndarray  # of its product, which users know and logs do not tell
    price: np.ndarray  # (ads, DAYS), after the discount
    discount: np.ndarray  # (ads, DAYS), as a share
    rating: np.ndarray  # from 1 to 5, or NaN
    free_shipping: np.ndarray
    style: np.ndarray  # a place in STYLES


def make_listings(ads: MarketAds, rng: np.random.Generator) -> Listings:
    size = len(ads.product)
    usual_price = rng.lognormal(3.6, 0.6, ads.product.max() + 1)[ads.product]
    markup = 0.35 * ads.price + rng.normal(0, 0.3, size)
    wandering = rng.normal(0, 0.025, (size, DAYS)).cumsum(axis=1)
    sales = (size, DAYS // _DAYS_OF_A_SALE)
    discount = rng.choice(_DISCOUNTS, sales) * (rng.random(sales) < 0.25)
    discount = discount.repeat(_DAYS_OF_A_SALE, axis=1)
    price = usual_price[:, None] * np.exp(markup[:, None] + wandering) * (1 - discount)
    rating = (3.3 + 1.4 * ads.satisfaction + rng.normal(0, 0.5, size)).clip(1, 5).round(1)
    return Listings(
        usual_price=usual_price,
        price=price.round(2),
        discount=discount,
        rating=np.where(rng.random(size) < 0.25, np.nan, rating),
        free_shipping=rng.random(size) < 0.4,
        style=rng.integers(len(STYLES), size=size),
    )

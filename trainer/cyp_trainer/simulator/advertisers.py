"""Advertisers and their ads. Some ads retire after the training period, and a new ad succeeds each."""

from dataclasses import dataclass

import numpy as np

from cyp_model.ads import Ad
from cyp_trainer.simulator.products import ATTRIBUTES, CATEGORIES, PRODUCTS, PRODUCTS_PER_CATEGORY
from cyp_trainer.simulator.wording import ADJECTIVES, BRANDS, CALLS, OFFERS, TITLES, column

TASTES = 4
MIN_ADS_PER_PRODUCT = 16
_ADS_PER_PRODUCT = 50  # A small market sells fewer products, so that each still has competition.
_ADS_PER_ADVERTISER = 15
_RETIRED_SHARE = 0.2
_MATCH_TYPES = ("broad", "phrase", "exact")


@dataclass(frozen=True, eq=False)
class Inventory:
    """An array an ad. The first period's ads come first, sorted by product."""

    ads: dict[str, Ad]
    brands: list[str]
    product_starts: np.ndarray
    successor: np.ndarray  # the ad that runs in its place later: itself, unless it retires
    product: np.ndarray
    attribute: np.ndarray  # 0 for none
    advertiser: np.ndarray
    offers: np.ndarray  # two an ad
    price: np.ndarray  # from -1, all about low prices, to +1
    quality: np.ndarray  # log odds: advertiser, ad group, wording and the creative's own luck
    drift: np.ndarray  # the change in quality in four weeks
    style: np.ndarray  # meets a query's taste
    landing: np.ndarray  # the chance that a click ends the search
    bid: np.ndarray


def make_inventory(size: int, rng: np.random.Generator) -> Inventory:
    categories = int(np.clip(size / _ADS_PER_PRODUCT / PRODUCTS_PER_CATEGORY, 2, len(CATEGORIES)))
    products = categories * PRODUCTS_PER_CATEGORY
    spare = max(size - products * MIN_ADS_PER_PRODUCT, 0)
    counts = MIN_ADS_PER_PRODUCT + rng.multinomial(spare, rng.dirichlet(np.full(products, 4.0)))
    first = counts.sum()
    retired = np.flatnonzero(rng.random(first) < _RETIRED_SHARE)
    successor = np.arange(first + len(retired))
    successor[retired] = first + np.arange(len(retired))
    product = np.repeat(np.arange(products), counts)
    product = np.concatenate((product, product[retired]))
    category, total = product // PRODUCTS_PER_CATEGORY, len(product)

    # Each advertiser keeps to one category, and a few large ones own much of it.
    rivals = int(np.clip(first / _ADS_PER_ADVERTISER / categories, 8, len(BRANDS) // categories))
    share = 1 / (np.arange(rivals) + 2)
    advertiser = category * rivals + rng.choice(rivals, total, p=share / share.sum())
    rewritten = retired[rng.random(len(retired)) < 0.6]
    advertiser[successor[rewritten]] = advertiser[rewritten]
    advertisers = categories * rivals
    brands = [BRANDS[n] for n in rng.choice(len(BRANDS), advertisers, replace=False)]
    tier = rng.integers(-1, 2, advertisers)[advertiser]
    group = np.unique(advertiser * products + product, return_inverse=True)[1]

    def effect(of: np.ndarray, deviation: float, *shape: int) -> np.ndarray:
        return rng.normal(0, deviation, (of.max() + 1, *shape))[of]

    attribute = rng.integers(1, len(ATTRIBUTES[0]), total) * (rng.random(total) < 0.7)
    adjective = (tier + 1) * 4 + rng.integers(4, size=total)
    title, call = rng.integers(len(TITLES), size=total), rng.integers(len(CALLS), size=total)
    offer = rng.integers(len(OFFERS), size=total)
    offers = np.column_stack((offer, (offer + rng.integers(1, len(OFFERS), total)) % len(OFFERS)))
    wording = (
        column(OFFERS, "pull")[offers].sum(1) + column(TITLES, "pull")[title] + column(CALLS, "pull")[call]
    )
    reputation = effect(advertiser, 0.35)
    described = (product, attribute, advertiser, group, adjective, title, *offers.T, call)
    return Inventory(
        ads={
            f"ad{n}": _write_ad(brands, *parts)
            for n, parts in enumerate(zip(*(part.tolist() for part in described), strict=True))
        },
        brands=brands,
        product_starts=np.concatenate(([0], np.cumsum(counts))),
        successor=successor,
        product=product,
        attribute=attribute,
        advertiser=advertiser,
        offers=offers,
        price=0.6 * tier + 0.2 * column(OFFERS, "price")[offers].sum(1),
        quality=reputation + effect(group, 0.15) + wording + rng.normal(0, 0.2, total),
        drift=effect(advertiser, 0.1) + effect(product, 0.08),
        style=effect(advertiser, 0.8, TASTES) + rng.normal(0, 0.6, (total, TASTES)),
        landing=np.clip(0.55 + 0.3 * reputation + rng.normal(0, 0.1, total), 0.1, 0.9),
        bid=np.round(0.05 + np.exp(effect(category, 0.5) + effect(group, 0.4) + 0.2 * tier - 0.3), 2),
    )


def _write_ad(brands: list[str], *parts: int) -> Ad:
    product, attribute, advertiser, group, adjective, title, offer, second_offer, call = parts
    category, brand = product // PRODUCTS_PER_CATEGORY, brands[advertiser]
    item = f"{ATTRIBUTES[category][attribute]} {PRODUCTS[product]}".strip()
    return Ad(
        title=TITLES[title].text.format(
            adjective=ADJECTIVES[adjective].text, item=item.title(), brand=brand.title()
        ),
        body=f"{OFFERS[offer].text}. {OFFERS[second_offer].text}. {CALLS[call].text}",
        domain=f"{brand}.example",
        ad_group=f"group{group}",
        campaign=f"campaign{advertiser}-{product % 3}",
        account=f"account{advertiser}",
        keyword=item,
        match_type=_MATCH_TYPES[group % len(_MATCH_TYPES)],
        category=CATEGORIES[category],
    )

"""Advertisers and their ads. Some ads retire after the training period, and a new ad succeeds each."""

from dataclasses import dataclass

import numpy as np

from cyp_model.ads import Ad
from cyp_trainer.simulator.phrases import ADJECTIVES, BRANDS, CALLS, OFFERS, TITLES, values_of
from cyp_trainer.simulator.products import ATTRIBUTES, CATEGORIES, PRODUCTS, PRODUCTS_PER_CATEGORY

LATENT_FACTORS = 4
_MIN_ADS_PER_PRODUCT = 16
_ADS_PER_PRODUCT = 50  # A small market sells fewer products, so that each still has competition.
_ADS_PER_ADVERTISER = 15
_RETIRED_SHARE = 0.2
_REWRITTEN_SHARE = 0.6  # of the retired ads: the successor has the same advertiser
_MATCH_TYPES = ("broad", "phrase", "exact")


@dataclass(frozen=True, eq=False)
class MarketAds:
    """Each array has a row for each ad. The training period's ads come first, sorted by product."""

    by_id: dict[str, Ad]
    brands: list[str]  # by advertiser
    product_starts: np.ndarray  # by product: its first ad
    successor: np.ndarray  # the ad that runs in its place later: itself, unless it retires
    product: np.ndarray
    attribute: np.ndarray  # 0 for none
    advertiser: np.ndarray
    offers: np.ndarray  # (ads, 2): indices of OFFERS
    price: np.ndarray  # from -1, all about low prices, to +1
    quality: np.ndarray  # log odds: advertiser, ad group, wording and the creative's own luck
    drift: np.ndarray  # the change in quality in four weeks
    factors: np.ndarray  # (ads, LATENT_FACTORS): multiplied by a query's
    satisfaction: np.ndarray  # the chance that a click ends the search
    bid: np.ndarray


def make_ads(size: int, rng: np.random.Generator) -> MarketAds:
    """About `size` ads for the training period, and the successors of those that retire."""
    categories = int(np.clip(size / _ADS_PER_PRODUCT / PRODUCTS_PER_CATEGORY, 2, len(CATEGORIES)))
    products = categories * PRODUCTS_PER_CATEGORY
    spare = max(size - products * _MIN_ADS_PER_PRODUCT, 0)
    counts = _MIN_ADS_PER_PRODUCT + rng.multinomial(spare, rng.dirichlet(np.full(products, 4.0)))
    originals = counts.sum()
    retired = np.flatnonzero(rng.random(originals) < _RETIRED_SHARE)
    total = originals + len(retired)
    successor = np.arange(total)
    successor[retired] = np.arange(originals, total)
    product = np.repeat(np.arange(products), counts)
    product = np.concatenate((product, product[retired]))
    category = product // PRODUCTS_PER_CATEGORY

    # Each advertiser keeps to one category, and a few large ones own much of it.
    rivals = int(np.clip(originals / _ADS_PER_ADVERTISER / categories, 8, len(BRANDS) // categories))
    share = 1 / (np.arange(rivals) + 2)
    advertiser = category * rivals + rng.choice(rivals, total, p=share / share.sum())
    rewritten = retired[rng.random(len(retired)) < _REWRITTEN_SHARE]
    advertiser[successor[rewritten]] = advertiser[rewritten]
    brands = [BRANDS[n] for n in rng.choice(len(BRANDS), categories * rivals, replace=False)]
    price_tier = rng.integers(-1, 2, len(brands))[advertiser]
    _, group = np.unique(advertiser * products + product, return_inverse=True)

    attribute = rng.integers(1, len(ATTRIBUTES[0]), total) * (rng.random(total) < 0.7)
    adjective = (price_tier + 1) * 4 + rng.integers(4, size=total)
    title = rng.integers(len(TITLES), size=total)
    call = rng.integers(len(CALLS), size=total)
    offer = rng.integers(len(OFFERS), size=total)
    second_offer = (offer + rng.integers(1, len(OFFERS), total)) % len(OFFERS)
    offers = np.column_stack((offer, second_offer))
    wording = values_of(OFFERS, "effect")[offers].sum(axis=1) + values_of(TITLES, "effect")[title]
    wording += values_of(CALLS, "effect")[call]
    choices = np.column_stack((product, attribute, advertiser, group, adjective, title, offers, call))

    def effect(of: np.ndarray, deviation: float, *shape: int) -> np.ndarray:
        """A random effect, shared by the ads that have the same value in `of`."""
        return rng.normal(0, deviation, (of.max() + 1, *shape))[of]

    reputation = effect(advertiser, 0.35)
    return MarketAds(
        by_id={f"ad{n}": _write_ad(brands, row.tolist()) for n, row in enumerate(choices)},
        brands=brands,
        product_starts=np.concatenate(([0], np.cumsum(counts))),
        successor=successor,
        product=product,
        attribute=attribute,
        advertiser=advertiser,
        offers=offers,
        price=0.6 * price_tier + 0.2 * values_of(OFFERS, "price")[offers].sum(axis=1),
        quality=reputation + effect(group, 0.15) + wording + rng.normal(0, 0.2, total),
        drift=effect(advertiser, 0.1) + effect(product, 0.08),
        factors=effect(advertiser, 0.8, LATENT_FACTORS) + rng.normal(0, 0.6, (total, LATENT_FACTORS)),
        satisfaction=np.clip(0.55 + 0.3 * reputation + rng.normal(0, 0.1, total), 0.1, 0.9),
        bid=np.round(0.05 + np.exp(effect(category, 0.5) + effect(group, 0.4) + 0.2 * price_tier - 0.3), 2),
    )


def _write_ad(brands: list[str], choices: list[int]) -> Ad:
    product, attribute, advertiser, group, adjective, title, offer, second_offer, call = choices
    category = product // PRODUCTS_PER_CATEGORY
    brand = brands[advertiser]
    item = f"{ATTRIBUTES[category][attribute]} {PRODUCTS[product]}".strip()
    return Ad(
        title=TITLES[title].text.format(
            adjective=ADJECTIVES[adjective], item=item.title(), brand=brand.title()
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

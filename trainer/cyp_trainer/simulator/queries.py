"""Queries: what each asks for, how often it is typed, and which ads are eligible for it."""

from dataclasses import dataclass

import numpy as np

from cyp_trainer.simulator.advertisers import LATENT_FACTORS, MarketAds
from cyp_trainer.simulator.phrases import COMMON_ENDINGS, QUERY_ENDINGS, QUERY_OPENINGS, SYNONYMS, values_of
from cyp_trainer.simulator.products import ATTRIBUTES, PRODUCTS, PRODUCTS_PER_CATEGORY

SHOPPING, RESEARCH, NAVIGATIONAL = range(3)
POOL_SIZE = 12
_BROAD_MATCHES = 3  # ads of a pool that sell another product of the category
_NAVIGATIONAL_SHARE = 0.2


@dataclass(frozen=True, eq=False)
class MarketQueries:
    """Each array has a row for each query."""

    text: list[str]
    intent: np.ndarray  # SHOPPING, RESEARCH or NAVIGATIONAL
    product: np.ndarray
    attribute: np.ndarray  # 0 for none
    brand: np.ndarray  # the advertiser that it names, or -1
    price: np.ndarray  # -1 wants a low price, +1 wants quality
    propensity: np.ndarray  # to click, in log odds
    factors: np.ndarray  # (queries, LATENT_FACTORS)
    depth_penalty: np.ndarray  # how fast its users give up on a block of ads as it grows
    traffic: np.ndarray  # its share of impressions
    pool: np.ndarray  # (queries, POOL_SIZE): the eligible ads in the training period


def make_queries(size: int, ads: MarketAds, synonyms: float, rng: np.random.Generator) -> MarketQueries:
    """`size` distinct queries for what `ads` sell. That share of them call it by its synonym."""
    navigational = rng.random(size) < _NAVIGATIONAL_SHARE
    anchor, parts = _distinct_queries(navigational, ads, rng)
    brand, opening, attribute, product, ending = parts.T

    def meaning(field: str) -> np.ndarray:
        return values_of(QUERY_OPENINGS, field)[opening] + values_of(QUERY_ENDINGS, field)[ending]

    intent = np.where(navigational, NAVIGATIONAL, np.where(meaning("research"), RESEARCH, SHOPPING))
    # Zipf's law, with short queries towards the head.
    length = (opening > 0).astype(int) + (attribute > 0) + (ending > 0)
    rank = (length + rng.normal(0, 1, size)).argsort().argsort()
    traffic = 1 / (rank + 1 + size / 1000)
    propensity = meaning("effect") + rng.normal(0, 0.3, len(PRODUCTS))[product] + rng.normal(0, 0.3, size)
    product_factors = rng.normal(0, 0.12, (len(PRODUCTS), LATENT_FACTORS))
    # A stream of its own, so that synonyms change nothing but the words.
    uses_synonym = rng.spawn(1)[0].random(size) < synonyms
    names = [SYNONYMS if uses else PRODUCTS for uses in uses_synonym]
    return MarketQueries(
        text=[_write_query(ads.brands, *row) for row in zip(names, parts.tolist(), strict=True)],
        intent=intent,
        product=product,
        attribute=attribute,
        brand=brand,
        price=np.sign(meaning("price")),
        propensity=propensity,
        factors=product_factors[product] + rng.normal(0, 0.1, (size, LATENT_FACTORS)),
        depth_penalty=np.array([0.06, 0.14, 0.16])[intent] * rng.lognormal(0, 0.4, size),
        traffic=traffic / traffic.sum(),
        pool=_pools(anchor, ads, rng),
    )


def _distinct_queries(
    navigational: np.ndarray, ads: MarketAds, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Each query's anchor ad, whose product it asks for, and its five parts as `_write_query` takes them."""
    anchor = np.zeros(len(navigational), int)
    parts = np.zeros((len(navigational), 5), int)
    sizes = (len(ads.brands) + 1, len(QUERY_OPENINGS), len(ATTRIBUTES[0]), len(PRODUCTS), len(QUERY_ENDINGS))
    rows = np.arange(len(navigational))
    word_chance = 0.45
    while len(rows):
        named = navigational[rows]
        draws = rng.random((4, len(rows))) < np.where(named, 0.5 * word_chance, word_chance)
        has_opening, has_attribute, has_ending, may_name_city = draws
        anchor[rows] = rng.integers(ads.product_starts[-1], size=len(rows))
        brand = np.where(named, ads.advertiser[anchor[rows]], -1)
        opening = has_opening * rng.integers(1, len(QUERY_OPENINGS), len(rows)) * ~named
        attribute = has_attribute * rng.integers(1, len(ATTRIBUTES[0]), len(rows))
        ending = has_ending * rng.integers(1, np.where(may_name_city, len(QUERY_ENDINGS), COMMON_ENDINGS))
        parts[rows] = np.column_stack((brand, opening, attribute, ads.product[anchor[rows]], ending))
        # A repeat is drawn again, and tends to grow longer.
        keys = np.ravel_multi_index(tuple(parts.T), sizes, mode="wrap")
        _, firsts = np.unique(keys, return_index=True)
        rows = np.delete(np.arange(len(parts)), firsts)
        word_chance += 0.1
    return anchor, parts


def _write_query(brands: list[str], product_names: list[str], parts: list[int]) -> str:
    brand, opening, attribute, product, end = parts
    words = (
        brands[brand] if brand >= 0 else QUERY_OPENINGS[opening].text,
        ATTRIBUTES[product // PRODUCTS_PER_CATEGORY][attribute],
        product_names[product],
        QUERY_ENDINGS[end].text,
    )
    return " ".join(filter(None, words))


def distinct_draws(start: np.ndarray, stop: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """`count` different integers from each range, as (ranges, count)."""
    draws = rng.integers(start[:, None], stop[:, None] - count + 1, (len(start), count))
    return np.sort(draws, axis=1) + np.arange(count)


def _pools(anchor: np.ndarray, ads: MarketAds, rng: np.random.Generator) -> np.ndarray:
    """Each query's anchor ad, others for the same product, and a few for another of its category."""

    def distinct_ads(product: np.ndarray, count: int) -> np.ndarray:
        return distinct_draws(ads.product_starts[product], ads.product_starts[product + 1], count, rng)

    product = ads.product[anchor]
    place = product % PRODUCTS_PER_CATEGORY
    step = rng.integers(1, PRODUCTS_PER_CATEGORY, len(product))
    sibling = product - place + (place + step) % PRODUCTS_PER_CATEGORY
    own = distinct_ads(product, POOL_SIZE - _BROAD_MATCHES)
    lacking = np.flatnonzero((own != anchor[:, None]).all(axis=1))
    own[lacking, rng.integers(own.shape[1], size=len(lacking))] = anchor[lacking]
    return np.hstack((own, distinct_ads(sibling, _BROAD_MATCHES)))

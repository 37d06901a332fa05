"""Queries: what each asks for, how often it is typed, and which ads are eligible for it."""

from dataclasses import dataclass

import numpy as np

from cyp_trainer.simulator.advertisers import TASTES, Inventory
from cyp_trainer.simulator.products import ATTRIBUTES, PRODUCTS, PRODUCTS_PER_CATEGORY
from cyp_trainer.simulator.wording import COMMON_ENDINGS, QUERY_ENDINGS, QUERY_OPENINGS, column

SHOPPING, RESEARCH, NAVIGATIONAL = range(3)
POOL_SIZE = 12
_BROAD_MATCHES = 3  # ads of a pool that sell another product of the category
_NAVIGATIONAL_SHARE = 0.2


@dataclass(frozen=True, eq=False)
class Searches:
    """An array a query."""

    text: list[str]
    kind: np.ndarray
    product: np.ndarray
    attribute: np.ndarray  # 0 for none
    brand: np.ndarray  # the advertiser that it names, or -1
    price: np.ndarray  # -1 wants a low price, +1 wants quality
    eagerness: np.ndarray  # log odds
    taste: np.ndarray
    clutter: np.ndarray  # how fast its users give up on a block of ads as it grows
    traffic: np.ndarray  # its share of impressions
    pool: np.ndarray  # POOL_SIZE eligible ads in the first period


def make_searches(size: int, inventory: Inventory, rng: np.random.Generator) -> Searches:
    navigational = rng.random(size) < _NAVIGATIONAL_SHARE
    anchor, parts = _distinct_queries(navigational, inventory, rng)
    brand, opening, attribute, product, ending = parts.T
    text = [_write_query(inventory.brands, *row) for row in parts.tolist()]

    def meaning(field: str) -> np.ndarray:
        return column(QUERY_OPENINGS, field)[opening] + column(QUERY_ENDINGS, field)[ending]

    kind = np.where(navigational, NAVIGATIONAL, np.where(meaning("research"), RESEARCH, SHOPPING))
    # Zipf's law, with short queries towards the head.
    length = (opening > 0).astype(int) + (attribute > 0) + (ending > 0)
    traffic = 1 / (np.argsort(np.argsort(length + rng.normal(0, 1, size))) + 1 + size / 1000)
    return Searches(
        text=text,
        kind=kind,
        product=product,
        attribute=attribute,
        brand=brand,
        price=np.sign(meaning("price")),
        eagerness=meaning("pull") + rng.normal(0, 0.3, len(PRODUCTS))[product] + rng.normal(0, 0.3, size),
        taste=rng.normal(0, 0.12, (len(PRODUCTS), TASTES))[product] + rng.normal(0, 0.1, (size, TASTES)),
        clutter=np.array([0.06, 0.14, 0.16])[kind] * rng.lognormal(0, 0.4, size),
        traffic=traffic / traffic.sum(),
        pool=_pools(anchor, inventory, rng),
    )


def _distinct_queries(
    navigational: np.ndarray, inventory: Inventory, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Each query is about the product of an anchor ad. A repeat is drawn again, and tends to grow longer."""
    anchor, parts = np.zeros(len(navigational), int), np.zeros((len(navigational), 5), int)
    sizes = (len(inventory.brands) + 1, len(QUERY_OPENINGS), len(ATTRIBUTES[0]), len(PRODUCTS))
    rows, wordiness = np.arange(len(navigational)), 0.45
    while count := len(rows):
        named = navigational[rows]
        has = rng.random((4, count)) < np.where(named, 0.5 * wordiness, wordiness)
        anchor[rows] = rng.integers(inventory.product_starts[-1], size=count)
        parts[rows] = np.column_stack(
            (
                np.where(named, inventory.advertiser[anchor[rows]], -1),
                has[0] * rng.integers(1, len(QUERY_OPENINGS), count) * ~named,
                has[1] * rng.integers(1, len(ATTRIBUTES[0]), count),
                inventory.product[anchor[rows]],
                has[2] * rng.integers(1, np.where(has[3], len(QUERY_ENDINGS), COMMON_ENDINGS)),
            )
        )
        keys = np.ravel_multi_index(tuple(parts.T), (*sizes, len(QUERY_ENDINGS)), mode="wrap")
        rows = np.delete(np.arange(len(parts)), np.unique(keys, return_index=True)[1])
        wordiness += 0.1
    return anchor, parts


def _write_query(brands: list[str], brand: int, opening: int, attribute: int, product: int, end: int) -> str:
    parts = (
        brands[brand] if brand >= 0 else QUERY_OPENINGS[opening].text,
        ATTRIBUTES[product // PRODUCTS_PER_CATEGORY][attribute],
        PRODUCTS[product],
        QUERY_ENDINGS[end].text,
    )
    return " ".join(filter(None, parts))


def _pools(anchor: np.ndarray, inventory: Inventory, rng: np.random.Generator) -> np.ndarray:
    def distinct_ads(product: np.ndarray, count: int) -> np.ndarray:
        start, stop = inventory.product_starts[product], inventory.product_starts[product + 1]
        draws = rng.integers(start[:, None], stop[:, None] - count + 1, (len(product), count))
        return np.sort(draws, axis=1) + np.arange(count)

    product = inventory.product[anchor]
    place = product % PRODUCTS_PER_CATEGORY
    step = rng.integers(1, PRODUCTS_PER_CATEGORY, len(product))
    sibling = product - place + (place + step) % PRODUCTS_PER_CATEGORY
    own = distinct_ads(product, POOL_SIZE - _BROAD_MATCHES)
    lacking = np.flatnonzero((own != anchor[:, None]).all(axis=1))
    own[lacking, rng.integers(own.shape[1], size=len(lacking))] = anchor[lacking]
    return np.hstack((own, distinct_ads(sibling, _BROAD_MATCHES)))

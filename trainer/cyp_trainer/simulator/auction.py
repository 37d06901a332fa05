"""The ad server that wrote the logs: it ranks by bid times a noisy click estimate, and guesses a depth."""

from typing import NamedTuple

import numpy as np

from cyp_trainer.simulator.occasions import EARLIER, LATER
from cyp_trainer.simulator.searches import POOL_SIZE
from cyp_trainer.simulator.users import Users

NEW_QUERY_SHARE = 0.08
_RETURNING_SHARE = 0.5
_REPEATED_AUCTIONS = 0.8
_FRESH_LISTS = 6
_TYPICAL_FILL = np.array([0.55, 0.35, 0.4])  # of the slots after the first, by kind of query


class Schedule(NamedTuple):
    """The distinct lists of a period, sorted by query."""

    query: np.ndarray
    ads: np.ndarray  # padded with -1
    share: np.ndarray  # of the period's impressions


def run_auctions(users: Users, max_depth: int, rng: np.random.Generator) -> tuple[Schedule, ...]:
    """What is shown in the earlier period, what in the later, and lists that are never shown."""
    searches, inventory = users.searches, users.inventory
    size = len(searches.text)
    later_pool = inventory.successor[searches.pool]
    misjudgement = rng.normal(0, 0.5, searches.pool.shape)

    def ranks(pool: np.ndarray, day: float) -> np.ndarray:
        appeal = users.appeal(np.arange(size), pool, np.full(size, day))
        return np.log(appeal) + misjudgement + 0.7 * np.log(inventory.bid[pool])

    def fill(query: np.ndarray, pool: np.ndarray, rank: np.ndarray, depth: np.ndarray) -> np.ndarray:
        winners = np.take_along_axis(pool[query], np.argsort(-rank, axis=1)[:, :max_depth], axis=1)
        return np.where(np.arange(max_depth) < depth[:, None], winners, -1)

    # Budgets and bids move, so a query sees several auctions, and a busy one sees more.
    auctions = 1 + rng.poisson(np.minimum(1.8 * (searches.traffic * size) ** 0.3, 12))
    query = np.repeat(np.arange(size), auctions)
    weight = rng.gamma(1.5, size=len(query))
    share = searches.traffic[query] * weight / np.bincount(query, weight)[query]
    luck = rng.normal(0, 0.45, (2, len(query), POOL_SIZE))
    depth = 1 + rng.binomial(max_depth - 1, _TYPICAL_FILL[searches.kind[query]], (2, len(query)))
    repeated = rng.random(len(query)) < _REPEATED_AUCTIONS
    luck[1, repeated], depth[1, repeated] = luck[0, repeated], depth[0, repeated]

    new = rng.permutation(size) < round(size * NEW_QUERY_SHARE)
    returns = new | (rng.random(size) < _RETURNING_SHARE * (searches.traffic * size) ** 0.15)
    later_ranks = ranks(later_pool, LATER.middle)
    earlier_ads = fill(query, searches.pool, ranks(searches.pool, EARLIER.middle)[query] + luck[0], depth[0])
    later_ads = fill(query, later_pool, later_ranks[query] + luck[1], depth[1])
    earlier = _distinct(query, earlier_ads, share * ~new[query])
    later = _distinct(query, later_ads, share * returns[query])

    # Fresh lists stray much further from the ad server's habits.
    query = np.repeat(np.flatnonzero(returns), _FRESH_LISTS)
    rank = later_ranks[query] + rng.normal(0, 1.5, (len(query), POOL_SIZE))
    fresh_ads = fill(query, later_pool, rank, rng.integers(1, max_depth + 1, len(query)))
    shown = np.concatenate((_keys(earlier.query, earlier.ads), _keys(later.query, later.ads)))
    return earlier, later, _distinct(query, fresh_ads, 1.0 * ~np.isin(_keys(query, fresh_ads), shown))


def _keys(query: np.ndarray, ads: np.ndarray) -> np.ndarray:
    """A row's bytes, big-endian so that they sort by query."""
    rows = np.column_stack((query, ads)).astype(">i4")
    return rows.view(f"S{rows.shape[1] * 4}").ravel()


def _distinct(query: np.ndarray, ads: np.ndarray, share: np.ndarray) -> Schedule:
    _, first, row = np.unique(_keys(query, ads), return_index=True, return_inverse=True)
    share = np.bincount(row, share)
    kept = first[share > 0]
    return Schedule(query[kept], ads[kept], share[share > 0] / share.sum())

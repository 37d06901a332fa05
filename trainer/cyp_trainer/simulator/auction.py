"""The ad server that wrote the logs: it ranks by bid times a noisy click estimate, and guesses a depth."""

from typing import NamedTuple

import numpy as np

from cyp_trainer.simulator.contexts import TEST_PERIOD, TRAIN_PERIOD, Period
from cyp_trainer.simulator.queries import POOL_SIZE
from cyp_trainer.simulator.users import Users, sigmoid

NEW_QUERY_SHARE = 0.08
_RETURNING_SHARE = 0.5
_REPEATED_AUCTIONS = 0.8
_FRESH_LISTS = 6
_TYPICAL_FILL = np.array([0.55, 0.35, 0.4])  # of the slots after the first, by the query's intent


class ServedLists(NamedTuple):
    """The distinct lists of a period, sorted by query."""

    query: np.ndarray  # (lists,)
    ads: np.ndarray  # (lists, depth), padded with -1
    share: np.ndarray  # (lists,): of the period's impressions


def run_auctions(users: Users, max_depth: int, rng: np.random.Generator) -> dict[str, ServedLists]:
    """The lists of "train" and of "test", and "fresh" lists of the test period that are never shown."""
    queries = users.queries
    size = len(queries.text)
    relative_traffic = queries.traffic * size
    test_pool = users.ads.successor[queries.pool]
    estimate_error = rng.normal(0, 0.5, queries.pool.shape)

    def rank_scores(pool: np.ndarray, period: Period) -> np.ndarray:
        attraction = sigmoid(users.log_odds(np.arange(size), pool, np.full(size, period.middle)))
        return np.log(attraction) + estimate_error + 0.7 * np.log(users.ads.bid[pool])

    def winners(pool: np.ndarray, scores: np.ndarray, depth: np.ndarray) -> np.ndarray:
        order = np.argsort(-scores, axis=1)[:, :max_depth]
        return np.where(np.arange(max_depth) < depth[:, None], np.take_along_axis(pool, order, axis=1), -1)

    # Budgets and bids move, so a query sees several auctions, and a busy one sees more.
    auctions = 1 + rng.poisson(np.minimum(1.8 * relative_traffic**0.3, 12))
    query = np.repeat(np.arange(size), auctions)
    weight = rng.gamma(1.5, size=len(query))
    share = queries.traffic[query] * weight / np.bincount(query, weight)[query]
    train_noise, test_noise = rng.normal(0, 0.45, (2, len(query), POOL_SIZE))
    fill = _TYPICAL_FILL[queries.intent[query]]
    train_depth, test_depth = 1 + rng.binomial(max_depth - 1, fill, (2, len(query)))
    repeated = rng.random(len(query)) < _REPEATED_AUCTIONS
    test_noise[repeated] = train_noise[repeated]
    test_depth[repeated] = train_depth[repeated]

    is_new = rng.permutation(size) < round(size * NEW_QUERY_SHARE)
    is_in_test = is_new | (rng.random(size) < _RETURNING_SHARE * relative_traffic**0.15)
    train_scores = rank_scores(queries.pool, TRAIN_PERIOD)
    test_scores = rank_scores(test_pool, TEST_PERIOD)
    train_ads = winners(queries.pool[query], train_scores[query] + train_noise, train_depth)
    test_ads = winners(test_pool[query], test_scores[query] + test_noise, test_depth)
    train = _distinct(query, train_ads, share * ~is_new[query])
    test = _distinct(query, test_ads, share * is_in_test[query])

    # Fresh lists are much further from the ad server's habits.
    query = np.repeat(np.flatnonzero(is_in_test), _FRESH_LISTS)
    fresh_scores = test_scores[query] + rng.normal(0, 1.5, (len(query), POOL_SIZE))
    fresh_ads = winners(test_pool[query], fresh_scores, rng.integers(1, max_depth + 1, len(query)))
    shown = np.concatenate((_keys(train.query, train.ads), _keys(test.query, test.ads)))
    is_unshown = np.isin(_keys(query, fresh_ads), shown, invert=True)
    return {"train": train, "test": test, "fresh": _distinct(query, fresh_ads, is_unshown.astype(float))}


def _keys(query: np.ndarray, ads: np.ndarray) -> np.ndarray:
    """A row's bytes, big-endian so that they sort by query."""
    rows = np.column_stack((query, ads)).astype(">i4")
    return rows.view(f"S{rows.shape[1] * 4}").ravel()


def _distinct(query: np.ndarray, ads: np.ndarray, share: np.ndarray) -> ServedLists:
    """Adds up the shares of equal lists, and drops those with none."""
    _, first, row = np.unique(_keys(query, ads), return_index=True, return_inverse=True)
    share = np.bincount(row, share)
    kept = first[share > 0]
    return ServedLists(query[kept], ads[kept], share[share > 0] / share.sum())

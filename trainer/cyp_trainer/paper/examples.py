"""The paper's records (q, a, y): each distinct list of a query once, in the flat arrays that kernels read."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from cyp_trainer.clicklog import ClickLog
from cyp_trainer.coec import clicks_by_slot, coec, reference_rates
from cyp_trainer.evaluation.choices import Choices
from cyp_trainer.paper.parameters import Bags

# A ranking loss compares every two lists of a block, so a query with more lists is dealt into several.
MAX_BLOCK = 64
# However often a list was shown, the model's own error leaves it worth at most this many clicks.
MOST_CLICKS = 10.0
# Yields are scaled to this mean, so that the priors and the margin of 1 mean the same on every log.
MEAN_TARGET = 2.0


class Examples(NamedTuple):
    blocks: np.ndarray  # where each run of rival lists starts
    query: np.ndarray  # a list
    target: np.ndarray  # a list: its click yield, scaled
    weight: np.ndarray  # a list
    starts: np.ndarray  # where each list's slots start
    ad: np.ndarray  # a slot
    coec: np.ndarray  # a slot: its ad's log COEC
    query_words: Bags
    ad_words: Bags


class Pairs(NamedTuple):
    """Each query and ad that were shown together, for the CTR regularisation."""

    query: np.ndarray
    ad: np.ndarray
    target: np.ndarray
    weight: np.ndarray


def pool(log: ClickLog, rng: np.random.Generator) -> tuple[ClickLog, np.ndarray]:
    """The distinct lists, in shuffled blocks of rivals, and where the blocks start."""
    choices, lists = Choices(log), log.lists
    # Within each stretch of the shuffle, blocks of one size go together, so that loops are predictable.
    size = np.bincount(choices.choice)
    place = np.lexsort((size, rng.permutation(len(size)) // 256))
    choice = np.argsort(place)[choices.choice]
    order = np.lexsort((rng.random(len(choice)), choice))
    choice, impressions, distinct = choice[order], choices.impressions[order], lists.take(choices.row[order])

    rates = np.zeros((lists.depth.max(), len(lists)))
    rates[lists.position, lists.list_of_slot] = clicks_by_slot(log)
    clicks = np.array([choices.pooled(at / log.impressions)[order] for at in rates]) * impressions

    queries, query = _renumber(distinct.queries, distinct.query)
    ad_ids, ad = _renumber(distinct.ad_ids, distinct.ad)
    distinct = replace(distinct, queries=queries, query=query, ad_ids=ad_ids, ad=ad)
    pooled = ClickLog(distinct, impressions, clicks.sum(0), clicks[distinct.position, distinct.list_of_slot])
    rank = np.arange(len(choice)) - np.searchsorted(choice, choice)
    return pooled, np.append(np.flatnonzero(rank % MAX_BLOCK == 0), len(choice))


def _renumber(names: list[str], codes: np.ndarray) -> tuple[list[str], np.ndarray]:
    """In order of first use, so that an epoch walks through memory in order."""
    used = codes[np.sort(np.unique(codes, return_index=True)[1])]
    renumbered = np.empty(len(names), np.uint32)
    renumbered[used] = np.arange(len(used))
    return [names[code] for code in used.tolist()], renumbered[codes]


def mean_yield(log: ClickLog) -> float:
    return float((log.clicks.sum() + 0.5) / (log.impressions.sum() + 1))


def weight_of(expected_clicks: np.ndarray) -> np.ndarray:
    """The precision of a rate over the mean rate."""
    return (expected_clicks / (1 + expected_clicks / MOST_CLICKS)).astype(np.float32)


class History:
    """What a pooled log says about each ad. Lists with no impressions have no say."""

    def __init__(self, log: ClickLog) -> None:
        lists, row = log.lists, log.lists.list_of_slot
        self._log, self._query, self._shown = log, lists.query[row].astype(np.int64), log.impressions[row]
        self._pairs, self._pair = np.unique(self._query << 32 | lists.ad, return_inverse=True)
        expected = self._shown * reference_rates(log)
        query_clicks = np.bincount(self._query, log.slot_clicks)
        query_coec = coec(query_clicks, np.bincount(self._query, expected), prior_clicks=1)
        self._expected = expected * query_coec[self._query]
        self._totals = np.bincount(lists.ad, log.slot_clicks), np.bincount(lists.ad, self._expected)
        self.coec = _log_coec(*self._totals)

    def coec_under_other_queries(self) -> np.ndarray:
        """For each slot. A COEC that counted the slot's own clicks would be trusted too much."""
        own = (np.bincount(self._pair, values) for values in (self._log.slot_clicks, self._expected))
        clicks, expected = (
            t[self._log.lists.ad] - o[self._pair] for t, o in zip(self._totals, own, strict=True)
        )
        return _log_coec(clicks, expected)

    def pairs(self) -> Pairs:
        shown = np.bincount(self._pair, self._shown) * mean_yield(self._log)
        target = MEAN_TARGET * np.bincount(self._pair, self._log.slot_clicks) / np.maximum(shown, 1e-12)
        query, ad = (codes.astype(np.uint32) for codes in divmod(self._pairs, 1 << 32))
        return Pairs(query, ad, target.astype(np.float32), weight_of(shown))


def _log_coec(clicks: np.ndarray, expected: np.ndarray) -> np.ndarray:
    return np.log(coec(clicks, expected)).astype(np.float32)


def make_examples(
    log: ClickLog, blocks: np.ndarray, coec: np.ndarray, query_words: Bags, ad_words: Bags
) -> Examples:
    expected = log.impressions * mean_yield(log)
    target = (MEAN_TARGET * log.clicks / np.maximum(expected, 1e-12)).astype(np.float32)
    return Examples(
        blocks,
        log.lists.query,
        target,
        weight_of(expected),
        log.lists.starts,
        log.lists.ad,
        coec,
        query_words,
        ad_words,
    )

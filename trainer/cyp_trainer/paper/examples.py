"""The paper's records (q, a, y): each distinct list of a query once, in the flat arrays that kernels read."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from cyp_trainer.clicklog import ClickLog
from cyp_trainer.coec import clicks_by_slot, coec, reference_rates
from cyp_trainer.evaluation.choices import LoggedChoices
from cyp_trainer.paper.parameters import Bags

# A ranking loss compares every two lists of a block, so a query with more lists is dealt into several.
MAX_BLOCK = 64
# However often a list was shown, the model's own error leaves it worth at most this many clicks.
MOST_CLICKS = 10.0
# Yields are scaled to this mean, so that the priors and the margin of 1 mean the same on every log.
MEAN_TARGET = 2.0


class PaperExamples(NamedTuple):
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
    choices = LoggedChoices(log)
    lists = log.lists
    # Within each stretch of the shuffle, blocks of one size go together, so that loops are predictable.
    size = np.bincount(choices.choice)
    place = np.lexsort((size, rng.permutation(len(size)) // 256))
    choice = np.argsort(place)[choices.choice]
    order = np.lexsort((rng.random(len(choice)), choice))
    choice = choice[order]
    impressions = choices.impressions[order]
    distinct = lists.take(choices.row[order])

    rates = np.zeros((lists.depth.max(), len(lists)))
    rates[lists.rank, lists.list_of_slot] = clicks_by_slot(log)
    clicks = np.array([choices.pooled(at / log.impressions)[order] for at in rates]) * impressions

    queries, query = _renumber(distinct.queries, distinct.query)
    ad_ids, ad = _renumber(distinct.ad_ids, distinct.ad)
    distinct = replace(distinct, queries=queries, query=query, ad_ids=ad_ids, ad=ad)
    pooled = ClickLog(distinct, impressions, clicks.sum(0), clicks[distinct.rank, distinct.list_of_slot])
    rank = np.arange(len(choice)) - np.searchsorted(choice, choice)
    return pooled, np.append(np.flatnonzero(rank % MAX_BLOCK == 0), len(choice))


def _renumber(names: list[str], codes: np.ndarray) -> tuple[list[str], np.ndarray]:
    """In order of first use, so that an epoch walks through memory in order."""
    _, first_uses = np.unique(codes, return_index=True)
    used = codes[np.sort(first_uses)]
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
        lists = log.lists
        row = lists.list_of_slot
        query = lists.query[row].astype(np.int64)
        self._log = log
        self._shown = log.impressions[row]
        self._pairs, self._pair = np.unique(query << 32 | lists.ad, return_inverse=True)
        expected = self._shown * reference_rates(log)
        query_clicks = np.bincount(query, log.slot_clicks)
        query_coec = coec(query_clicks, np.bincount(query, expected), prior_clicks=1)
        self._expected = expected * query_coec[query]
        self._ad_clicks = np.bincount(lists.ad, log.slot_clicks)
        self._ad_expected = np.bincount(lists.ad, self._expected)
        self.coec = _log_coec(self._ad_clicks, self._ad_expected)  # (ads,)

    def coec_under_other_queries(self) -> np.ndarray:
        """For each slot. A COEC that counted the slot's own clicks would be trusted too much."""
        ad = self._log.lists.ad
        clicks = self._ad_clicks[ad] - np.bincount(self._pair, self._log.slot_clicks)[self._pair]
        expected = self._ad_expected[ad] - np.bincount(self._pair, self._expected)[self._pair]
        return _log_coec(clicks, expected)

    def pairs(self) -> Pairs:
        shown = np.bincount(self._pair, self._shown) * mean_yield(self._log)
        target = MEAN_TARGET * np.bincount(self._pair, self._log.slot_clicks) / np.maximum(shown, 1e-12)
        query, ad = np.array(divmod(self._pairs, 1 << 32), np.uint32)
        return Pairs(query, ad, target.astype(np.float32), weight_of(shown))


def _log_coec(clicks: np.ndarray, expected: np.ndarray) -> np.ndarray:
    return np.log(coec(clicks, expected)).astype(np.float32)


def make_examples(
    log: ClickLog, blocks: np.ndarray, coec: np.ndarray, query_words: Bags, ad_words: Bags
) -> PaperExamples:
    expected = log.impressions * mean_yield(log)
    target = (MEAN_TARGET * log.clicks / np.maximum(expected, 1e-12)).astype(np.float32)
    lists = log.lists
    weight = weight_of(expected)
    return PaperExamples(
        blocks, lists.query, target, weight, lists.starts, lists.ad, coec, query_words, ad_words
    )

"""The last step of scoring, from ads' terms to a list's click yield. Every caller goes through it."""

from typing import Any, NamedTuple

import numpy as np

from cyp_model.features.arrays import Link, ModelArrays
from cyp_model.features.terms import LIST, POSITION, RIVALRY, SLOT, cell
from cyp_model.jit import exact_leaf, kernel
from cyp_model.kernels.box import Box
from cyp_model.scoring.ads import ScoredAds
from cyp_model.scoring.pairs import pair_terms

_MAX_MEMO = 1 << 14


class ScoredList(NamedTuple):
    click_yield: float
    rates: np.ndarray  # (slots,): h of each slot's score, which is its click rate under the logistic link
    scores: np.ndarray  # (slots,)


def score_list_of(boxed: Box, ads: ScoredAds, rows: np.ndarray) -> ScoredList:
    """Scores the list that has these rows of `ads`. It must be no deeper than the model."""
    click_yields, rates, scores = _score_one(boxed, ads.records, ads.terms, rows)
    return ScoredList(float(click_yields[0]), rates, scores)


class ListScorer(NamedTuple):
    """All that a kernel needs to score any list of some ads under one search."""

    link: Link
    max_depth: int
    records: np.ndarray
    terms: np.ndarray
    memo_pairs: np.ndarray  # which pair each entry of `memo` holds; a newer pair may replace it
    memo: np.ndarray
    scores: np.ndarray  # of the slots of the list that was scored last
    rates: np.ndarray  # h of those scores


@kernel
def new_scorer(model: ModelArrays, records: np.ndarray, terms: np.ndarray) -> ListScorer:
    size = 1
    while size < min(len(records) ** 2, _MAX_MEMO):
        size *= 2
    depth = model.layout.max_depth
    memo_pairs = np.zeros(size, np.int64)
    memo = np.empty((size, 2))
    return ListScorer(model.link, depth, records, terms, memo_pairs, memo, np.empty(depth), np.empty(depth))


@exact_leaf
def logistic(score: float) -> float:
    return 1 / (1 + np.exp(-score))


@exact_leaf
def own_score(scorer: ListScorer, ad: int, position: int, depth: int) -> float:
    """The slot's score before the other ads in the list are counted."""
    terms = scorer.terms[np.uint64(ad)]
    first_depth = POSITION + scorer.max_depth
    first_cell = first_depth + scorer.max_depth
    score = np.float64(terms[SLOT]) + terms[np.uint64(POSITION + position)]
    score += terms[np.uint64(first_depth + depth - 1)]
    return score + terms[np.uint64(first_cell + cell(position, depth))]


@exact_leaf
def remembered_pair_terms(scorer: ListScorer, upper: int, lower: int) -> tuple[float, float]:
    pair = upper * len(scorer.records) + lower + 1
    entry = pair & (len(scorer.memo) - 1)
    if scorer.memo_pairs[entry] != pair:
        scorer.memo_pairs[entry] = pair
        scorer.memo[entry, 0], scorer.memo[entry, 1] = pair_terms(scorer.terms, scorer.records, upper, lower)
    return scorer.memo[entry, 0], scorer.memo[entry, 1]


@exact_leaf
def _linear_yield(scorer: ListScorer, depth: int) -> float:
    total = np.float64(scorer.terms[len(scorer.terms) - 1, LIST])
    for i in range(depth):
        scorer.rates[i] = scorer.scores[i]
        total += scorer.scores[i]
    linear = scorer.link.slope * total + scorer.link.shift
    return scorer.link.scale * (max(linear, 0.0) + np.log1p(np.exp(-abs(linear))))


@exact_leaf
def _logistic_yield(scorer: ListScorer, ads: np.ndarray) -> float:
    """Each slot also loses to the click rates that the others would have with no such rivalry."""
    scores = scorer.scores
    rates = scorer.rates
    above = below = clicks = 0.0
    for i in range(len(ads)):
        rates[i] = logistic(scores[i])
        below += rates[i]
    for i in range(len(ads)):
        alone = rates[i]
        below -= alone
        shift = scorer.terms[ads[i], RIVALRY] * above + scorer.terms[ads[i], RIVALRY + 1] * below
        if shift != 0:
            scores[i] += shift
            rates[i] = logistic(scores[i])
        above += alone
        clicks += rates[i]
    return clicks


@exact_leaf
def score_list(scorer: ListScorer, ads: np.ndarray) -> float:
    """The list's click yield. Leaves each slot's score and rate in the scorer."""
    depth = len(ads)
    if depth == 0:
        return 0.0
    for i in range(depth):
        scorer.scores[i] = own_score(scorer, ads[i], i, depth)
        for j in range(i):
            on_upper, on_lower = remembered_pair_terms(scorer, ads[j], ads[i])
            scorer.scores[j] += on_upper
            scorer.scores[i] += on_lower
    return _logistic_yield(scorer, ads) if scorer.link.logistic else _linear_yield(scorer, depth)


@kernel
def score_all(
    model: ModelArrays, records: np.ndarray, terms: np.ndarray, slots: np.ndarray, starts: np.ndarray
) -> tuple:
    """Each list's click yield, and each slot's rate and score. `slots` has the lists' rows, end to end.

    `starts` says where each list starts and the last ends. It may count from any number.
    """
    scorer = new_scorer(model, records, terms)
    click_yields = np.empty(len(starts) - 1)
    rates = np.empty(len(slots))
    scores = np.empty(len(slots))
    for n in range(len(click_yields)):
        first = starts[n] - starts[0]
        ads = slots[first : starts[n + 1] - starts[0]]
        click_yields[n] = score_list(scorer, ads)
        for i in range(len(ads)):
            rates[first + i] = scorer.rates[i]
            scores[first + i] = scorer.scores[i]
    return click_yields, rates, scores


@kernel
def _score_one(boxed: Any, records: np.ndarray, terms: np.ndarray, rows: np.ndarray) -> tuple:
    return score_all(boxed.content, records, terms, rows, np.array([0, len(rows)]))


@kernel
def first_with_a_repeat(slots: np.ndarray, starts: np.ndarray) -> int:
    """The first list that has an ad twice, or -1."""
    for n in range(len(starts) - 1):
        for slot in range(starts[n], starts[n + 1]):
            for earlier in range(starts[n], slot):
                if slots[np.uint64(slot)] == slots[np.uint64(earlier)]:
                    return n
    return -1

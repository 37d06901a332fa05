"""The last step of scoring, from ads' terms to a list's click yield. Every caller goes through it."""

from typing import Any, NamedTuple

import numpy as np

from cyp_model.features.arrays import Link, ModelArrays
from cyp_model.features.terms import CONTRAST, LIST, POSITION, RIVALRY, SLOT, cell
from cyp_model.jit import ZERO, exact_leaf, kernel
from cyp_model.kernels.box import Box
from cyp_model.kernels.logistic import logistic
from cyp_model.scoring.ads import ScoredAds
from cyp_model.scoring.pairs import pair_terms

_MEMO_BY_PAIR = 64  # entries for each pair of slots. More would only crowd the CPU's cache.
_MAX_MEMO = 1 << 14


class ScoredList(NamedTuple):
    click_yield: float
    rates: np.ndarray  # (slots,): h of each slot's score, which is its click rate under the logistic link
    scores: np.ndarray  # (slots,)


def score_list_of(boxed: Box, ads: ScoredAds, rows: np.ndarray) -> ScoredList:
    """Scores the list that has these rows of `ads`."""
    return ScoredList(*_score_one(boxed, *ads, rows))


_SLOT = np.dtype([("position", "i8"), ("decay", "f8"), ("unlisted_above", "i8"), ("unlisted", "i8")])


class ListScorer(NamedTuple):
    """All that a kernel needs to score any list of some ads under one search."""

    link: Link
    position_count: int  # These two are the model's.
    ads_react_alike: bool
    page: np.ndarray  # where each slot is, from `lay_out`
    records: np.ndarray
    terms: np.ndarray
    memo_pairs: np.ndarray  # which pair each entry of `memo` holds; a newer pair may replace it
    memo: np.ndarray
    scores: np.ndarray  # of the slots of the list that was scored last
    rates: np.ndarray  # h of those scores


@exact_leaf
def lay_out(scorer: ListScorer, positions: np.ndarray, unlisted: int) -> None:
    """Sets each slot's place on the page. `unlisted` ads were shown too, of which nothing is known."""
    last = scorer.position_count - 1
    for rank, position in enumerate(positions):
        slot = scorer.page[rank]
        slot.position = min(position if scorer.link.logistic else rank, last)  # The paper knows no gaps.
        slot.decay = 0
        if position > last and scorer.link.logistic:
            slot.decay = scorer.link.decay * np.log((position + 1) / (last + 1))
        slot.unlisted_above = min(position - rank, unlisted)
        slot.unlisted = unlisted


@kernel
def new_scorer(
    model: ModelArrays, records: np.ndarray, terms: np.ndarray, positions: np.ndarray
) -> ListScorer:
    """For lists of at most `len(positions)` ads."""
    depth = len(positions)
    size = 1
    while size < min(len(records) ** 2, _MEMO_BY_PAIR * depth**2, _MAX_MEMO):
        size *= 2
    scorer = ListScorer(
        model.link,
        model.layout.position_count,
        model.layout.ads_react_alike,
        np.empty(depth, _SLOT),
        records,
        terms,
        np.zeros(size, np.int64),
        np.empty((size, 4)),
        np.empty(depth),
        np.empty(depth),
    )
    lay_out(scorer, positions, ZERO)
    return scorer


@exact_leaf
def own_score(scorer: ListScorer, ad: int, rank: int, depth: int) -> float:
    """The slot's score before the other ads in the list are counted."""
    terms = scorer.terms[np.uint64(ad)]
    slot = scorer.page[np.uint64(rank)]
    first_depth = POSITION + scorer.position_count
    first_cell = first_depth + scorer.position_count
    depth = min(depth + slot.unlisted, scorer.position_count)
    score = np.float64(terms[SLOT]) + terms[np.uint64(POSITION + slot.position)] - slot.decay
    score += terms[np.uint64(first_depth + depth - 1)]
    return score + terms[np.uint64(first_cell + cell(rank + slot.unlisted_above, depth))]


@exact_leaf
def remembered_pair_terms(scorer: ListScorer, upper: int, lower: int, adjacent: bool) -> tuple[float, float]:
    """What the pair adds to the score of the upper ad, and of the lower."""
    pair = upper * len(scorer.records) + lower + 1
    entry = np.uint64(pair & (len(scorer.memo) - 1))
    memo = scorer.memo[entry]
    if scorer.memo_pairs[entry] != pair:
        scorer.memo_pairs[entry] = pair
        memo[0], memo[1], more_on_upper, more_on_lower = pair_terms(
            scorer.terms, scorer.records, upper, lower
        )
        memo[2] = memo[0] + more_on_upper
        memo[3] = memo[1] + more_on_lower
    return memo[2 * adjacent], memo[2 * adjacent + 1]


@exact_leaf
def _linear_yield(scorer: ListScorer, depth: int) -> float:
    total = np.float64(scorer.terms[len(scorer.terms) - 1, LIST])
    for i in range(depth):
        scorer.rates[i] = scorer.scores[i]
        total += scorer.scores[i]
    linear = scorer.link.slope * total + scorer.link.shift
    return scorer.link.scale * (max(linear, 0.0) + np.log1p(np.exp(-abs(linear))))


@exact_leaf
def _put_rates(scorer: ListScorer, depth: int) -> None:
    """A loop of its own, so that it uses SIMD."""
    for i in range(depth):
        scorer.rates[i] = logistic(scorer.scores[i])


@exact_leaf
def _logistic_yield(scorer: ListScorer, ads: np.ndarray) -> float:
    """Each slot also loses to the click rates that the others would have with no such rivalry."""
    scores = scorer.scores
    rates = scorer.rates
    _put_rates(scorer, len(ads))
    above = below = 0.0
    for i in range(len(ads)):
        below += rates[i]
    for i in range(len(ads)):
        below -= rates[i]
        terms = scorer.terms[np.uint64(ads[i])]
        scores[i] += terms[RIVALRY] * above + terms[RIVALRY + 1] * below
        above += rates[i]
    _put_rates(scorer, len(ads))
    clicks = 0.0
    for i in range(len(ads)):
        clicks += rates[i]
    return clicks


@exact_leaf
def score_list(scorer: ListScorer, ads: np.ndarray) -> float:
    """The list's click yield. Leaves each slot's score and rate in the scorer."""
    depth = len(ads)
    if depth == 0:
        return 0.0
    mean_contrast = 0.0
    for ad in ads:
        mean_contrast += scorer.terms[np.uint64(ad), CONTRAST]
    mean_contrast /= depth
    for i in range(depth):
        gap = scorer.terms[np.uint64(ads[i]), CONTRAST] - mean_contrast
        score = own_score(scorer, ads[i], i, depth) + gap
        for j in range(i):
            on_upper, on_lower = remembered_pair_terms(scorer, ads[j], ads[i], j + 1 == i)
            scorer.scores[j] += on_upper
            score += on_lower
        scorer.scores[i] = score
    return _logistic_yield(scorer, ads) if scorer.link.logistic else _linear_yield(scorer, depth)


@kernel
def score_all(scorer: ListScorer, slots: np.ndarray, starts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each list's click yield, and each slot's rate.

    `slots` has the lists' rows end to end, and `starts` says where each list starts and the last ends.
    """
    click_yields = np.empty(len(starts) - 1)
    rates = np.empty(len(slots))
    for n in range(len(click_yields)):
        first = starts[n]
        ads = slots[first : starts[n + 1]]
        click_yields[n] = score_list(scorer, ads)
        for i in range(len(ads)):
            rates[np.uint64(first + i)] = scorer.rates[i]
    return click_yields, rates


@kernel
def _score_one(
    boxed: Any, records: np.ndarray, terms: np.ndarray, positions: np.ndarray, rows: np.ndarray
) -> tuple:
    return scores_of(new_scorer(boxed.content, records, terms, positions), rows)


@kernel
def scores_of(scorer: ListScorer, rows: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
    """The fields of a `ScoredList`, which hold until the scorer's next list."""
    return score_list(scorer, rows), scorer.rates[: len(rows)], scorer.scores[: len(rows)]


@kernel
def first_with_a_repeat(slots: np.ndarray, starts: np.ndarray) -> int:
    """The first list that has an ad twice, or -1."""
    for n in range(len(starts) - 1):
        for slot in range(starts[n], starts[n + 1]):
            for earlier in range(starts[n], slot):
                if slots[np.uint64(slot)] == slots[np.uint64(earlier)]:
                    return n
    return -1

"""Draws a near-best list. The draw is a function of the request's id, so a retry gets the same list."""

import hashlib
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from cyp_model.errors import RequestError
from cyp_model.jit import ZERO, kernel, leaf
from cyp_model.kernels.hashing import utf8
from cyp_model.requests.encoded import EncodedRequest
from cyp_model.requests.messages import Explore, Request
from cyp_model.scoring.lists import ListScorer, new_scorer
from cyp_model.search.assignment import fill_by_assignment, most_promising
from cyp_model.search.moves import copy_list, fits, worth
from cyp_model.search.rules import OPEN, Rules
from cyp_model.search.search import SearchResult

_DEFAULTS = Explore()
_STAND_INS = 64  # the most ads that are tried in place of each one


class Draw(NamedTuple):
    """The outcome of exploring. Lists are tuples of the request's rows of ads."""

    place: int  # of the drawn list, among the scores
    rows: tuple[int, ...]
    chances: dict[tuple[int, ...], float]  # of each list that could have been drawn

    @property
    def propensity(self) -> float:
        return self.chances[self.rows]

    def ad_propensities(self) -> list[float]:
        """For each ad of the drawn list, its chance of being shown in any slot."""
        totals = [sum(chance for ads, chance in self.chances.items() if row in ads) for row in self.rows]
        return [round(total, 12) for total in totals]


def draw(request: Request, scores: np.ndarray, rows_of: Callable[[int], np.ndarray]) -> Draw:
    """Which of the lists with these scores to show. A repeated list counts once."""
    if request.request_id in (None, ""):
        raise RequestError("missing_request_id", "explore draws from the request's id; add one", "request_id")
    settings = request.explore if isinstance(request.explore, Explore) else _DEFAULTS
    near = _near_best(scores, rows_of, settings)
    lists = list(near)

    # The personalisation keeps this draw apart from others that hash the same id, such as a traffic split.
    digest = hashlib.blake2b(utf8(str(request.request_id)), digest_size=16, person=b"cyp explore").digest()
    explores = int.from_bytes(digest[:8]) < settings.rate * 2**64
    chosen = lists[int.from_bytes(digest[8:]) % len(lists) if explores else 0]
    each = settings.rate / len(lists)
    chances = dict.fromkeys(lists, each) | {lists[0]: 1 - each * (len(lists) - 1)}
    return Draw(near[chosen], chosen, chances)


def draw_near(encoded: EncodedRequest, rules: Rules, found: SearchResult) -> Draw:
    """Draws from the best list of each depth, and those one step away."""
    ads = encoded.ads
    boxed = encoded.snapshot.boxed
    lists, worths = _neighbours(boxed, *ads, rules, found.by_depth, len(found.best))
    return draw(encoded.request, worths, lambda n: lists[n][lists[n] != OPEN])


def _near_best(
    scores: np.ndarray, rows_of: Callable[[int], np.ndarray], settings: Explore
) -> dict[tuple[int, ...], int]:
    """Each list with its place among the scores, best first."""
    close = np.flatnonzero(scores >= (1 - settings.within) * scores.max())
    distinct: dict[tuple[int, ...], int] = {}
    for index in close[np.argsort(-scores[close], kind="stable")].tolist():
        distinct.setdefault(tuple(rows_of(index).tolist()), index)
        if len(distinct) == settings.lists:
            break
    return distinct


@leaf
def _keep(
    scorer: ListScorer, rules: Rules, ads: np.ndarray, lists: np.ndarray, worths: np.ndarray, n: int
) -> int:
    """Writes the list to row n if it meets the minimum click rate, and returns the next free row."""
    worths[n] = worth(scorer, rules, ads)
    for i in range(rules.max_depth):
        lists[n, i] = ads[i] if i < len(ads) else OPEN
    return n + 1 if worths[n] >= 0 else n


@kernel
def _neighbours(
    boxed: Any,
    records: np.ndarray,
    terms: np.ndarray,
    positions: np.ndarray,
    rules: Rules,
    by_depth: np.ndarray,
    winner: int,
) -> tuple[np.ndarray, np.ndarray]:
    """Lists, padded with OPEN, and their worths. A step swaps two adjacent ads or replaces one.

    The list of the `winner` depth comes first, so that it wins a tie.
    """
    scorer = new_scorer(boxed.content, records, terms, positions)
    size = 2 + rules.max_depth + (_STAND_INS + 1) * rules.max_depth * (rules.max_depth + 1) // 2
    lists = np.empty((size, rules.max_depth), np.int64)
    worths = np.empty(size)
    count = _keep(scorer, rules, by_depth[winner, :winner], lists, worths, ZERO)
    for depth in range(rules.min_depth, rules.max_depth + 1):
        ads = by_depth[depth, :depth]
        trial = np.zeros(depth, np.int64)
        promise = fill_by_assignment(scorer, rules, trial, np.zeros(depth))
        stand_ins = most_promising(rules.free, promise, _STAND_INS + ZERO)
        count = _keep(scorer, rules, ads, lists, worths, count)
        for i in range(depth):
            copy_list(ads, trial)
            for ad in stand_ins:
                if ad != ads[i] and fits(rules, ads, i, ad):
                    trial[i] = ad
                    count = _keep(scorer, rules, trial, lists, worths, count)
            if i > 0 and rules.pinned[i - 1] == OPEN and rules.pinned[i] == OPEN:
                trial[i - 1] = ads[i]
                trial[i] = ads[i - 1]
                count = _keep(scorer, rules, trial, lists, worths, count)
    return lists[:count], worths[:count]

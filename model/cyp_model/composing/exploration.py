"""Draws a near-best list. The draw is a function of the request's id, so a retry gets the same list."""

import hashlib
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from cyp_model.composing.best_list import Composition
from cyp_model.composing.list_table import ListTable, add_list, new_table
from cyp_model.composing.moves import copy_list
from cyp_model.composing.rules import OPEN, Rules
from cyp_model.composing.screening import estimate_stand_ins, new_screen, next_stand_in, start_from
from cyp_model.errors import RequestError
from cyp_model.jit import ZERO, kernel
from cyp_model.kernels.hashing import utf8
from cyp_model.requests.encoded import EncodedRequest
from cyp_model.requests.messages import Explore, Request
from cyp_model.scoring.lists import ListScorer, new_scorer

_DEFAULTS = Explore()
_SHALLOW = 4  # Steps start from the lists up to this depth, and from those within one ad of the best depth.
_STEPS = 16_000  # Over the cube of a list's depth, this many ads are tried in place of each one,
_FEWEST_STAND_INS = 3  # within these bounds.
_MOST_STAND_INS = 50
_MAX_NEIGHBOURS = 2_048  # more than those steps can give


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


def draw_near(encoded: EncodedRequest, rules: Rules, found: Composition) -> Draw:
    """Draws from the best list of each depth, and those one step away."""
    ads = encoded.ads
    boxed = encoded.snapshot.boxed
    lists, worths = _neighbours(boxed, *ads, rules, found.by_depth, len(found.best))
    # One of them may beat a list that is not exact, which must stay the best: the prices are its own.
    worths = np.minimum(worths, worths[0])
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


@kernel
def _add_steps(scorer: ListScorer, rules: Rules, table: ListTable, ads: np.ndarray) -> None:
    """Adds the list, and those with two adjacent ads swapped or with one replaced."""
    depth = len(ads)
    add_list(scorer, rules, table, ads)
    screen = new_screen(scorer, rules, depth)
    start_from(scorer, rules, screen, ads)
    breadth = min(max(_FEWEST_STAND_INS, _STEPS // max(depth, 1) ** 3), _MOST_STAND_INS)
    trial = np.empty(depth, np.int64)
    for i in range(depth):
        if rules.pinned[i] != OPEN:
            continue
        copy_list(ads, trial)
        estimate_stand_ins(scorer, rules, screen, ads, i)
        for _ in range(breadth):
            trial[i] = next_stand_in(rules, screen, ads, i)[0]
            if trial[i] == OPEN:
                break
            add_list(scorer, rules, table, trial)
        if i > 0 and rules.pinned[i - 1] == OPEN:
            trial[i - 1] = ads[i]
            trial[i] = ads[i - 1]
            add_list(scorer, rules, table, trial)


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
    """Lists, padded with OPEN, and their worths. The list of the `winner` depth comes first."""
    scorer = new_scorer(boxed.content, records, terms, positions)
    table = new_table(rules, _MAX_NEIGHBOURS + ZERO)
    add_list(scorer, rules, table, by_depth[winner, :winner])
    for depth in range(rules.min_depth, rules.max_depth + 1):
        if depth <= _SHALLOW or abs(depth - winner) <= 1:
            _add_steps(scorer, rules, table, by_depth[depth, :depth])
        else:
            add_list(scorer, rules, table, by_depth[depth, :depth])
    count = table.length[0]
    return table.ads[:count], table.worths[:count]

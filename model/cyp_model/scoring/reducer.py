"""The last stage of scoring: yield = g(list term + sum of h(slot score)). Every caller goes through it."""

from typing import NamedTuple

import numpy as np

from cyp_model.jit import exact_leaf, kernel
from cyp_model.layout import CELL, DEPTH, LIST, POSITION, RIVALRY, SLOT, cell
from cyp_model.limits import MAX_DEPTH
from cyp_model.scoring.pairs import pair_terms
from cyp_model.tables import Form

_MAX_MEMO = 1 << 14


class Board(NamedTuple):
    """All that is needed to score any list of a request's ads. Lists name ads by their row here."""

    form: Form
    records: np.ndarray
    profiles: np.ndarray  # a row an ad, then the search's own
    memo_pairs: np.ndarray  # which pair each entry of `memo` holds; a newer pair may replace it
    memo: np.ndarray
    scores: np.ndarray  # of the slots of the list that was reduced last
    rates: np.ndarray  # h of those scores


@kernel
def new_board(form: Form, records: np.ndarray, profiles: np.ndarray) -> Board:
    size = 1
    while size < min(len(records) ** 2, _MAX_MEMO):
        size *= 2
    memo_pairs, memo = np.zeros(size, np.int64), np.empty((size, 2))
    return Board(form, records, profiles, memo_pairs, memo, np.empty(MAX_DEPTH), np.empty(MAX_DEPTH))


@exact_leaf
def logistic(score: float) -> float:
    return 1 / (1 + np.exp(-score))


@exact_leaf
def own_score(profiles: np.ndarray, ad: int, position: int, depth: int) -> float:
    """The slot's score before the other ads in the list are counted."""
    placed = np.float64(profiles[ad, SLOT]) + profiles[ad, POSITION + position]
    return placed + profiles[ad, DEPTH + depth - 1] + profiles[ad, CELL + cell(position, depth)]


@exact_leaf
def remembered_pair_terms(board: Board, upper: int, lower: int) -> tuple[float, float]:
    pair = upper * len(board.records) + lower + 1
    entry = pair & (len(board.memo) - 1)
    if board.memo_pairs[entry] != pair:
        board.memo_pairs[entry] = pair
        board.memo[entry, 0], board.memo[entry, 1] = pair_terms(board.profiles, board.records, upper, lower)
    return board.memo[entry, 0], board.memo[entry, 1]


@exact_leaf
def reduce_list(board: Board, ads: np.ndarray) -> float:
    """The list's click yield. Leaves each slot's score and rate on the board."""
    form, profiles, scores, rates, depth = board.form, board.profiles, board.scores, board.rates, len(ads)
    if depth == 0:
        return 0.0
    for i in range(depth):
        scores[i] = own_score(profiles, ads[i], i, depth)
        for j in range(i):
            on_upper, on_lower = remembered_pair_terms(board, ads[j], ads[i])
            scores[j] += on_upper
            scores[i] += on_lower

    if not form.logistic:
        total = np.float64(profiles[len(profiles) - 1, LIST])
        for i in range(depth):
            rates[i] = scores[i]
            total += scores[i]
        linear = form.slope * total + form.shift
        return form.scale * (max(linear, 0.0) + np.log1p(np.exp(-abs(linear))))

    above = below = clicks = 0.0
    for i in range(depth):
        rates[i] = logistic(scores[i])
        below += rates[i]
    for i in range(depth):
        alone = rates[i]
        below -= alone
        shift = profiles[ads[i], RIVALRY] * above + profiles[ads[i], RIVALRY + 1] * below
        if shift != 0:
            scores[i] += shift
            rates[i] = logistic(scores[i])
        above += alone
        clicks += rates[i]
    return clicks

"""The user browsing model (UBM) and the Bayesian browsing model (BBM).

Both say that a slot is examined with a probability set by its position and by the last click above it,
and that an examined ad is clicked if it is relevant. `last` counts positions from 1, and 0 is no click.
"""

from collections.abc import Iterator

import numpy as np
from scipy.special import softmax

from cyp_trainer.rivals.appeal import Appeal
from cyp_trainer.rivals.slots import Slots
from cyp_trainer.rivals.training import Scorer, Training, Unsupported

ITERATIONS = 40
MOST_POSITIONS = 64  # Time grows with their square.
ALPHA_RANGE = (0.0001, 0.9999)
# Cell edges over [0, 1], closer together near 0, where most click rates are.
EDGES = np.linspace(0, 1, 101) ** 2
GRID = (EDGES[1:] + EDGES[:-1]) / 2


def browse(slots: Slots, relevance: np.ndarray, examination: np.ndarray) -> np.ndarray:
    """Each slot's click rate, summed over where the last click may have been."""
    rates = np.zeros(len(slots))
    span = _span(slots)
    examination = _extended(examination, span)
    last = np.zeros((slots.row.max(initial=0) + 1, span + 1))
    last[:, 0] = 1
    for position, at in _by_position(slots):
        row = slots.row[at]
        clicked = last[row, : position + 1] * relevance[at, None] * examination[position, : position + 1]
        rates[at] = clicked.sum(1)
        last[row, position + 1] = rates[at]
        last[row, : position + 1] -= clicked
    return rates


def _span(slots: Slots) -> int:
    """The number of positions down to the deepest."""
    span = slots.position.max(initial=-1) + 1
    if span > MOST_POSITIONS:
        raise Unsupported(f"it has a rate for every two positions, and the log goes past {MOST_POSITIONS}")
    return span


def _by_position(slots: Slots) -> Iterator[tuple[int, np.ndarray]]:
    for position in np.unique(slots.position).tolist():
        yield position, np.flatnonzero(slots.position == position)


def split_by_last_click(
    training: Training, relevance: np.ndarray, examination: np.ndarray
) -> Iterator[tuple[int, np.ndarray, np.ndarray, np.ndarray]]:
    """For each position: its slots, and their expected clicks and skips by the last click above.

    A row that adds up many impressions does not say which clicks came together, so its counts are shared out
    by Bayes' rule. For a row of one impression this is exact.
    """
    slots = training.slots
    last = np.zeros((len(training.lists), _span(slots) + 1))
    last[:, 0] = 1
    for position, at in _by_position(slots):
        row = slots.row[at]
        before = last[row, : position + 1]
        clicked = before * relevance[at, None] * examination[position, : position + 1]
        clicks = _share(training.clicks[at], clicked)
        skips = _share(training.shown[at] - training.clicks[at], before - clicked)
        last[row, : position + 1] = skips
        last[row, position + 1] = training.clicks[at]
        yield position, at, clicks, skips


def _share(counts: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return weights * (counts / weights.sum(1))[:, None]


def _extended(examination: np.ndarray, span: int) -> np.ndarray:
    """A position that training lacked, whose row is zeros, is examined like the one above it."""
    examination = np.pad(examination, (0, max(span - len(examination), 0)))
    first_known = np.flatnonzero(examination[:, 0])[0]
    examination[:first_known] = examination[first_known, 0]
    for position in np.flatnonzero(examination[:, 0] == 0):
        examination[position, 0] = examination[position - 1, 0]
        examination[position, 1:] = examination[position - 1, :-1]  # at the same distance from a click
    return examination


class UserBrowsing:
    """Dupret and Piwowarski (2008), by EM. Whether a skipped ad was examined is the hidden variable."""

    def __init__(self, training: Training) -> None:
        slots = training.slots
        shown = np.bincount(slots.position, training.shown)
        rates = (shown > 0) * (np.bincount(slots.position, training.clicks) + 1) / (shown + 2)
        gamma = np.outer(0.95 * rates / rates.max(), np.ones(_span(slots)))
        examined = training.shown * gamma[slots.position, 0]
        for _ in range(ITERATIONS):
            self.mean = training.clicks.sum() / examined.sum()
            self.appeal = Appeal(slots, training.clicks, examined * self.mean)
            alpha = (self.mean * self.appeal.fitted).clip(*ALPHA_RANGE)
            for position, at, clicks, skips in split_by_last_click(training, alpha, gamma):
                now = gamma[position, : position + 1]
                attracts = alpha[at, None]
                seen = clicks + skips * now * (1 - attracts) / (1 - now * attracts)
                examined[at] = seen.sum(1)
                trials = clicks + skips
                usual = (seen.sum() + 1) / (trials.sum() + 2)  # A long page has many rare last clicks.
                now[:] = (seen.sum(0) + 2 * usual) / (trials.sum(0) + 2)
        self.examination = gamma

    def relevance(self, slots: Slots) -> np.ndarray:
        return (self.mean * self.appeal.of(slots)).clip(*ALPHA_RANGE)


class BayesianBrowsing:
    """Liu, Guo and Faloutsos (2009). Relevance has a uniform prior, and its posterior is held on a grid."""

    PASSES = 3  # The first splits the counts evenly, and later ones by the fitted model.

    def __init__(self, training: Training) -> None:
        pairs = training.slots.by(("query", "ad"))
        is_seen = np.bincount(training.slots.position) > 0
        beta = np.outer(is_seen, np.ones(_span(training.slots)))
        self.pairs = pairs
        self.means = np.full(len(pairs), 0.5)
        for _ in range(self.PASSES):
            # p(R) is proportional to R ** clicks times the product of (1 - beta R) ** skips.
            log_posterior = np.outer(pairs.total(training.clicks), np.log(GRID)) + np.log(np.diff(EDGES))
            for position, at, clicks, skips in split_by_last_click(training, self.means[pairs.index], beta):
                now = beta[position, : position + 1]
                trials = clicks + skips
                usual = (clicks.sum() + 0.5) / (trials.sum() + 1)
                now[:] = np.minimum(1, 2 * (clicks.sum(0) + usual) / (trials.sum(0) + 1))
                by_pair = np.column_stack([np.bincount(pairs.index[at], s, len(pairs)) for s in skips.T])
                log_posterior += by_pair @ np.log1p(-np.outer(now, GRID))
            self.means = softmax(log_posterior, axis=1) @ GRID
        self.examination = beta

    def relevance(self, slots: Slots) -> np.ndarray:
        return self.means[self.pairs.find(slots)]


def fit_ubm(training: Training) -> Scorer:
    model = UserBrowsing(training)
    return training.scorer(lambda slots, _: browse(slots, model.relevance(slots), model.examination))


def fit_bbm(training: Training) -> Scorer:
    model = BayesianBrowsing(training)
    return training.scorer(lambda slots, _: browse(slots, model.relevance(slots), model.examination))

"""The Temporal Click Model (Xu, Manavoglu and Cantu-Paz, 2010), which learns from the order of clicks.

A user looks at the top two ads with probability gamma, and tries the second first if its relevance beats the
first's by more than the first's advantage U. After a click on i, the other ad j is tried with probability
beta - alpha R_i - R_j, held within [0, 1]. Relevances and advantages have uniform priors.
"""

import numpy as np
from scipy.optimize import minimize
from scipy.special import softmax

from cyp_model.lists import Lists
from cyp_trainer.reading import Events
from cyp_trainer.rivals.appeal import fit_coec
from cyp_trainer.rivals.browsing import EDGES, GRID
from cyp_trainer.rivals.slots import Slots
from cyp_trainer.rivals.training import Scorer, Training, Unsupported

NO_CLICK, FIRST, SECOND, FIRST_THEN_SECOND, SECOND_THEN_FIRST = range(5)
ADVANTAGES = (np.arange(10) + 0.5) / 10
PRIOR = np.diff(EDGES)
MARGIN = 1e-4  # Keeps the chance of going on inside (0, 1), so that no order of clicks is impossible.


def sequence_probabilities(gamma: float, alpha: float, beta: float) -> np.ndarray:
    """Indexed by the click sequence, then by the grids of U, R1 and R2."""
    r1 = GRID[:, None]
    r2 = GRID[None, :]
    second_first = r2 - r1 > ADVANTAGES[:, None, None]
    first = gamma * ~second_first * r1
    second = gamma * second_first * r2
    then_second = np.clip(beta - alpha * r1 - r2, MARGIN, 1 - MARGIN) * r2
    then_first = np.clip(beta - alpha * r2 - r1, MARGIN, 1 - MARGIN) * r1
    alone = [first * (1 - then_second), second * (1 - then_first)]
    return np.array([1 - first - second, *alone, first * then_second, second * then_first])


def _sequences(events: Events, top: np.ndarray) -> np.ndarray:
    """Clicks at the same time, or with no time, count as top-down."""
    first = events.log.slot_clicks[top] > 0
    second = events.log.slot_clicks[top + 1] > 0
    upward = events.click_time[top + 1] < events.click_time[top]
    return first * FIRST + second * SECOND + (first & second & upward)


def fit_parameters(counts: np.ndarray) -> tuple[float, float, float]:
    """Maximum likelihood for the counts of each sequence, with R and U integrated out."""

    def marginal(*parameters: float) -> np.ndarray:
        return sequence_probabilities(*parameters).mean(1) @ PRIOR @ PRIOR

    clicked = (counts.sum() - counts[NO_CLICK] + 0.5) / (counts.sum() + 1)
    gamma = min(1.0, clicked / (1 - marginal(1, 0, 1)[NO_CLICK]))
    alpha, beta = minimize(
        lambda x: -counts @ np.log(marginal(gamma, *x)) / counts.sum(),
        [0.5, 1.0],
        method="Nelder-Mead",
        bounds=[(0, 2), (0, 4)],
        options={"xatol": 1e-3, "fatol": 1e-7},
    ).x
    return gamma, alpha, beta


def _tops(slots: Slots) -> tuple[np.ndarray, np.ndarray]:
    """The first slot of each list that has a second, and the slots that are alone on their page."""
    is_first = np.diff(slots.row, prepend=-1) > 0
    has_next = np.diff(slots.row, append=-1) == 0
    return np.flatnonzero(is_first & has_next), np.flatnonzero(slots.depth == 1)


class TemporalClicks:
    def __init__(self, slots: Slots, events: Events) -> None:
        self.pairs = slots.by(("query", "ad"))
        top, only = _tops(slots)
        sequence = _sequences(events, top)
        self.gamma, self.alpha, self.beta = fit_parameters(np.bincount(sequence, minlength=5))
        table = sequence_probabilities(self.gamma, self.alpha, self.beta)
        self.table = table

        def evidence(at: np.ndarray, outcome: np.ndarray, likelihood: np.ndarray) -> np.ndarray:
            kinds = len(likelihood)
            counts = np.bincount(self.pairs.index[at] * kinds + outcome, minlength=len(self.pairs) * kinds)
            return counts.reshape(-1, kinds) @ np.log(likelihood.clip(1e-6))

        # Each posterior is in closed form: in each impression, the other two unknowns are integrated out.
        log_posterior = np.log(PRIOR) + evidence(top, sequence, table.mean(1) @ PRIOR)
        log_posterior += evidence(top + 1, sequence, PRIOR @ table.mean(1))
        skip_or_click = np.array([1 - self.gamma * GRID, self.gamma * GRID])
        log_posterior += evidence(only, events.log.slot_clicks[only] > 0, skip_or_click)
        self.relevance = softmax(log_posterior, axis=1)
        self.advantage = softmax(evidence(top, sequence, table @ PRIOR @ PRIOR), axis=1)

    def top_two(self, slots: Slots, rates: np.ndarray) -> np.ndarray:
        """Writes the click rates of each list's top two ads into `rates`."""
        pair = self.pairs.find(slots)
        top, only = _tops(slots)
        rates[only] = self.gamma * self.relevance[pair[only]] @ GRID
        r1 = self.relevance[pair[top]]
        r2 = self.relevance[pair[top + 1]]
        advantage = self.advantage[pair[top]]
        both = self.table[FIRST_THEN_SECOND] + self.table[SECOND_THEN_FIRST]
        for at, alone in ((top, FIRST), (top + 1, SECOND)):
            given_u = [np.einsum("nr,nr->n", r1 @ clicked, r2) for clicked in self.table[alone] + both]
            rates[at] = np.einsum("un,nu->n", given_u, advantage)
        return rates


def fit_tcm(training: Training) -> Scorer:
    events = training.events
    if events is None or np.isnan(events.click_time).all():
        raise Unsupported("it needs the order of clicks: a row for each shown ad, with a click_time")
    if events.log.lists.depth.max() < 2:
        raise Unsupported("it compares the top two ads, and no list in the log has two")
    model = TemporalClicks(training.encode(events.log.lists), events)
    below_the_top_two = fit_coec(training)

    def rates(slots: Slots, lists: Lists) -> np.ndarray:
        return model.top_two(slots, np.array(below_the_top_two(lists).click_rates))

    return training.scorer(rates)

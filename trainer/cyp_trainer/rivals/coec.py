"""Clicks over expected clicks (Zhang and Jones, 2007), and the two-step ranker built on it."""

import numpy as np

from cyp_model.limits import MAX_DEPTH
from cyp_trainer.rivals.slots import Level, Slots
from cyp_trainer.rivals.training import Scorer, Training

PRIOR_CLICKS = 5.0


class SlotPrior:
    """The click rate of each position at each depth. One never shown takes its position's rate."""

    def __init__(self, slots: Slots, clicks: np.ndarray, shown: np.ndarray) -> None:
        def table(values: np.ndarray) -> np.ndarray:
            cell = slots.position * (MAX_DEPTH + 1) + slots.depth
            return np.bincount(cell, values, MAX_DEPTH * (MAX_DEPTH + 1)).reshape(MAX_DEPTH, -1)

        clicks, shown = table(clicks), table(shown)
        by_position = (clicks.sum(1) + 0.5) / (shown.sum(1) + 1)
        by_position = by_position[np.minimum(np.arange(MAX_DEPTH), slots.position.max())]
        self.rates = (clicks + by_position[:, None]) / (shown + 1)

    def of(self, slots: Slots) -> np.ndarray:
        return self.rates[slots.position, slots.depth]


class Appeal:
    """Smoothed COEC that backs off: each level explains what the levels before it left."""

    LEVELS: tuple[Level, ...] = (("query",), ("ad",), ("query", "ad"))

    def __init__(self, slots: Slots, clicks: np.ndarray, expected: np.ndarray) -> None:
        self.levels = []
        self.fitted = np.ones(len(slots))
        for groups in map(slots.by, self.LEVELS):
            coec = (groups.total(clicks) + PRIOR_CLICKS) / (
                groups.total(expected * self.fitted) + PRIOR_CLICKS
            )
            self.fitted *= coec[groups.index]
            self.levels.append((groups, coec))

    def of(self, slots: Slots) -> np.ndarray:
        return np.prod([coec[groups.find(slots)] for groups, coec in self.levels], axis=0)


def fit_coec(training: Training) -> Scorer:
    prior = SlotPrior(training.slots, training.clicks, training.shown)
    appeal = Appeal(training.slots, training.clicks, training.shown * prior.of(training.slots))
    return training.scorer(lambda slots, _: prior.of(slots) * appeal.of(slots))

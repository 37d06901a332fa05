"""The COEC rival: a slot's reference rate, times the appeal of its ad for its query."""

import numpy as np

from cyp_trainer.coec import coec
from cyp_trainer.rivals.slots import Grouping, Slots
from cyp_trainer.rivals.training import Scorer, Training


class Appeal:
    """Smoothed COEC that backs off: each level explains what the levels before it left."""

    LEVELS: tuple[Grouping, ...] = (("query",), ("ad",), ("query", "ad"))

    def __init__(self, slots: Slots, clicks: np.ndarray, expected: np.ndarray) -> None:
        self.levels = []
        self.fitted = np.ones(len(slots))
        for groups in map(slots.by, self.LEVELS):
            ratio = coec(groups.total(clicks), groups.total(expected * self.fitted))
            self.fitted *= ratio[groups.index]
            self.levels.append((groups, ratio))

    def of(self, slots: Slots) -> np.ndarray:
        return np.prod([ratio[groups.find(slots)] for groups, ratio in self.levels], axis=0)


def fit_coec(training: Training) -> Scorer:
    appeal = Appeal(training.slots, training.clicks, training.expected)
    return training.scorer(lambda slots, _: training.reference_rate(slots) * appeal.of(slots))

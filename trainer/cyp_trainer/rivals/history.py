"""Click history as features of a slot, out of fold for the slots that a rival learns from."""

from collections.abc import Callable

import numpy as np

from cyp_trainer.rivals.coec import Appeal, SlotPrior
from cyp_trainer.rivals.slots import Groups, Level, Slots
from cyp_trainer.rivals.training import Training
from cyp_trainer.rivals.wording import Wording

FOLDS = 10
LEVELS: tuple[Level, ...] = (
    ("query",),
    ("ad",),
    ("advertiser",),
    ("query", "ad"),
    ("query", "advertiser"),
    ("query", "depth"),
    ("query", "position"),
)
# The columns: three logarithms, then a log COEC for each level, then each level's expected clicks.
PRIOR, APPEAL, WORDS = range(3)
LOG_COLUMNS = 3 + len(LEVELS)


class History:
    def __init__(self, training: Training, wording: Wording) -> None:
        self._training, self._wording = training, wording
        self._prior = SlotPrior(training.slots, training.clicks, training.shown)
        self._expected = training.shown * self._prior.of(training.slots)

    def of(self, slots: Slots) -> np.ndarray:
        return self._columns(True, self._prior.of(slots), slots.ad, lambda groups: groups.find(slots))

    def out_of_fold(self, fold: np.ndarray) -> np.ndarray:
        slots = self._training.slots
        prior = self._prior.of(slots)
        table = np.empty((len(slots), LOG_COLUMNS + len(LEVELS)))
        for at in (fold == k for k in np.unique(fold)):
            table[at] = self._columns(~at, prior[at], slots.ad[at], lambda groups: groups.index[at])  # noqa: B023
        return table

    def _columns(
        self, past: np.ndarray | bool, prior: np.ndarray, ad: np.ndarray, find: Callable[[Groups], np.ndarray]
    ) -> np.ndarray:
        slots = self._training.slots
        clicks, expected = self._training.clicks * past, self._expected * past
        levels = Appeal(slots, clicks, expected).levels
        appeal = np.sum([np.log(coec[find(groups)]) for groups, coec in levels], axis=0)
        queries, query_coec = levels[0]
        lift = self._wording.lift(slots.ad, clicks, expected * query_coec[queries.index])
        coecs, amounts = [], []
        for groups in map(slots.by, LEVELS):
            at = find(groups)
            amounts.append(groups.total(expected)[at])
            coecs.append(np.log((groups.total(clicks)[at] + 2) / (amounts[-1] + 2)))
        return np.column_stack([np.log(prior), appeal, lift[ad], *coecs, *amounts])

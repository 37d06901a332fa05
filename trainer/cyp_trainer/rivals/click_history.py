"""Click history as features of a slot, out of fold for the slots that a rival learns from."""

from collections.abc import Callable, Sequence

import numpy as np

from cyp_trainer.coec import coec
from cyp_trainer.rivals.ad_text import AdText
from cyp_trainer.rivals.appeal import Appeal
from cyp_trainer.rivals.slots import Grouping, Groups, Slots
from cyp_trainer.rivals.training import Training

FOLDS = 10
PRIOR_CLICKS = 2.0
LEVELS: tuple[Grouping, ...] = (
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


class ClickHistory:
    """Its methods return a row of those columns for each slot. `slots` are the training log's."""

    def __init__(self, training: Training, slots: Slots, text: AdText, levels: Sequence[Grouping]) -> None:
        self._training = training
        self._slots = slots
        self._text = text
        self._levels = levels

    def of(self, slots: Slots) -> np.ndarray:
        prior = self._training.reference_rate(slots)
        return self._columns(True, prior, slots.ad, lambda groups: groups.find(slots))

    def out_of_fold(self, fold: np.ndarray, earlier_only: bool = False) -> np.ndarray:
        """Each slot's history is that of the other folds, or of those with a lower number."""
        slots = self._slots
        prior = self._training.reference_rate(slots)
        table = np.empty((len(slots), 3 + 2 * len(self._levels)), np.float32)
        for k in np.unique(fold):
            at = np.flatnonzero(fold == k)
            past = fold < k if earlier_only else fold != k
            table[at] = self._columns(past, prior[at], slots.ad[at], lambda groups: groups.index[at])  # noqa: B023
        return table

    def _columns(
        self, past: np.ndarray | bool, prior: np.ndarray, ad: np.ndarray, find: Callable[[Groups], np.ndarray]
    ) -> np.ndarray:
        slots = self._slots
        clicks = self._training.clicks * past
        expected = self._training.expected * past
        levels = Appeal(slots, clicks, expected).levels
        appeal = np.sum([np.log(ratio[find(groups)]) for groups, ratio in levels], axis=0)
        queries, query_coec = levels[0]
        lift = self._text.lift(slots.ad, clicks, expected * query_coec[queries.index])
        coecs = []
        amounts = []
        for groups in map(slots.by, self._levels):
            at = find(groups)
            amounts.append(groups.total(expected)[at])
            coecs.append(np.log(coec(groups.total(clicks)[at], amounts[-1], PRIOR_CLICKS)))
        return np.stack([np.log(prior), appeal, lift[ad], *coecs, *amounts], axis=1, dtype=np.float32)

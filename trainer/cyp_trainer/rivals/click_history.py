"""Click history as features of a slot, out of fold for the slots that a rival learns from."""

from collections.abc import Callable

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
    """Its methods return a row of those columns for each slot."""

    def __init__(self, training: Training, text: AdText) -> None:
        self._training = training
        self._text = text

    def of(self, slots: Slots) -> np.ndarray:
        prior = self._training.reference_rate(slots)
        return self._columns(True, prior, slots.ad, lambda groups: groups.find(slots))

    def out_of_fold(self, fold: np.ndarray) -> np.ndarray:
        slots = self._training.slots
        prior = self._training.reference_rate(slots)
        table = np.empty((len(slots), LOG_COLUMNS + len(LEVELS)))
        for at in (fold == k for k in np.unique(fold)):
            table[at] = self._columns(~at, prior[at], slots.ad[at], lambda groups: groups.index[at])  # noqa: B023
        return table

    def _columns(
        self, past: np.ndarray | bool, prior: np.ndarray, ad: np.ndarray, find: Callable[[Groups], np.ndarray]
    ) -> np.ndarray:
        slots = self._training.slots
        clicks = self._training.clicks * past
        expected = self._training.expected * past
        levels = Appeal(slots, clicks, expected).levels
        appeal = np.sum([np.log(ratio[find(groups)]) for groups, ratio in levels], axis=0)
        queries, query_coec = levels[0]
        lift = self._text.lift(slots.ad, clicks, expected * query_coec[queries.index])
        coecs = []
        amounts = []
        for groups in map(slots.by, LEVELS):
            at = find(groups)
            amounts.append(groups.total(expected)[at])
            coecs.append(np.log(coec(groups.total(clicks)[at], amounts[-1], PRIOR_CLICKS)))
        return np.column_stack([np.log(prior), appeal, lift[ad], *coecs, *amounts])

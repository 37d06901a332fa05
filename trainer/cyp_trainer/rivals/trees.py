"""Boosted trees on each slot's click rate, with every column: the ranker that most ad servers have."""

from functools import cache

import lightgbm
import numpy as np
from scipy.special import expit, logit

from cyp_model.lists import Lists
from cyp_trainer.rivals.ad_text import AdText
from cyp_trainer.rivals.click_history import APPEAL, FOLDS, LEVELS, PRIOR, ClickHistory
from cyp_trainer.rivals.slots import Slots
from cyp_trainer.rivals.training import Scorer, Training, Unsupported
from cyp_trainer.rivals.tree_columns import TreeColumns, TreeInputs

MOST_FITS = 8  # are averaged on a small log, where one fit is noisy and cheap
SLOTS_IN_ALL_FITS = 300_000
FEW_CLICKS = 10_000  # With fewer, trees are kept small.
CHECKED_FOLDS = 2  # decide the number of trees
MOST_IMPRESSIONS = 200  # A head query's lists would otherwise drown all others.
PARAMETERS = {
    "objective": "cross_entropy",
    "learning_rate": 0.05,
    "feature_fraction": 0.5,
    "lambda_l2": 30,
    "min_data_in_leaf": 40,
    "max_bin": 63,
    "num_threads": 1,
    "force_col_wise": True,
    "verbose": -1,
}


def _above_and_below(slots: Slots, of_upper: np.ndarray, of_lower: np.ndarray) -> list[np.ndarray]:
    upper, lower = slots.neighbours()
    return [np.bincount(lower, of_upper, len(slots)), np.bincount(upper, of_lower, len(slots))]


def _features(inputs: TreeInputs, lists: Lists, text: AdText, past: np.ndarray) -> np.ndarray:
    """A row for each slot. The categories come first."""
    slots = inputs.slots
    upper, lower = slots.neighbours()
    rate = np.exp(past[:, PRIOR] + past[:, APPEAL])
    of_others = np.bincount(slots.row, rate)[slots.row] - rate
    columns = [*inputs.categories, *inputs.numbers, *past.T, rate, of_others, slots.position, slots.depth]
    columns += text.query_match(slots, lists)
    columns += _above_and_below(slots, rate[upper], rate[lower])
    for relation in text.relations(slots):
        columns += _above_and_below(slots, relation, relation)
    return np.stack(columns, axis=1, dtype=np.float32)


class BoostedTrees:
    """Trees that correct each position's click rate. No slot's history holds its own clicks."""

    def __init__(self, training: Training) -> None:
        self._training = training
        self._text = AdText(training)
        self._columns = TreeColumns(training)
        self._inputs = self._columns.of(training.slots, training.lists)
        levels = [*LEVELS, *self._columns.history_levels()]
        self._history = ClickHistory(training, self._inputs.slots, self._text, levels)
        self._queries = training.slots.by(("query",))
        self._are_sums = training.shown.mean() >= 2
        self._boosters = cache(self._fit_boosters)

    def rates(self, slots: Slots, lists: Lists) -> np.ndarray:
        inputs = self._columns.of(slots, lists)
        x = _features(inputs, lists, self._text, self._history.of(inputs.slots))
        # In a log of sums, hardly any list is the first of its query, so new queries need their own trees.
        is_new = self._are_sums & (self._queries.find(slots) == len(self._queries.keys))
        log_odds = self._start(slots)
        for for_new_queries in np.unique(is_new).tolist():
            at = is_new == for_new_queries
            boosters = self._boosters(for_new_queries)
            log_odds[at] += np.mean(
                [trees.predict(x[at], raw_score=True, num_threads=1) for trees in boosters], 0
            )
        return expit(log_odds)

    def _start(self, slots: Slots) -> np.ndarray:
        return logit(self._training.reference_rate(slots).clip(1e-4, 0.99))

    def _fit_boosters(self, for_new_queries: bool) -> list[lightgbm.Booster]:
        fits = np.clip(SLOTS_IN_ALL_FITS // len(self._training.slots), 1, MOST_FITS)
        return [self._fit(self._folds(for_new_queries, number), number) for number in range(fits)]

    def _folds(self, by_query: bool, shuffle: int) -> np.ndarray:
        """Of single requests, in order of time, with ties broken at random."""
        training = self._training
        shown, place = np.unique(training.slots.row, return_inverse=True)
        if self._are_sums:
            by_query &= len(self._queries.keys) >= FOLDS
            return training.folds(self._queries.index if by_query else place, FOLDS, shuffle)
        luck = training.folds(np.arange(len(shown)), len(shown), shuffle)
        order = np.lexsort((luck, training.lists.time[shown]))
        return (np.argsort(order) * FOLDS // len(shown))[place]

    def _fit(self, fold: np.ndarray, number: int) -> lightgbm.Booster:
        training = self._training
        # Trees read a single request's own click back from the other folds' history, but not from the past.
        past = self._history.out_of_fold(fold, earlier_only=not self._are_sums)
        leaves = 8 if training.clicks.sum() < FEW_CLICKS else 31
        is_odd = number % 2 == 1  # Random splits smooth the average.
        parameters = PARAMETERS | {"seed": number, "extra_trees": is_odd, "num_leaves": leaves * (1 + is_odd)}
        every = lightgbm.Dataset(
            _features(self._inputs, training.lists, self._text, past),
            label=training.clicks / training.shown,
            weight=training.shown / (1 + training.shown / MOST_IMPRESSIONS),
            init_score=self._start(training.slots),
            categorical_feature=list(range(len(self._inputs.categories))),
            params=parameters,
        )
        is_checked = fold >= FOLDS - CHECKED_FOLDS
        fitted = every.subset(np.flatnonzero(~is_checked))
        checked = every.subset(np.flatnonzero(is_checked))
        stop = lightgbm.early_stopping(30, verbose=False)
        trial = lightgbm.train(parameters, fitted, 1000, [checked], callbacks=[stop])
        return lightgbm.train(parameters, every, trial.best_iteration)


def fit_lightgbm(training: Training) -> Scorer:
    if np.count_nonzero(training.lists.depth) < FOLDS:
        raise Unsupported(f"it needs at least {FOLDS} lists, for its folds")
    return training.scorer(BoostedTrees(training).rates)

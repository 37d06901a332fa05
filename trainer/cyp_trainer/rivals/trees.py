"""Boosted trees on each slot's click rate: the ranker that most ad servers have already."""

from functools import cache
from typing import Any

import numpy as np

from cyp_model.lists import Lists
from cyp_trainer.rivals.history import APPEAL, FOLDS, PRIOR, History
from cyp_trainer.rivals.slots import Slots
from cyp_trainer.rivals.training import Scorer, Training, Unsupported
from cyp_trainer.rivals.wording import Wording

SHUFFLES = (3, 10)  # Fits that are averaged: more for a small log, where the folds are noisy and cheap.
MOST_IMPRESSIONS = 200  # A head query's lists would otherwise drown all others.
PARAMETERS = {
    "objective": "cross_entropy",
    "learning_rate": 0.05,
    "num_leaves": 31,
    "min_data_in_leaf": 40,
    "num_threads": 1,
    "force_col_wise": True,
    "verbose": -1,
}


def _above_and_below(slots: Slots, of_upper: np.ndarray, of_lower: np.ndarray) -> list[np.ndarray]:
    upper, lower = slots.neighbours()
    return [np.bincount(lower, of_upper, len(slots)), np.bincount(upper, of_lower, len(slots))]


def _features(slots: Slots, lists: Lists, wording: Wording, past: np.ndarray) -> np.ndarray:
    upper, lower = slots.neighbours()
    rate = np.exp(past[:, PRIOR] + past[:, APPEAL])
    columns = [past, rate, slots.position, slots.depth, *wording.query_match(slots, lists)]
    columns += _above_and_below(slots, rate[upper], rate[lower])
    for relation in wording.relations(slots):
        columns += _above_and_below(slots, relation, relation)
    return np.column_stack(columns)


def fit_lightgbm(training: Training) -> Scorer:
    try:
        import lightgbm
    except ImportError:
        raise Unsupported("LightGBM is not installed; pip install lightgbm") from None
    if len(training.lists) < FOLDS:
        raise Unsupported(f"it needs at least {FOLDS} lists, for its folds")
    wording = Wording(training)
    history = History(training, wording)
    label = training.clicks / training.shown
    weight = training.shown / (1 + training.shown / MOST_IMPRESSIONS)
    queries = training.slots.by(("query",))
    shuffles = range(np.clip(200_000 // len(label), *SHUFFLES))

    @cache
    def booster(for_unseen_queries: bool, shuffle: int) -> Any:
        """Trees for unseen queries learn from folds of whole queries, so that their inputs look alike."""
        slots = training.slots
        by_query = for_unseen_queries and len(queries.keys) >= FOLDS
        fold = training.folds(queries.index if by_query else slots.row, FOLDS, shuffle)
        x = _features(slots, training.lists, wording, history.out_of_fold(fold))
        fit, check = (lightgbm.Dataset(x[at], label[at], weight=weight[at]) for at in (fold > 0, fold == 0))
        stop = lightgbm.early_stopping(30, verbose=False)
        return lightgbm.train(PARAMETERS, fit, 1000, [check], callbacks=[stop])

    def rates(slots: Slots, lists: Lists) -> np.ndarray:
        x = _features(slots, lists, wording, history.of(slots))
        unseen = queries.find(slots) == len(queries.keys)
        result = np.zeros(len(slots))
        for kind in np.unique(unseen).tolist():
            at = unseen == kind
            result[at] = np.mean([booster(kind, n).predict(x[at], num_threads=1) for n in shuffles], 0)
        return result

    return training.scorer(rates)

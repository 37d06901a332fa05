"""Boosted trees on each slot's click rate: the ranker that most ad servers have already."""

from functools import cache
from typing import Any

import numpy as np

from cyp_model.lists import Lists
from cyp_trainer.rivals.ad_text import AdText
from cyp_trainer.rivals.click_history import APPEAL, FOLDS, PRIOR, ClickHistory
from cyp_trainer.rivals.slots import Slots
from cyp_trainer.rivals.training import Scorer, Training, Unsupported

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


def _features(slots: Slots, lists: Lists, text: AdText, past: np.ndarray) -> np.ndarray:
    upper, lower = slots.neighbours()
    rate = np.exp(past[:, PRIOR] + past[:, APPEAL])
    columns = [past, rate, slots.position, slots.depth, *text.query_match(slots, lists)]
    columns += _above_and_below(slots, rate[upper], rate[lower])
    for relation in text.relations(slots):
        columns += _above_and_below(slots, relation, relation)
    return np.column_stack(columns)


def fit_lightgbm(training: Training) -> Scorer:
    try:
        import lightgbm
    except ImportError:
        raise Unsupported("LightGBM is not installed; pip install lightgbm") from None
    if len(training.lists) < FOLDS:
        raise Unsupported(f"it needs at least {FOLDS} lists, for its folds")
    text = AdText(training)
    history = ClickHistory(training, text)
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
        x = _features(slots, training.lists, text, history.out_of_fold(fold))
        held = fold == 0
        fit = lightgbm.Dataset(x[~held], label[~held], weight=weight[~held])
        check = lightgbm.Dataset(x[held], label[held], weight=weight[held])
        stop = lightgbm.early_stopping(30, verbose=False)
        return lightgbm.train(PARAMETERS, fit, 1000, [check], callbacks=[stop])

    def rates(slots: Slots, lists: Lists) -> np.ndarray:
        x = _features(slots, lists, text, history.of(slots))
        unseen = queries.find(slots) == len(queries.keys)
        result = np.zeros(len(slots))
        for kind in np.unique(unseen).tolist():
            at = unseen == kind
            result[at] = np.mean([booster(kind, n).predict(x[at], num_threads=1) for n in shuffles], 0)
        return result

    return training.scorer(rates)

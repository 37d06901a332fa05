"""Fits small boosted trees to a user's columns with LightGBM, and lays them out for the scorer."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from cyp_model.features.trees import (
    HIGH,
    INPUT,
    LOW,
    MAX_TREES,
    NO_TREES,
    RIGHT_IF_MISSING,
    Forest,
    forest_of,
    score_trees,
)
from cyp_model.jit import kernel
from cyp_model.schema.kinds import Encoding
from cyp_trainer.clicklog import ClickLog
from cyp_trainer.coec import clicks_by_slot
from cyp_trainer.features.matrices import EncodedLog
from cyp_trainer.randomness import random_for
from cyp_trainer.threads import side_by_side, spans

DEPTH = 4
FOLDS = 4
LARGE_FOLD = 25_000  # slots. One such fold finds the number of trees, and the first fit does without it.
MOST_FITTED = 150  # trees
PATIENCE = 15
LEAST_FOLD = 250  # slots
MAX_ROWS = 200_000
SPAN_SLOTS = 40_000
MAX_CATEGORIES = 12  # of a column: its commonest values are inputs, if they have this share of the slots
LEAST_CATEGORY_SHARE = 0.02
_SETTINGS = {
    "objective": "cross_entropy",
    "max_depth": DEPTH,
    "num_leaves": 2**DEPTH,
    "learning_rate": 0.06,
    "lambda_l2": 20,
    "min_sum_hessian_in_leaf": 5,
    "feature_fraction": 0.7,
    "max_bin": 127,
    "deterministic": True,
    "force_col_wise": True,
    "num_threads": 1,  # More would spin, and take many times as long on a busy machine.
    "verbose": -1,
}


class TreeInput(NamedTuple):
    column: int  # its place among the schema's features
    category: float | None  # for a category: the input is whether the column has this key
    median: float


class Booster:
    """Fits trees to a bounded sample of a log's slots. The first fit finds how many by cross-validation."""

    def __init__(self, log: ClickLog, encoded: EncodedLog, seed: int) -> None:
        columns = log.lists.schema.features
        rng = random_for("trees", seed)
        clicks = clicks_by_slot(log)
        self._values = np.column_stack(side_by_side(encoded.tree_inputs_of, columns))
        self._slots, weights = _sample(clicks > 0, rng)
        self._lists = log.lists.list_of_slot[self._slots]
        self._folds = rng.integers(FOLDS, size=len(log))[self._lists]
        self._weights = weights * log.impressions[self._lists]
        self._rates = np.minimum(clicks[self._slots] / log.impressions[self._lists], 1)
        self._settings = _SETTINGS | {"seed": seed % 2**31}
        self._count = 0
        self._inputs = []
        for n, column in enumerate(columns):
            self._inputs += _inputs(n, column.encoding, self._values[self._slots, n])
        self.names_read = {columns[own.column].name for own in self._inputs}

    def fit(self, offsets: np.ndarray, lists: np.ndarray) -> dict[str, np.ndarray]:
        """The model's arrays, for trees that add to each slot's offset on the lists that a mask picks."""
        import lightgbm  # It takes a while to import, and only a log with its own columns needs it.

        rows = lists[self._lists]
        slots = self._slots[rows]
        folds = self._folds[rows]
        if not self._inputs or np.bincount(folds, minlength=FOLDS).min() < LEAST_FOLD:
            return NO_TREES
        inputs = np.column_stack([_read(own, self._values[slots, own.column]) for own in self._inputs])
        data = lightgbm.Dataset(
            inputs,
            self._rates[rows],
            weight=self._weights[rows],
            init_score=offsets[slots],
            params=self._settings,
        )
        if not self._count:
            splits = [(np.flatnonzero(folds != n), np.flatnonzero(folds == n)) for n in range(FOLDS)]
            is_large = len(splits[0][1]) >= LARGE_FOLD
            stop = lightgbm.early_stopping(PATIENCE, verbose=False)
            tried: Any = lightgbm.cv(
                self._settings,
                data,
                MOST_FITTED,
                splits[:1] if is_large else splits,
                callbacks=[stop],
                return_cvbooster=True,
            )
            self._count = len(tried["valid cross_entropy-mean"])
            if is_large:
                return self._arrays(tried["cvbooster"].boosters[0])
        return self._arrays(lightgbm.train(self._settings, data, self._count))

    def scores(self, trees: dict[str, np.ndarray], slots: np.ndarray | slice) -> np.ndarray:
        """Of these slots, by the scorer's own kernel."""
        values = self._values[slots]
        runs = [values[first:last] for first, last in spans(len(values), SPAN_SLOTS)]
        return np.concatenate(side_by_side(partial(_score_all, forest_of(**trees)), runs))

    def _arrays(self, booster: Any) -> dict[str, np.ndarray]:
        trees = booster.dump_model(self._count)["tree_info"]
        splits = np.zeros((len(trees), 2**DEPTH - 1, 4))
        leaves = np.zeros((len(trees), 2**DEPTH), np.float32)
        for n, tree in enumerate(trees):
            self._lay_out(tree["tree_structure"], 0, splits[n], leaves[n])
        return {"tree_splits": splits, "tree_leaves": leaves}

    def _lay_out(self, node: dict[str, Any], place: int, splits: np.ndarray, leaves: np.ndarray) -> None:
        """A leaf above the last level is repeated below itself, under a split that always goes left."""
        if place >= len(splits):
            leaves[place - len(splits)] = node["leaf_value"]
            return
        if "leaf_value" not in node:
            own = self._inputs[node["split_feature"]]
            split = splits[place]
            split[INPUT] = own.column
            if own.category is None:
                split[LOW] = node["threshold"]
                split[HIGH] = np.inf
                # A value that training never missed counts as a typical one.
                was_missed = node["missing_type"] == "NaN"
                split[RIGHT_IF_MISSING] = not node["default_left"] if was_missed else own.median > split[LOW]
            else:
                split[LOW] = own.category - 1
                split[HIGH] = own.category
        self._lay_out(node.get("left_child", node), 2 * place + 1, splits, leaves)
        self._lay_out(node.get("right_child", node), 2 * place + 2, splits, leaves)


def _sample(clicked: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """About MAX_ROWS slots, and how many each stands for. Up to a third are those with clicks."""
    of_clicked = min(1, MAX_ROWS / 3 / max(clicked.sum(), 1))
    of_others = min(1, (MAX_ROWS - of_clicked * clicked.sum()) / max((~clicked).sum(), 1))
    chance = np.where(clicked, of_clicked, of_others)
    rows = np.flatnonzero(rng.random(len(chance)) < chance)
    return rows, 1 / chance[rows]


def _inputs(column: int, encoding: Encoding, values: np.ndarray) -> list[TreeInput]:
    present = values[~np.isnan(values)]
    if encoding == Encoding.KEYS or len(present) == 0:
        return []
    if encoding == Encoding.NUMBER:
        return [TreeInput(column, None, float(np.quantile(present, 0.5, method="nearest")))]
    keys, counts = np.unique(present, return_counts=True)
    commonest = np.argsort(-counts, kind="stable")[:MAX_CATEGORIES]
    return [
        TreeInput(column, keys[n], 0) for n in commonest if counts[n] >= LEAST_CATEGORY_SHARE * len(values)
    ]


def _read(own: TreeInput, values: np.ndarray) -> np.ndarray:
    return values if own.category is None else (values == own.category).astype(float)


@kernel
def _score_all(forest: Forest, values: np.ndarray) -> np.ndarray:
    scores = np.empty(len(values))
    open_leaves = np.empty(MAX_TREES, np.uint16)
    for n in range(len(values)):
        scores[n] = score_trees(forest, values[n], open_leaves)
    return scores

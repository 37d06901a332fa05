"""From a family's features to the solver's columns, and from fitted columns back to rows of weights."""

import numpy as np
from scipy.sparse import csc_array, csr_array, hstack

from cyp_model.features.families import Family
from cyp_model.layout import Target, cells_of
from cyp_trainer.blueprint import Rows
from cyp_trainer.logistic.families import WORD_FIELDS, Trend
from cyp_trainer.logistic.features import Encoding, Features
from cyp_trainer.logistic.weight_update import WeightGroup

# Rare words name things and common ones sell them, so each band, by share of the rows, has its own prior.
BANDS = {"rare": 0.002, "middling": 0.02, "common": np.inf}
MIN_ROWS_FOR_BANDS = 10_000  # Fewer give three noisy variances, which are worse than one.


def columns_of(family: Family, features: Features, encoding: Encoding, seed: int) -> list[WeightGroup]:
    level = family.level if family.target == Target.SLOT else None
    matrix = _by_slot(family, features, encoding) if level is None else features.matrix.tocsc()
    if level is None or WORD_FIELDS.isdisjoint(family.fields) or matrix.shape[0] < MIN_ROWS_FOR_BANDS:
        return [WeightGroup(family, level, matrix, np.True_, family.name, seed)]
    band = np.searchsorted(list(BANDS.values()), np.diff(matrix.indptr) / matrix.shape[0])
    return [
        WeightGroup(family, level, matrix, band == n, f"{family.name}, {name}", seed)
        for n, name in enumerate(BANDS)
    ]


def fitted_rows(family: Family, keys: np.ndarray, columns: list[WeightGroup], max_depth: int) -> Rows:
    width = family.target.span(max_depth)[1]
    values = np.zeros(len(keys) * (1 if isinstance(family, Trend) else width), np.float32)
    for own in columns:
        values[own.used] = own.weights[:, 0]
    rows = (
        np.outer(values, _trend(np.arange(width)))
        if isinstance(family, Trend)
        else values.reshape(width, -1).T
    )
    return Rows(keys[rows.any(1)], rows[rows.any(1)])


def _trend(place: np.ndarray) -> np.ndarray:
    return np.log1p(place, dtype=np.float32)


def _by_slot(family: Family, features: Features, encoding: Encoding) -> csc_array:
    """A row a slot. Column `k * len(keys) + n` is weight k of the feature with key n."""
    rows, lists = features.matrix[encoding.row_of_slot[family.level]], encoding.lists
    if family.target == Target.PAIR:
        return hstack([_scaled(rows, measure) for measure in encoding.pair_measures.T], format="csc")
    position, depth = lists.position, np.repeat(lists.depth, lists.depth)
    places = {Target.POSITION: position, Target.DEPTH: depth - 1, Target.CELL: cells_of(position, depth)}
    if isinstance(family, Trend):
        return _scaled(rows, _trend(places[family.target]))
    indices = rows.indices + len(features.keys) * np.repeat(places[family.target], np.diff(rows.indptr))
    shape = (rows.shape[0], len(features.keys) * family.target.span(encoding.max_depth)[1])
    return csr_array((rows.data, indices, rows.indptr), shape).tocsc()


def _scaled(matrix: csr_array, factors: np.ndarray) -> csc_array:
    data = matrix.data * np.repeat(factors, np.diff(matrix.indptr))
    scaled = csr_array((data, matrix.indices, matrix.indptr), matrix.shape).tocsc()
    scaled.eliminate_zeros()
    return scaled

"""From a family's features to the solver's columns, and from fitted columns back to rows of weights."""

from itertools import chain

import numpy as np
from scipy.sparse import csc_array, csr_array, hstack

from cyp_model.features.families import Family
from cyp_model.features.fields import Stage, group_of
from cyp_model.features.terms import Target, cells_of
from cyp_trainer.builder import KeyedRows
from cyp_trainer.features.heap import trim_heap
from cyp_trainer.features.matrices import EncodedLog, FeatureMatrix
from cyp_trainer.logistic.families import WORD_FIELDS, Banded, Trend
from cyp_trainer.logistic.likelihood import MEAN
from cyp_trainer.logistic.weight_update import WeightGroup
from cyp_trainer.threads import side_by_side

# Rare words name things and common ones sell them, so each band, by share of the rows, has its own prior.
BANDS = {"rare": 0.002, "middling": 0.02, "common": np.inf}
MIN_ROWS_FOR_BANDS = 10_000  # Fewer give three noisy variances, which are worse than one.
MIN_FEATURES_IN_BAND = 30  # Fewer join the next band, since one odd value would set their variance.
# In log-odds. Most of a large family's features are seen once or twice, and move a click rate by less.
LEAST_WEIGHT = 0.015
MIN_KEYS_FOR_PRUNING = 20_000


def groups_of(features: dict[Family, FeatureMatrix], encoded: EncodedLog, seed: int) -> list[WeightGroup]:
    """Empties `features` as it goes, so that memory need not hold both."""
    by_family = side_by_side(lambda family: _bands_of(family, features.pop(family), encoded, seed), features)
    trim_heap()
    return list(chain.from_iterable(by_family))


def _bands_of(family: Family, features: FeatureMatrix, encoded: EncodedLog, seed: int) -> list[WeightGroup]:
    level = family.stage if family.target == Target.SLOT else None
    matrix = _by_slot(family, features, encoded) if level is None else features.matrix.tocsc()
    is_banded = isinstance(family, Banded) or not WORD_FIELDS.isdisjoint(family.fields)
    if level is None or not is_banded or matrix.shape[0] < MIN_ROWS_FOR_BANDS:
        return [WeightGroup(family, level, matrix, np.True_, family.name, seed)]
    band = np.searchsorted(list(BANDS.values()), np.diff(matrix.indptr) / matrix.shape[0])
    for n in range(len(BANDS) - 1):
        if (band == n).sum() < MIN_FEATURES_IN_BAND:
            band[band == n] += 1
    return [
        WeightGroup(family, level, matrix, band == n, f"{family.name}, {name}", seed)
        for n, name in enumerate(BANDS)
    ]


def fitted_rows(
    family: Family,
    keys: np.ndarray,
    columns: list[WeightGroup],
    prior_means: np.ndarray | None,
    position_count: int,
) -> KeyedRows:
    width = family.target.width(position_count)
    values = np.zeros(len(keys) * (1 if isinstance(family, Trend) else width), np.float32)
    precisions = np.full(len(values), np.inf, np.float32)
    for own in columns:
        values[own.used] = own.weights[:, MEAN]
        precisions[own.used] = own.precisions
    if prior_means is not None:
        values += prior_means
    rows = (
        np.outer(values, _trend(np.arange(width)))
        if isinstance(family, Trend)
        else values.reshape(width, -1).T
    )
    kept = worth_keeping(abs(rows).max(1))
    return KeyedRows(keys[kept], rows[kept], precisions[kept] if family.target == Target.SLOT else None)


def worth_keeping(sizes: np.ndarray) -> np.ndarray:
    """A mask of a family's features, from the size of each one's largest weight."""
    return sizes > (LEAST_WEIGHT if len(sizes) >= MIN_KEYS_FOR_PRUNING else 0)


def centre(group: WeightGroup) -> float:
    """Takes the mean out of a match family that has one feature in every match, and returns it for the bias.

    The log's scores stay the same. An ad that lacks the family's fields, such as one with no domain, then
    scores as the average match, and not halfway between being the brand and not.
    """
    if (
        group.level != Stage.MATCH
        or "match" not in map(group_of, group.family.fields)
        or not group.is_one_hot
    ):
        return 0.0
    mean = np.average(group.weights[:, MEAN], weights=group.counts)
    group.weights[:, MEAN] -= mean
    return float(mean)


def _trend(place: np.ndarray) -> np.ndarray:
    return np.log1p(place, dtype=np.float32)


def _by_slot(family: Family, features: FeatureMatrix, encoded: EncodedLog) -> csc_array:
    """A row a slot. Column `k * len(keys) + n` is weight k of the feature with key n."""
    rows = features.matrix[encoded.row_of_slot[family.stage]]
    lists = encoded.lists
    width = family.target.width(encoded.position_count)
    if family.target in (Target.PAIR, Target.SHARED, Target.ADJACENT):
        start = family.target.start(encoded.position_count)
        measures = encoded.pair_measures[start : start + width]
        columns = rows.tocsc()
        return hstack([_scaled(columns, measure) for measure in measures], format="csc")
    if family.target == Target.CONTRAST:
        values = rows.toarray().T  # A number has only a few features.
        means = np.add.reduceat(values, lists.starts[:-1], axis=1) / lists.depth.astype(np.float32)
        return _without_zeros(values - means.repeat(lists.depth, axis=1))
    last = encoded.position_count - 1
    depth = np.minimum(lists.page_depth, last + 1)[lists.list_of_slot]
    places = {
        Target.POSITION: np.minimum(lists.position, last),
        Target.DEPTH: depth - 1,
        Target.CELL: cells_of(lists.page_rank, depth),
    }
    if isinstance(family, Trend):
        return _scaled(rows.tocsc(), _trend(places[family.target]))
    indices = rows.indices + len(features.keys) * np.repeat(places[family.target], np.diff(rows.indptr))
    shape = (rows.shape[0], len(features.keys) * width)
    return csr_array((rows.data, indices, rows.indptr), shape).tocsc()


def _scaled(matrix: csc_array, factors: np.ndarray) -> csc_array:
    """Each row times its factor."""
    scaled = matrix.copy()
    scaled.data *= factors.take(matrix.indices)
    scaled.eliminate_zeros()
    return scaled


def _without_zeros(columns: np.ndarray) -> csc_array:
    width, height = columns.shape
    rows = np.tile(np.arange(height, dtype=np.int32), width)
    starts = np.arange(width + 1, dtype=np.int32) * height
    matrix = csc_array((columns.ravel(), rows, starts), (height, width))
    matrix.eliminate_zeros()
    return matrix

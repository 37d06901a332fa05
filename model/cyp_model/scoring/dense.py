"""Families whose keys are all small numbers, such as bins, knots and topics, skip the hash table.

When a model is loaded, every feature of such a family is looked up once, and its weights are copied to a
table that the keys index directly.
"""

from collections.abc import Sequence
from math import prod

import numpy as np

from cyp_model.features.arrays import ModelArrays, frozen
from cyp_model.features.families import DENSE_FAMILY, MAX_CROSSED_FIELDS, Family
from cyp_model.features.fields import MAX_BINS, Stage, View, field_of
from cyp_model.features.own_columns import COARSE_STEPS, FINE_STEPS
from cyp_model.jit import leaf
from cyp_model.kernels.index import find, find_all
from cyp_model.schema import Schema
from cyp_model.schema.kinds import Encoding
from cyp_model.scoring.block import Block, Choice, cross_keys, cross_values, feature_count

_LARGEST_TABLE = 1 << 15  # weights
# A key that is not below its field's count still gets its weights, from the hash table.
_KEY_COUNTS = {
    **dict.fromkeys(["match.text", "match.title", "match.topics"], MAX_BINS),
    **dict.fromkeys(["match.overlap", "match.brand", "match.keyword", "query.kind"], 2),
    **dict.fromkeys(["match.unseen", "query.length"], 8),
    **dict.fromkeys(["match.trees", "query.brand"], 1),
}
_NUMBER_KEY_COUNTS = {View.PLAIN: 2, View.COARSE: COARSE_STEPS + 1, View.FINE: FINE_STEPS + 1}


def with_dense_families(arrays: ModelArrays, schema: Schema, families: Sequence[Family]) -> ModelArrays:
    """The same model, quicker to score. `arrays` must be verified, and `families` are all of its own."""
    key_counts = _KEY_COUNTS | dict.fromkeys(["query.topics", "ad.topics"], arrays.dictionary.shape[1] - 1)
    for column in schema.features:
        if column.encoding == Encoding.NUMBER:
            key_counts |= {field_of(column, view): count for view, count in _NUMBER_KEY_COUNTS.items()}

    is_hashed = np.ones(len(families), bool)
    dense = []
    tables = [np.empty(0, np.float32)]
    for n, family in enumerate(sorted(families, key=lambda family: family.stage)):
        shape = [key_counts.get(field, 0) for field in family.fields]
        width = arrays.families[n]["width"]
        if family.stage == Stage.MATCH and 0 < prod(shape) * width <= _LARGEST_TABLE:
            is_hashed[n] = False
            padded = shape + [1] * (MAX_CROSSED_FIELDS - len(shape))
            dense.append((arrays.families[n], padded, sum(map(len, tables))))
            tables.append(_weights_of(arrays, family.keys(*np.indices(shape, sparse=True)).ravel(), width))
    stage_starts = arrays.stage_starts.copy()
    stage_starts[-1] = is_hashed.sum()
    return arrays._replace(
        families=frozen(arrays.families[is_hashed]),
        stage_starts=frozen(stage_starts),
        dense_families=frozen(np.array(dense, DENSE_FAMILY)),
        dense_weights=frozen(np.concatenate(tables)),
    )


def _weights_of(arrays: ModelArrays, keys: np.ndarray, width: int) -> np.ndarray:
    """`width` weights for each key, end to end. They are zeros if the model lacks it."""
    rows = find_all(arrays.weight_index, keys)
    weights = np.zeros((len(keys), width), np.float32)
    weights[rows >= 0] = arrays.weights[rows[rows >= 0, None] + np.arange(width)]
    return weights.ravel()


@leaf
def add_dense_weights(model: ModelArrays, block: Block, terms: np.ndarray) -> None:
    """Adds those families' weights to `terms`, which has a row for each lane that is in use."""
    for dense in model.dense_families:
        family = dense.family
        table = model.dense_weights[dense.first :]
        for feature in range(feature_count(block, family.fields)):
            choice = cross_values(block, family.fields, feature)
            if _find_places(block, dense.key_counts, choice):
                _add_from_table(table, family.width, block, terms, family.start)
            else:
                cross_keys(block, family.salt, choice)
                _add_from_index(model, family.width, block, terms, family.start)


@leaf
def _find_places(block: Block, key_counts: np.ndarray, choice: Choice) -> bool:
    """Leaves each feature's place in the table in `crossed_keys`. Returns whether all of them have one."""
    i, j, k = choice
    first_count = key_counts[0]
    second_count = key_counts[1]
    third_count = key_counts[2]
    inside = True
    for lane in range(len(block.crossed_keys)):
        first = block.keys[i, lane]
        second = block.keys[j, lane]
        third = block.keys[k, lane]
        inside &= (first < first_count) & (second < second_count) & (third < third_count)
        block.crossed_keys[lane] = (first * second_count + second) * third_count + third
    return inside


@leaf
def _add_from_table(table: np.ndarray, width: int, block: Block, terms: np.ndarray, to: int) -> None:
    for lane in range(len(terms)):
        row = block.crossed_keys[lane] * np.uint64(width)
        add_weights(table, row, width, block.crossed_values[lane], terms[lane], to)


@leaf
def _add_from_index(model: ModelArrays, width: int, block: Block, terms: np.ndarray, to: int) -> None:
    for lane in range(len(terms)):
        row = find(model.weight_index, block.crossed_keys[lane])
        if row >= 0:
            add_weights(model.weights, row, width, block.crossed_values[lane], terms[lane], to)


@leaf
def add_weights(weights: np.ndarray, row: int, width: int, value: float, terms: np.ndarray, to: int) -> None:
    """Adds `value` times a feature's weights, which start at `row`, to the terms that start at `to`."""
    if width == 1:  # Most are, and the loop takes longer to set up than to run.
        terms[np.uint64(to)] += value * weights[np.uint64(row)]
        return
    for k in range(width):
        terms[np.uint64(to + k)] += value * weights[np.uint64(row + k)]

"""Families whose keys are all small numbers, such as bins, knots and topics, skip the hash table.

When a model is loaded, every feature of such a family is looked up once, and its row is kept in a table that
the keys index directly.
"""

from collections.abc import Sequence
from math import prod

import numpy as np

from cyp_model.features.arrays import ModelArrays, frozen
from cyp_model.features.bag import Bag, entries
from cyp_model.features.families import DENSE_FAMILY, MAX_CROSSED_FIELDS, Family
from cyp_model.features.fields import MAX_BINS, Stage, View, field_of
from cyp_model.features.own_columns import COARSE_STEPS, FINE_STEPS
from cyp_model.jit import leaf
from cyp_model.kernels.hashing import mix
from cyp_model.kernels.index import find, find_all
from cyp_model.schema import Schema
from cyp_model.schema.kinds import Encoding

_LARGEST_TABLE = 1 << 14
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
    keys = [np.empty(0, np.uint64)]
    for n, family in enumerate(sorted(families, key=lambda family: family.stage)):
        shape = [key_counts.get(field, 0) for field in family.fields]
        if family.stage == Stage.MATCH and 0 < prod(shape) <= _LARGEST_TABLE:
            is_hashed[n] = False
            padded = shape + [1] * (MAX_CROSSED_FIELDS - len(shape))
            dense.append((arrays.families[n], padded, sum(map(len, keys))))
            keys.append(family.keys(*np.indices(shape, sparse=True)).ravel())
    stage_starts = arrays.stage_starts.copy()
    stage_starts[-1] = is_hashed.sum()
    return arrays._replace(
        families=frozen(arrays.families[is_hashed]),
        stage_starts=frozen(stage_starts),
        dense_families=frozen(np.array(dense, DENSE_FAMILY)),
        dense_rows=frozen(find_all(arrays.weight_index, np.concatenate(keys))),
    )


@leaf
def add_dense_weights(model: ModelArrays, bag: Bag, terms: np.ndarray) -> None:
    """Adds those families' weights to the `terms` of the match that is in the bag."""
    for dense in model.dense_families:
        family = dense.family
        shape = dense.key_counts
        for i in entries(bag, family.fields[0]):
            for j in entries(bag, family.fields[1]):
                for k in entries(bag, family.fields[2]):
                    first = bag.keys[i]
                    second = bag.keys[j]
                    third = bag.keys[k]
                    if (first < shape[0]) & (second < shape[1]) & (third < shape[2]):
                        row = model.dense_rows[dense.first + (first * shape[1] + second) * shape[2] + third]
                    else:
                        row = find(model.weight_index, mix(mix(mix(family.salt ^ first) ^ second) ^ third))
                    if row >= 0:
                        value = bag.values[i] * bag.values[j] * bag.values[k]
                        add_weights(model, row, family.width, value, terms, family.start)


@leaf
def add_weights(model: ModelArrays, row: int, width: int, value: float, terms: np.ndarray, to: int) -> None:
    """Adds `value` times a feature's weights, which start at `row`, to the terms that start at `to`."""
    if width == 1:  # Most are, and the loop takes longer to set up than to run.
        terms[np.uint64(to)] += value * model.weights[np.uint64(row)]
        return
    for k in range(width):
        terms[np.uint64(to + k)] += value * model.weights[np.uint64(row + k)]

"""The bag of features: scratch space that holds the fields of one search and one ad, and crosses them.

Kernels add 0 to a `Field` to make it an integer that can index an array. An unsigned index spares
the test for a negative one.
"""

from typing import Any, NamedTuple

import numpy as np

from cyp_model.features.fields import FIELD_STARTS, Field
from cyp_model.jit import kernel, leaf
from cyp_model.kernels.hashing import mix

MISSING_BIN = 255
MAX_CROSSED = 512
_CROSSED = int(FIELD_STARTS[-1])  # Where `cross` writes, after the last field.


class Bag(NamedTuple):
    keys: np.ndarray
    values: np.ndarray
    ends: np.ndarray  # A field's entries run from FIELD_STARTS[field] up to ends[field].
    numbers: np.ndarray  # What each quantised field measured, and NaN for the others.


@leaf
def clear(bag: Bag, field: Any) -> None:
    bag.ends[np.uint64(field + 0)] = FIELD_STARTS[np.uint64(field + 0)]


@leaf
def put(bag: Bag, field: Any, key: Any, value: Any) -> None:
    """Adds an entry to the field, unless it is full."""
    end = bag.ends[np.uint64(field + 0)]
    if end < FIELD_STARTS[np.uint64(field + 1)]:
        bag.keys[np.uint64(end)] = key
        bag.values[np.uint64(end)] = value
        bag.ends[np.uint64(field + 0)] = end + 1


@leaf
def put_bin(bag: Bag, field: Any, number: float, edges: np.ndarray) -> int:
    """Puts the number's bin, and returns it. NaN, a missing value, has a bin of its own."""
    quantised = 0
    for edge in edges[field + 0]:
        quantised += number > edge
    bag.numbers[field + 0] = number
    put(bag, field, np.uint64(MISSING_BIN if np.isnan(number) else quantised), 1.0)
    return quantised


@leaf
def entries(bag: Bag, field: Any) -> range:
    return range(np.uint64(FIELD_STARTS[np.uint64(field + 0)]), np.uint64(bag.ends[np.uint64(field + 0)]))


@leaf
def scale_to_unit_length(bag: Bag, field: Any) -> None:
    """For a field of words, so that long and short texts have the same prior."""
    scale = 1 / np.sqrt(bag.ends[field + 0] - FIELD_STARTS[field + 0])
    for entry in entries(bag, field):
        bag.values[entry] = scale


@kernel
def new_bag(field_count: int) -> Bag:
    size = _CROSSED + MAX_CROSSED
    ends = np.empty(field_count, np.int64)
    bag = Bag(np.empty(size, np.uint64), np.empty(size, np.float32), ends, np.empty(field_count, np.float32))
    for field in range(field_count):
        clear(bag, field)
        bag.numbers[field] = np.nan
    put(bag, Field.CONSTANT, np.uint64(0), 1.0)
    return bag


@leaf
def crossed_key(salt: np.uint64, first: np.uint64, second: np.uint64, third: np.uint64) -> np.uint64:
    return mix(mix(mix(salt ^ first) ^ second) ^ third)


@leaf
def cross(bag: Bag, salt: np.uint64, fields: np.ndarray) -> range:
    """Writes a feature for each choice of one entry from each of three fields, and returns where."""
    end = _CROSSED
    for i in entries(bag, fields[0]):
        for j in entries(bag, fields[1]):
            for k in entries(bag, fields[2]):
                if end < _CROSSED + MAX_CROSSED:
                    bag.keys[np.uint64(end)] = crossed_key(salt, bag.keys[i], bag.keys[j], bag.keys[k])
                    bag.values[np.uint64(end)] = bag.values[i] * bag.values[j] * bag.values[k]
                    end += 1
    return range(np.uint64(_CROSSED), np.uint64(end))

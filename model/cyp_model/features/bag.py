"""Scratch space that holds the fields of one search and one ad, and crosses them."""

from typing import Any, NamedTuple

import numpy as np

from cyp_model.features.fields import FIELD_COUNT, FIELD_STARTS, Field
from cyp_model.jit import kernel, leaf
from cyp_model.kernels.hashing import mix

MISSING_BIN = 255
MAX_CROSSED = 512
CROSSED = int(FIELD_STARTS[-1])  # Where `cross` writes, after the last field.


class Bag(NamedTuple):
    keys: np.ndarray
    values: np.ndarray
    ends: np.ndarray  # A field's entries run from FIELD_STARTS[field] up to ends[field].
    numbers: np.ndarray  # What a quantised field measured.


@leaf
def clear(bag: Bag, first: Any) -> None:
    """Empties every field from `first` on."""
    for field in range(first + 0, FIELD_COUNT):
        bag.ends[field] = FIELD_STARTS[field]


@leaf
def put(bag: Bag, field: Any, key: Any, value: Any) -> None:
    end = bag.ends[field + 0]
    if end < FIELD_STARTS[field + 1]:
        bag.keys[end], bag.values[end], bag.ends[field + 0] = key, value, end + 1


@leaf
def put_number(bag: Bag, field: Any, number: float, edges: np.ndarray) -> None:
    """Puts the number's bin. NaN, a missing value, has a bin of its own."""
    quantised = 0
    for edge in edges[field + 0]:
        quantised += number > edge
    bag.numbers[field + 0] = number
    put(bag, field, np.uint64(MISSING_BIN if np.isnan(number) else quantised), 1.0)


@leaf
def entries(bag: Bag, field: Any) -> range:
    # Unsigned indices spare each read a test for a negative one.
    return range(np.uint64(FIELD_STARTS[np.uint64(field + 0)]), np.uint64(bag.ends[np.uint64(field + 0)]))


@leaf
def normalise_field(bag: Bag, field: Any) -> None:
    """Scales a bag of words to unit length, so that long and short texts have the same prior."""
    scale = 1 / np.sqrt(bag.ends[field + 0] - FIELD_STARTS[field + 0])
    for entry in entries(bag, field):
        bag.values[entry] = scale


@kernel
def new_bag() -> Bag:
    size = CROSSED + MAX_CROSSED
    ends, numbers = np.empty(FIELD_COUNT, np.int64), np.empty(FIELD_COUNT, np.float32)
    bag = Bag(np.empty(size, np.uint64), np.empty(size, np.float32), ends, numbers)
    clear(bag, Field.CONSTANT)
    put(bag, Field.CONSTANT, np.uint64(0), 1.0)
    return bag


@leaf
def cross(bag: Bag, salt: np.uint64, fields: np.ndarray) -> range:
    """Writes a feature for each choice of one entry from each of three fields, and returns where."""
    keys, values, end = bag.keys, bag.values, CROSSED
    for i in entries(bag, fields[0]):
        first = mix(salt ^ keys[i])
        for j in entries(bag, fields[1]):
            second = mix(first ^ keys[j])
            for k in entries(bag, fields[2]):
                if end < CROSSED + MAX_CROSSED:
                    keys[np.uint64(end)] = mix(second ^ keys[k])
                    values[np.uint64(end)] = values[i] * values[j] * values[k]
                    end += 1
    return range(np.uint64(CROSSED), np.uint64(end))

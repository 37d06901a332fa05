"""Adds features' weights to ads' terms. Lookups wait in a queue, because each one misses the CPU's cache."""

from typing import Any, NamedTuple

import numpy as np

from cyp_model.features.arrays import ModelArrays, families_at
from cyp_model.features.bag import MAX_CROSSED, Bag, cross
from cyp_model.jit import kernel, leaf
from cyp_model.kernels.index import find, prefetch_key
from cyp_model.kernels.intrinsics import prefetch
from cyp_model.scoring.dense import add_weights

_BATCH = 256
_LOOKUP = np.dtype([("key", "u8"), ("row", "i8"), ("to", "i8"), ("value", "f4"), ("width", "i4")], align=True)


class LookupQueue(NamedTuple):
    lookups: np.ndarray
    length: np.ndarray  # one number
    sums: np.ndarray  # the ads' terms, end to end


@kernel
def new_queue(terms: np.ndarray) -> LookupQueue:
    """A queue that adds to `terms`, a float32 array with a row for each ad."""
    return LookupQueue(np.empty(_BATCH + MAX_CROSSED, _LOOKUP), np.zeros(1, np.int64), terms.reshape(-1))


@leaf
def flush(model: ModelArrays, queue: LookupQueue) -> None:
    lookups = queue.lookups
    found = 0
    for n in range(queue.length[0]):
        lookups[n].row = find(model.weight_index, lookups[n].key)
        prefetch(model.weights, lookups[n].row)
        lookups[found] = lookups[n]
        found += lookups[n].row >= 0
    for lookup in lookups[:found]:
        add_weights(model, lookup.row, lookup.width, lookup.value, queue.sums, lookup.to)
    queue.length[0] = 0


@leaf
def queue_weights(model: ModelArrays, stage: Any, bag: Bag, queue: LookupQueue, first_term: int) -> None:
    """By the next `flush`, the stage's weights are added to the terms that start at `first_term`."""
    for n in families_at(model, stage):
        family = model.families[n]
        length = queue.length[0]
        for entry in cross(bag, family.salt, family.fields):
            lookup = queue.lookups[np.uint64(length)]
            lookup.key = bag.keys[entry]
            lookup.value = bag.values[entry]
            lookup.to = first_term + family.start
            lookup.width = family.width
            prefetch_key(model.weight_index, lookup.key)
            length += 1
        queue.length[0] = length
        if length >= _BATCH:
            flush(model, queue)


@leaf
def add_overlay(model: ModelArrays, bag: Bag, terms: np.ndarray) -> None:
    """Adds the overlay's weights to the `terms` of the match that is in the bag."""
    for family in model.overlay_families:
        for entry in cross(bag, family.salt, family.fields):
            bits = find(model.overlay_index, bag.keys[entry])
            if bits >= 0:
                terms[family.start] += bag.values[entry] * np.uint32(bits).view(np.float32)

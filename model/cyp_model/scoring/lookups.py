"""Adds features' weights to profiles. Lookups wait in a queue, because each one misses the CPU's cache."""

from typing import Any, NamedTuple

import numpy as np

from cyp_model.features.bag import MAX_CROSSED, Bag, cross
from cyp_model.jit import kernel, leaf
from cyp_model.kernels.index import expect, find
from cyp_model.kernels.intrinsics import prefetch
from cyp_model.tables import Tables

BATCH = 256
_LOOKUP = np.dtype([("key", "u8"), ("row", "i8"), ("to", "i8"), ("value", "f4"), ("width", "i4")], align=True)


class Queue(NamedTuple):
    lookups: np.ndarray
    length: np.ndarray
    sums: np.ndarray  # the profiles, end to end


@kernel
def new_queue(sums: np.ndarray) -> Queue:
    return Queue(np.empty(BATCH + MAX_CROSSED, _LOOKUP), np.zeros(1, np.int64), sums)


@leaf
def flush(tables: Tables, queue: Queue) -> None:
    found, lookups = 0, queue.lookups
    for n in range(queue.length[0]):
        lookups[n].row = find(tables.weight_index, lookups[n].key)
        prefetch(tables.weights, lookups[n].row)
        lookups[found] = lookups[n]
        found += lookups[n].row >= 0
    for lookup in lookups[:found]:
        for k in range(lookup.width):
            queue.sums[np.uint64(lookup.to + k)] += lookup.value * tables.weights[np.uint64(lookup.row + k)]
    queue.length[0] = 0


@leaf
def queue_weights(tables: Tables, level: Any, bag: Bag, queue: Queue, profile_start: int) -> None:
    """The weights of the level's families reach the profile by the next `flush`."""
    for n in range(tables.levels[level + 0], tables.levels[level + 1]):
        family, length = tables.families[n], queue.length[0]
        for entry in cross(bag, family.salt, family.fields):
            lookup = queue.lookups[np.uint64(length)]
            lookup.key, lookup.value = bag.keys[entry], bag.values[entry]
            lookup.to, lookup.width = profile_start + family.start, family.width
            expect(tables.weight_index, lookup.key)
            length += 1
        queue.length[0] = length
        if length >= BATCH:
            flush(tables, queue)

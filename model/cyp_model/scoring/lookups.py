"""Adds features' weights to ads' terms. Lookups wait in a queue, because each one misses the CPU's cache."""

from typing import Any, NamedTuple

import numpy as np

from cyp_model.features.arrays import ModelArrays, families_at
from cyp_model.features.bag import MAX_CROSSED, Bag, cross
from cyp_model.features.fields import Stage
from cyp_model.jit import kernel, leaf
from cyp_model.kernels.index import find, prefetch_key
from cyp_model.kernels.intrinsics import prefetch
from cyp_model.scoring.block import Block, cross_keys, cross_values, feature_count
from cyp_model.scoring.dense import add_weights

_BATCH = 256
_LOOKUP = np.dtype(
    [("key", "u8"), ("row", "i8"), ("to", "i8"), ("value", "f4"), ("width", "u2"), ("found", "u2")],
    align=True,
)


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
        row = find(model.weight_index, lookups[n].key)
        prefetch(model.weights, row)
        lookups[n].row = row
        lookups[np.uint64(found)].found = n
        found += row >= 0
    for n in range(found):
        lookup = lookups[lookups[n].found]
        add_weights(model.weights, lookup.row, lookup.width, lookup.value, queue.sums, lookup.to)
    queue.length[0] = 0


@leaf
def _append(
    model: ModelArrays, queue: LookupQueue, at: int, key: np.uint64, value: float, to: int, width: int
) -> None:
    lookup = queue.lookups[np.uint64(at)]
    lookup.key = key
    lookup.value = value
    lookup.to = to
    lookup.width = width
    prefetch_key(model.weight_index, key)


@leaf
def queue_weights(model: ModelArrays, stage: Any, bag: Bag, queue: LookupQueue, first_term: int) -> None:
    """By the next `flush`, the stage's weights are added to the terms that start at `first_term`."""
    for n in families_at(model, stage):
        family = model.families[n]
        to = first_term + family.start
        length = queue.length[0]
        for entry in cross(bag, family.salt, family.fields):
            _append(model, queue, length, bag.keys[entry], bag.values[entry], to, family.width)
            length += 1
        queue.length[0] = length
        if length >= _BATCH:
            flush(model, queue)


@leaf
def queue_matches(model: ModelArrays, block: Block, queue: LookupQueue, first_row: int, lanes: int) -> None:
    """The same for the match stage, and the rows of terms from `first_row`: one for each lane in use."""
    row_width = model.layout.term_count
    for n in families_at(model, Stage.MATCH):
        family = model.families[n]
        for feature in range(feature_count(block, family.fields)):
            choice = cross_values(block, family.fields, feature)
            cross_keys(block, family.salt, choice)
            length = queue.length[0]
            for lane in range(lanes):
                value = block.crossed_values[lane]
                to = (first_row + lane) * row_width + family.start
                _append(model, queue, length, block.crossed_keys[lane], value, to, family.width)
                length += value != 0
            queue.length[0] = length
            if length >= _BATCH:
                flush(model, queue)


@leaf
def add_overlay(model: ModelArrays, block: Block, terms: np.ndarray) -> None:
    """Adds the overlay's weights to `terms`, which has a row for each lane that is in use."""
    for family in model.overlay_families:
        for feature in range(feature_count(block, family.fields)):
            choice = cross_values(block, family.fields, feature)
            cross_keys(block, family.salt, choice)
            for lane in range(len(terms)):
                bits = max(find(model.overlay_index, block.crossed_keys[lane]), 0)
                weight = np.uint32(bits).view(np.float32)
                terms[lane, family.start] += block.crossed_values[lane] * weight

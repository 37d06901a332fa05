"""The fields of several matches side by side, so that a family is worked out for all of them in one loop.

Going through the families for each match in turn spends most of its time on starting and ending loops.
"""

from typing import NamedTuple

import numpy as np

from cyp_model.features.bag import MAX_CROSSED, Bag, crossed_key, entries
from cyp_model.features.fields import FIELD_STARTS
from cyp_model.jit import kernel, leaf

MAX_LANES = 32
Choice = tuple[np.uint64, np.uint64, np.uint64]  # an entry of each of a family's fields


class Block(NamedTuple):
    """A bag with a lane for each match. Where a match has fewer entries than another, its values are 0."""

    keys: np.ndarray  # (entries, lanes)
    values: np.ndarray
    ends: np.ndarray  # (fields,)
    lane_ends: np.ndarray  # (fields, lanes)
    crossed_keys: np.ndarray  # (lanes,): These two have one feature of each match.
    crossed_values: np.ndarray


@kernel
def new_block(field_count: int, lanes: int) -> Block:
    shape = (FIELD_STARTS[field_count], lanes)
    return Block(
        np.empty(shape, np.uint64),
        np.empty(shape, np.float32),
        np.empty(field_count, np.int64),
        np.empty((field_count, lanes), np.int32),
        np.empty(lanes, np.uint64),
        np.empty(lanes, np.float32),
    )


@leaf
def narrowed(block: Block, lanes: int) -> Block:
    """The same memory, of which loops go over at most so many lanes."""
    keys, values, ends, lane_ends, crossed_keys, crossed_values = block
    return Block(keys, values, ends, lane_ends, crossed_keys[:lanes], crossed_values[:lanes])


@leaf
def copy_to_all_lanes(bag: Bag, fields: np.ndarray, block: Block) -> None:
    for field in fields:
        block.ends[field] = bag.ends[field]
        for lane in range(len(block.crossed_keys)):
            block.lane_ends[field, lane] = bag.ends[field]
        for entry in entries(bag, field):
            _fill(block, entry, bag.keys[entry], bag.values[entry])


@leaf
def clear_lanes(block: Block, fields: np.ndarray) -> None:
    for field in fields:
        block.ends[field] = FIELD_STARTS[field]


@leaf
def copy_to_lane(bag: Bag, fields: np.ndarray, block: Block, lane: int) -> None:
    for field in fields:
        block.lane_ends[np.uint64(field), np.uint64(lane)] = bag.ends[np.uint64(field)]
        while block.ends[np.uint64(field)] < bag.ends[np.uint64(field)]:
            _fill(block, block.ends[field], np.uint64(0), np.float32(0))
            block.ends[field] += 1
        for entry in entries(bag, field):
            block.keys[entry, np.uint64(lane)] = bag.keys[entry]
            block.values[entry, np.uint64(lane)] = bag.values[entry]


@leaf
def _fill(block: Block, entry: int, key: np.uint64, value: np.float32) -> None:
    for lane in range(len(block.crossed_keys)):
        block.keys[entry, lane] = key
        block.values[entry, lane] = value


@leaf
def _size(block: Block, field: int) -> np.uint32:
    return np.uint32(block.ends[np.uint64(field)] - FIELD_STARTS[np.uint64(field)])


@leaf
def feature_count(block: Block, fields: np.ndarray) -> int:
    """How many ways there are to choose one entry from each of three fields."""
    return int(_size(block, fields[0]) * _size(block, fields[1]) * _size(block, fields[2]))


@leaf
def cross_values(block: Block, fields: np.ndarray, feature: int) -> Choice:
    """Leaves one of those features' values in `crossed_values`, and returns the entries that make it."""
    rest, third = divmod(np.uint32(feature), _size(block, fields[2]))
    first, second = divmod(rest, _size(block, fields[1]))
    i = np.uint64(FIELD_STARTS[np.uint64(fields[0])] + first)
    j = np.uint64(FIELD_STARTS[np.uint64(fields[1])] + second)
    k = np.uint64(FIELD_STARTS[np.uint64(fields[2])] + third)
    for lane in range(len(block.crossed_values)):
        block.crossed_values[lane] = block.values[i, lane] * block.values[j, lane] * block.values[k, lane]
    if feature >= MAX_CROSSED:  # As in training, each match keeps only so many of its own.
        for lane in range(len(block.crossed_values)):
            second_size = block.lane_ends[fields[1], lane] - FIELD_STARTS[fields[1]]
            third_size = block.lane_ends[fields[2], lane] - FIELD_STARTS[fields[2]]
            if (first * second_size + second) * third_size + third >= MAX_CROSSED:
                block.crossed_values[lane] = 0
    return i, j, k


@leaf
def cross_keys(block: Block, salt: np.uint64, choice: Choice) -> None:
    i, j, k = choice
    keys = block.keys
    for lane in range(len(block.crossed_keys)):
        block.crossed_keys[lane] = crossed_key(salt, keys[i, lane], keys[j, lane], keys[k, lane])

"""Small boosted trees over a user's own columns, stored as arrays.

Each tree is complete, so node n has the children 2n + 1 and 2n + 2, and the leaves follow the last split.
`tree_splits` has the shape (trees, leaves - 1, 4), and `tree_leaves` the shape (trees, leaves).

They are scored without walking them, as by QuickScorer (Lucchese et al., SIGIR 2015). A split that goes right
rules out the leaves on its left, and a tree's answer is the first leaf that no split rules out.
"""

from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from cyp_model.jit import leaf

# A split goes right if its column's value is above LOW and at most HIGH, which can also pick one category.
INPUT, LOW, HIGH, RIGHT_IF_MISSING = range(4)
MAX_TREES = 256
MAX_LEAVES = 16
NO_TREES: dict[str, np.ndarray] = {
    "tree_splits": np.empty((0, 0, 4)),
    "tree_leaves": np.empty((0, 1), np.float32),
}
_EVERY_LEAF = np.uint16(2**MAX_LEAVES - 1)
_TREES_AT_ONCE = 64  # A loop over a multiple of this many is all SIMD.


class Forest(NamedTuple):
    """The trees as kernels read them. Each column has a row for each range of values that act alike."""

    columns: np.ndarray  # those that any split reads
    starts: np.ndarray  # (columns + 1,): where each one's rows start
    borders: np.ndarray  # (rows,): the top of each range. A column's last two are infinity and NaN.
    open_leaves: np.ndarray  # uint16 (rows, trees): a bit for each leaf that such a value does not rule out
    leaves: np.ndarray


def forest_of(tree_splits: np.ndarray, tree_leaves: np.ndarray) -> Forest:
    tree_count, leaf_count = tree_leaves.shape
    width = -(-tree_count // _TREES_AT_ONCE) * _TREES_AT_ONCE
    closed_by_node = _leaves_on_the_left(leaf_count)
    inputs = tree_splits[:, :, INPUT].astype(np.int64)
    columns = np.unique(inputs)
    borders = [np.empty(0)]
    open_leaves = [np.empty((0, width), np.uint16)]
    for column in columns:
        tree, node = np.nonzero(inputs == column)
        splits = tree_splits[tree, node]
        tops = np.unique([*splits[:, LOW], *splits[:, HIGH], np.inf, np.nan])
        goes_right = (tops[:, None] > splits[:, LOW]) & (tops[:, None] <= splits[:, HIGH])
        goes_right[-1] = splits[:, RIGHT_IF_MISSING] > 0
        trees, first_splits = np.unique(tree, return_index=True)
        closed = np.zeros((len(tops), width), np.uint16)
        closed[:, trees] = np.bitwise_or.reduceat(goes_right * closed_by_node[node], first_splits, axis=1)
        borders.append(tops)
        open_leaves.append(~closed)
    starts = np.cumsum(list(map(len, borders)))
    return Forest(columns, starts, np.concatenate(borders), np.concatenate(open_leaves), tree_leaves)


def _leaves_on_the_left(leaf_count: int) -> np.ndarray:
    """For each node, a bit for each leaf under its left child."""
    under = [0] * (leaf_count - 1) + [1 << number for number in range(leaf_count)]
    for node in reversed(range(leaf_count - 1)):
        under[node] = under[2 * node + 1] | under[2 * node + 2]
    return np.array(under[1::2], np.uint16)


@leaf
def score_trees(forest: Forest, inputs: np.ndarray, still_open: np.ndarray) -> float:
    """The sum of the leaves that these values, one for each column, lead to.

    `still_open` is scratch space, of MAX_TREES uint16s.
    """
    width = forest.open_leaves.shape[1]
    for tree in range(width):
        still_open[tree] = _EVERY_LEAF
    for n, column in enumerate(forest.columns):
        open_leaves = forest.open_leaves[_row_of(forest, n, inputs[np.uint64(column)])]
        for tree in range(width):
            still_open[tree] &= open_leaves[tree]
    score = 0.0
    for tree in range(len(forest.leaves)):
        score += forest.leaves[tree, trailing_zeros(np.uint64(still_open[tree]))]
    return score


@leaf
def _row_of(forest: Forest, n: int, value: float) -> np.uint64:
    """That of a value of the forest's column number `n`."""
    row = forest.starts[n]
    end = forest.starts[n + 1]
    for border in range(np.uint64(row), np.uint64(end)):
        row += forest.borders[border] < value
    return np.uint64(end - 1 if np.isnan(value) else row)

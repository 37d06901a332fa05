"""Small boosted trees over a user's own columns, stored as arrays.

Each tree is complete, so node n has the children 2n + 1 and 2n + 2, and the leaves follow the last split.
`tree_splits` has the shape (trees, leaves - 1, 4), and `tree_leaves` the shape (trees, leaves).
"""

import numpy as np

from cyp_model.jit import exact_leaf

# A split goes right if its column's value is above LOW and at most HIGH, which can also pick one category.
INPUT, LOW, HIGH, RIGHT_IF_MISSING = range(4)
TREES_AT_ONCE = 64
NO_TREES: dict[str, np.ndarray] = {
    "tree_splits": np.empty((0, 0, 4)),
    "tree_leaves": np.empty((0, 1), np.float32),
}


@exact_leaf
def score_trees(splits: np.ndarray, leaves: np.ndarray, inputs: np.ndarray, nodes: np.ndarray) -> float:
    """The sum of the leaves that these values, one for each column, lead to. `nodes` is scratch space.

    Many trees go down a level together, so that the CPU need not wait for one split to start on the next.
    """
    score = 0.0
    first_leaf = splits.shape[1]
    for first in range(0, len(splits), len(nodes)):
        count = min(len(nodes), len(splits) - first)
        for n in range(count):
            nodes[n] = 0
        while nodes[0] < first_leaf:
            for n in range(count):
                split = splits[np.uint64(first + n), np.uint64(nodes[n])]
                nodes[n] = 2 * nodes[n] + 1 + _goes_right(split, inputs)
        for n in range(count):
            score += leaves[first + n, nodes[n] - first_leaf]
    return score


@exact_leaf
def _goes_right(split: np.ndarray, inputs: np.ndarray) -> bool:
    value = inputs[np.uint64(np.int64(split[INPUT]))]
    inside = (value > split[LOW]) & (value <= split[HIGH])
    return inside | (np.isnan(value) & (split[RIGHT_IF_MISSING] > 0))

"""Small boosted trees over a user's own columns, stored as arrays.

Each tree is complete, so node n has the children 2n + 1 and 2n + 2, and the leaves follow the last split.
`tree_splits` has the shape (trees, leaves - 1, 4), and `tree_leaves` the shape (trees, leaves).
"""

import numpy as np

from cyp_model.jit import exact_leaf

# A split goes right if its column's value is above LOW and at most HIGH, which can also pick one category.
INPUT, LOW, HIGH, RIGHT_IF_MISSING = range(4)
NO_TREES: dict[str, np.ndarray] = {
    "tree_splits": np.empty((0, 0, 4)),
    "tree_leaves": np.empty((0, 1), np.float32),
}


@exact_leaf
def score_trees(splits: np.ndarray, leaves: np.ndarray, inputs: np.ndarray) -> float:
    """The sum of the leaves that these values, one for each column, lead to."""
    score = 0.0
    first_leaf = splits.shape[1]
    for tree in range(len(splits)):
        node = 0
        while node < first_leaf:
            split = splits[tree, node]
            value = inputs[int(split[INPUT])]
            inside = (value > split[LOW]) & (value <= split[HIGH])
            node = 2 * node + 1 + (inside | (np.isnan(value) & (split[RIGHT_IF_MISSING] > 0)))
        score += leaves[tree, node - first_leaf]
    return score

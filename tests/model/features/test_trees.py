import numpy as np
import pytest

from cyp_model.features.trees import MAX_TREES, NO_TREES, forest_of, score_trees

VALUES = [-np.inf, -3.5, -1, 0, 0.25, 1, 2, 2.0**47, np.inf]


def walked(splits, leaves, inputs):
    total = 0.0
    for tree, own_leaves in zip(splits, leaves, strict=True):
        node = 0
        while node < len(tree):
            column, low, high, right_if_missing = tree[node]
            value = inputs[int(column)]
            goes_right = right_if_missing if np.isnan(value) else low < value <= high
            node = 2 * node + 1 + bool(goes_right)
        total += float(own_leaves[node - len(tree)])
    return total


@pytest.mark.parametrize(("count", "depth"), [(1, 0), (1, 1), (7, 2), (33, 3), (MAX_TREES, 4)])
def test_the_trees_score_as_walking_them_does(count, depth):
    rng = np.random.default_rng(depth)
    shape = (count, 2**depth - 1)
    parts = [rng.choice(choices, shape) for choices in ([0, 1, 2, 4], VALUES, [*VALUES, *[np.inf] * 9], 2)]
    splits = np.stack(parts, axis=2)
    leaves = rng.normal(size=(count, 2**depth)).astype(np.float32)
    forest = forest_of(splits, leaves)
    for inputs in rng.choice([*VALUES, np.nan, -2, 0.5, 1e300], (100, 5)):
        score = score_trees(forest, inputs, np.empty(MAX_TREES, np.uint16))
        assert score == pytest.approx(walked(splits, leaves, inputs), abs=1e-12)


def test_no_trees_score_zero():
    assert score_trees(forest_of(**NO_TREES), np.zeros(1), np.empty(0, np.uint16)) == 0

from collections import Counter

import numpy as np

from cyp_trainer.keyed_sums import KeyedSums


def test_the_sums_are_those_of_a_dictionary():
    rng = np.random.default_rng(0)
    sums = KeyedSums(2)
    reference = Counter()
    for size in (0, 50, 1, 300):
        keys = rng.integers(200, size=size).astype(np.uint64)
        sums.merge(KeyedSums.of(keys, np.ones(size), keys * 2.0))
        reference.update(keys.tolist())
    expected = [[reference[key], 2 * key * reference[key]] for key in range(250)]
    assert sums.get(np.arange(250, dtype=np.uint64)).tolist() == expected


def test_past_the_limit_the_keys_that_were_seen_least_go_with_their_labels():
    sums = KeyedSums(1, limit=100)
    for first in range(1000, 3000, 50):
        keys = np.array([7, 8, *range(first, first + 50)], np.uint64)
        sums.add(keys, (keys % 5).astype(np.int16), np.ones((len(keys), 1)))
        assert len(sums.keys) <= 100
    assert sums.get(np.array([7, 8], np.uint64)).tolist() == [[40], [40]]
    assert (sums.labels == sums.keys % 5).all()

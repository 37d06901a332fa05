import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from cyp_model.kernels.hashing import keys_of, mix_all
from cyp_model.kernels.index import build_index, find_all, number_keys
from tests.model import reference

KEYS = st.lists(st.integers(0, 2**64 - 1) | st.integers(0, 50), max_size=300)


@given(st.lists(st.text(), max_size=5))
def test_keys_match_the_reference(texts):
    assert keys_of(texts).tolist() == [reference.key(text) for text in texts]


@given(KEYS, KEYS)
def test_the_index_is_a_dict(stored, others):
    stored, others = (mix_all(np.array(keys, np.uint64)).tolist() for keys in (stored, others))
    rows = {key: row for row, key in enumerate(stored)}
    index = build_index(np.array(stored, np.uint64), np.arange(len(stored)))
    found = find_all(index, np.array(stored + others, np.uint64))
    assert found.tolist() == [rows.get(key, -1) for key in stored + others]


@given(KEYS)
def test_keys_are_numbered_in_order_of_first_use(keys):
    numbers, distinct = number_keys(np.array(keys, np.uint64))
    assert distinct.tolist() == list(dict.fromkeys(keys))
    assert distinct[numbers].tolist() == keys


def test_keys_with_one_fingerprint_are_both_found():
    """At the first size that is tried, 3, these have one home and one fingerprint."""
    keys = np.array([0, 1 << 32 | 3], np.uint64)
    assert find_all(build_index(keys, np.arange(2)), keys).tolist() == [0, 1]

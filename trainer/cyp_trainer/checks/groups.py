"""Numbering the rows that have the same keys."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc


def group_numbers(*keys: np.ndarray) -> np.ndarray:
    """A number from 0 for each row, with none left out. It hashes, which is faster than `np.unique`."""
    group = pc.dictionary_encode(pa.array(keys[0])).indices.to_numpy().astype(np.int64)
    for key in keys[1:]:
        group = group_numbers(group << 32 | group_numbers(key))
    return group

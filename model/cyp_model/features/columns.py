"""The default columns that are not text. Each is a line of clean text, and its one feature is that line."""

import numpy as np

from cyp_model.features.bag import Bag, clear, put
from cyp_model.jit import leaf
from cyp_model.kernels.hashing import key_of

MISSING = np.uint64(0)


@leaf
def key_or_missing(line: np.ndarray) -> np.uint64:
    return key_of(line) if len(line) else MISSING


@leaf
def put_key(bag: Bag, field: int, key: np.uint64) -> None:
    """Replaces the field's entry."""
    clear(bag, field)
    if key != MISSING:
        put(bag, field, key, 1.0)

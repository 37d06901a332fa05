"""From a column's clean text to its cell, which is 64 bits, and from a cell to its field's entries."""

import numpy as np

from cyp_model.features.bag import Bag, clear, put
from cyp_model.jit import leaf
from cyp_model.kernels.hashing import key_of

MISSING = np.uint64(0)


@leaf
def cell_of(text: np.ndarray) -> np.uint64:
    return key_of(text) if len(text) else MISSING


@leaf
def put_cell(bag: Bag, field: int, cell: np.uint64) -> None:
    """Replaces the field's entries."""
    clear(bag, field)
    if cell != MISSING:
        put(bag, field, cell, 1.0)

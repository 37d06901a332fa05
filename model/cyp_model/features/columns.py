"""From a column's clean text to the 64 bits that a record keeps, and from those to its field's entries."""

import numpy as np

from cyp_model.features.bag import MISSING_BIN, Bag, clear, put, put_bin
from cyp_model.features.fields import MAX_BINS
from cyp_model.jit import leaf
from cyp_model.kernels.hashing import key_of
from cyp_model.schema.kinds import Encoding

MISSING = np.uint64(0)
_SLOPE = np.uint64(MISSING_BIN + 1)
_MINUS = ord("-")
_ZERO = ord("0")


@leaf
def _signed_digits(text: np.ndarray) -> int:
    """The integer that a sign and digits spell. A decimal point is passed over."""
    value = 0
    for byte in text[1:]:
        if byte >= _ZERO:
            value = 10 * value + byte - _ZERO
    return -value if text[0] == _MINUS else value


@leaf
def encode_value(encoding: int, text: np.ndarray) -> np.uint64:
    if len(text) == 0:
        return MISSING
    if encoding == Encoding.NUMBER:
        number = _signed_digits(text[:11]) * 10.0 ** (_signed_digits(text[12:]) - 8)
        return ~np.float64(number).view(np.uint64)  # Inverted, so that 0 is not MISSING.
    return key_of(text)


@leaf
def put_value(bag: Bag, field: int, encoding: int, encoded: np.uint64, edges: np.ndarray) -> None:
    """Replaces the field's entries."""
    clear(bag, field)
    if encoding == Encoding.NUMBER:
        quantised = put_bin(bag, field, np.uint64(~encoded).view(np.float64), edges)  # MISSING gives NaN.
        if encoded != MISSING:
            put(bag, field, _SLOPE, quantised / MAX_BINS - 0.5)
    elif encoded != MISSING:
        put(bag, field, encoded, 1.0)

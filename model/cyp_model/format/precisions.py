"""A weight's precision, which is one over its posterior variance, is stored as a byte on a log scale."""

import numpy as np

FIXED = 255  # the code of a weight that no click should move
_STEPS_PER_DOUBLING = 8
_LEAST = 1 / 32


def encode_precisions(precisions: np.ndarray) -> np.ndarray:
    """To within 5%."""
    codes = _STEPS_PER_DOUBLING * np.log2(np.maximum(precisions / _LEAST, 1))
    return np.minimum(codes.round(), FIXED).astype(np.uint8)


def decode_precisions(codes: np.ndarray) -> np.ndarray:
    return np.where(codes == FIXED, np.inf, _LEAST * 2 ** (codes / _STEPS_PER_DOUBLING))

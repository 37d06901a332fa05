"""An encoded ad: all that scoring needs of it, in one fixed-size record."""

import numpy as np

from cyp_model.features.fields import MAX_RANK, Field
from cyp_model.layout import AD_WIDTH

MAX_WORDS = 48  # Distinct words that text match and likeness read, the title's first.
LABEL_COUNT = Field.CATEGORY - Field.AD + 1

WARM, COLD, UNKNOWN = 0, 1, 2

RECORD = np.dtype(
    [
        ("labels", "u8", LABEL_COUNT),  # the keys of the fields from AD to CATEGORY; 0 if absent
        ("brand", "u8"),
        ("profile", "f4", AD_WIDTH),
        ("codes", "f4", MAX_RANK),
        ("words", "u2", MAX_WORDS),
        ("topics", "u1", MAX_RANK),
        ("topic_count", "u1"),
        ("word_count", "u1"),
        ("title_word_count", "u1"),
        ("status", "u1"),
    ],
    align=True,
)

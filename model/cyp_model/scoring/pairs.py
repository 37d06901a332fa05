"""What two ads in one list do to each other's score."""

from typing import Any

import numpy as np

from cyp_model.features.fields import Field
from cyp_model.features.records import MAX_WORDS
from cyp_model.intrinsics import first_equal
from cyp_model.jit import leaf
from cyp_model.layout import IS_BRAND, PAIR, PAIR_COUNT, TEXT_MATCH


@leaf
def _same(one: Any, other: Any, field: Any) -> float:
    label = one.labels[field - Field.AD]
    return 1.0 if label != 0 and label == other.labels[field - Field.AD] else 0.0


@leaf
def resemblance(one: Any, other: Any) -> tuple[float, ...]:
    """The measures of `Pair` that are the same both ways."""
    shared = 0
    for n in range(one.word_count):
        shared += first_equal(other.words, one.words[n]) < MAX_WORDS
    likeness = shared / max(1.0, float(one.word_count) + float(other.word_count) - shared)
    topics = 0.0
    for n in range(one.topic_count):
        for k in range(other.topic_count):
            topics += np.float32(one.topics[n] == other.topics[k]) * one.codes[n] * other.codes[k]
    return likeness, likeness**2, topics, _same(one, other, Field.DOMAIN), _same(one, other, Field.ACCOUNT)


@leaf
def pair_measures(alike: tuple[float, ...], other_is_brand: float, other_match: float) -> tuple[float, ...]:
    """All of `Pair`, in order."""
    return (*alike, np.float64(other_is_brand), np.float64(other_match))


@leaf
def pair_terms(profiles: np.ndarray, records: np.ndarray, upper: int, lower: int) -> tuple[float, float]:
    """What the pair adds to the score of the upper ad, and of the lower."""
    alike = resemblance(records[upper], records[lower])
    from_below = pair_measures(alike, profiles[lower, IS_BRAND], profiles[lower, TEXT_MATCH])
    from_above = pair_measures(alike, profiles[upper, IS_BRAND], profiles[upper, TEXT_MATCH])
    on_upper = on_lower = 0.0
    for k in range(PAIR_COUNT):
        on_upper += profiles[upper, PAIR + PAIR_COUNT + k] * from_below[k]
        on_lower += profiles[lower, PAIR + k] * from_above[k]
    return on_upper, on_lower

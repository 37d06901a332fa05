"""What a click on an ad is expected to lead to. It depends on the search, and not on the list."""

from typing import NamedTuple

import numpy as np

from cyp_model.features.terms import CONVERSION, VALUE

_LARGEST_SCORE = 40.0  # Sums of values then stay finite.


class Prospects(NamedTuple):
    """An item for each ad, or None where the model cannot tell."""

    rates: np.ndarray | None = None  # the chance of a conversion, given a click
    values: np.ndarray | None = None  # the expected value of a conversion


def prospects_of(terms: np.ndarray, has_values: bool) -> Prospects:
    """`terms` is (ads, CONVERSION_TERMS): each ad's terms from CONVERSION on."""
    powers = np.exp(np.minimum(terms, _LARGEST_SCORE, dtype=float))
    odds = powers[:, 0]
    return Prospects(odds / (1 + odds), powers[:, VALUE - CONVERSION] if has_values else None)

"""A profile: the row of numbers that says how one ad scores for one search, wherever it is shown.

Every feature adds its weights to one target of the profile. The reducer reads nothing else.
"""

from enum import IntEnum, StrEnum
from typing import Any

from cyp_model.jit import leaf
from cyp_model.limits import MAX_DEPTH


class Pair(IntEnum):
    """What is measured between an ad and another in its list."""

    LIKENESS = 0
    LIKENESS_SQUARED = 1
    TOPIC_LIKENESS = 2
    SAME_DOMAIN = 3
    SAME_ACCOUNT = 4
    OTHER_IS_BRAND = 5
    OTHER_TEXT_MATCH = 6


PAIR_COUNT = len(Pair)

SLOT = 0
POSITION = SLOT + 1
AD_WIDTH = POSITION + MAX_DEPTH  # An ad's record holds the profile up to here.
DEPTH = AD_WIDTH
CELL = DEPTH + MAX_DEPTH
PAIR = CELL + MAX_DEPTH * (MAX_DEPTH + 1) // 2
RIVALRY = PAIR + 2 * PAIR_COUNT
LIST = RIVALRY + 2
IS_BRAND = LIST + 1  # These two are measures, not weights: the pair terms read them.
TEXT_MATCH = IS_BRAND + 1
WIDTH = TEXT_MATCH + 1


def cells_of(position: Any, depth: Any) -> Any:
    """Numbers the places that a slot can have: this for arrays, and `cell` inside a kernel."""
    return depth * (depth - 1) // 2 + position


cell = leaf(cells_of)


class Target(StrEnum):
    SLOT = "slot"  # one weight, wherever the ad is
    POSITION = "position"  # a weight for each position
    DEPTH = "depth"  # for each depth
    CELL = "cell"  # for each position at each depth
    PAIR = "pair"  # for each Pair measure with the ads above, then with the ads below
    RIVALRY = "rivalry"  # for the summed click rates of the ads above, then of the ads below
    LIST = "list"  # one weight, counted once for the whole list

    def span(self, max_depth: int) -> tuple[int, int]:
        """Where the target starts in a profile, and how many weights a feature has for it."""
        return {
            "slot": (SLOT, 1),
            "position": (POSITION, max_depth),
            "depth": (DEPTH, max_depth),
            "cell": (CELL, max_depth * (max_depth + 1) // 2),
            "pair": (PAIR, 2 * PAIR_COUNT),
            "rivalry": (RIVALRY, 2),
            "list": (LIST, 1),
        }[self.value]

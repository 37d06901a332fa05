"""An ad's terms: the row of numbers that says how it scores for one search, wherever it is shown.

Every feature adds its weights to one target in that row, and a list's score is made from these rows alone.
"""

from enum import IntEnum, StrEnum
from typing import Any

import numpy as np

from cyp_model.jit import leaf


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
LABEL_COUNT = 3  # the most of a user's categories that are compared between ads
ADJACENT_COUNT = 3 + LABEL_COUNT  # likeness, and whether the domain, the account and each label are the same
DEEPEST_CELL = 10  # A longer list shares the cells of a list this deep.

PAIR = 0
SHARED = PAIR + 2 * PAIR_COUNT
ADJACENT = SHARED + LABEL_COUNT
CONTRAST = ADJACENT + 2 * ADJACENT_COUNT
RIVALRY = CONTRAST + 1
LIST = RIVALRY + 2  # The terms before this one are those by which ads affect each other.
IS_BRAND = LIST + 1  # These two are measures, not weights: the pair terms read them.
TEXT_MATCH = IS_BRAND + 1
CONVERSION = TEXT_MATCH + 1  # These two say what a click leads to, and bear on no click rate.
VALUE = CONVERSION + 1
SLOT = VALUE + 1
CONVERSION_TERMS = SLOT - CONVERSION
POSITION = SLOT + 1  # From here on, the length of each target follows from the model's count of positions.


def cells_of(rank: Any, depth: Any) -> Any:
    """Numbers the ranks at each depth: this for arrays, and `cell` inside a kernel."""
    depth = np.minimum(depth, DEEPEST_CELL)
    return depth * (depth - 1) // 2 + np.minimum(rank, depth - 1)


cell = leaf(cells_of)


class Target(StrEnum):
    SLOT = "slot"  # one weight, wherever the ad is
    POSITION = "position"  # a weight for each position on the page
    DEPTH = "depth"  # for each depth
    CELL = "cell"  # for each rank at each depth
    PAIR = "pair"  # for each Pair measure with the ads above, then with the ads below
    SHARED = "shared"  # for each label, times the number of other ads that have the same
    ADJACENT = "adjacent"  # for each measure with the ad just above, then with the ad just below
    CONTRAST = "contrast"  # one weight, which counts by how far the ad's sum is above its list's mean
    RIVALRY = "rivalry"  # for the summed click rates of the ads above, then of the ads below
    LIST = "list"  # one weight, counted once for the whole list
    CONVERSION = "conversion"  # one weight, for the log odds that a click converts
    VALUE = "value"  # one weight, for the logarithm of a conversion's expected value

    def start(self, position_count: int) -> int:
        """Where the target starts among an ad's terms."""
        return {
            "slot": SLOT,
            "position": POSITION,
            "depth": POSITION + position_count,
            "cell": POSITION + 2 * position_count,
            "pair": PAIR,
            "shared": SHARED,
            "adjacent": ADJACENT,
            "contrast": CONTRAST,
            "rivalry": RIVALRY,
            "list": LIST,
            "conversion": CONVERSION,
            "value": VALUE,
        }[self.value]

    def width(self, position_count: int) -> int:
        """How many weights a feature has for it."""
        return {
            "position": position_count,
            "depth": position_count,
            "cell": int(cells_of(position_count, position_count)) + 1,
            "pair": 2 * PAIR_COUNT,
            "shared": LABEL_COUNT,
            "adjacent": 2 * ADJACENT_COUNT,
            "rivalry": 2,
        }.get(self.value, 1)


CONVERSION_TARGETS = (Target.CONVERSION, Target.VALUE)
REACTION_TARGETS = (Target.PAIR, Target.SHARED, Target.ADJACENT, Target.RIVALRY)  # to the other ads
# An ad's record keeps these terms, which are next to each other, from the families that read the ad alone.
RECORD_TARGETS = (*CONVERSION_TARGETS, Target.SLOT, Target.POSITION)


def term_count(position_count: int) -> int:
    return Target.CELL.start(position_count) + Target.CELL.width(position_count)

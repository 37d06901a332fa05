"""An ad's terms: the row of numbers that says how it scores for one search, wherever it is shown.

Every feature adds its weights to one target in that row, and a list's score is made from these rows alone.
"""

from enum import IntEnum, StrEnum
from typing import Any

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

PAIR = 0
RIVALRY = PAIR + 2 * PAIR_COUNT
LIST = RIVALRY + 2
IS_BRAND = LIST + 1  # These two are measures, not weights: the pair terms read them.
TEXT_MATCH = IS_BRAND + 1
SLOT = TEXT_MATCH + 1
POSITION = SLOT + 1  # From here on, the length of each target follows from the model's maximum depth.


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

    def start(self, max_depth: int) -> int:
        """Where the target starts among an ad's terms."""
        return {
            "slot": SLOT,
            "position": POSITION,
            "depth": POSITION + max_depth,
            "cell": POSITION + 2 * max_depth,
            "pair": PAIR,
            "rivalry": RIVALRY,
            "list": LIST,
        }[self.value]

    def width(self, max_depth: int) -> int:
        """How many weights a feature has for it."""
        return {
            "slot": 1,
            "position": max_depth,
            "depth": max_depth,
            "cell": cells_of(0, max_depth + 1),
            "pair": 2 * PAIR_COUNT,
            "rivalry": 2,
            "list": 1,
        }[self.value]


# An ad's record keeps these terms, which are next to each other, from the families that read the ad alone.
RECORD_TARGETS = (Target.SLOT, Target.POSITION)


def term_count(max_depth: int) -> int:
    return Target.CELL.start(max_depth) + Target.CELL.width(max_depth)

"""Learns shown lists one after another, each against the scores that the service would give it by then."""

from typing import Any, NamedTuple

import numpy as np

from cyp_model.features.terms import SLOT
from cyp_model.jit import kernel, leaf
from cyp_trainer.online.gaussian_update import update_row
from cyp_trainer.online.slots import DescribedSlots, ShownLists, score_shown

# In log odds. A slot that the overlay has moved this far teaches it nothing that would move it further.
MOST_RAISED = 1.5
MOST_LOWERED = 3.0


class SlotClicks(NamedTuple):
    clicks: np.ndarray  # (slots,); NaN where only the list's total is known
    impressions: np.ndarray  # 0 where the clicks are late
    are_trusted: bool = False  # Then the limits above do not hold.
    totals: np.ndarray = np.empty(0)  # (lists,), if any clicks are NaN


@kernel
def learn_lists(
    scorer: Any,
    lists: ShownLists,
    span: tuple[int, int],
    slots: DescribedSlots,
    outcomes: SlotClicks,
    columns: np.ndarray,
    means: np.ndarray,
    precisions: np.ndarray,
    scores: np.ndarray,
) -> None:
    """Moves `means` and `precisions` by the lists of `span`. `columns` has each feature's place in those.

    Writes each slot's log odds from before it was learned to `scores`. `scorer` reads `slots.terms`.
    """
    starts = slots.feature_starts
    changes = np.zeros(len(scorer.scores))
    for n in range(span[0], span[1]):
        first = lists.starts[n]
        last = lists.starts[n + 1]
        for slot in range(first, last):
            changes[slot - first] = score_change(slots, columns, means, slot)
            slots.terms[slot, SLOT] += changes[slot - first]
        click_yield = score_shown(scorer, lists, n, scores)
        for slot in range(first, last):
            clicks = outcomes.clicks[slot]
            if np.isnan(clicks):
                clicks = outcomes.totals[n] * scorer.rates[slot - first] / click_yield
            change = score_change(slots, columns, means, slot)  # The slots above may have moved its weights.
            if is_within_limits(change, clicks) or outcomes.are_trusted:
                own = slice(starts[slot], starts[slot + 1])
                score = scores[slot] + change - changes[slot - first]
                impressions = outcomes.impressions[slot]
                update_row(means, precisions, columns[own], slots.values[own], score, clicks, impressions)


@leaf
def is_within_limits(change: float, clicks: float) -> bool:
    return change < MOST_RAISED if clicks else change > -MOST_LOWERED


@leaf
def score_change(slots: DescribedSlots, columns: np.ndarray, means: np.ndarray, slot: int) -> float:
    """What the weights add to the slot's score."""
    change = 0.0
    for feature in range(slots.feature_starts[slot], slots.feature_starts[slot + 1]):
        change += slots.values[feature] * means[columns[feature]]
    return change

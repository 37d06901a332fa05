"""Learns shown lists one after another, each against the scores that the service would give it by then."""

from typing import Any, NamedTuple

import numpy as np

from cyp_model.features.terms import SLOT
from cyp_model.jit import kernel
from cyp_trainer.online.gaussian_update import update_row
from cyp_trainer.online.slots import DescribedSlots, ShownLists, score_shown

# In log odds. A slot that the overlay has moved this far teaches it nothing that would move it further.
MOST_RAISED = 1.5
MOST_LOWERED = 3.0


class SlotOutcomes(NamedTuple):
    clicks: np.ndarray  # (slots,)
    impressions: np.ndarray  # 0 where the clicks are late
    are_trusted: bool = False  # Then the limits above do not hold.


@kernel
def learn_lists(
    scorer: Any,
    lists: ShownLists,
    span: tuple[int, int],
    slots: DescribedSlots,
    outcomes: SlotOutcomes,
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
        for slot in range(first, lists.starts[n + 1]):
            change = 0.0
            for feature in range(starts[slot], starts[slot + 1]):
                change += slots.values[feature] * means[columns[feature]]
            changes[slot - first] = change
            slots.terms[slot, SLOT] += change
        score_shown(scorer, lists, n, scores)
        for slot in range(first, lists.starts[n + 1]):
            clicks = outcomes.clicks[slot]
            change = changes[slot - first]
            is_within_limits = change < MOST_RAISED if clicks else change > -MOST_LOWERED
            if is_within_limits or outcomes.are_trusted:
                own = slice(starts[slot], starts[slot + 1])
                impressions = outcomes.impressions[slot]
                update_row(
                    means, precisions, columns[own], slots.values[own], scores[slot], clicks, impressions
                )

"""Fits a log from which most lists with no click were left out, since those tell far less than the others.

To count each one that stays several times would do for slopes, but would make rare ids look unlike each
other. So the fit takes the likelihood of a list's clicks given that the list was kept. Its slope is the usual
one, with the impressions divided by the model's chance that such a list is kept.
"""

from typing import NamedTuple

import numpy as np

from cyp_trainer.clicklog import ClickLog

LEAST_CHANCE = 0.02


class Thinning(NamedTuple):
    """Each array has a value for each list."""

    chances: np.ndarray  # with which it was kept
    chances_if_unclicked: np.ndarray

    @classmethod
    def of(cls, log: ClickLog, slots: int) -> "Thinning":
        """To keep as many single impressions with no click as with one, or more if `slots` has room."""
        depth = log.lists.depth
        is_single = log.impressions == 1
        can_go = is_single & (log.clicks == 0)
        even = (is_single & ~can_go).sum() / max(can_go.sum(), 1)
        room = (slots - depth @ ~can_go) / max(depth @ can_go, 1)
        chance = min(max(even, room, LEAST_CHANCE), 1)
        return cls(np.where(can_go, chance, 1.0), np.where(is_single, chance, 1.0))

    def take(self, rows: np.ndarray) -> "Thinning":
        return Thinning(self.chances[rows], self.chances_if_unclicked[rows])

    def given_kept(
        self, starts: np.ndarray, counts: np.ndarray, rates: np.ndarray, noise: np.ndarray, draws: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The impressions (lists,) and the noise (slots,) under which the usual slopes are this likelihood's.

        `counts` are the impressions that each list stands for. `rates`, `noise` and the scores' `draws` are
        by slot.
        """
        depth = np.diff(starts)

        def list_sum(values: np.ndarray) -> np.ndarray:
            return np.add.reduceat(values, starts[:-1])

        rates = rates.clip(1e-12, 1 - 1e-9)
        dropped = (1 - self.chances_if_unclicked) * np.exp(list_sum(np.log1p(-rates)))
        kept = 1 - dropped
        # A kept list says less of its own level than its curvatures would: `lost` less, along `direction`.
        odds = rates / (1 - rates)
        lost = (dropped / kept * list_sum(odds)).clip(0, 1)
        direction = np.sqrt(odds / list_sum(odds).repeat(depth))
        impressions = counts * self.chances / kept
        scaled_draws = np.sqrt(impressions.repeat(depth) * rates * (1 - rates)) * draws
        change = lost * list_sum(direction * scaled_draws)
        change -= (1 - np.sqrt(1 - lost)) * list_sum(direction * noise)
        return impressions, noise + direction * change.repeat(depth)

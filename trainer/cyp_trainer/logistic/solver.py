"""Fits every family's weights, and learns each family's prior variance as it goes.

The variance that maximises the marginal likelihood makes the fitted weights as large as they would be
if the prior were true. That expected size depends on how the families overlap, so it is measured: beside
the real fit runs an echo, the same fit to planted weights and made-up noise. The echo's error is also a draw
from the posterior, which keeps the rivalry terms from mistaking fitted noise for a rival's strength.
"""

import numpy as np

from cyp_model.features.fields import Level
from cyp_trainer.clicklog import ClickLog
from cyp_trainer.logistic import likelihood as lk
from cyp_trainer.logistic.columns import Columns
from cyp_trainer.logistic.families import POSITION_BIAS
from cyp_trainer.logistic.features import Encoding
from cyp_trainer.logistic.rivalry import step_rivalry

SETTLING_SWEEPS = 3  # before variances, multipliers and rivalry are learned
PROBATION_SWEEPS = 8  # before an idle family is dropped


class Solver:
    def __init__(
        self,
        log: ClickLog,
        encoding: Encoding,
        columns: list[Columns],
        rivalry: bool,
        rng: np.random.Generator,
    ) -> None:
        lists, slots = log.lists, len(log.lists.ad)
        self._log, self._learns_rivalry = log, rivalry
        noise = rng.integers(2, size=slots) * 2.0 - 1
        self._clicks = lk.Clicks(lists.starts, log.impressions, log.clicks, log.slot_clicks, noise)
        self._levels: list[tuple[Level | None, np.ndarray, int]] = [
            *((level, units, encoding.sizes[level]) for level, units in encoding.row_of_slot.items()),
            (None, np.arange(slots), slots),
        ]
        self._position_bias = next(own for own in columns if own.family == POSITION_BIAS)
        self._detail = np.empty((slots, lk.DETAIL_WIDTH))
        self.columns, self.sweeps = columns, 0

        reach = (log.impressions[lists.list_of_slot] / (lists.position + 1)).sum()
        top_rate = min((log.clicks.sum() + 0.5) / (reach + 1), 0.9)
        self.prior = np.log(top_rate / (1 - top_rate)) - np.log(np.arange(encoding.max_depth) + 1)
        scores = np.column_stack((self.prior[lists.position], np.zeros(slots)))
        self.point = lk.Point(scores, np.zeros((slots, 2)), np.zeros(2))

    def fit_on(self, rows: np.ndarray) -> None:
        self._clicks = self._clicks._replace(impressions=self._log.impressions * rows)

    def sweep(self) -> float:
        """Steps every weight once. Returns the RMSE of the fitted lists' yields."""
        settled = self.sweeps >= SETTLING_SWEEPS
        for level, units, size in self._levels:
            state = np.zeros((size, lk.STATE_WIDTH), np.float32)
            update = settled and level == Level.SEARCH
            lk.linearise(self._clicks, self.point, update, units, state, self._detail[:0])
            total_curvature = float(state[:, lk.CURVATURE].sum())
            for own in [own for own in self.columns if own.level == level]:
                if self.sweeps >= PROBATION_SWEEPS and own.is_idle(total_curvature):
                    own.withdraw(state)
                    self.columns.remove(own)
                else:
                    own.sweep(state)
                    if settled:
                        own.learn_variance()
            lk.take_steps(state, units, self.point.scores)
        errors = np.add.reduceat(self.rates(), self._clicks.starts[:-1]) - self._log.click_yield
        if settled and self._learns_rivalry:
            step_rivalry(self.point, self._clicks.starts, self._detail, self._position_bias)
        self.sweeps += 1
        return float(np.sqrt(np.average(errors**2, weights=self._clicks.impressions)))

    def rates(self) -> np.ndarray:
        """Each slot's click rate, held out or not."""
        _, units, size = self._levels[0]
        lk.linearise(
            self._clicks, self.point, False, units, np.zeros((size, lk.STATE_WIDTH), "f4"), self._detail
        )
        return self._detail[:, lk.RATE]

"""Fits every family's weights, and learns each family's prior variance as it goes.

The variance that maximises the marginal likelihood makes the fitted weights as large as they would be
if the prior were true. That expected size depends on how the families overlap, so it is measured: beside
the real fit runs an echo, the same fit to planted weights and made-up noise. Its error is also a draw
from the posterior, which keeps the rivalry terms from mistaking fitted noise for a rival's strength.
"""

import os

import numpy as np
from scipy.sparse import eye_array

from cyp_model.families import Family
from cyp_model.features.fields import Level
from cyp_model.layout import cells_of
from cyp_trainer.clicklog import ClickLog
from cyp_trainer.default.columns import Columns
from cyp_trainer.default.families import CELL_BIAS
from cyp_trainer.default.features import Encoding
from cyp_trainer.default.likelihood import STATE_WIDTH, Clicks, linearise, take_steps


def E(k: str, d: float) -> float:
    return float(os.environ.get(k, d))


MOMENTUM = E("MOM", 0.5)
_NO_SLOTS = np.empty((0, 8))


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
        self._clicks = Clicks(lists.starts, log.impressions, log.clicks, log.slot_clicks, noise)
        self._units: dict[Level | None, np.ndarray] = {None: np.arange(slots), **encoding.row_of_slot}  # type: ignore[dict-item]
        self._sizes: dict[Level | None, int] = {None: slots, **encoding.sizes}  # type: ignore[dict-item]
        self._cells = cells_of(lists.position, np.repeat(lists.depth, lists.depth))
        self._cell_bias = next(own for own in columns if own.family == CELL_BIAS)
        self.columns = list(columns)
        if E("NOISE", 0):
            self.columns.append(Columns(Family("noise"), None, eye_array(slots, format="csc"), rng))
        self.rivalry = np.zeros(2)
        reach = (log.impressions[lists.list_of_slot] / (lists.position + 1)).sum()
        top_rate = min((log.clicks.sum() + 0.5) / (reach + 1), 0.9)
        self.prior = np.log(top_rate / (1 - top_rate)) - np.log(np.arange(encoding.max_depth) + 1)
        self.scores = np.column_stack((self.prior[lists.position], np.zeros(slots)))
        self._previous: list[np.ndarray] = []
        self.sweeps = 0

    def fit_on(self, rows: np.ndarray) -> None:
        self._clicks = self._clicks._replace(impressions=self._log.impressions * rows)
        self._previous = []

    def sweep(self) -> float:
        self._coast()
        for level in (Level.SEARCH, Level.AD, Level.MATCH, None):
            state = np.zeros((self._sizes[level], STATE_WIDTH), np.float32)
            linearise(self._clicks, self.rivalry, self.scores, self._units[level], state, _NO_SLOTS)
            for own in self.columns:
                if own.level == level:
                    own.sweep(state)
            take_steps(state, self._units[level], self.scores)
        self.sweeps += 1
        if self.sweeps > 3:
            for own in self.columns:
                own.variance = _next_variance(own)
            if self._learns_rivalry:
                self._step_rivalry()
        errors = np.bincount(self._log.lists.list_of_slot, self.rates()) - self._log.click_yield
        return float(np.sqrt(np.average(errors**2, weights=self._clicks.impressions)))

    def rates(self) -> np.ndarray:
        return self.slots()[:, 0]

    def useful_columns(self) -> list[Columns]:
        return [own for own in self.columns if len(own.used)]

    def slots(self) -> np.ndarray:
        slots, state = np.empty((len(self.scores), 8)), np.zeros((len(self.scores), STATE_WIDTH), np.float32)
        linearise(self._clicks, self.rivalry, self.scores, self._units[None], state, slots)
        return slots

    def _coast(self) -> None:
        """Repeats part of the last sweep's move. Overlapping families converge much sooner with it."""
        arrays = [self.scores, self.rivalry, *(own.weights for own in self.columns)]
        previous, self._previous = self._previous, [array.copy() for array in arrays]
        if self.sweeps > 3:
            for array, before in zip(arrays, previous, strict=False):
                array += MOMENTUM * (array - before)

    def _step_rivalry(self) -> None:
        slots = self.slots()
        slope, curvature, echo, rivals, echoes = *slots[:, 1:4].T, slots[:, 4:6], slots[:, 6:8]
        cells, bias = self._cells, self._cell_bias
        total = np.bincount(cells, curvature) + 1 / bias.variance
        usual = np.column_stack([np.bincount(cells, curvature * rates) / total for rates in rivals.T])
        centred = rivals - usual[cells]
        gradient = slope @ centred - E("CORR", 1) * (curvature * echo) @ echoes - self.rivalry
        gradient += bias.weights[:, 0] @ usual[bias.used] / bias.variance
        step = np.clip(np.linalg.solve((centred.T * curvature) @ centred + np.eye(2), gradient), -0.3, 0.3)
        self.rivalry += step
        bias.weights[:, 0] -= (usual @ step)[bias.used]
        self.scores[:, 0] -= (usual @ step)[cells]


def _next_variance(own: Columns) -> float:
    size, echo_size, known, known_squared, _ = own.moments
    if E("DIAG", 0):
        echo_size = known * own.variance
    nu = E("NU", 1)
    ratio = (size + nu * 0.01 * min(1, known_squared / max(known, 1e-12))) / (
        echo_size + nu * own.variance * min(1, known_squared / max(known, 1e-12)) + 1e-30
    )
    boost = min(E("BOOST", 3), max(1, E("DAMP", 0.5) * known / max(known_squared, 1e-12)))
    return float(np.clip(own.variance * np.clip(ratio**boost, 0.5, 2), 1e-6, 25))

"""Weights that share a prior, and the coordinate-wise Newton steps that fit them."""

import numpy as np
from scipy.sparse import csc_array

from cyp_model.features.families import Family
from cyp_model.features.fields import Field, Level
from cyp_model.jit import kernel
from cyp_trainer.logistic.families import ALWAYS, BIAS, POSITION_BIAS
from cyp_trainer.logistic.likelihood import CURVATURE, ECHO_SLOPE, ECHO_STEP, SLOPE, STEP
from cyp_trainer.randomness import random_for

# Where a variance starts. One made-up weight of this variance also steadies a family that has few.
USUAL_VARIANCE = 0.01
FEEDBACK_VARIANCE = 0.001  # The same for click feedback, whose dozens of families would otherwise fit noise.
WIDE_VARIANCE = 1.0
MAX_BOOST = 3.0
# A family is dropped if it moves scores by less than this, as a root mean square, and has no large weight.
LEAST_EFFECT, LARGE_WEIGHT = 0.005, 0.1


class Columns:
    """A column for each weight that the log bears on. The rows are the units of `level`, or slots if None."""

    def __init__(
        self,
        family: Family,
        level: Level | None,
        matrix: csc_array,
        wanted: np.ndarray | np.bool_,
        name: str,
        seed: int,
    ) -> None:
        self.family, self.level, self.name = family, level, name
        self.used = np.flatnonzero(wanted & (np.diff(matrix.indptr) > 0))
        matrix = matrix[:, self.used] if len(self.used) < matrix.shape[1] else matrix
        self.starts, self.rows = matrix.indptr.astype(np.int64), matrix.indices.astype(np.uint32)
        self.values = matrix.data.astype(np.float32)
        self.weights = np.zeros((len(self.used), 2))  # each weight and its echo
        self.signs = random_for(name, seed).integers(2, size=len(self.used)).astype(np.float32) * 2 - 1
        self.variance = WIDE_VARIANCE if family in (BIAS, POSITION_BIAS) else USUAL_VARIANCE
        self._sums = np.zeros(5)

    def sweep(self, state: np.ndarray) -> None:
        self._sums = _sweep(
            self.starts, self.rows, self.values, self.signs, self.variance, self.weights, state
        )

    def learn_variance(self) -> None:
        """Scales the variance by how much larger the weights are than their echoes: see `solver`."""
        size, echo_size, known, known_squared, _ = self._sums
        if self.family in (BIAS, POSITION_BIAS) or known == 0:
            return
        # The data decides this share of a typical weight. The smaller it is, the less the ratio can move.
        decided = known_squared / known
        usual = FEEDBACK_VARIANCE if max(self.family.fields, default=0) >= Field.POSTERIOR else USUAL_VARIANCE
        ratio = (size + decided * usual) / (echo_size + decided * self.variance)
        self.variance *= float(np.clip(ratio ** np.clip(0.5 / decided, 1, MAX_BOOST), 0.5, 2))
        self.variance = min(max(self.variance, 1e-6), 25.0)

    def is_idle(self, total_curvature: float) -> bool:
        _, _, known, _, effect = self._sums
        untried = known == 0 and len(self.used) > 0  # It may be only in the held-out lists so far.
        faint = effect < LEAST_EFFECT**2 * total_curvature and not untried and self.family not in ALWAYS
        return bool(faint and np.abs(self.weights[:, 0]).max(initial=0) < LARGE_WEIGHT)

    def withdraw(self, state: np.ndarray) -> None:
        """Steps every weight back to zero."""
        self.variance = 1e-30
        self.sweep(state)


@kernel
def _sweep(
    starts: np.ndarray,
    rows: np.ndarray,
    values: np.ndarray,
    signs: np.ndarray,
    variance: float,
    weights: np.ndarray,
    state: np.ndarray,
) -> np.ndarray:
    """Steps each weight and its echo in turn, and returns the sums that the variance is learned from."""
    precision, deviation = 1 / variance, np.sqrt(variance)
    size = echo_size = known = known_squared = impact = 0.0
    for column in range(len(weights)):
        slope = echo_slope = curvature = 0.0
        for entry in range(starts[column], starts[column + 1]):
            row, value = rows[np.uint64(entry)], values[np.uint64(entry)]
            bend = state[row, CURVATURE]
            slope += value * (state[row, SLOPE] - bend * state[row, STEP])
            echo_slope += value * (state[row, ECHO_SLOPE] - bend * state[row, ECHO_STEP])
            curvature += value * value * bend
        planted, inverse = signs[column] * deviation, 1 / (curvature + precision)
        step = np.float32((slope - precision * weights[column, 0]) * inverse)
        echo_step = np.float32((echo_slope - precision * (weights[column, 1] + planted)) * inverse)
        for entry in range(starts[column], starts[column + 1]):
            row, value = rows[np.uint64(entry)], values[np.uint64(entry)]
            state[row, STEP] += value * step
            state[row, ECHO_STEP] += value * echo_step
        weights[column, 0] += step
        weights[column, 1] += echo_step
        size += weights[column, 0] ** 2
        echo_size += (weights[column, 1] + planted) ** 2
        known += curvature * inverse
        known_squared += (curvature * inverse) ** 2
        impact += curvature * weights[column, 0] ** 2
    sums = np.empty(5)
    sums[0], sums[1], sums[2], sums[3], sums[4] = size, echo_size, known, known_squared, impact
    return sums

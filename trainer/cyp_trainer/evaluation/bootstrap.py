"""Intervals from resampling whole units, such as queries, since the rows of one are not independent."""

import math
from dataclasses import dataclass, field

import numpy as np

DRAWS = 1_000
MIN_UNITS = 8  # Fewer give an interval that is much too narrow.
# Units past this number are dealt into buckets at random, and the buckets are resampled. The variance
# is the same, and the cost no longer grows with the log.
_MAX_BUCKETS = 1_024


@dataclass(frozen=True, eq=False)
class Estimate:
    """A figure, and its value in each resample. NaN means that the log does not define it."""

    value: float = math.nan
    draws: np.ndarray = field(default_factory=lambda: np.full(DRAWS, np.nan), repr=False)

    def __sub__(self, other: "Estimate") -> "Estimate":
        """The paired difference, where both come from the same Bootstrap."""
        return Estimate(self.value - other.value, self.draws - other.draws)

    @property
    def interval(self) -> tuple[float, float] | None:
        """At 95%. None where the log is too thin to give one."""
        defined = self.draws[~np.isnan(self.draws)]
        if math.isnan(self.value) or len(defined) < 0.975 * DRAWS:
            return None
        low, high = np.quantile(defined, (0.025, 0.975))
        return float(low), float(high)

    @property
    def within_noise(self) -> bool:
        """For a difference: it cannot be told from zero."""
        interval = self.interval
        return interval is None or interval[0] <= 0 <= interval[1]

    def to_json(self) -> dict[str, float | None]:
        low, high = self.interval or (None, None)
        return {"value": None if math.isnan(self.value) else self.value, "low": low, "high": high}

    def __str__(self) -> str:
        if math.isnan(self.value):
            return "n/a"
        interval = self.interval
        bounds = " [{:.4f}, {:.4f}]".format(*interval) if interval else ""
        return f"{self.value:.4f}{bounds}"


class Bootstrap:
    """The same resamples for every figure, so that differences between figures are paired."""

    def __init__(self, units: int) -> None:
        rng = np.random.default_rng(0)
        self.buckets = min(max(units, 1), _MAX_BUCKETS)
        self.bucket_of = rng.permutation(units) % self.buckets
        picks = rng.integers(self.buckets, size=(DRAWS, self.buckets))
        counts = [np.bincount(row, minlength=self.buckets) for row in picks]
        self.weights = np.array([np.ones(self.buckets), *counts])  # the log itself, then each resample

    def sums(self, unit: np.ndarray, values: np.ndarray) -> np.ndarray:
        # Not `@`: on a busy machine, waking BLAS's threads costs more than this product.
        return np.einsum("db,b->d", self.weights, np.bincount(self.bucket_of[unit], values, self.buckets))

    def estimate(self, unit: np.ndarray, figures: np.ndarray) -> Estimate:
        """From a figure for each row of `weights`. `unit` names the units that it rests on."""
        if np.count_nonzero(np.bincount(unit)) < MIN_UNITS:
            return Estimate(float(figures[0]))
        return Estimate(float(figures[0]), figures[1:])

    def ratio(self, unit: np.ndarray, numerator: np.ndarray, denominator: np.ndarray) -> Estimate:
        return self.estimate(unit, divide(self.sums(unit, numerator), self.sums(unit, denominator)))

    def mean(self, unit: np.ndarray, values: np.ndarray) -> Estimate:
        return self.ratio(unit, values, np.ones(len(unit)))


def divide(numerator: np.ndarray, denominator: np.ndarray) -> np.ndarray:
    """NaN where the denominator is not positive, beyond rounding."""
    return numerator / np.where(denominator > 1e-9, denominator, np.nan)

"""Intervals from resampling whole units, such as queries, since the rows of one are not independent."""

import math
from dataclasses import dataclass, field, replace
from functools import lru_cache

import numpy as np

DRAWS = 1_000
MIN_UNITS = 8  # Fewer give an interval that is much too narrow.
# Units past this number are dealt into buckets at random, and the buckets are resampled. The variance
# is the same, and the cost no longer grows with the log.
_MAX_BUCKETS = 1_024
_ROUNDING = 1e-5  # A model differs this much from its own rates, once a file has rounded them.


@dataclass(frozen=True, eq=False)
class Estimate:
    """A figure, and its value in each resample. NaN means that the log does not define it."""

    value: float = math.nan
    draws: np.ndarray = field(default_factory=lambda: np.full(DRAWS, np.nan), repr=False)
    form: str = ".4f"  # how it is printed

    def __sub__(self, other: "Estimate") -> "Estimate":
        """The paired difference, where both come from the same Bootstrap."""
        return replace(self, value=self.value - other.value, draws=self.draws - other.draws)

    def __mul__(self, other: "Estimate") -> "Estimate":
        return Estimate(self.value * other.value, self.draws * other.draws)

    def __truediv__(self, other: "Estimate") -> "Estimate":
        value = divide(np.float64(self.value), np.float64(other.value))
        return Estimate(float(value), divide(self.draws, other.draws))

    def as_share_of(self, whole: "Estimate") -> "Estimate":
        """For a difference: its ratio to `whole`, which prints as a percentage."""
        return replace(self / whole, form="+.2%")

    @property
    def is_defined(self) -> bool:
        return not math.isnan(self.value)

    @property
    def interval(self) -> tuple[float, float] | None:
        """At 95%. None where the log is too thin to give one."""
        defined = self.draws[~np.isnan(self.draws)]
        if not self.is_defined or len(defined) < 0.975 * DRAWS:
            return None
        low, high = np.quantile(defined, (0.025, 0.975))
        return float(low), float(high)

    @property
    def within_noise(self) -> bool:
        """For a difference: it cannot be told from zero."""
        interval = self.interval
        return interval is None or interval[0] <= 0 <= interval[1]

    @property
    def verdict(self) -> str:
        """For a gain, as a share: "better", "worse" or "within noise"."""
        if self.within_noise or abs(self.value) < _ROUNDING:
            return "within noise"
        return "better" if self.value > 0 else "worse"

    def to_json(self) -> dict[str, float | None]:
        low, high = self.interval or (None, None)
        return {"value": self.value if self.is_defined else None, "low": low, "high": high}

    def __str__(self) -> str:
        if not self.is_defined:
            return "n/a"
        interval = self.interval
        bounds = f" [{interval[0]:{self.form}}, {interval[1]:{self.form}}]" if interval else ""
        return f"{self.value:{self.form}}{bounds}"


class Bootstrap:
    """The same resamples for every figure, so that differences between figures are paired."""

    def __init__(self, units: int) -> None:
        self.buckets = min(max(units, 1), _MAX_BUCKETS)
        self.bucket_of = np.random.default_rng(0).permutation(units) % self.buckets
        self.weights = _resamples(self.buckets)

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


@lru_cache(4)
def _resamples(buckets: int) -> np.ndarray:
    """How often each bucket counts, shape (1 + DRAWS, buckets): in the log itself, then in each resample."""
    picks = np.random.default_rng(1).integers(buckets, size=(DRAWS, buckets))
    counts = [np.bincount(row, minlength=buckets) for row in picks]
    return np.array([np.ones(buckets), *counts])


def divide(numerator: np.ndarray | np.float64, denominator: np.ndarray | np.float64) -> np.ndarray:
    """NaN where the denominator is not positive, beyond rounding."""
    return numerator / np.where(denominator > 1e-9, denominator, np.nan)

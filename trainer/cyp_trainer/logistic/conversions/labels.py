"""Conversions and their values, each put as so many successes in so many trials, which the solver can fit.

The counts depend on the rates so far, and are made again before each sweep. Where they settle, the solver's
optimum is that of the outcome's own likelihood. Every array has an item for each slot that is fitted.
"""

from typing import NamedTuple, Protocol

import numpy as np
from scipy.special import xlog1py, xlogy

from cyp_model.features.terms import Target
from cyp_trainer.delays import failure_share
from cyp_trainer.logistic.likelihood import Quadratics

MEAN_AS_RATE = 1e-6  # At such rates the logistic is the exponential.
# Of a value's variance over its squared mean. A log of sums tells little of it, so the top is a likely one.
DISPERSION_RANGE = (0.01, 4.0)
OUTLIER = 10  # A value counts as at most this many times the 99th percentile.


class Counts(NamedTuple):
    successes: np.ndarray
    trials: np.ndarray


class Label(Protocol):
    target: Target
    shift: float  # from the solver's scores to the model's
    mean_rate: float
    made_up_weights: int  # that steady each family's variance

    def counts(self, rates: np.ndarray) -> Counts: ...

    def learn_noise(self, quadratics: Quadratics) -> None:
        """Takes the likelihood around the scores so far."""

    def error(self, rates: np.ndarray, slots: np.ndarray) -> float:
        """On the slots that a mask picks."""


class ConversionLabel:
    """A click that converts with the chance p is seen to with the chance p times its `maturity`."""

    target = Target.CONVERSION
    shift = 0.0
    made_up_weights = 8  # Conversions are few, and among many families some would stand out by luck.

    def __init__(self, conversions: np.ndarray, clicks: np.ndarray, maturity: np.ndarray) -> None:
        self._conversions = conversions
        self._others = clicks - conversions
        self._maturity = maturity
        self.mean_rate = min(conversions.sum() / (clicks @ maturity + 1), 0.99)

    def counts(self, rates: np.ndarray) -> Counts:
        failures = self._others * failure_share(rates, self._maturity)
        return Counts(self._conversions, self._conversions + failures)

    def learn_noise(self, quadratics: Quadratics) -> None:
        """A binomial's noise follows from its rate."""

    def error(self, rates: np.ndarray, slots: np.ndarray) -> float:
        """The log loss of a click."""
        seen = np.clip(rates * self._maturity, 1e-9, 1 - 1e-9)
        likelihoods = xlogy(self._conversions, seen) + xlog1py(self._others, -seen)
        return float(-likelihoods[slots].sum() / (self._conversions + self._others)[slots].sum())


class ValueLabel:
    """A gamma regression: features multiply the mean, and a value's noise grows in step with it."""

    target = Target.VALUE
    mean_rate = MEAN_AS_RATE
    made_up_weights = 1

    def __init__(self, totals: np.ndarray, conversions: np.ndarray) -> None:
        """Some of the `totals` are above 0."""
        values = np.maximum(totals / conversions, 0)
        most = OUTLIER * np.quantile(values[values > 0], 0.99, method="lower")
        self.outliers = int(conversions[values > most].sum())
        values = np.minimum(values, most)
        self.mean = float(np.average(values, weights=conversions))
        self.shift = float(np.log(self.mean / MEAN_AS_RATE))
        self._ratios = values / self.mean
        self._conversions = conversions
        self._dispersion = np.clip(np.mean(conversions * (self._ratios - 1) ** 2), *DISPERSION_RANGE)

    def counts(self, rates: np.ndarray) -> Counts:
        trials = self._conversions / (self._dispersion * rates)
        return Counts(trials * self._ratios * MEAN_AS_RATE, trials)

    def learn_noise(self, quadratics: Quadratics) -> None:
        """Residuals shrink as a fit follows them. The simulated fit beside it shows by how much."""
        real = np.square(quadratics.slopes, dtype=float).sum()
        simulated = np.square(quadratics.draw_slopes, dtype=float).sum()
        factor = np.clip(real / (simulated + 1e-30), 0.5, 2)
        self._dispersion = np.clip(self._dispersion * factor, *DISPERSION_RANGE)

    def error(self, rates: np.ndarray, slots: np.ndarray) -> float:
        """The mean absolute error."""
        errors = self.mean * abs(self._ratios - rates / MEAN_AS_RATE)
        return float(np.average(errors[slots], weights=self._conversions[slots]))

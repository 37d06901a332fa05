"""The steps that conversions add to the fit."""

from typing import Any, NamedTuple

import numpy as np

from cyp_model.features.families import Family
from cyp_trainer.builder import KeyedRows
from cyp_trainer.clicklog import ClickLog
from cyp_trainer.delays import NO_DELAYS, maturity_of
from cyp_trainer.logistic.conversions.labels import ConversionLabel, ValueLabel
from cyp_trainer.logistic.conversions.regression import Groundwork, LabelRegression
from cyp_trainer.progress import Progress


class ConversionFit(NamedTuple):
    weights: dict[Family, KeyedRows]
    described: dict[str, Any]  # It joins the manifest.


def fit_conversions(log: ClickLog, groundwork: Groundwork, progress: Progress) -> ConversionFit:
    """Both parts are empty if the log has no conversion."""
    conversions = log.conversions
    if conversions is None or not conversions.counts.any():
        return ConversionFit({}, {})
    progress("Fitting conversions", 1)
    maturity = maturity_of(log, conversions)
    slots = np.flatnonzero(log.slot_clicks * maturity.shares)
    chance = ConversionLabel(conversions.counts[slots], log.slot_clicks[slots], maturity.shares[slots])
    fitted = LabelRegression(chance, log.lists, slots, groundwork).fit()
    weights = fitted.weights
    described = {
        "count": round(conversions.counts.sum()),
        "rate": maturity.rate,
        "open_clicks": round(log.slot_clicks @ (1 - maturity.shares)),
        "delays": None if maturity.delays == NO_DELAYS else maturity.delays._asdict(),
        "median_delay_seconds": maturity.delays.wait_for(0.5),
        "held_out": fitted.held_out,
        "half_life_days": fitted.half_life_days,
        "prior_variances": fitted.prior_variances,
        "value": None,
    }
    if (conversions.values > 0).any():
        slots = np.flatnonzero((conversions.counts > 0) & ~np.isnan(conversions.values))
        value = ValueLabel(conversions.values[slots], conversions.counts[slots])
        fitted = LabelRegression(value, log.lists, slots, groundwork).fit()
        weights |= fitted.weights
        described["value"] = {"mean": value.mean, "outliers": value.outliers, "held_out": fitted.held_out}
    return ConversionFit(weights, {"requires": ["conversions"], "conversions": described})

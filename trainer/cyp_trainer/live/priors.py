"""Which families an overlay has, and what is believed of a weight before any feedback."""

import numpy as np

from cyp_model.features.families import Family
from cyp_model.features.fields import column_of
from cyp_model.features.terms import Target
from cyp_model.format.loading import families_of
from cyp_model.format.model import Model
from cyp_model.format.precisions import decode_precisions
from cyp_model.kernels.index import find_all
from cyp_model.schema.kinds import Encoding
from cyp_model.scoring.overlay import OWN_EFFECT, is_new_ad
from cyp_model.times import DAY, HOUR
from cyp_trainer.live.overlay_weights import BELIEF

LASTING_HALF_LIFE = 30 * DAY
PASSING_HALF_LIFE = 12 * HOUR
# These take up a sale or a trend, which the base's weights are too sure of themselves to follow. By variance.
PASSING_CONVERSIONS = {
    Family("all conversions, lately", (), Target.CONVERSION, "LB"): 0.01,
    Family("ad's conversions, lately", ("ad.id",), Target.CONVERSION, "LB"): 0.02,
}
PASSING = {
    Family("all clicks, lately", (), part="LB"): 0.001,
    Family("query, lately", ("query.id",), part="LB"): 0.001,
    Family("category, lately", ("ad[category]",)): 0.001,
    Family("ad, lately", ("ad.id",), part="LB"): 0.002,
}
# At least, over all its weights. The base's priors are from older ads, whose past click rates say more.
NEW_AD_VARIANCE = 0.1
# Feedback may raise that as far as this. It counts as so many well-tried ads, so a few floods do little.
MOST_NEW_AD_VARIANCE = 0.5
MADE_UP_ADS = 20
# The base measures each precision as if all other weights were known. But several families explain each
# click, and all move at once, so a slot's score would move about this many times too far.
OVERLAP = 3
_MOST_PRECISE = 1e6


class OverlayPriors:
    """A family that the base has too goes on from the base's posterior, under the same keys."""

    def __init__(self, model: Model, target: Target = Target.SLOT) -> None:
        """For the families of clicks, or of conversions."""
        self._arrays = model.arrays
        is_clicks = target == Target.SLOT
        variances = (model.manifest if is_clicks else model.manifest["conversions"])["prior_variances"]
        passing = PASSING if is_clicks else PASSING_CONVERSIONS
        lasting = [own for own in families_of(model) if own.target == target and _is_lasting(own, model)]
        by_family = {family: variances[family.name] for family in lasting if variances.get(family.name)}
        if is_clicks:  # The base may have dropped this family, which new ads need.
            by_family.setdefault(OWN_EFFECT, 1 / _MOST_PRECISE)
        self._ad_variance = sum(own for family, own in by_family.items() if "ad.id" in family.fields)
        self._least_variance = max(self._ad_variance, NEW_AD_VARIANCE)
        self.new_ad_variance = self._least_variance
        self.families = [*by_family, *passing]
        self._beliefs = np.zeros(len(self.families), BELIEF)
        self._beliefs["precision"] = 1 / np.array([*by_family.values(), *passing.values()])
        self._beliefs["half_life"] = [LASTING_HALF_LIFE] * len(by_family) + [PASSING_HALF_LIFE] * len(passing)

    def of(self, keys: np.ndarray, families: np.ndarray) -> np.ndarray:
        """The BELIEF of each key. `families` has its place in `self.families`."""
        beliefs = self._beliefs[families]
        rows = find_all(self._arrays["weight_index"], keys)
        known = rows >= 0
        trained = decode_precisions(self._arrays["weight_precisions"][rows[known]])
        from_clicks = (trained - beliefs["precision"][known]).clip(0)
        beliefs["precision"][known] = trained + (OVERLAP - 1) * from_clicks
        beliefs["precision"] = np.minimum(beliefs["precision"], _MOST_PRECISE)
        beliefs["prior_precision"] = beliefs["precision"]
        return beliefs

    def of_clicks(self, records: np.ndarray, keys: np.ndarray, families: np.ndarray) -> np.ndarray:
        """The same, with more doubt about those of the ads in `records` that have no click history."""
        beliefs = self.of(keys, families)
        is_new = np.isin(keys, OWN_EFFECT.keys(records["key"][is_new_ad(records)]))
        beliefs["is_new_ad"] = is_new
        surplus = self.new_ad_variance - self._ad_variance
        beliefs["precision"][is_new] = 1 / (1 / beliefs["precision"][is_new] + surplus)
        beliefs["prior_precision"] = beliefs["precision"]
        return beliefs

    def fit_new_ad_variance(self, beliefs: np.ndarray) -> None:
        """By the method of moments: how much more the new ads among `beliefs` differ than chance explains."""
        ads = beliefs[beliefs["is_new_ad"]]
        curvatures = (ads["precision"] - ads["prior_precision"]).clip(0)
        slopes = ads["mean"] * ads["precision"]  # about the clicks, less those that the base expected
        weights = (curvatures + 1 / self.new_ad_variance) ** -2
        excess = weights @ (slopes**2 - curvatures) + MADE_UP_ADS * self._least_variance
        variance = float(excess / (weights @ curvatures**2 + MADE_UP_ADS))
        self.new_ad_variance = max(min(variance, MOST_NEW_AD_VARIANCE), self._least_variance)


def _is_lasting(family: Family, model: Model) -> bool:
    """Whether it has a weight for each of some ids or categories. Those are what a log leaves in doubt."""
    numbers = {column.name for column in model.schema.features if column.encoding == Encoding.NUMBER}
    named = [
        field in ("query.id", "ad.id") or column_of(field) not in (None, *numbers) for field in family.fields
    ]
    return bool(named) and all(named)

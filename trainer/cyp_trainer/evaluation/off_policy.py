"""The click yield that a model's choices would have earned, from a log of another policy's choices."""

from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple

import numpy as np

from cyp_trainer.evaluation.bootstrap import DRAWS, Bootstrap, Estimate
from cyp_trainer.evaluation.result_table import Table

MIN_EFFECTIVE_SAMPLE = 200
MIN_EFFECTIVE_CLICKS = 20
SUPPORT_TOLERANCE = 0.01
MIN_SLOT_SUPPORT = 0.3
WEIGHT_CAP = 0.25  # times the square root of the number of impressions
UNSUPPORTED_ERROR = 0.15  # the standard error, as a share, allowed to clicks that the log cannot check
_GIVE_TRAFFIC = "explore more widely, or give the model a share of traffic and evaluate that A/B test"
_THIN = (
    f"it takes an effective sample of {MIN_EFFECTIVE_SAMPLE}, with {MIN_EFFECTIVE_CLICKS} clicks among them; "
    "log more traffic, or explore more often"
)
WRONG_PROPENSITIES = "lists appear more often than their propensities allow; log every response as it came"

_LABELS = {
    "logged": "Click yield of the log",
    "self_normalised": "The model's, self-normalised",
    "doubly_robust": "The model's, doubly robust",
    "gain": "Gain over the log",
    "support": "Support",
    "supported_yield": "Its click yield on the supported share",
}
_TERMS = {
    "Click yield": "Clicks per impression. Higher is better.",
    "Self-normalised": "The clicks on what the model would show too, weighted by how seldom it was shown.",
    "Doubly robust": "The model's own prediction, corrected by those weighted clicks.",
    "Support": "The share of the model's choices that the log could show. Nearer 1 is better.",
    "Effective sample size": "How many unweighted observations would say as much. Higher is better.",
}
_ASSUMPTIONS = {
    "by list": "It is estimated by list, from the impressions of the very lists that the model would choose.",
    "by slot": "It is estimated by slot. That assumes that the model is right about what position and "
    "neighbours do to an ad, and about as wrong on the ads that were never shown as on those that were.",
}


@dataclass(frozen=True, eq=False)
class PolicyValue:
    impressions: int
    effective_sample_size: float
    figures: dict[str, Estimate]
    obstacle: str | None  # why the log cannot answer
    left_out: dict[str, int] = field(default_factory=dict)  # impressions, by cause
    estimator: Literal["by list", "by slot"] = "by list"

    def to_json(self) -> dict[str, Any]:
        return {
            "answerable": self.obstacle is None,
            "reason": self.obstacle,
            "estimator": self.estimator,
            "impressions": self.impressions,
            "left_out": self.left_out,
            "effective_sample_size": self.effective_sample_size,
            **{name: self.figures.get(name, Estimate()).to_json() for name in _LABELS},
        }

    def table(self) -> Table:
        rows = [(label, self.figures[name]) for name, label in _LABELS.items() if name in self.figures]
        note = [
            f"The log cannot answer: {self.obstacle}." if self.obstacle else _ASSUMPTIONS[self.estimator],
            f"{self.impressions:,} impressions, effective sample size {self.effective_sample_size:,.0f}.",
            *(f"Left out: {count:,} with {cause}." for cause, count in self.left_out.items()),
        ]
        title = "What the model would have earned"
        return Table(title, ("Figure", "Estimate"), rows, "\n".join(note), _TERMS if rows else {})


def estimate_by_list(
    clicks: np.ndarray, propensity: np.ndarray, agrees: np.ndarray, predicted: np.ndarray
) -> PolicyValue:
    """An entry an impression: whether the model chooses the list shown, and its yield for its own choice."""
    weight = agrees / propensity
    unit = np.arange(len(clicks))
    bootstrap = Bootstrap(len(clicks))
    effective = _effective_size(weight)
    logged = bootstrap.mean(unit, clicks)
    self_normalised = bootstrap.ratio(unit, weight * clicks, weight)
    # An impression's weight has mean 1 if the model's choice could be shown, and is 0 if it could not.
    support = bootstrap.mean(unit, weight)
    value = PolicyValue(len(clicks), effective, {"logged": logged, "support": support}, None)

    if not agrees.any():
        return replace(value, obstacle=f"it never shows a list that the model would choose; {_GIVE_TRAFFIC}")
    if effective < MIN_EFFECTIVE_SAMPLE or effective * self_normalised.value < MIN_EFFECTIVE_CLICKS:
        return replace(value, obstacle=_THIN)
    slack = SUPPORT_TOLERANCE + 2 * support.draws.std()
    if support.value > 1 + 2 * slack:
        return replace(value, obstacle=WRONG_PROPENSITIES)
    if support.value < 1 - slack:
        return replace(
            value,
            figures=value.figures | {"supported_yield": self_normalised},
            obstacle=f"for about {1 - support.value:.0%} of impressions the model chooses a list that had "
            f"next to no chance of being shown; {_GIVE_TRAFFIC}",
        )
    robust = bootstrap.mean(unit, predicted + weight * (clicks - predicted))
    answers = {"self_normalised": self_normalised, "doubly_robust": robust, "gain": robust - logged}
    return replace(value, figures=value.figures | answers)


class ShownSlots(NamedTuple):
    """Each array has an entry for each ad that the log shows."""

    impression: np.ndarray  # from 0
    clicks: np.ndarray
    propensity: np.ndarray  # the chance that the ad was shown, in any slot
    rate_as_shown: np.ndarray  # the model's
    rate_as_chosen: np.ndarray  # in the list that the model would choose; 0 if the ad is not in it


def estimate_by_slot(slots: ShownSlots, predicted: np.ndarray) -> PolicyValue:
    """`predicted` is the model's yield for its own choice, for each impression.

    An ad that was shown tells how far off the model is on it, wherever the model would have put it.
    """
    count = len(predicted)
    unit = np.arange(count)
    bootstrap = Bootstrap(count)

    def mean_of(by_slot: np.ndarray) -> Estimate:
        return bootstrap.mean(unit, np.bincount(slots.impression, by_slot, count))

    # A rare showing's full weight would add more noise than it takes away bias. The rest is unsupported.
    weight = np.minimum(1 / slots.propensity, count**0.5 * WEIGHT_CAP) * (slots.rate_as_chosen > 0)
    moved = slots.rate_as_chosen / slots.rate_as_shown.clip(1e-9)
    logged = mean_of(slots.clicks)
    observed = mean_of(weight * moved * slots.clicks)
    checked = mean_of(weight * slots.rate_as_chosen)
    claimed = bootstrap.mean(unit, predicted)
    support = checked / claimed
    effective = _effective_size(weight * moved)
    value = PolicyValue(count, effective, {"logged": logged, "support": support}, None, estimator="by slot")

    if not support.value >= MIN_SLOT_SUPPORT:
        return replace(
            value, obstacle=f"it shows too few of the ads that the model would choose; {_GIVE_TRAFFIC}"
        )
    if (
        effective < MIN_EFFECTIVE_SAMPLE
        or _effective_size(weight * moved * slots.clicks) < MIN_EFFECTIVE_CLICKS
    ):
        return replace(value, obstacle=_THIN)
    if support.value > 1 + 2 * (SUPPORT_TOLERANCE + 2 * support.draws.std()):
        return replace(value, obstacle=WRONG_PROPENSITIES)

    unsupported = max(1 - support.value, 0)
    doubt = np.random.default_rng(0).normal(1, UNSUPPORTED_ERROR * unsupported, DRAWS)
    level = logged / mean_of(slots.rate_as_shown)
    self_normalised = observed / support
    robust = observed - level * (checked - claimed)
    self_normalised = replace(self_normalised, draws=self_normalised.draws * doubt)
    robust = replace(robust, draws=robust.draws * doubt)
    answers = {"self_normalised": self_normalised, "doubly_robust": robust, "gain": robust - logged}
    return replace(value, figures=value.figures | answers)


def _effective_size(weight: np.ndarray) -> float:
    return float(weight.sum() ** 2 / (weight**2).sum()) if weight.any() else 0.0

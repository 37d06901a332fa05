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
# An ad that was never shown is one that today's server passed over, often for a reason that the model misses.
UNSUPPORTED_DISCOUNT = 0.15
# Standard errors for what the log cannot check, as shares of it.
UNSUPPORTED_ERROR = 0.25  # the clicks of those ads
DISPUTED_ERROR = 1 / 3  # what the model claims for neighbours and order, beyond position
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
    "by slot": "It is estimated by slot. That assumes that the model is right about position and "
    "half right about neighbours, and that the ads which were never shown earn "
    f"{UNSUPPORTED_DISCOUNT:.0%} less than it claims. "
    "A model that is weaker than today's is still flattered, and only an A/B test can settle a small gain.",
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
    position_as_shown: np.ndarray
    position_as_chosen: np.ndarray  # anything if the ad is not in that list


def estimate_by_slot(slots: ShownSlots, predicted: np.ndarray) -> PolicyValue:
    """`predicted` is the model's yield for its own choice, for each impression.

    An ad that was shown tells how much it is clicked, wherever the model would have put it.
    """
    count = len(predicted)
    unit = np.arange(count)
    bootstrap = Bootstrap(count)
    shared = ShownSlots(*(column[slots.rate_as_chosen > 0] for column in slots))

    def mean_of(part: ShownSlots, values: np.ndarray) -> Estimate:
        return bootstrap.mean(unit, np.bincount(part.impression, values, count))

    # A rare showing's full weight would add more noise than it takes away bias. The rest is unsupported.
    weight = np.minimum(1 / shared.propensity, count**0.5 * WEIGHT_CAP)
    logged = mean_of(slots, slots.clicks)
    checked = mean_of(shared, weight * shared.rate_as_chosen)
    claimed = bootstrap.mean(unit, predicted)
    support = checked / claimed
    effective = _effective_size(weight)
    value = PolicyValue(count, effective, {"logged": logged, "support": support}, None, estimator="by slot")

    if not support.value >= MIN_SLOT_SUPPORT:
        obstacle = f"it shows too few of the ads that the model would choose; {_GIVE_TRAFFIC}"
        return replace(value, obstacle=obstacle)
    if effective < MIN_EFFECTIVE_SAMPLE or _effective_size(weight * shared.clicks) < MIN_EFFECTIVE_CLICKS:
        return replace(value, obstacle=_THIN)
    if support.value > 1 + 2 * (SUPPORT_TOLERANCE + 2 * support.draws.std()):
        return replace(value, obstacle=WRONG_PROPENSITIES)

    # The search picks the neighbours and the order that the model overrates most, and the log cannot check
    # them. So the model gets half the credit that it claims beyond position, and the interval spans the rest.
    by_model = shared.rate_as_chosen / shared.rate_as_shown.clip(1e-9)
    by_position = _moved_by_position(shared, by_model)
    observed = mean_of(shared, weight * shared.clicks * np.sqrt(by_model * by_position))
    disputed = (weight * shared.clicks) @ (by_model - by_position) / count / observed.value
    unsupported = max(1 - support.value, 0)
    credit = 1 - UNSUPPORTED_DISCOUNT * unsupported
    error = np.hypot(DISPUTED_ERROR * disputed, UNSUPPORTED_ERROR * unsupported)
    doubt = Estimate(credit, np.random.default_rng(0).normal(credit, error, DRAWS))

    level = logged / mean_of(slots, slots.rate_as_shown)
    robust = (observed - level * (checked - claimed)) * doubt
    answers = {
        "self_normalised": observed / support * doubt,
        "doubly_robust": robust,
        "gain": robust - logged,
    }
    return replace(value, figures=value.figures | answers)


def _moved_by_position(slots: ShownSlots, by_model: np.ndarray) -> np.ndarray:
    """The part of `by_model`, each ad's rate as chosen over its rate as shown, that its move explains.

    A move down undoes a move up. A factor that all the moves share is not due to position, and is left out.
    """
    moves, move = np.unique([slots.position_as_shown, slots.position_as_chosen], axis=1, return_inverse=True)
    evidence = np.bincount(move, slots.rate_as_shown).clip(1e-9)
    log_ratio = np.bincount(move, slots.rate_as_shown * np.log(by_model)) / evidence
    positions = np.unique(moves)
    steps = 1.0 * (moves[1, :, None] == positions) - (moves[0, :, None] == positions)
    design = np.column_stack([np.ones(len(steps)), steps])
    effects = np.linalg.lstsq(design * np.sqrt(evidence)[:, None], log_ratio * np.sqrt(evidence))[0]
    return np.exp(steps @ effects[1:])[move]


def _effective_size(weight: np.ndarray) -> float:
    return float(weight.sum() ** 2 / (weight**2).sum()) if weight.any() else 0.0

"""The click yield that a model's choices would have earned, from a log of another policy's choices."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from cyp_trainer.evaluation.bootstrap import Bootstrap, Estimate
from cyp_trainer.evaluation.result_table import Table

MIN_EFFECTIVE_SAMPLE = 200
MIN_EFFECTIVE_CLICKS = 20
SUPPORT_TOLERANCE = 0.01

_LABELS = {
    "logged": "Click yield of the log",
    "self_normalised": "The model's, self-normalised",
    "doubly_robust": "The model's, doubly robust",
    "gain": "Gain over the log, doubly robust",
    "support": "Share of its choices that the log could show",
    "supported_yield": "Its click yield on that share alone",
}


@dataclass(frozen=True, eq=False)
class PolicyValue:
    impressions: int
    effective_sample_size: float
    figures: dict[str, Estimate]
    obstacle: str | None  # why the log cannot answer
    left_out: dict[str, int] = field(default_factory=dict)  # impressions, by cause

    def to_json(self) -> dict[str, Any]:
        return {
            "answerable": self.obstacle is None,
            "reason": self.obstacle,
            "impressions": self.impressions,
            "left_out": self.left_out,
            "effective_sample_size": self.effective_sample_size,
            **{name: self.figures.get(name, Estimate()).to_json() for name in _LABELS},
        }

    def table(self) -> Table:
        rows = [(label, self.figures[name]) for name, label in _LABELS.items() if name in self.figures]
        if self.obstacle:
            verdict = f"The log cannot answer: {self.obstacle}."
        elif self.figures["gain"].within_noise:
            verdict = "The difference from the log is within noise."
        else:
            verdict = f"The model would have earned {'more' if self.figures['gain'].value > 0 else 'less'}."
        size = f"{self.impressions:,} impressions, effective sample size {self.effective_sample_size:,.0f}."
        left_out = [f"Left out: {count:,} with {cause}." for cause, count in self.left_out.items()]
        note = "\n".join((verdict, size, *left_out))
        return Table("What the model would have earned", ("Figure", "Estimate"), rows, note)


def estimate_policy(
    clicks: np.ndarray, propensity: np.ndarray, agrees: np.ndarray, predicted: np.ndarray
) -> PolicyValue:
    """An entry an impression: whether the model chooses the list shown, and its yield for its own choice."""
    weight = agrees / propensity
    unit = np.arange(len(clicks))
    bootstrap = Bootstrap(len(clicks))
    effective = float(weight.sum() ** 2 / (weight**2).sum()) if agrees.any() else 0.0
    logged = bootstrap.mean(unit, clicks)
    self_normalised = bootstrap.ratio(unit, weight * clicks, weight)
    # An impression's weight has mean 1 if the model's choice could be shown, and is 0 if it could not.
    support = bootstrap.mean(unit, weight)
    value = PolicyValue(len(clicks), effective, {"logged": logged, "support": support}, None)

    if not agrees.any():
        obstacle = "it never shows a list that the model would choose; explore more widely"
        return replace(value, obstacle=obstacle)
    if effective < MIN_EFFECTIVE_SAMPLE or effective * self_normalised.value < MIN_EFFECTIVE_CLICKS:
        return replace(
            value,
            obstacle=f"it takes an effective sample of {MIN_EFFECTIVE_SAMPLE} impressions, with "
            f"{MIN_EFFECTIVE_CLICKS} clicks among them; log more traffic, or explore more often",
        )
    slack = SUPPORT_TOLERANCE + 2 * support.draws.std()
    if support.value > 1 + 2 * slack:
        obstacle = "lists appear more often than their propensities allow; log every response as it came"
        return replace(value, obstacle=obstacle)
    if support.value < 1 - slack:
        return replace(
            value,
            figures=value.figures | {"supported_yield": self_normalised},
            obstacle=f"for about {1 - support.value:.0%} of impressions the model chooses a list that had "
            "next to no chance of being shown; explore more widely, or give the model a share of traffic",
        )
    robust = bootstrap.mean(unit, predicted + weight * (clicks - predicted))
    answers = {"self_normalised": self_normalised, "doubly_robust": robust, "gain": robust - logged}
    return replace(value, figures=value.figures | answers)

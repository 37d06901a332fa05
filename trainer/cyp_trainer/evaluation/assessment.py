"""What `cyp evaluate` finds out about one model on one log."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from cyp_model import Ranker
from cyp_model.ads import Ad
from cyp_model.errors import CypError
from cyp_model.lists import NO_TIME, PERIOD_SECONDS, Lists, Scores
from cyp_trainer.clicklog import ClickLog, spell_time
from cyp_trainer.evaluation.bootstrap import Estimate
from cyp_trainer.evaluation.calibration import calibration_curve
from cyp_trainer.evaluation.judge import LABELS, Judge
from cyp_trainer.evaluation.log_loss import scores_of
from cyp_trainer.evaluation.off_policy import PolicyValue
from cyp_trainer.evaluation.replay import replay
from cyp_trainer.evaluation.result_table import Table
from cyp_trainer.reading import Events

_NARROW = ("rgcy@1", "rmse", "calibration")
_WIDE = ("precision@1", "map", *_NARROW, "pr_auc")


@dataclass(frozen=True, eq=False)
class Slice:
    """The measures on a log, or on a part of one."""

    impressions: int
    lists: int
    queries: int
    queries_with_a_choice: int
    measures: dict[str, Estimate]

    @classmethod
    def of(cls, log: ClickLog, scores: Scores) -> "Slice":
        judge = Judge(log)
        sizes = (judge.distinct_lists, judge.queries, judge.queries_with_a_choice)
        return cls(round(log.impressions.sum()), *sizes, judge.measure(scores))

    def to_json(self) -> dict[str, Any]:
        return vars(self) | {"measures": {name: figure.to_json() for name, figure in self.measures.items()}}


@dataclass(frozen=True, eq=False)
class Assessment:
    version: str
    log: ClickLog
    scores: Scores
    whole: Slice
    constant: Slice  # the same log, with one score for every list
    slices: dict[str, Slice]
    warnings: list[str]
    off_policy: PolicyValue | None

    def to_json(self) -> dict[str, Any]:
        predicted, observed = calibration_curve(self.log, self.scores)
        return {
            "model_version": self.version,
            **self.whole.to_json(),
            "constant_score": self.constant.to_json()["measures"],
            "calibration_curve": {"predicted": predicted.tolist(), "observed": observed.tolist()},
            "slices": {name: part.to_json() for name, part in self.slices.items()},
            "off_policy": self.off_policy and self.off_policy.to_json(),
            "warnings": self.warnings,
        }

    def summary(self) -> str:
        whole = self.whole
        return (
            f"Model {self.version} on {whole.impressions:,} impressions of {whole.lists:,} distinct lists. "
            f"{whole.queries_with_a_choice:,} of {whole.queries:,} queries offer a choice of lists."
        )

    def tables(self, wide: bool = False) -> list[Table]:
        shown = _WIDE if wide else _NARROW
        overall = Table(
            "Measures",
            ("Measure", "Model", "One score for every list"),
            [
                (label, self.whole.measures[name], self.constant.measures[name])
                for name, label in LABELS.items()
            ],
            "Brackets hold 95% intervals over queries. A figure without them rests on too few to trust.\n"
            "A measure is n/a where the log or the model does not define it.\n"
            "Observed yields are noisy, so even a perfect model has some regret and some error.",
        )
        sliced = Table(
            "Slices",
            ("Slice", "Impressions", *(LABELS[name] for name in shown)),
            [
                (name.replace("_", " "), f"{part.impressions:,}", *(part.measures[key] for key in shown))
                for name, part in self.slices.items()
            ],
            "Within a slice, a list is ranked against that slice's lists alone.",
        )
        return [overall, sliced, *([self.off_policy.table()] if self.off_policy else [])]


def assess(ranker: Ranker, log: ClickLog, ads: Mapping[str, Ad], events: Events | None = None) -> Assessment:
    """`events` are the same log's single impressions, for the off-policy estimates."""
    warnings = _overlap(ranker.model.manifest, log)
    too_deep = log.lists.depth > ranker.max_depth
    if too_deep.any():
        limit = f"lists deeper than the model's maximum of {ranker.max_depth}"
        if too_deep.all():
            raise CypError(f"the log has only {limit}; train with a higher --max-depth")
        warnings.append(f"{log.impressions[too_deep].sum():,.0f} impressions of {limit} are left out.")
        log = log.take(~too_deep)
    scores = ranker.score(log.lists, ads)
    mean_yield = log.clicks.sum() / log.impressions.sum()
    constant = Scores(np.full(len(log), mean_yield), np.zeros(len(log.lists.ad)))
    masks = _slice_masks(ranker, log.lists)
    slices = {
        name: Slice.of(log.take(rows), scores_of(scores, log.lists, rows)) for name, rows in masks.items()
    }
    whole = Slice.of(log, scores)
    off_policy = None if events is None else replay(ranker, events, ads)
    if events is None and "propensity" in log.source.get("columns", ()):
        obstacle = "it holds counts; give the single impressions that they came from"
        off_policy = PolicyValue(0, 0.0, {}, obstacle)
    return Assessment(
        ranker.version, log, scores, whole, Slice.of(log, constant), slices, warnings, off_policy
    )


def _slice_masks(ranker: Ranker, lists: Lists) -> dict[str, np.ndarray]:
    """A mask of lists for each slice that has any."""
    has_cold_ad = np.bincount(lists.list_of_slot, ranker.cold(lists.ad_ids)[lists.ad], len(lists)) > 0
    unseen = ranker.unseen(lists.queries)[lists.query]
    masks = {f"depth_{depth}": lists.depth == depth for depth in np.unique(lists.depth)}
    masks |= {"warm_ads": ~has_cold_ad, "cold_ads": has_cold_ad}
    masks |= {"seen_queries": ~unseen, "unseen_queries": unseen}
    return {name: rows for name, rows in masks.items() if rows.any()}


def _overlap(manifest: Mapping[str, Any], log: ClickLog) -> list[str]:
    """A model looks better than it is on what it was trained on."""
    trained = {file["sha256"] for file in manifest["inputs"]}
    seen = [file["name"] for file in log.source.get("inputs", []) if file["sha256"] in trained]
    if seen:
        return [f"The model was trained on {seen[0]}. Any of its rows that training read flatter the model."]
    latest = manifest["latest_log_time"]
    time = log.lists.time
    early = latest is not None and (time != NO_TIME) & (time + PERIOD_SECONDS <= latest)
    if np.any(early):
        return [
            f"{log.impressions[early].sum():,.0f} impressions are older than the end of the model's training "
            f"log, {spell_time(latest)}, and may flatter it. Use --since."
        ]
    return []

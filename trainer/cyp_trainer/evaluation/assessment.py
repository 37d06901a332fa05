"""What `cyp evaluate` finds out about one model on one log."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import chain

import numpy as np

from cyp_model import Ranker
from cyp_model.ads import Ad
from cyp_model.errors import CypError
from cyp_model.lists import Scores
from cyp_trainer.clicklog import ClickLog
from cyp_trainer.evaluation import verdict
from cyp_trainer.evaluation.ab_test import AbTest, compare_arms
from cyp_trainer.evaluation.baseline import Reference, incumbent, logged_rates, position_alone
from cyp_trainer.evaluation.bootstrap import Estimate
from cyp_trainer.evaluation.judge import Judge, JudgedPart
from cyp_trainer.evaluation.leakage import leakage_warnings
from cyp_trainer.evaluation.off_policy import PolicyValue
from cyp_trainer.evaluation.replay import replay
from cyp_trainer.evaluation.slices import Slice, Slicer, Slicing, Weakness, slicings, weaknesses
from cyp_trainer.evaluation.traffic_split import assignment_of
from cyp_trainer.reading import Events

_HOLDS_COUNTS = "it holds counts; give the single impressions that they came from"


@dataclass(frozen=True, eq=False)
class Assessment:
    """Each finding is worked out when it is first asked for, since the terminal shows fewer than JSON."""

    ranker: Ranker
    log: ClickLog
    ads: Mapping[str, Ad]
    scores: Scores
    baseline: str | None  # the column of the incumbent's predictions
    ab_test: AbTest | None
    off_policy: PolicyValue | None
    leaks: list[str]  # warnings that the model was trained on the log
    omissions: list[str]  # warnings of rows that were left out

    @property
    def warnings(self) -> list[str]:
        return [*self.leaks, *self.omissions]

    @cached_property
    def judge(self) -> Judge:
        return Judge(self.log)

    @cached_property
    def reference(self) -> Reference:
        if self.baseline:
            return incumbent(self.log, self.baseline, self.scores)
        return position_alone(self.log, self.scores)

    @cached_property
    def measures(self) -> dict[str, Estimate]:
        return self.judge.measure(self.scores)

    @cached_property
    def reference_measures(self) -> dict[str, Estimate]:
        return self.judge.measure(self.reference.scores)

    @cached_property
    def constant_measures(self) -> dict[str, Estimate]:
        """With the log's mean yield for every list, and its mean rate for every slot."""
        log = self.log
        clicks = log.clicks.sum()
        yields = np.full(len(log), clicks / log.impressions.sum())
        rates = np.full(len(log.lists.ad), clicks / (log.impressions @ log.lists.depth))
        return self.judge.measure(Scores(yields, rates))

    @property
    def log_loss_gain(self) -> Estimate:
        """The share of the reference's log loss that the model saves."""
        theirs = self.reference_measures["log_loss"]
        return (theirs - self.measures["log_loss"]).as_share_of(theirs)

    @cached_property
    def verdicts(self) -> list[verdict.Verdict]:
        """One for each way in which the log tells of what runs today. The first is the verdict."""
        found = []
        if self.baseline:
            found.append(verdict.on_baseline(self.log_loss_gain, self.reference))
        if self.ab_test:
            found.append(verdict.on_ab_test(self.ab_test))
        if self.off_policy and not self.off_policy.obstacle:
            found.append(verdict.on_replay(self.off_policy))
        if not found and self.measures["click_gain"].is_defined:
            found.append(verdict.on_logged_lists(self.measures["click_gain"]))
        return found or [verdict.on_position_alone(self.log_loss_gain)]

    @cached_property
    def slices(self) -> list[Slice]:
        lists = self.log.lists
        slicer = Slicer(self.log, self.judge, self.scores, self.reference)
        by_slot = self.scores.click_rates is not None and self.log.has_slot_clicks
        by_history = [
            Slicing("query", self._has_unseen_query, ["seen in training", "unseen"], by_slot=False),
            Slicing("ads", self._has_cold_ad, ["all have click history", "some are cold"], by_slot=False),
        ]
        every = chain(by_history, slicings(lists, self.ads, self.ranker.model.schema, by_slot))
        return [part for slicing in every for part in slicer.slices(slicing)]

    @cached_property
    def weaknesses(self) -> list[Weakness]:
        return weaknesses(self.slices, self.measures["calibration"].value, self.reference.name)

    @cached_property
    def kinds_of_list(self) -> dict[str, JudgedPart]:
        """Every measure again, by depth and by what training knew of a list."""
        depth = self.log.lists.page_depth
        masks = {f"depth_{count}": depth == count for count in np.flatnonzero(np.bincount(depth))}
        masks |= {"warm_ads": ~self._has_cold_ad, "cold_ads": self._has_cold_ad}
        masks |= {"seen_queries": ~self._has_unseen_query, "unseen_queries": self._has_unseen_query}
        masks = {name: rows for name, rows in masks.items() if rows.any()}
        return dict(zip(masks, self.judge.measure_parts(self.scores, list(masks.values())), strict=True))

    @cached_property
    def _has_cold_ad(self) -> np.ndarray:
        lists = self.log.lists
        return np.bincount(lists.list_of_slot, self.ranker.cold(lists.ad_ids)[lists.ad], len(lists)) > 0

    @cached_property
    def _has_unseen_query(self) -> np.ndarray:
        lists = self.log.lists
        return self.ranker.unseen(lists.queries)[lists.query]


def assess(
    ranker: Ranker,
    log: ClickLog,
    ads: Mapping[str, Ad],
    baseline: str | None = None,
    events: Events | None = None,
    candidate_share: float | None = None,
    most_replayed: int | None = None,
) -> Assessment:
    """`baseline` names a column of the log's lists.

    `events` are the same log's single impressions, for an A/B result and the off-policy estimates.
    `candidate_share` is the share that an A/B test was meant to have.
    """
    if not len(log.lists.ad):
        raise CypError("the log has no list with an ad, so there is nothing to judge; check its ads column")
    leaks = leakage_warnings(ranker.model.manifest, log)
    omissions = []
    columns = log.source.get("columns", ())
    ab_test = None
    off_policy = None
    if events is not None:
        assignment = assignment_of(events)
        ab_test = assignment and compare_arms(events, assignment, candidate_share)
        if "propensity" in columns:
            todays = assignment.rows[assignment.arm == 0] if assignment else np.arange(len(events))
            off_policy = replay(ranker, events, ads, todays, most_replayed)
    else:
        if "propensity" in columns:
            off_policy = PolicyValue(0, 0.0, {}, _HOLDS_COUNTS)
        if "arm" in columns:
            omissions.append(f"The log's arms are not compared, because {_HOLDS_COUNTS}.")
    if baseline:
        is_blank = np.isnan(logged_rates(log.lists, baseline))
        has_blank = np.bincount(log.lists.list_of_slot[is_blank], minlength=len(log)) > 0
        if has_blank[log.lists.depth > 0].all():
            raise CypError(
                f"every list lacks {baseline!r} for some ad; log it for each, or name another baseline"
            )
        if has_blank.any():
            count = log.impressions[has_blank].sum()
            omissions.append(
                f"{count:,.0f} impressions are left out, because an ad of theirs has no {baseline}."
            )
            log = log.take(~has_blank)
    scores = ranker.score(log.lists, ads)
    return Assessment(ranker, log, ads, scores, baseline, ab_test, off_policy, leaks, omissions)

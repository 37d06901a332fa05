"""What `cyp evaluate` finds out about one model on one log."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import NamedTuple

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
from cyp_trainer.evaluation.judge import Judge, JudgedScores, LogSize
from cyp_trainer.evaluation.leakage import leakage_warnings
from cyp_trainer.evaluation.off_policy import PolicyValue
from cyp_trainer.evaluation.replay import replay
from cyp_trainer.evaluation.slices import Slice, Slicer, Slicing, Weakness, slicings, weaknesses
from cyp_trainer.evaluation.traffic_split import Assignment, assignment_of
from cyp_trainer.reading import Events

MOST_ARMS = 20  # A column of that name with more is something else, such as a bandit's.
_HOLDS_COUNTS = "it holds counts; give the single impressions that they came from"


class JudgedPart(NamedTuple):
    size: LogSize
    measures: dict[str, Estimate]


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
        return self._judged.measure(None)

    @cached_property
    def reference_measures(self) -> dict[str, Estimate]:
        return self._judged_reference.measure(None)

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
        slicer = Slicer(self.judge, self._judged, self._judged_reference)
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
        return {
            name: JudgedPart(self.judge.size_of(rows), self._judged.measure(rows))
            for name, rows in masks.items()
        }

    @cached_property
    def _judged(self) -> JudgedScores:
        return JudgedScores(self.judge, self.scores)

    @cached_property
    def _judged_reference(self) -> JudgedScores:
        return JudgedScores(self.judge, self.reference.scores)

    @cached_property
    def _has_cold_ad(self) -> np.ndarray:
        lists = self.log.lists
        is_cold = self.ranker.cold(lists.ad_ids)[lists.ad]
        return np.bincount(self.judge.row_of_slot[is_cold], minlength=len(lists)) > 0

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
    omissions: list[str] = []
    columns = log.source.get("columns", ())
    assignment = _assignment(events, omissions) if "arm" in columns else None
    ab_test = compare_arms(events, assignment, candidate_share) if events and assignment else None
    off_policy = PolicyValue(0, 0.0, {}, _HOLDS_COUNTS) if "propensity" in columns else None
    if off_policy and events:
        todays = assignment.rows[assignment.arm == 0] if assignment else np.arange(len(events))
        off_policy = replay(ranker, events, ads, todays, most_replayed)
    if baseline:
        log = _with_baseline(log, baseline, omissions)
    scores = ranker.score(log.lists, ads)
    return Assessment(ranker, log, ads, scores, baseline, ab_test, off_policy, leaks, omissions)


def _assignment(events: Events | None, omissions: list[str]) -> Assignment | None:
    if events is None:
        omissions.append(f"The log's arms are not compared, because {_HOLDS_COUNTS}.")
        return None
    if len(set(events.fields["arm"]) - {None}) > MOST_ARMS:
        omissions.append(f"The log's arms are not compared, because it has more than {MOST_ARMS}.")
        return None
    return assignment_of(events)


def _with_baseline(log: ClickLog, column: str, omissions: list[str]) -> ClickLog:
    """The lists that have a value in the column for each of their ads."""
    is_blank = np.isnan(logged_rates(log.lists, column))
    if not is_blank.any():
        return log
    has_blank = np.bincount(log.lists.list_of_slot[is_blank], minlength=len(log)) > 0
    if has_blank[log.lists.depth > 0].all():
        raise CypError(f"every list lacks {column!r} for some ad; log it for each, or name another baseline")
    count = log.impressions[has_blank].sum()
    omissions.append(f"{count:,.0f} impressions are left out, because an ad of theirs has no {column}.")
    return log.take(~has_blank)

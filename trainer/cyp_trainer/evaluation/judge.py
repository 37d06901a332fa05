"""The measures of docs/evaluation.md, for any scores on one log."""

from typing import NamedTuple

import numpy as np

from cyp_model.errors import CypError
from cyp_model.lists import Scores
from cyp_trainer.clicklog import ClickLog
from cyp_trainer.evaluation.bootstrap import MIN_UNITS, Bootstrap, Estimate
from cyp_trainer.evaluation.choice_measures import JudgedLists, measure_choices
from cyp_trainer.evaluation.choices import LoggedChoices
from cyp_trainer.evaluation.click_curves import ClickCurves
from cyp_trainer.evaluation.log_loss import SlotOutcomes, slot_outcomes
from cyp_trainer.evaluation.measures import OF_CHOICES, OF_PREDICTIONS

CUTOFFS = (1, 5)


class LogSize(NamedTuple):
    impressions: int
    lists: int  # distinct ones
    queries: int
    queries_with_a_choice: int


class Judge:
    """Every result of one judge rests on the same resamples, so `a - b` is a paired difference.

    `truth` has a click yield for each row, to use in place of the observed one where it is known.
    """

    def __init__(self, log: ClickLog, truth: np.ndarray | None = None) -> None:
        choices = LoggedChoices(log)
        self.log = log
        self.choices = choices
        self.clicks = log.clicks if truth is None else truth * log.impressions
        self.yields = choices.pooled(self.clicks / log.impressions)
        self.size = self.size_of(None)
        has_choices = self.size.queries_with_a_choice > 0
        self.can_judge_choices = has_choices and (truth is not None or not choices.are_seen_once)
        self.by_query = Bootstrap(self.size.queries)

        # Log loss, the AUCs and calibration resample `unit`, which has an entry for each row.
        are_single = log.impressions.sum() < 2 * len(log)
        by_row = are_single or self.size.queries < MIN_UNITS
        self.unit = np.arange(len(log)) if by_row else choices.query_of_row
        self.by_unit = Bootstrap(len(log)) if by_row else self.by_query
        self.units = "requests" if are_single else "lists" if by_row else "queries"
        self.row_of_slot = log.lists.list_of_slot
        self.bucket_of_row = self.by_unit.bucket_of[self.unit]
        self.bucket_of_slot = np.repeat(self.bucket_of_row, log.lists.depth)

    def measure(self, scores: Scores, cutoffs: tuple[int, ...] = CUTOFFS) -> dict[str, Estimate]:
        """`scores` has a click yield for each row of the log, and may have a click rate for each slot."""
        return JudgedScores(self, scores).measure(None, cutoffs)

    def distinct_lists(self, mask: np.ndarray | None) -> np.ndarray | slice:
        """Those in a part of the log: None for all of it, or a mask that keeps a list's rows together."""
        return slice(None) if mask is None else np.flatnonzero(mask[self.choices.row])

    def size_of(self, mask: np.ndarray | None) -> LogSize:
        distinct = self.distinct_lists(mask)
        choice = self.choices.choice[distinct]
        query = self.choices.query[distinct]
        has_rival = np.bincount(choice)[choice] > 1
        return LogSize(
            impressions=round(self.choices.impressions[distinct].sum()),
            lists=len(choice),
            queries=int(np.count_nonzero(np.bincount(query))),
            queries_with_a_choice=int(np.count_nonzero(np.bincount(query[has_rival]))),
        )


class JudgedScores:
    """One model's scores on a judge's log. The work for each slot is done once, for all parts of the log."""

    def __init__(self, judge: Judge, scores: Scores) -> None:
        log = judge.log
        if len(scores.click_yields) != len(log) or not np.isfinite(scores.click_yields).all():
            raise CypError("some lists have no finite score, so they cannot be judged; train the model again")
        choices = judge.choices
        predicted = choices.pooled(scores.click_yields)
        self.slots = slot_outcomes(log, scores)
        self.losses = self.slots.losses()
        self._judge = judge
        self._lists = JudgedLists(choices.choice, choices.query, choices.impressions, judge.yields, predicted)
        self._loss_of_row = np.bincount(judge.row_of_slot, self.losses, len(log))
        self._ads_shown = log.impressions * log.lists.depth
        self._predicted_clicks = scores.click_yields * log.impressions
        self._curves = None
        known = ~np.isnan(log.slot_clicks)
        if scores.click_rates is not None and known.any():
            slots = self.slots
            if not known.all():
                slots = SlotOutcomes(slots.clicks * known, slots.impressions * known, slots.rates)
            self._curves = ClickCurves(slots, judge.bucket_of_slot, judge.by_unit)

    def measure(self, mask: np.ndarray | None, cutoffs: tuple[int, ...] = CUTOFFS) -> dict[str, Estimate]:
        """On a part of the log, as `Judge.distinct_lists` takes it."""
        judge = self._judge
        rows = slice(None) if mask is None else np.flatnonzero(mask)
        unit = judge.unit[rows]
        distinct = judge.distinct_lists(mask)
        lists = JudgedLists(*(column[distinct] for column in self._lists))
        errors = lists.impressions * (lists.predicted - lists.yields) ** 2
        squared = judge.by_query.ratio(lists.query, errors, lists.impressions)

        measures = dict.fromkeys(OF_PREDICTIONS, Estimate())
        measures["log_loss"] = judge.by_unit.ratio(unit, self._loss_of_row[rows], self._ads_shown[rows])
        measures["calibration"] = judge.by_unit.ratio(unit, self._predicted_clicks[rows], judge.clicks[rows])
        measures["rmse"] = Estimate(squared.value**0.5, np.sqrt(squared.draws))
        if self._curves:
            measures |= self._curves.areas(None if mask is None else mask[judge.row_of_slot])
        if judge.can_judge_choices:
            return measures | measure_choices(lists, judge.by_query, cutoffs)
        return measures | dict.fromkeys(OF_CHOICES, Estimate())

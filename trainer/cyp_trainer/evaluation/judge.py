"""The measures of docs/evaluation.md, for any scores on one log."""

from typing import NamedTuple

import numpy as np

from cyp_model.errors import CypError
from cyp_model.lists import Scores
from cyp_trainer.clicklog import ClickLog
from cyp_trainer.evaluation.bootstrap import MIN_UNITS, Bootstrap, Estimate
from cyp_trainer.evaluation.choice_measures import JudgedLists, measure_choices
from cyp_trainer.evaluation.choices import Choices
from cyp_trainer.evaluation.click_curves import areas_under_curves
from cyp_trainer.evaluation.log_loss import SlotOutcomes, slot_outcomes
from cyp_trainer.evaluation.measures import OF_CHOICES

CUTOFFS = (1, 5)


class LogSize(NamedTuple):
    impressions: int
    lists: int  # distinct ones
    queries: int
    queries_with_a_choice: int


class JudgedPart(NamedTuple):
    size: LogSize
    measures: dict[str, Estimate]


class Judge:
    """Every result of one judge rests on the same resamples, so `a - b` is a paired difference.

    `truth` has a click yield for each row, to use in place of the observed one where it is known.
    """

    def __init__(self, log: ClickLog, truth: np.ndarray | None = None) -> None:
        choices = Choices(log)
        self._log = log
        self._choices = choices
        self._clicks = log.clicks if truth is None else truth * log.impressions
        self._yields = choices.pooled(self._clicks / log.impressions)
        self.size = self._size(slice(None))
        has_choices = self.size.queries_with_a_choice > 0
        self.can_judge_choices = has_choices and (truth is not None or not choices.are_seen_once)
        self._by_query = Bootstrap(self.size.queries)

        # Log loss, the AUCs and calibration resample `unit`, which has an entry for each row.
        are_single = log.impressions.sum() < 2 * len(log)
        by_row = are_single or self.size.queries < MIN_UNITS
        self.unit = np.arange(len(log)) if by_row else choices.query_of_row
        self.bootstrap = Bootstrap(len(log)) if by_row else self._by_query
        self.units = "requests" if are_single else "lists" if by_row else "queries"

    def measure(self, scores: Scores, cutoffs: tuple[int, ...] = CUTOFFS) -> dict[str, Estimate]:
        """`scores` has a click yield for each row of the log, and may have a click rate for each slot."""
        return self.measure_parts(scores, [None], cutoffs)[0].measures

    def measure_parts(
        self, scores: Scores, parts: list[np.ndarray | None], cutoffs: tuple[int, ...] = CUTOFFS
    ) -> list[JudgedPart]:
        """A part is None for the whole log, or a mask of rows that keeps those of one list together."""
        log = self._log
        if len(scores.click_yields) != len(log) or not np.isfinite(scores.click_yields).all():
            raise CypError("some lists have no finite score, so they cannot be judged; train the model again")
        choices = self._choices
        predicted = choices.pooled(scores.click_yields)
        all_lists = JudgedLists(choices.choice, choices.query, choices.impressions, self._yields, predicted)
        all_slots = slot_outcomes(log, scores)
        row_of_slot = log.lists.list_of_slot
        losses = np.bincount(row_of_slot, all_slots.losses(), len(log))
        ads_shown = log.impressions * log.lists.depth
        predicted_clicks = scores.click_yields * log.impressions

        def judge(mask: np.ndarray | None) -> JudgedPart:
            rows = slice(None) if mask is None else np.flatnonzero(mask)
            distinct = slice(None) if mask is None else np.flatnonzero(mask[choices.row])
            unit = self.unit[rows]
            measures = {
                "log_loss": self.bootstrap.ratio(unit, losses[rows], ads_shown[rows]),
                "calibration": self.bootstrap.ratio(unit, predicted_clicks[rows], self._clicks[rows]),
                "auc": Estimate(),
                "pr_auc": Estimate(),
            }
            if scores.click_rates is not None:
                measures |= self._areas(all_slots, row_of_slot, mask)
            lists = JudgedLists(*(column[distinct] for column in all_lists))
            return JudgedPart(self._size(distinct), measures | self._of_lists(lists, cutoffs))

        return list(map(judge, parts))

    def _areas(self, slots: SlotOutcomes, row: np.ndarray, mask: np.ndarray | None) -> dict[str, Estimate]:
        """Over the slots whose own clicks are known."""
        known = ~np.isnan(self._log.slot_clicks)
        if mask is not None:
            known &= np.repeat(mask, self._log.lists.depth)
        if not known.any():
            return {}
        if not known.all():
            picked = np.flatnonzero(known)
            slots = SlotOutcomes(*(column[picked] for column in slots))
            row = row[picked]
        return areas_under_curves(slots, self.unit[row], self.bootstrap)

    def _of_lists(self, lists: JudgedLists, cutoffs: tuple[int, ...]) -> dict[str, Estimate]:
        errors = lists.impressions * (lists.predicted - lists.yields) ** 2
        squared = self._by_query.ratio(lists.query, errors, lists.impressions)
        rmse = {"rmse": Estimate(squared.value**0.5, np.sqrt(squared.draws))}
        if not self.can_judge_choices:
            return rmse | dict.fromkeys(OF_CHOICES, Estimate())
        return rmse | measure_choices(lists, self._by_query, cutoffs)

    def _size(self, distinct: np.ndarray | slice) -> LogSize:
        choice = self._choices.choice[distinct]
        query = self._choices.query[distinct]
        has_rival = np.bincount(choice)[choice] > 1
        return LogSize(
            impressions=round(self._choices.impressions[distinct].sum()),
            lists=len(choice),
            queries=int(np.count_nonzero(np.bincount(query))),
            queries_with_a_choice=int(np.count_nonzero(np.bincount(query[has_rival]))),
        )

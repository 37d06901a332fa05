"""The measures of docs/evaluation.md, for any scores on one log."""

import numpy as np

from cyp_model.errors import CypError
from cyp_model.lists import Scores
from cyp_trainer.clicklog import ClickLog
from cyp_trainer.evaluation.bootstrap import Bootstrap, Estimate
from cyp_trainer.evaluation.choices import Choices
from cyp_trainer.evaluation.precision_recall import precision_recall_auc
from cyp_trainer.evaluation.ranking import Ranking

LABELS = {
    "precision@1": "Precision@1",
    "precision@5": "Precision@5",
    "map": "MAP",
    "rgcy@1": "RGCY@1",
    "rgcy@5": "RGCY@5",
    "regret": "Regret",
    "rmse": "RMSE",
    "calibration": "Predicted / observed clicks",
    "pr_auc": "Per-ad PR AUC",
}


class Judge:
    """Every result of one judge rests on the same resampled queries, so `a - b` is a paired difference.

    `truth` has a click yield for each row, to use in place of the observed one where it is known.
    """

    def __init__(self, log: ClickLog, truth: np.ndarray | None = None) -> None:
        choices = Choices(log)
        self._log = log
        self._choices = choices
        self._yields = choices.pooled(log.click_yield if truth is None else truth)
        self._ideal = Ranking(choices.choice, self._yields)
        self._best = self._ideal.sum_of_top(self._yields, 1)
        self._relevant = self._yields > self._best[choices.choice] - 1e-10
        self._traffic = np.bincount(choices.choice, choices.impressions)
        self._logged = np.bincount(choices.choice, choices.impressions * self._yields) / self._traffic
        self._query = choices.query[np.cumsum(self._ideal.size) - 1]
        self.queries = len(np.unique(self._query))
        self.queries_with_a_choice = len(np.unique(self._query[self._ideal.size > 1]))
        self.distinct_lists = len(self._yields)
        self._bootstrap = Bootstrap(self.queries)

    def measure(self, scores: Scores, cutoffs: tuple[int, ...] = (1, 5)) -> dict[str, Estimate]:
        """`scores` has a click yield for each row of the log, and may have a click rate for each slot."""
        if len(scores.click_yields) != len(self._log) or not np.isfinite(scores.click_yields).all():
            raise CypError("some lists have no finite score, so they cannot be judged; train the model again")
        choices = self._choices
        predicted = choices.pooled(scores.click_yields)
        shown = choices.impressions
        ranking = Ranking(choices.choice, predicted)
        squared = self._bootstrap.ratio(choices.query, shown * (predicted - self._yields) ** 2, shown)
        return {
            **{f"precision@{n}": self._precision(ranking, n) for n in cutoffs},
            "map": self._mean(ranking.average_precision(self._relevant)),
            **{f"rgcy@{n}": self._rgcy(ranking, n) for n in cutoffs},
            "regret": self._mean(self._best - ranking.sum_of_top(self._yields, 1)),
            "rmse": Estimate(squared.value**0.5, np.sqrt(squared.draws)),
            "calibration": self._bootstrap.ratio(choices.query, shown * predicted, shown * self._yields),
            "pr_auc": self._pr_auc(scores.click_rates),
        }

    def _mean(self, figures: np.ndarray, cutoff: int = 1) -> Estimate:
        """Over the choices with more lists than the cutoff. Every order of the others is as good."""
        open_ = self._ideal.size > cutoff
        return self._bootstrap.mean(self._query[open_], figures[open_])

    def _precision(self, ranking: Ranking, cutoff: int) -> Estimate:
        found = ranking.sum_of_top(self._relevant, cutoff)
        return self._mean(found / self._ideal.sum_of_top(self._relevant, cutoff), cutoff)

    def _rgcy(self, ranking: Ranking, cutoff: int) -> Estimate:
        open_ = self._ideal.size > cutoff
        gain = (ranking.sum_of_top(self._yields, cutoff) / cutoff - self._logged) * self._traffic
        room = (self._ideal.sum_of_top(self._yields, cutoff) / cutoff - self._logged) * self._traffic
        return self._bootstrap.ratio(self._query[open_], gain[open_], room[open_])

    def _pr_auc(self, rates: np.ndarray | None) -> Estimate:
        log = self._log
        known = ~np.isnan(log.slot_clicks)
        if rates is None or not known.any():
            return Estimate()
        row = log.lists.list_of_slot[known]
        query = self._choices.query_of_row[row]
        return precision_recall_auc(
            rates[known], log.slot_clicks[known], log.impressions[row], query, self._bootstrap
        )

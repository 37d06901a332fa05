"""The measures on parts of a log: by depth, cold ads and unseen queries."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from cyp_model.lists import Lists, Scores
from cyp_trainer.clicklog import ClickLog
from cyp_trainer.evaluation.bootstrap import Estimate
from cyp_trainer.evaluation.judge import Judge


@dataclass(frozen=True, eq=False)
class Slice:
    impressions: int
    lists: int
    queries: int
    queries_with_a_choice: int
    measures: dict[str, Estimate]

    def to_json(self) -> dict[str, Any]:
        return vars(self) | {"measures": {name: figure.to_json() for name, figure in self.measures.items()}}


def slices_of(lists: Lists, cold: np.ndarray, unseen: np.ndarray) -> dict[str, np.ndarray]:
    """A mask of rows for each slice that has any. `cold` follows `lists.ad_ids`, `unseen` its queries."""
    has_cold_ad = np.bincount(lists.list_of_slot, cold[lists.ad], len(lists)) > 0
    masks = {f"depth_{depth}": lists.depth == depth for depth in np.unique(lists.depth)} | {
        "warm_ads": ~has_cold_ad,
        "cold_ads": has_cold_ad,
        "seen_queries": ~unseen[lists.query],
        "unseen_queries": unseen[lists.query],
    }
    return {name: rows for name, rows in masks.items() if rows.any()}


def judge_slice(log: ClickLog, scores: Scores, rows: np.ndarray | None = None) -> Slice:
    if rows is not None:
        rates = None if scores.click_rates is None else scores.click_rates[log.lists.slots_of(rows)]
        log, scores = log.take(rows), Scores(scores.click_yields[rows], rates)
    judge = Judge(log)
    sizes = round(log.impressions.sum()), judge.distinct_lists, judge.queries, judge.queries_with_a_choice
    return Slice(*sizes, judge.measure(scores))

"""Queries for which a shorter list beat a longer one."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from cyp_model.ads import Ad
from cyp_model.lists import Scores
from cyp_trainer.clicklog import ClickLog
from cyp_trainer.evaluation.choices import LoggedChoices

_MIN_IMPRESSIONS = 20
_MIN_STANDARD_ERRORS = 2
_MOST_SHOWN = 10


class ShownList(NamedTuple):
    ads: list[str]  # titles, or ids where there is none
    impressions: float
    observed: float
    predicted: float


class ShorterWin(NamedTuple):
    query: str
    shorter: ShownList
    longer: ShownList


def shorter_wins(log: ClickLog, scores: Scores, ads: Mapping[str, Ad]) -> list[ShorterWin]:
    """The clearest cases in which a query's best list beat the best of its longer lists."""
    choices = LoggedChoices(log)
    observed = choices.pooled(log.click_yield)
    predicted = choices.pooled(scores.click_yields)
    depth = log.lists.depth[choices.row]

    def best_of_each_choice(eligible: np.ndarray) -> np.ndarray:
        return eligible[np.unique(choices.choice[eligible], return_index=True)[1]]

    ranked = np.argsort(-observed, kind="stable")
    ranked = ranked[choices.impressions[ranked] >= _MIN_IMPRESSIONS]
    best = best_of_each_choice(ranked)
    best_of = np.zeros(len(observed), int)
    best_of[choices.choice[best]] = best
    longer = best_of_each_choice(ranked[depth[ranked] > depth[best_of[choices.choice[ranked]]]])
    shorter = best_of[choices.choice[longer]]
    # Clicks are taken as Poisson, which overstates their noise.
    shown = choices.impressions
    clicks = shown * observed
    variance = (clicks[shorter] + clicks[longer] + 1) / (shown[shorter] * shown[longer])
    margin = (observed[shorter] - observed[longer]) / np.sqrt(variance)

    def describe(n: int) -> ShownList:
        titles = [ads.get(ad_id, Ad()).title or ad_id for ad_id in log.lists.ads_of(choices.row[n])]
        return ShownList(titles, shown[n], observed[n], predicted[n])

    query = log.lists.query[choices.row[shorter]]
    return [
        ShorterWin(log.lists.queries[query[n]], describe(shorter[n]), describe(longer[n]))
        for n in np.argsort(-margin)[:_MOST_SHOWN]
        if margin[n] >= _MIN_STANDARD_ERRORS
    ]

"""How well scores choose among the lists that a log shows for one query."""

from typing import NamedTuple

import numpy as np

from cyp_trainer.evaluation.bootstrap import Bootstrap, Estimate
from cyp_trainer.evaluation.ranking import Ranking


class JudgedLists(NamedTuple):
    """Each array has an entry for each distinct list, and is sorted by choice."""

    choice: np.ndarray
    query: np.ndarray
    impressions: np.ndarray
    yields: np.ndarray
    predicted: np.ndarray


def measure_choices(
    lists: JudgedLists, bootstrap: Bootstrap, cutoffs: tuple[int, ...]
) -> dict[str, Estimate]:
    """Precision and RGCY at each cutoff, MAP, regret and the gain in clicks. `bootstrap` is over queries."""
    _, first, choice = np.unique(lists.choice, return_index=True, return_inverse=True)
    query = lists.query[first]
    yields = lists.yields
    ideal = Ranking(choice, yields)
    ranking = Ranking(choice, lists.predicted)
    best = ideal.sum_of_top(yields, 1)
    picked = ranking.sum_of_top(yields, 1)
    relevant = yields > best[choice] - 1e-10
    traffic = np.bincount(choice, lists.impressions)
    logged = np.bincount(choice, lists.impressions * yields) / traffic

    def mean(figures: np.ndarray, cutoff: int = 1) -> Estimate:
        """Over the choices with more lists than the cutoff. Every order of the others is as good."""
        counted = ideal.size > cutoff
        return bootstrap.mean(query[counted], figures[counted])

    def precision(cutoff: int) -> Estimate:
        return mean(ranking.sum_of_top(relevant, cutoff) / ideal.sum_of_top(relevant, cutoff), cutoff)

    def rgcy(cutoff: int) -> Estimate:
        counted = ideal.size > cutoff
        gain = (ranking.sum_of_top(yields, cutoff) / cutoff - logged) * traffic
        room = (ideal.sum_of_top(yields, cutoff) / cutoff - logged) * traffic
        return bootstrap.ratio(query[counted], gain[counted], room[counted])

    def click_gain() -> Estimate:
        """A share of all the log's clicks, though only queries with a choice can add to them."""
        gains = bootstrap.sums(query, (picked - logged) * traffic)
        gain = bootstrap.estimate(query[ideal.size > 1], gains)
        clicks = bootstrap.estimate(query, bootstrap.sums(query, logged * traffic))
        return gain.as_share_of(clicks) if (ideal.size > 1).any() else Estimate()

    return {
        "click_gain": click_gain(),
        **{f"precision@{cutoff}": precision(cutoff) for cutoff in cutoffs},
        "map": mean(ranking.average_precision(relevant)),
        **{f"rgcy@{cutoff}": rgcy(cutoff) for cutoff in cutoffs},
        "regret": mean(best - picked),
    }

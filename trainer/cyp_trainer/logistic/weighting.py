"""How much each list counts: older ones less, and the clicks of a passing sale as those of a usual day."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from cyp_model.kernels.hashing import mix_all
from cyp_model.kernels.index import number_keys
from cyp_model.lists import NO_TIME
from cyp_model.times import DAY
from cyp_trainer.clicklog import ClickLog
from cyp_trainer.coec import clicks_by_slot, coec, expected_clicks
from cyp_trainer.logistic.unusual_days import find_unusual_days
from cyp_trainer.settings import Feature
from cyp_trainer.threads import side_by_side

HALF_LIVES = (np.inf, 112, 56, 28, 14, 7, 3.5)  # days
MIN_WEIGHT = 0.001
STANDARD_ERRORS = 2.5
LEAST_QUERIES = 30  # A standard error over fewer could show no gain, so it is then taken over the lists.


class Weighting(NamedTuple):
    newest: float = 0  # epoch seconds. The latest tenth of the lists are new, so a stray date ages nothing.
    oldest: int = 0  # A list with no time counts as this old.
    half_life_days: float = np.inf
    unusual_days: tuple[tuple[int, float], ...] = ()  # each with its click rate over the usual one

    @property
    def stated_half_life(self) -> float | None:
        """For the manifest, which has no infinity."""
        return self.half_life_days if self.half_life_days < np.inf else None

    def by_age(self, times: np.ndarray) -> np.ndarray:
        """The weight of the lists at these times."""
        age = np.maximum(self.newest - np.where(times == NO_TIME, self.oldest, times), 0) / DAY
        return np.maximum(0.5 ** (age / self.half_life_days), MIN_WEIGHT)

    def of_clicks(self, times: np.ndarray) -> np.ndarray:
        """The same for their clicks."""
        weights = self.by_age(times)
        days = times // DAY
        for day, level in self.unusual_days:
            weights[days == day] /= level
        return weights


def learn_weighting(log: ClickLog, held_out: np.ndarray, features: Collection[Feature]) -> Weighting:
    """`held_out` is a mask of the latest lists."""
    times = log.lists.time
    known = times != NO_TIME
    if not known.any() or Feature.RECENCY not in features:
        return Weighting()
    oldest = int(times[known].min())
    newest = float(np.quantile(np.where(known, times, oldest), 0.9))
    weighting = Weighting(newest, oldest, unusual_days=tuple(find_unusual_days(log).items()))
    if not held_out.any():
        return weighting
    return weighting._replace(half_life_days=_best_half_life(log, held_out, weighting))


def _best_half_life(log: ClickLog, held_out: np.ndarray, weighting: Weighting) -> float:
    """Tries each on a model that costs nothing: the COEC of each query, times that of each ad under it."""
    lists = log.lists
    row = lists.list_of_slot
    query = lists.query[row]
    match, _ = number_keys(mix_all(query.astype(np.uint64) << np.uint64(32) | lists.ad.astype(np.uint64)))
    later = np.flatnonzero(held_out[row])
    unit = query[later] if len(np.unique(query[later])) >= LEAST_QUERIES else row[later]
    clicks = clicks_by_slot(log) * weighting.of_clicks(lists.time)[row]
    expected = expected_clicks(log)
    earlier_clicks = ~held_out[row] * clicks
    earlier_expected = ~held_out[row] * expected
    query_of_match = np.zeros(match.max() + 1, np.int64)
    query_of_match[match] = query

    def losses_by_unit(match_clicks: np.ndarray, match_expected: np.ndarray) -> np.ndarray:
        lift = coec(np.bincount(query_of_match, match_clicks), np.bincount(query_of_match, match_expected))
        lift = lift[query_of_match]
        lift *= coec(match_clicks, match_expected * lift)
        mean = expected[later] * lift[match[later]]
        mean *= (clicks[later].sum() + 1) / (mean.sum() + 1)  # A shift of the whole level changes no choice.
        return np.bincount(unit, mean - clicks[later] * np.log(mean))

    plain_sums = np.array([np.bincount(match, earlier_clicks), np.bincount(match, earlier_expected)])
    unweighted = losses_by_unit(*plain_sums)

    def gains_by_unit(half_life: float) -> np.ndarray:
        """Lighter weights also curb this model's noise, so forgetting must beat even ones as light."""
        weights = weighting._replace(half_life_days=half_life).by_age(lists.time)[row]
        sums = [np.bincount(match, weights * counts) for counts in (earlier_clicks, earlier_expected)]
        as_light = losses_by_unit(*plain_sums * np.average(weights, weights=earlier_expected))
        return min(unweighted, as_light, key=np.sum) - losses_by_unit(*sums)

    gains = np.array([np.zeros(len(unweighted)), *side_by_side(gains_by_unit, HALF_LIVES[1:])])
    # Forgetting must gain several standard errors, since the best of six is lucky.
    standard_errors = np.sqrt((gains**2).sum(1))
    return HALF_LIVES[int(np.argmax(gains.sum(1) - STANDARD_ERRORS * standard_errors))]

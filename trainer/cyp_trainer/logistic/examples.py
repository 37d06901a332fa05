"""What the default model is fitted on: the log's lists, weighted by age and merged where alike."""

from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np

from cyp_model.kernels.hashing import mix_all
from cyp_model.kernels.index import number_keys
from cyp_model.lists import NO_TIME, Lists
from cyp_model.scoring.searches import row_keys, time_of_week
from cyp_trainer.clicklog import ClickLog
from cyp_trainer.coec import clicks_by_slot, coec, reference_rates
from cyp_trainer.randomness import random_for
from cyp_trainer.settings import Feature

DAY = 86_400
ERAS = 8
HALF_LIVES = (np.inf, 112, 56, 28, 14, 7, 3.5)  # days
MIN_WEIGHT = 0.001
# Telling times of the week apart multiplies the rows by up to 28. It may add at most these.
MAX_ROWS_FOR_TIME = 500_000


@dataclass(frozen=True)
class Examples:
    log: ClickLog  # Its counts are weighted, and its times are times of the week.
    held_out: np.ndarray  # (rows,)
    era: np.ndarray  # (rows,). A row's click-feedback features count only the rows of earlier eras.
    row_of_list: np.ndarray  # for each list of the original log
    half_life_days: float | None
    mean_weights: np.ndarray  # (rows,): of its impressions, each counted by its weight
    weights: np.ndarray | float = 1.0  # of each list of the original log


def make_examples(log: ClickLog, held_out: np.ndarray, features: Collection[Feature], seed: int) -> Examples:
    """Merges the lists that no feature tells apart, unless the mask `held_out` picks only some of them."""
    lists = log.lists
    timed = bool((lists.time != NO_TIME).any())
    half_life = np.inf
    if timed and held_out.any() and Feature.RECENCY in features:
        half_life = _best_half_life(log, held_out)
    weight = _weights(_age_in_days(lists), half_life)
    era = np.zeros(len(log), np.int64)
    if Feature.COEC in features or Feature.MIXTURE in features:
        era = _eras(lists, held_out, seed)

    keys = _list_keys(lists, lists.query, lists.context, era, held_out)
    row, _ = number_keys(keys)
    times = np.full(len(log), NO_TIME)
    if timed and Feature.TIME in features:
        week_times = time_of_week(lists.time)
        timed_row, _ = number_keys(_mix(keys ^ week_times.astype(np.uint64)))
        if timed_row.max() - row.max() <= MAX_ROWS_FOR_TIME:
            row = timed_row
            times = week_times

    member = np.empty(row.max() + 1, np.int64)  # one list of each row
    member[row] = np.arange(len(log))
    merged = replace(lists, time=times).take(member)
    of_slot = lists.list_of_slot
    slot = merged.starts[row[of_slot]] + lists.rank
    weighted = ClickLog(
        merged,
        np.bincount(row, log.impressions * weight),
        np.bincount(row, log.clicks * weight),
        np.bincount(slot, log.slot_clicks * weight[of_slot]),
    )
    mean_weights = np.bincount(row, log.impressions * weight**2) / weighted.impressions
    days = half_life if half_life < np.inf else None
    return Examples(weighted, held_out[member], era[member], row, days, mean_weights, weight)


def _mix(keys: np.ndarray) -> np.ndarray:
    return mix_all(keys + np.uint64(1))


def _pair_keys(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return _mix(first.astype(np.uint64) << np.uint64(32) | second.astype(np.uint64))


def _list_keys(lists: Lists, *columns: np.ndarray) -> np.ndarray:
    """Keys that are equal where the ads, their positions, the user's columns and these columns are."""
    slot_keys = _pair_keys(lists.ad, lists.position)
    for name, feature in lists.features.items():
        values = (
            feature.values[lists.list_of_slot] if name in lists.schema.names("request") else feature.values
        )
        slot_keys = _mix(slot_keys ^ row_keys(values.astype(float)[:, None]))
    keys = np.add.reduceat(slot_keys, lists.starts[:-1])
    for column in (lists.page_depth, *columns):
        keys = _mix(keys ^ column.astype(np.uint64))
    return keys


def _age_in_days(lists: Lists) -> np.ndarray:
    """The latest tenth of the lists are new, so that a stray date ages nothing. No time counts as oldest."""
    known = lists.time != NO_TIME
    if not known.any():
        return np.zeros(len(lists))
    times = np.where(known, lists.time, lists.time[known].min())
    return np.maximum(np.quantile(times, 0.9) - times, 0) / DAY


def _weights(age: np.ndarray, half_life: float) -> np.ndarray:
    return np.maximum(0.5 ** (age / half_life), MIN_WEIGHT)


def _eras(lists: Lists, held_out: np.ndarray, seed: int) -> np.ndarray:
    """Equal shares of the rows in order of time, at random within a period. Held-out rows come last."""
    order = np.lexsort((random_for("eras", seed).random(len(lists)), lists.time, held_out))
    era = np.empty(len(lists), np.int64)
    era[order] = np.minimum(np.arange(len(lists)) * (ERAS - 1) // (~held_out).sum(), ERAS - 1)
    return era


def _best_half_life(log: ClickLog, held_out: np.ndarray) -> float:
    """Tries each on a model that costs nothing: the COEC of each query, times that of each ad under it."""
    lists = log.lists
    row = lists.list_of_slot
    query = lists.query[row]
    match, _ = number_keys(_pair_keys(query, lists.ad))
    age = _age_in_days(lists)[row]
    later = held_out[row]
    clicks = clicks_by_slot(log)
    expected = log.impressions[row] * reference_rates(log)

    def losses_by_query(weights: np.ndarray | float) -> np.ndarray:
        weight = ~later * weights
        predicted = expected
        for group in (query, match):
            lift = coec(np.bincount(group, weight * clicks), np.bincount(group, weight * predicted))
            predicted = predicted * lift[group]
        mean = predicted[later]
        mean *= (clicks[later].sum() + 1) / (mean.sum() + 1)  # A shift of the whole level changes no choice.
        return np.bincount(query[later], mean - clicks[later] * np.log(mean))

    unweighted = losses_by_query(1.0)

    def gains_by_query(half_life: float) -> np.ndarray:
        """Lighter weights also curb this model's noise, so forgetting must beat even ones as light."""
        weights = _weights(age, half_life)
        as_light = losses_by_query(float(np.average(weights, weights=expected * ~later)))
        return min(unweighted, as_light, key=np.sum) - losses_by_query(weights)

    gains = np.array([np.zeros(len(unweighted)), *map(gains_by_query, HALF_LIVES[1:])])
    # Forgetting must gain more than one standard error, taken over the queries.
    standard_errors = np.sqrt((gains**2).sum(1))
    return HALF_LIVES[int(np.argmax(gains.sum(1) - standard_errors))]

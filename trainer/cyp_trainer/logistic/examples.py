"""What the default model is fitted on: the log's lists, weighted by age and merged where alike."""

from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np

from cyp_model.kernels.hashing import mix_all
from cyp_model.kernels.index import number_keys
from cyp_model.lists import NO_TIME, Lists
from cyp_model.scoring.searches import row_keys, time_of_week
from cyp_trainer.clicklog import ClickLog
from cyp_trainer.logistic.thinning import Thinning
from cyp_trainer.logistic.weighting import Weighting, learn_weighting
from cyp_trainer.randomness import random_for
from cyp_trainer.settings import Feature

ERAS = 8
# Telling times of the week apart multiplies the rows by up to 28. It may add at most these.
MAX_ROWS_FOR_TIME = 500_000


@dataclass(frozen=True)
class Examples:
    log: ClickLog  # Its counts are weighted, and its times are times of the week.
    held_out: np.ndarray  # (rows,)
    era: np.ndarray  # (rows,). A row's click-feedback features count only the rows of earlier eras.
    row_of_list: np.ndarray  # for each list of the original log
    weighting: Weighting
    mean_weights: np.ndarray  # (rows,): of its impressions, each counted by its weight
    thinning: Thinning | None  # by row
    weights: np.ndarray  # of each list of the original log


def make_examples(
    log: ClickLog,
    held_out: np.ndarray,
    features: Collection[Feature],
    seed: int,
    weighting: Weighting | None = None,
    thinning: Thinning | None = None,
) -> Examples:
    """Merges the lists that no feature tells apart, unless the mask `held_out` picks only some of them.

    If `log` was thinned, each list counts for those that it stands for.
    """
    lists = log.lists
    timed = bool((lists.time != NO_TIME).any())
    weighting = weighting or learn_weighting(log, held_out, features)
    by_age = weighting.by_age(lists.time)
    impressions = log.impressions * by_age / (thinning.chances if thinning else 1)
    click_weights = weighting.of_clicks(lists.time)
    era = np.zeros(len(log), np.int64)
    if Feature.COEC in features or Feature.MIXTURE in features:
        era = _eras(lists, held_out, seed)

    keys = _list_keys(lists, lists.query, lists.context, era, held_out)
    if thinning:
        keys = _mix(keys ^ row_keys(np.column_stack(thinning)))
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
        np.bincount(row, impressions),
        np.bincount(row, log.clicks * click_weights),
        np.bincount(slot, log.slot_clicks * click_weights[of_slot]),
    )
    return Examples(
        log=weighted,
        held_out=held_out[member],
        era=era[member],
        row_of_list=row,
        weighting=weighting,
        mean_weights=np.bincount(row, impressions * by_age) / weighted.impressions,
        thinning=thinning.take(member) if thinning else None,
        weights=by_age,
    )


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


def _eras(lists: Lists, held_out: np.ndarray, seed: int) -> np.ndarray:
    """Equal shares of the rows in order of time, at random within a period. Held-out rows come last."""
    order = np.lexsort((random_for("eras", seed).random(len(lists)), lists.time, held_out))
    era = np.empty(len(lists), np.int64)
    era[order] = np.minimum(np.arange(len(lists)) * (ERAS - 1) // (~held_out).sum(), ERAS - 1)
    return era

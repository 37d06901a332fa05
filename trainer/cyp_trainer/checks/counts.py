"""Clicks that no users could have made, judged with no model to compare them with."""

import numpy as np
from scipy.special import chdtrc

from cyp_model.lists import NO_TIME
from cyp_model.times import DAY, spell_day
from cyp_trainer.checks.groups import group_numbers
from cyp_trainer.clicklog import ClickLog

LEAST_COUNTS = 30  # So many are all even by chance once in a billion times.
LEAST_CLICKS = 500  # at the top position, and again below it
FLAT = 1e-4  # the least chance of differences as large as those that are seen


def multiplied_clicks(log: ClickLog) -> str | None:
    """Says so if the sums of the log, or of one day, count each click several times, as a bad join does."""
    lists = log.lists
    row = lists.list_of_slot
    is_total = np.isnan(log.slot_clicks)
    clicks = np.where(is_total, log.clicks[row] * (lists.rank == 0), log.slot_clicks)
    telling = (clicks > 0) & (is_total | (clicks < log.impressions[row]))  # The others may have been capped.
    clicks = clicks[telling].round().astype(np.int64)
    shown = log.impressions[row[telling]].round().astype(np.int64)
    time = lists.time[row[telling]]
    parts = {"": np.ones(len(time), bool)}
    for day in np.unique(time[time != NO_TIME] // DAY):
        parts[f" on {spell_day(day * DAY)}"] = time // DAY == day
    for where, part in parts.items():
        factor = _common_factor(clicks[part], shown[part])
        if factor > 1:
            return f"clicks look counted {factor} times{where}: all {part.sum():,} counts divide by {factor}"
    return None


def _common_factor(clicks: np.ndarray, shown: np.ndarray) -> int:
    """That of the clicks, unless the log looks rounded or scaled up from a sample."""
    if len(clicks) < LEAST_COUNTS:
        return 1
    factor = int(np.gcd.reduce(clicks))
    of_impressions = np.gcd.reduce(shown)
    distinct = len(np.unique(clicks))
    if of_impressions % factor:
        return factor if distinct >= 3 else 1
    return factor if factor < 5 and of_impressions != factor and distinct >= LEAST_COUNTS / 2 else 1


def clicks_follow_nothing(log: ClickLog) -> bool:
    """Whether position, ad and query all leave the click rate alone, in a log that is large enough to say."""
    lists = log.lists
    if not log.has_slot_clicks:
        return False
    row = lists.list_of_slot
    shown = log.impressions[row]
    clicks = np.minimum(log.slot_clicks, shown)
    rate = clicks.sum() / shown.sum()
    top = lists.position == lists.position.min()
    if min(shown[top].sum(), shown[~top].sum()) * rate * (1 - rate) < LEAST_CLICKS:
        return False

    def is_flat(key: np.ndarray) -> bool:
        group = group_numbers(key)
        # Groups with few clicks are pooled, so that the sum of squares has its usual distribution.
        group = group_numbers(np.where(np.bincount(group, shown)[group] * rate < 1, -1, group))
        expected = np.bincount(group, shown) * rate
        squares = (np.bincount(group, clicks) - expected) ** 2 / (expected * (1 - rate))
        return len(squares) < 2 or bool(chdtrc(len(squares) - 1, squares.sum()) > FLAT)

    return all(map(is_flat, (top, lists.position, lists.ad, lists.query[row])))

"""Finds the days of a sale or a holiday, which the model must take neither for a weekend nor for a trend."""

import numpy as np

from cyp_model.lists import NO_TIME
from cyp_model.times import DAY
from cyp_trainer.clicklog import ClickLog
from cyp_trainer.coec import clicks_by_slot, coec, dispersion, expected_clicks

LEAST_DAYS = 8  # A shorter log has no weekday twice.
REACH = 7  # days on either side, whose median is the level of the time
LEAST_CHANGE = 0.1  # in the logarithm of the click rate
STANDARD_ERRORS = 3.5
LARGEST_CHANGE = np.log(3)


def find_unusual_days(log: ClickLog) -> dict[int, float]:
    """By day since 1970: its click rate, over what the days around it and its weekday lead one to expect.

    A lasting change moves the median of the days around it, and a weekly one that of the weekday.
    """
    lists = log.lists
    row = lists.list_of_slot
    days, day = np.unique(lists.time // DAY, return_inverse=True)
    dated = days != NO_TIME // DAY
    if dated.sum() < LEAST_DAYS:
        return {}
    clicks = clicks_by_slot(log)
    expected = expected_clicks(log)
    # A day of other devices, queries or ads is not unusual, since the model knows those.
    for group in (lists.context[row], lists.query[row], lists.ad):
        expected *= coec(np.bincount(group, clicks), np.bincount(group, expected))[group]
    days = days[dated]
    expected = np.bincount(day[row], expected, len(dated))[dated]
    clicks = np.bincount(day[row], clicks, len(dated))[dated]
    levels = np.log(coec(clicks, expected))

    changes = levels - _median_around(days, levels)
    weekly = np.zeros(len(days))
    for weekday in np.unique(days % 7):
        alike = days % 7 == weekday
        weekly[alike] = np.median([0, *changes[alike]])  # Of two weekends, the tamer is the usual one.
    changes -= weekly
    standard_errors = np.sqrt(dispersion(clicks, expected) / (expected + 1e-9))
    is_unusual = abs(changes) > np.maximum(LEAST_CHANGE, STANDARD_ERRORS * standard_errors)
    ratios = np.exp(changes.clip(-LARGEST_CHANGE, LARGEST_CHANGE))
    return dict(zip(days[is_unusual].tolist(), ratios[is_unusual].tolist(), strict=True))


def _median_around(days: np.ndarray, levels: np.ndarray) -> np.ndarray:
    return np.array([np.median(levels[abs(days - day) <= REACH]) for day in days])

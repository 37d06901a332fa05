"""Rows that a wrong clock dated after the true end of the log."""

import time
from dataclasses import replace

import numpy as np

from cyp_model.lists import NO_TIME
from cyp_model.times import DAY, YEAR
from cyp_trainer.clicklog import ClickLog

FEW = 0.05  # of a typical day's impressions


def undate_future_rows(log: ClickLog) -> tuple[ClickLog, int]:
    """The log with no time on its misdated lists and a true `latest_log_time`, and their impressions.

    They are the lesser part of the log, and follow a gap. They are also few, or a year ahead of the rest,
    or in the future. A log whose end is still in the future gets no `latest_log_time`.
    """
    dated = log.lists.time != NO_TIME
    periods, period = np.unique(log.lists.time[dated], return_inverse=True)
    if (log.source.get("latest_log_time") or 0) > time.time() + DAY:  # Unless a true end is found below.
        log = replace(log, source=log.source | {"latest_log_time": None})
    if len(periods) < 2:
        return log, 0
    impressions = np.bincount(period, log.impressions[dated])
    days = np.bincount(np.unique(periods // DAY, return_inverse=True)[1], impressions)
    typical_day = np.quantile(days, 0.5, weights=days, method="inverted_cdf")
    gap = np.diff(periods)
    after = impressions.sum() - np.cumsum(impressions)[:-1]
    odd = (after < FEW * typical_day) | (gap > YEAR) | (periods[1:] > time.time())
    odd &= (gap >= DAY / 2) & (after < impressions.sum() / 2)
    if not odd.any():
        return log, 0
    last = int(periods[odd.argmax()])
    lists = replace(log.lists, time=np.where(log.lists.time > last, NO_TIME, log.lists.time))
    source = log.source | {"latest_log_time": last}
    return replace(log, lists=lists, source=source), round(after[odd.argmax()])

"""How long conversions take, and so how far each click of a log has had its chance to convert."""

from typing import Any, NamedTuple

import numpy as np

from cyp_model.lists import NO_TIME
from cyp_model.times import DAY
from cyp_trainer.clicklog import ClickLog, Conversions

POINTS = 100  # on the curve of delays
# A delay counts only if this share of the conversions, and this many, were watched for as long.
LEAST_WATCHED_SHARE = 0.1
LEAST_WATCHED = 5
ENOUGH_EXACT = 30  # With this many exact delays, the means of summed rows are left out.
SILENT_GAPS = 10  # With no conversion in this many of the usual gaps, the feed had not begun or has ended.
STRAY_SECONDS = 30 * DAY  # A conversion this long after all else is misdated.


class Delays(NamedTuple):
    """Points on a curve: the share of conversions that come within so many seconds of the impression."""

    seconds: list[float]
    shares: list[float]

    def share_by(self, ages: Any) -> Any:
        """Of one age, or of an array."""
        return np.interp(ages, self.seconds, self.shares, left=0)

    def wait_for(self, share: float) -> float:
        return float(np.interp(share, self.shares, self.seconds))


NO_DELAYS = Delays([0.0], [1.0])


class Maturity(NamedTuple):
    delays: Delays
    shares: np.ndarray  # (slots,): the chance that the log has a click's conversion, if it ever converts
    rate: float  # of all the log's clicks, once their conversions have come


def maturity_of(log: ClickLog, conversions: Conversions) -> Maturity:
    """`conversions` are the log's, and there is at least one."""
    times = _times_shown(log)[log.lists.list_of_slot]
    timed = ~np.isnan(times)
    converted = timed & (conversions.counts > 0)
    delays = NO_DELAYS
    shares = np.ones(len(times))
    if converted.any():
        counts = conversions.counts[converted]
        shown = times[converted]
        waits = conversions.delays[converted] / counts
        waits[_is_stray(shown + waits, np.nanmax(times))] = np.nan
        margin = SILENT_GAPS * (np.nanmax(times) - np.nanmin(times)) / counts.sum()
        end = (shown + np.nan_to_num(waits)).max() + margin
        ages = min(end, conversions.known_until or np.inf) - times
        delays = _fit_delays(waits, ages[converted], counts)
        shares[timed] = delays.share_by(ages[timed])
        shares[times < shown.min() - margin] = 0
        shares[converted] = np.maximum(shares[converted], delays.shares[0])
    rate = float(conversions.counts.sum() / (shares @ log.slot_clicks))
    return Maturity(delays, shares, min(rate, 1))


def failure_share(rates: np.ndarray, maturity: np.ndarray) -> np.ndarray:
    """How much of a failure a click is if it has not converted yet, and would in the end at this rate.

    With these weights, a plain logistic fit has the slope of the likelihood of what has been seen so far.
    """
    return maturity * (1 - rates + 1e-9) / (1 - rates * maturity + 1e-9)


def _times_shown(log: ClickLog) -> np.ndarray:
    """(lists,): the mean time of each one's impressions, if they were spread evenly. NaN with no time."""
    first = np.where(log.lists.time == NO_TIME, np.nan, log.lists.time)
    last = first if log.last_time is None else log.last_time
    return last - (last - first) * (1 - 1 / np.maximum(log.impressions, 1)) / 2


def _is_stray(moments: np.ndarray, last_shown: float) -> np.ndarray:
    later = np.append(last_shown, np.sort(moments[moments > last_shown]))
    last_sound = later[np.argmax(np.diff(later, append=np.inf) > STRAY_SECONDS)]
    return moments > last_sound


def _fit_delays(waits: np.ndarray, ages: np.ndarray, counts: np.ndarray) -> Delays:
    """By Kaplan and Meier's estimator in reverse time, since a log lacks the waits that pass a click's age.

    Each array has an item for each slot that converted. `waits` are its means, or NaN.
    """
    used = ~np.isnan(waits)
    if not used.any():
        return NO_DELAYS
    if (used & (counts == 1)).sum() >= ENOUGH_EXACT:
        used &= counts == 1
    ages = np.sort(np.maximum(ages, waits)[used])
    seconds, ended = np.unique(waits[used], return_counts=True)
    too_young = np.searchsorted(ages, seconds)
    at_risk = np.cumsum(ended) - too_young
    is_watched = len(ages) - too_young >= max(LEAST_WATCHED_SHARE * len(ages), LEAST_WATCHED)
    sooner = 1 - is_watched * ended / (at_risk + 1)  # given that it took no longer
    shares = np.append(np.cumprod(sooner[:0:-1])[::-1], 1)
    points = np.unique(np.linspace(0, len(seconds) - 1, POINTS).round().astype(int))
    return Delays(seconds[points].tolist(), shares[points].tolist())

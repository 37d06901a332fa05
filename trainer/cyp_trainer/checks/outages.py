"""Hours and days whose clicks are missing, at every position and device or at some."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np

from cyp_model.lists import NO_TIME, PERIOD_SECONDS
from cyp_model.times import DAY, HOUR, WEEK, spell_time
from cyp_trainer.checks.dead_parts import NO_CLICKS, position_groups, segments, spell_positions
from cyp_trainer.checks.exposure import exposure_of
from cyp_trainer.clicklog import ClickLog
from cyp_trainer.coec import coec, dispersion

# Each pair is a broken click rate and the sound one that it is weighed against, as shares of the usual.
DEAD = (0.02, 0.5)
SLUMP = (0.2, 0.55)
DIP = (0.6, 1.0)
EVIDENCE = 8.0  # the log likelihood ratio that a run of periods needs
MOST_CLICKS = 200  # Real rates wander, so no period is surer evidence than this many clicks.
QUIETEST_HOUR = 0.25  # A time of day may have this share of the log's click rate as its usual one.
DIP_REACH = 18 * HOUR  # A lower rate that lasts longer is a real change, unless it is a slump.
STEADY_TRAFFIC = 1.5  # A feed that loses clicks leaves the impressions within this factor of the usual.


@dataclass(frozen=True)
class Outage:
    start: int  # epoch seconds
    end: int
    missing: str  # such as "clicks are missing at position 2"
    ongoing: bool  # The clicks have not come back by the end of the log.

    def is_explained_by(self, other: "Outage") -> bool:
        """Whether a quarter of it or more lies within the other."""
        return min(self.end, other.end) - max(self.start, other.start) >= (self.end - self.start) / 4

    def __str__(self) -> str:
        return f"{self.missing} from {spell_time(self.start)} to {spell_time(self.end)}"


def find_outages(log: ClickLog) -> list[Outage]:
    """The runs of periods in which all positions, or some, have far fewer clicks than usual."""
    lists = log.lists
    periods, period = np.unique(lists.time, return_inverse=True)
    dated = periods != NO_TIME
    if dated.sum() < 2:
        return []
    row = lists.list_of_slot
    exposure = exposure_of(log)
    positions, place = np.unique(lists.position, return_inverse=True)
    cell = period[row] * len(positions) + place

    def by_period_and_position(values: np.ndarray) -> np.ndarray:
        return np.bincount(cell, values, len(periods) * len(positions)).reshape(len(periods), -1)[dated]

    clicks = by_period_and_position(exposure.clicks)
    expected = by_period_and_position(exposure.expected)
    periods = periods[dated]
    outages = []
    for columns in (slice(None), *position_groups(len(positions))):
        missing = NO_CLICKS
        if columns.stop:
            missing += f" at {spell_positions(positions[columns])}"
        for outage in _dead_runs(periods, clicks[:, columns].sum(1), expected[:, columns].sum(1), missing):
            during = (periods >= outage.start) & (periods < outage.end)
            if columns.stop and not _stands_out(clicks[during], expected[during], columns):
                continue
            outages.append(outage)
            clicks[during] = 0  # The narrower searches that follow must not find it again.
            expected[during] = 0
    list_clicks = np.bincount(row, exposure.clicks)
    list_expected = np.bincount(row, exposure.expected)
    # A slump's worst hours or positions may have been found already, and must not hide the rest of it.
    slumps = list(_slumps(*_by_time(lists.time, lists.time != NO_TIME, list_clicks, list_expected)))
    outages = slumps + [outage for outage in outages if not any(map(outage.is_explained_by, slumps))]
    for outage in chain(
        _dead_hours(log, list_clicks, list_expected),
        _dead_segments(log, list_clicks, list_expected),
        _only_clicks(log),
        _dips(periods, clicks.sum(1), expected.sum(1)),
    ):
        if not any(map(outage.is_explained_by, outages)):
            outages.append(outage)
    return sorted(outages, key=lambda outage: outage.start)


def leave_out(log: ClickLog, outages: list[Outage]) -> ClickLog:
    """The log without the periods that those outages touch."""
    if not outages:
        return log
    time = log.lists.time
    kept = np.ones(len(log), bool)
    for outage in outages:
        kept &= (time + PERIOD_SECONDS <= outage.start) | (time >= outage.end)
    latest = int(time[kept].max(initial=NO_TIME))
    if NO_TIME < latest < time.max():
        log = replace(log, source=log.source | {"latest_log_time": latest + PERIOD_SECONDS - 1})
    return log.take(kept)


def _stands_out(clicks: np.ndarray, expected: np.ndarray, columns: slice) -> bool:
    """Whether those positions did far worse than the others. The arrays are (periods, positions)."""
    found = clicks[:, columns].sum()
    due = expected[:, columns].sum()
    return found < SLUMP[0] * due * coec(clicks.sum() - found, expected.sum() - due) or found < DEAD[0] * due


def _dead_runs(
    periods: np.ndarray, clicks: np.ndarray, expected: np.ndarray, missing: str
) -> Iterator[Outage]:
    """The arrays have an entry a period, here and below."""
    level = np.full(len(periods), QUIETEST_HOUR)
    for alike in _times_of_day(periods):
        # A flood of impressions lowers the mean, and a long outage the median.
        mean = coec(clicks[alike].sum(), expected[alike].sum())
        level[alike] = max(QUIETEST_HOUR, mean, np.median(coec(clicks[alike], expected[alike])))
    usual = expected * level
    for first, last in _runs(clicks, usual, *DEAD):
        run = slice(first, last + 1)
        typical = (clicks.sum() - clicks[run].sum()) / max(len(clicks) - len(clicks[run]), 1)
        # A scraper dilutes the clicks but does not stop them, and the last minutes' clicks may be late.
        stopped = clicks[run].mean() < 0.1 * typical and usual[run].sum() > 0.25 * typical
        ongoing = bool(stopped and last == len(periods) - 1)
        # An outage seldom starts or ends on the edge of a period.
        low = np.append(clicks < 0.9 * usual - usual**0.5, False)
        yield _outage(periods, first - low[first - 1], last + low[last + 1], missing, ongoing)


def _dead_hours(log: ClickLog, clicks: np.ndarray, expected: np.ndarray) -> list[Outage]:
    """Outages shorter than a period. Lists that repeat within one count at their last hour, and blur them."""
    if log.last_time is None:
        return []
    hours = log.last_time // HOUR * HOUR
    hours, clicks, expected = _by_time(hours, log.lists.time != NO_TIME, clicks, expected)
    day = np.unique(hours // DAY, return_inverse=True)[1]
    level = coec(np.bincount(day, clicks), np.bincount(day, expected))
    expected *= np.minimum(level / DEAD[1], 1)[day]  # On a weak day, chance leaves hours that look dead.
    runs = _dead_runs(hours, clicks, expected, NO_CLICKS)
    return [replace(outage, ongoing=False) for outage in runs]  # The last hours' clicks may only be late.


def _dead_segments(log: ClickLog, clicks: np.ndarray, expected: np.ndarray) -> Iterator[Outage]:
    """Outages of one device or the like, against that segment's own usual rate."""
    for name, lists in segments(log):
        lists &= log.lists.time != NO_TIME
        if clicks[lists].any():
            own = expected * clicks[lists].sum() / expected[lists].sum()
            periods, found, usual = _by_time(log.lists.time, lists, clicks, own)
            if len(periods) > 1:
                yield from _dead_runs(periods, found, usual, f"{NO_CLICKS} for {name}")


def _only_clicks(log: ClickLog) -> Iterator[Outage]:
    """Periods in which every impression has a click, in a log where most have none."""
    unclicked = (log.impressions - log.clicks).clip(0)
    periods, found, shown = _by_time(log.lists.time, log.lists.time != NO_TIME, unclicked, log.impressions)
    usual = shown * found.sum() / shown.sum()
    if found.sum() <= shown.sum() / 2:
        return
    for first, last in _runs(found, usual, *DEAD):
        if found[first : last + 1].sum() < DEAD[0] * usual[first : last + 1].sum():
            yield _outage(periods, first, last, "impressions with no click are missing", False)


def _by_time(
    times: np.ndarray, lists: np.ndarray, found: np.ndarray, expected: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The distinct times of the masked `lists`, and the two sums at each."""
    distinct, time = np.unique(times[lists], return_inverse=True)
    return distinct, np.bincount(time, found[lists]), np.bincount(time, expected[lists])


def _slumps(periods: np.ndarray, clicks: np.ndarray, expected: np.ndarray) -> Iterator[Outage]:
    """Days that lost most of their clicks but kept their traffic, as no weekend or end of a sale does."""
    usual = _usual_clicks(periods, clicks, expected)
    traffic = expected.copy()
    for alike in _times_of_day(periods):
        traffic[alike] = np.median(expected[alike])
    for first, last in _runs(clicks, usual, *SLUMP):
        run = slice(first, last + 1)
        lasting = DIP_REACH / np.diff(periods).min() <= len(periods[run]) <= len(periods) / 3
        steady = abs(np.log(expected[run].sum() / traffic[run].sum())) < np.log(STEADY_TRAFFIC)
        other_weeks = np.isin(periods % WEEK, periods[run] % WEEK)
        other_weeks[run] = False
        weekly = clicks[other_weeks].sum() < SLUMP[1] * usual[other_weeks].sum()
        dead = np.median(clicks[run] / usual[run]) < DEAD[0]  # It is found as such.
        if lasting and steady and not weekly and not dead:
            yield _outage(periods, first, last, "most clicks are missing", last == len(periods) - 1)


def _dips(periods: np.ndarray, clicks: np.ndarray, expected: np.ndarray) -> Iterator[Outage]:
    """An outage within a period, or a scraper, leaves a rate well under that of the hours around it."""
    usual = _usual_clicks(periods, clicks, expected)
    ratio = coec(clicks, usual)
    starts = np.searchsorted(periods, periods - DIP_REACH)
    stops = np.searchsorted(periods, periods + DIP_REACH, "right")
    usual *= [np.median(ratio[start:stop]) for start, stop in zip(starts, stops, strict=True)]
    for first, last in _runs(clicks, usual, *DIP):
        if periods[last] - periods[first] < DIP_REACH:
            yield _outage(periods, first, last, NO_CLICKS, False)


def _usual_clicks(periods: np.ndarray, clicks: np.ndarray, expected: np.ndarray) -> np.ndarray:
    """At the median level of each period's time of day."""
    usual = expected.copy()
    for alike in _times_of_day(periods):
        usual[alike] *= np.median(coec(clicks[alike], expected[alike]))
    return usual


def _times_of_day(periods: np.ndarray) -> list[np.ndarray]:
    return [periods % DAY == hour for hour in np.unique(periods % DAY)]


def _runs(clicks: np.ndarray, usual: np.ndarray, broken: float, sound: float) -> list[tuple[int, int]]:
    """The first and last period of each run that the broken rate explains far better (Viterbi, Poisson)."""
    evidence = clicks * np.log(broken / sound) + (sound - broken) * usual
    evidence /= np.maximum(1 + usual / MOST_CLICKS, dispersion(clicks, usual))
    leads = [-EVIDENCE]  # of the best path that ends broken, over the best that ends sound
    for gain in evidence.tolist():
        leads.append(min(max(leads[-1], -EVIDENCE), 0) + gain)
    inside = [False]
    for lead in reversed(leads):
        inside.append(lead > (-EVIDENCE if inside[-1] else 0))
    edges = np.flatnonzero(np.diff(inside[::-1]))
    return list(zip(edges[::2], edges[1::2] - 1, strict=True))


def _outage(periods: np.ndarray, first: int, last: int, missing: str, ongoing: bool) -> Outage:
    length = min(np.diff(periods).min(), PERIOD_SECONDS)
    return Outage(int(periods[first]), int(periods[last] + length), missing, ongoing)

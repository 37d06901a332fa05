"""Hours, positions and parts of the traffic whose clicks are missing."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np

from cyp_model.lists import NO_TIME, PERIOD_SECONDS
from cyp_trainer.checks.clocks import DAY
from cyp_trainer.clicklog import ClickLog, spell_time
from cyp_trainer.coec import clicks_by_slot, coec, reference_rates

NO_CLICKS = "clicks are missing"
# Each pair is a broken click rate and the sound one that it is weighed against, as shares of the usual.
DEAD = (0.02, 0.5)
DIP = (0.6, 1.0)
EVIDENCE = 8.0  # the log likelihood ratio that a run of periods needs
MOST_CLICKS = 200  # Real rates wander, so no period is surer evidence than this many clicks.
QUIETEST_HOUR = 0.25  # A time of day may have this share of the log's click rate as its usual one.
DIP_REACH = 18 * 3600  # A lower rate that lasts longer is a real change.
NEXT_POSITION = 0.1  # A position is taken to earn at least this share of the rate of the one above.
DEAD_POSITION = 0.1  # of its expected clicks
CLICKS_AN_AD = 3  # One ad may be a dud, so it is expected to earn no more clicks than this.
LEAST_SEGMENT = 0.05  # of the impressions, for a device or the like to be checked by itself
NEVER_CLICKED = 1000  # With no model to ask, a segment with no click must have been due this many.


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


def _spell_positions(positions: range) -> str:
    if len(positions) == 1:
        return f"position {positions.stop}"
    return f"positions {positions.start + 1} to {positions.stop}"


def find_outages(log: ClickLog) -> list[Outage]:
    """The runs of periods in which all positions, or some, have far fewer clicks than usual."""
    lists = log.lists
    periods, period = np.unique(lists.time, return_inverse=True)
    dated = periods != NO_TIME
    if dated.sum() < 2:
        return []
    row = lists.list_of_slot
    depth = lists.depth.max()
    cell = period[row] * depth + lists.position

    def by_period_and_position(values: np.ndarray) -> np.ndarray:
        return np.bincount(cell, values, len(periods) * depth).reshape(-1, depth)[dated]

    clicks = by_period_and_position(clicks_by_slot(log))
    expected = by_period_and_position(log.impressions[row] * reference_rates(log))
    periods = periods[dated]
    outages = []
    for positions in (None, *_position_groups(depth)):
        columns = slice(None) if positions is None else positions
        missing = NO_CLICKS if positions is None else f"{NO_CLICKS} at {_spell_positions(positions)}"
        found = list(_dead_runs(periods, clicks[:, columns].sum(1), expected[:, columns].sum(1), missing))
        for outage in found:  # The narrower searches that follow must not find it again.
            during = (periods >= outage.start) & (periods < outage.end)
            clicks[during] = 0
            expected[during] = 0
        outages += found
    dips = _dips(periods, clicks.sum(1), expected.sum(1))
    for outage in chain(_dead_hours(log), _dead_segments(log), _only_clicks(log), dips):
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


def dead_positions(log: ClickLog, predicted: np.ndarray | None) -> str | None:
    """Names positions that have next to no clicks in the whole log, if any do.

    `predicted` has a sound model's click rate for each slot. Without it, the other positions set a floor.
    """
    lists = log.lists
    known = ~np.isnan(log.slot_clicks)
    if not known.any():
        return None
    position = lists.position[known]
    shown = log.impressions[lists.list_of_slot][known]
    clicks = np.bincount(position, log.slot_clicks[known])
    pairs, pair = np.unique(position << 32 | lists.ad[known], return_inverse=True)
    rates = clicks / np.bincount(position, shown)
    for positions in _position_groups(len(clicks)):
        if predicted is None:
            above = rates[positions.start - 1] if positions.start else 0
            steps = np.maximum(position - positions.start, 0)
            below = clicks[positions.stop :].sum() / max(shown[position >= positions.stop].sum(), 1)
            floor = np.maximum(NEXT_POSITION * above / (1 + steps), below / 2)
        else:
            others = (position < positions.start) | (position >= positions.stop)
            level = coec(clicks.sum() - clicks[positions].sum(), (shown * predicted[known])[others].sum())
            floor = predicted[known] * np.minimum(level, 1)
        by_ad = np.bincount(pair, shown * floor)[np.isin(pairs >> 32, positions)]
        found = clicks[positions].sum()
        telling = by_ad.clip(max=CLICKS_AN_AD if predicted is None else np.inf).sum() > 2 * EVIDENCE
        if telling and found < DEAD_POSITION * by_ad.sum():
            return f"clicks are missing at {_spell_positions(positions)}: the log has {found:,.0f} there"
    return None


def dead_segment(log: ClickLog, predicted: np.ndarray | None) -> str | None:
    """Names a device or the like that has next to no clicks in the whole log, if one does.

    `predicted` has a sound model's click yield for each list.
    """
    expected = _expected_clicks(log) if predicted is None else predicted * log.impressions
    for name, lists in _segments(log):
        found = log.clicks[lists].sum()
        due = expected[lists].sum() * min(coec(log.clicks[~lists].sum(), expected[~lists].sum()), 1)
        if predicted is None:
            is_dead = found == 0 and due > NEVER_CLICKED
        else:
            is_dead = found < DEAD_POSITION * due and due > 2 * EVIDENCE
        if is_dead:
            return f"{NO_CLICKS} for {name}: the log has {found:,.0f} there"
    return None


def _position_groups(depth: int) -> list[range]:
    """Each position with all those below it, which have few clicks one by one, and then each alone."""
    tails = [range(first, depth) for first in range(1, depth)]
    return tails + [range(position, position + 1) for position in range(depth - 1)]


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


def _dead_hours(log: ClickLog) -> list[Outage]:
    """Outages shorter than a period. Lists that repeat within one count at their last hour, and blur them."""
    if log.last_time is None:
        return []
    hours = log.last_time // 3600 * 3600
    sums = _by_time(hours, log.lists.time != NO_TIME, log.clicks, _expected_clicks(log))
    runs = _dead_runs(*sums, NO_CLICKS)
    return [replace(outage, ongoing=False) for outage in runs]  # The last hours' clicks may only be late.


def _dead_segments(log: ClickLog) -> Iterator[Outage]:
    """Outages of one device or the like, against that segment's own usual rate."""
    expected = _expected_clicks(log)
    for name, lists in _segments(log):
        lists &= log.lists.time != NO_TIME
        if log.clicks[lists].any():
            own = expected * log.clicks[lists].sum() / expected[lists].sum()
            periods, clicks, usual = _by_time(log.lists.time, lists, log.clicks, own)
            if len(periods) > 1:
                yield from _dead_runs(periods, clicks, usual, f"{NO_CLICKS} for {name}")


def _only_clicks(log: ClickLog) -> Iterator[Outage]:
    """Periods in which every impression has a click, in a log where most have none."""
    unclicked = (log.impressions - log.clicks).clip(0)
    periods, found, shown = _by_time(log.lists.time, log.lists.time != NO_TIME, unclicked, log.impressions)
    usual = shown * found.sum() / shown.sum()
    for first, last in _runs(found, usual, *DEAD) if found.sum() > shown.sum() / 2 else []:
        if found[first : last + 1].sum() < DEAD[0] * usual[first : last + 1].sum():
            yield _outage(periods, first, last, "impressions with no click are missing", False)


def _segments(log: ClickLog) -> Iterator[tuple[str, np.ndarray]]:
    """A name and a mask of the lists, for each value of a request column that has a fair part of them."""
    for column in log.lists.schema.names("request"):
        values, value = np.unique(log.lists.context_values(column), return_inverse=True)
        value = value[log.lists.context]
        shares = np.bincount(value, log.impressions) / log.impressions.sum()
        for n in np.flatnonzero((shares >= LEAST_SEGMENT) & (shares <= 1 - LEAST_SEGMENT)):
            yield f"{column} {str(values[n])!r}", value == n


def _expected_clicks(log: ClickLog) -> np.ndarray:
    return np.bincount(log.lists.list_of_slot, reference_rates(log)) * log.impressions


def _by_time(
    times: np.ndarray, lists: np.ndarray, found: np.ndarray, expected: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The distinct times of the masked `lists`, and the two sums at each."""
    distinct, time = np.unique(times[lists], return_inverse=True)
    return distinct, np.bincount(time, found[lists]), np.bincount(time, expected[lists])


def _dips(periods: np.ndarray, clicks: np.ndarray, expected: np.ndarray) -> Iterator[Outage]:
    """An outage within a period, or a scraper, leaves a rate well under that of the hours around it."""
    usual = expected.copy()
    for alike in _times_of_day(periods):
        usual[alike] *= np.median(coec(clicks[alike], expected[alike]))
    ratio = coec(clicks, usual)
    starts = np.searchsorted(periods, periods - DIP_REACH)
    stops = np.searchsorted(periods, periods + DIP_REACH, "right")
    usual *= [np.median(ratio[start:stop]) for start, stop in zip(starts, stops, strict=True)]
    for first, last in _runs(clicks, usual, *DIP):
        if periods[last] - periods[first] < DIP_REACH:
            yield _outage(periods, first, last, NO_CLICKS, False)


def _times_of_day(periods: np.ndarray) -> list[np.ndarray]:
    return [periods % DAY == hour for hour in np.unique(periods % DAY)]


def _runs(clicks: np.ndarray, usual: np.ndarray, broken: float, sound: float) -> list[tuple[int, int]]:
    """The first and last period of each run that the broken rate explains far better (Viterbi, Poisson)."""
    evidence = (clicks * np.log(broken / sound) + (sound - broken) * usual) / (1 + usual / MOST_CLICKS)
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

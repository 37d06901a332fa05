"""Positions and parts of the traffic whose clicks are missing from the whole log."""

from collections.abc import Iterator

import numpy as np

from cyp_model.schema import DEFAULT_SCHEMA
from cyp_trainer.checks.exposure import CLICKS_AN_AD
from cyp_trainer.clicklog import ClickLog
from cyp_trainer.coec import coec, reference_rates

NO_CLICKS = "clicks are missing"
DEAD_SHARE = 0.1  # of its expected clicks
LEAST_DUE = 16  # clicks, for their absence to tell
NEXT_POSITION = 0.1  # A position is taken to earn at least this share of the rate of the one above.
LEAST_SEGMENT = 0.05  # of the impressions, for a device or the like to be checked by itself
NEVER_CLICKED = 1000  # With no model to ask, a segment with no click must have been due this many.


def dead_positions(log: ClickLog, predicted: np.ndarray | None) -> str | None:
    """Names positions that have next to no clicks in the whole log, if any do.

    `predicted` has a sound model's click rate for each slot. Without it, the other positions set a floor.
    """
    lists = log.lists
    known = ~np.isnan(log.slot_clicks)
    if not known.any():
        return None
    positions, place = np.unique(lists.position[known], return_inverse=True)
    impressions = log.slot_impressions[known]
    clicks = np.bincount(place, log.slot_clicks[known])
    shown = np.bincount(place, impressions)
    if predicted is None:
        pairs, pair = np.unique(place << 32 | lists.ad[known], return_inverse=True)
        pair_shown = np.bincount(pair, impressions)
        pair_starts = np.searchsorted(pairs >> 32, np.arange(len(positions) + 1))
    else:
        expected = np.bincount(place, impressions * predicted[known])
    for part in position_groups(len(positions)):
        found = clicks[part].sum()
        if predicted is None:
            floors = _least_rates(positions, clicks, shown, part)
            due = shown[part] @ floors
            if found >= DEAD_SHARE * due:
                continue
            floors = floors.repeat(np.diff(pair_starts)[part])
            by_ad = pair_shown[pair_starts[part.start] : pair_starts[part.stop]] * floors
            telling = by_ad.clip(max=CLICKS_AN_AD).sum()
        else:
            level = coec(clicks.sum() - found, expected.sum() - expected[part].sum())
            due = expected[part].sum() * min(level, 1)
            telling = due
        if telling > LEAST_DUE and found < DEAD_SHARE * due:
            return f"{NO_CLICKS} at {spell_positions(positions[part])}: the log has {found:,.0f} there"
    return None


def _least_rates(positions: np.ndarray, clicks: np.ndarray, shown: np.ndarray, part: slice) -> np.ndarray:
    """What the positions above and below imply for each of `part`. The arrays have an entry a position."""
    floor = clicks[part.stop :].sum() / max(shown[part.stop :].sum(), 1) / 2
    if part.start == 0:
        return np.full(part.stop, floor)
    last = part.start - 1
    # A rare position may have had a lucky click.
    above = min(clicks[last] / shown[last], clicks[: part.start].sum() / shown[: part.start].sum())
    return np.maximum(NEXT_POSITION * above / (positions[part] - positions[last]), floor)


def dead_segment(log: ClickLog, predicted: np.ndarray | None) -> str | None:
    """Names a device or the like that has next to no clicks in the whole log, if one does.

    `predicted` has a sound model's click yield for each list.
    """
    yields = np.bincount(log.lists.list_of_slot, reference_rates(log)) if predicted is None else predicted
    expected = yields * log.impressions
    for name, lists in segments(log):
        found = log.clicks[lists].sum()
        due = expected[lists].sum() * min(coec(log.clicks[~lists].sum(), expected[~lists].sum()), 1)
        if predicted is None:
            is_dead = found == 0 and due > NEVER_CLICKED
        else:
            is_dead = found < DEAD_SHARE * due and due > LEAST_DUE
        if is_dead:
            return f"{NO_CLICKS} for {name}: the log has {found:,.0f} there"
    return None


def position_groups(count: int) -> list[slice]:
    """Of a log's distinct positions: each with all below it, which have few clicks one by one; then each."""
    tails = [slice(first, count) for first in range(1, count)]
    return tails + [slice(place, place + 1) for place in range(count - 1)]


def spell_positions(positions: np.ndarray) -> str:
    if len(positions) == 1:
        return f"position {positions[0] + 1}"
    return f"positions {positions[0] + 1} to {positions[-1] + 1}"


def segments(log: ClickLog) -> Iterator[tuple[str, np.ndarray]]:
    """A name and a mask of the lists, for each placement, device or location that has a fair part of them."""
    for column in DEFAULT_SCHEMA.names("request"):
        values, value = np.unique(log.lists.context_values(column), return_inverse=True)
        value = value[log.lists.context]
        shares = np.bincount(value, log.impressions) / log.impressions.sum()
        for n in np.flatnonzero((shares >= LEAST_SEGMENT) & (shares <= 1 - LEAST_SEGMENT)):
            yield f"{column} {str(values[n])!r}", value == n

"""Clicks over expected clicks (COEC; Zhang and Jones, 2007): a click rate with position taken out."""

import numpy as np

from cyp_trainer.clicklog import ClickLog

PRIOR_CLICKS = 5.0
LEAST_PAIR_CLICKS = 10
NORMAL_QUARTILE = 0.6745
DOUBT = 5.0  # about two standard errors of the logarithm of a variance that one gap gives


def coec(clicks: np.ndarray, expected: np.ndarray, prior_clicks: float = PRIOR_CLICKS) -> np.ndarray:
    """The ratio for each entry, drawn toward 1 as if it had `prior_clicks` more of both."""
    return (clicks + prior_clicks) / (expected + prior_clicks)


def dispersion(clicks: np.ndarray, expected: np.ndarray) -> float:
    """The variance of these periods' clicks over that of chance, at the least that the data allows.

    It is above 1 where clicks come in bursts, as from a few users' long visits. Each period is compared with
    the next, and the median counts, so that an outage or a sale adds little.
    """
    both = clicks[:-1] + clicks[1:]
    spread = np.sqrt(both * expected[:-1] * expected[1:])
    telling = (both >= LEAST_PAIR_CLICKS) & (spread > 0)
    if not telling.any():
        return 1.0
    gaps = (clicks[:-1] * expected[1:] - clicks[1:] * expected[:-1])[telling] / spread[telling]
    variance = (np.median(abs(gaps)) / NORMAL_QUARTILE) ** 2
    return max(float(variance * np.exp(-DOUBT / np.sqrt(len(gaps)))), 1.0)


def clicks_by_slot(log: ClickLog) -> np.ndarray:
    """The clicks of each slot, shape (slots,). A list's total is shared out by reciprocal position."""
    row = log.lists.list_of_slot
    share = 1 / (1 + log.lists.position)
    shared_out = log.clicks[row] * share / np.bincount(row, share)[row]
    return np.where(np.isnan(log.slot_clicks), shared_out, log.slot_clicks)


class ReferenceRates:
    """The click rate of an average ad at each position (from 0) and depth. Arrays have shape (slots,)."""

    def __init__(
        self, position: np.ndarray, depth: np.ndarray, clicks: np.ndarray, impressions: np.ndarray
    ) -> None:
        shape = (position.max() + 1, depth.max() + 2)  # The last, empty column stands for deeper lists.
        cell = np.ravel_multi_index((position, depth), shape)
        clicked = np.bincount(cell, clicks, shape[0] * shape[1]).reshape(shape)
        shown = np.bincount(cell, impressions, clicked.size).reshape(shape)
        overall = (clicked.sum() + 0.5) / (shown.sum() + 1)
        by_position = (clicked.sum(1) + 0.5) / (shown.sum(1) + 0.5 / overall)
        last_seen = np.maximum.accumulate(np.arange(shape[0]) * shown.any(axis=1))
        by_position = by_position[last_seen]
        self._rates = (clicked + by_position[:, None]) / (shown + 1)

    def at(self, position: np.ndarray, depth: np.ndarray) -> np.ndarray:
        """An unseen depth takes its position's rate, and an unseen position that of the last one above."""
        positions, depths = self._rates.shape
        return self._rates[np.minimum(position, positions - 1), np.minimum(depth, depths - 1)]


def reference_rates(log: ClickLog, counted: np.ndarray | None = None) -> np.ndarray:
    """The reference rate of each slot, shape (slots,).

    The rates are learned from the lists that the mask `counted` picks, or else from all.
    """
    row = log.lists.list_of_slot
    position = log.lists.position
    depth = log.lists.page_depth[row]
    weight = 1 if counted is None else counted[row]
    rates = ReferenceRates(position, depth, clicks_by_slot(log) * weight, log.slot_impressions * weight)
    return rates.at(position, depth)


def expected_clicks(log: ClickLog, counted: np.ndarray | None = None) -> np.ndarray:
    """What each slot would have earned at its reference rate."""
    return log.slot_impressions * reference_rates(log, counted)

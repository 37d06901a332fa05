"""Decides which feedback can be believed, and whether the overlay does better than its base."""

from collections.abc import Iterator

import numpy as np

from cyp_model.times import HOUR

BLOCK_CLICKS = 40  # The feed is judged in blocks with this many clicks, expected and observed together.
# A block is tested for a dead feed and for a flood, which would give these multiples of the base's clicks.
_FAULTS = {"no_clicks": 0.05, "too_many_clicks": 6.0}
EVIDENCE_NEEDED = 12  # in nats
EVIDENCE_OF_AN_AD = 1.5  # At most, so that a few hits or duds are learned, and are no fault of the feed.
LEAD_LIMIT = 20  # in nats of log loss. A lead is capped, so that an old one hides nothing.
LOSS_HALF_LIFE = 20_000  # slots
USER_ALLOWANCE = 200  # an hour, at 1 for an impression and CLICK_COST for a click
CLICK_COST = 20
MAX_USER_HOURS = 200_000  # remembered


class Guard:
    """An overlay that learns a broken feed predicts that feed well, so the base is what tests the feed."""

    def __init__(self) -> None:
        self._feed_fault: str | None = None
        self._block: list[np.ndarray] = []  # (3, slots): each one's ad, expected clicks and clicks
        self._block_clicks = 0.0
        self._lead = 0.0
        self._is_behind = False
        self._losses = np.zeros(3)  # Fading sums: the base's, the overlay's, and the slots.
        self._spent: dict[tuple[str, float], int] = {}

    @property
    def fallback(self) -> str | None:
        """Why the overlay must not be served, if it must not."""
        return self._feed_fault or ("worse_than_base" if self._is_behind else None)

    @property
    def log_losses(self) -> dict[str, float]:
        base, live, slots = self._losses.tolist()
        return {"base": base / slots, "live": live / slots} if slots else {}

    def admits(self, user: str, time: float, impressions: int, clicks: int) -> bool:
        """Whether a user is within the hour's allowance. An event never bears on its own admission."""
        if len(self._spent) > MAX_USER_HOURS:
            self._spent.clear()
        user_hour = (user, time // HOUR)
        spent = self._spent.get(user_hour, 0)
        self._spent[user_hour] = spent + impressions + CLICK_COST * clicks
        return spent < USER_ALLOWANCE

    def believable(
        self, starts: np.ndarray, ads: np.ndarray, expected: np.ndarray, clicks: np.ndarray
    ) -> Iterator[tuple[int, int]]:
        """The spans of lists that can be learned. `starts` has each list's first slot, and then the end.

        The other arrays have an item a slot: a uint64 for its ad, the base's click rate, and its clicks.
        """
        slots = np.stack([(ads >> np.uint64(12)).astype(float), expected, clicks])
        totals = np.append(0, np.cumsum(expected + clicks))[starts]
        first = 0
        while first < len(starts) - 1:
            room = BLOCK_CLICKS - self._block_clicks
            last = int(np.clip(np.searchsorted(totals, totals[first] + room), first + 1, len(starts) - 1))
            self._block.append(slots[:, starts[first] : starts[last]])
            self._block_clicks += totals[last] - totals[first]
            block = np.concatenate(self._block, axis=1)
            self._block = [block]
            fault = _fault_of(*block)
            if self._block_clicks >= BLOCK_CLICKS:
                self._feed_fault = fault  # Only a whole block can clear it.
                self._block = []
                self._block_clicks = 0
            self._feed_fault = fault or self._feed_fault
            if not self._feed_fault:
                yield first, last
            first = last

    def compare(
        self, base: np.ndarray, live: np.ndarray, clicks: np.ndarray, impressions: np.ndarray
    ) -> None:
        """Takes each slot's log odds by both, from before the overlay learned that slot."""
        base_loss = impressions @ np.logaddexp(0, base) - clicks @ base
        live_loss = impressions @ np.logaddexp(0, live) - clicks @ live
        self._losses *= 0.5 ** (impressions.sum() / LOSS_HALF_LIFE)
        self._losses += (base_loss, live_loss, impressions.sum())
        self._lead = min(max(self._lead + base_loss - live_loss, -LEAD_LIMIT), LEAD_LIMIT)
        self._is_behind = self._lead < (0 if self._is_behind else -LEAD_LIMIT / 2)


def _fault_of(ads: np.ndarray, expected: np.ndarray, clicks: np.ndarray) -> str | None:
    """By Poisson likelihood ratios, summed over the ads."""
    _, ad = np.unique(ads, return_inverse=True)
    expected = np.bincount(ad, expected)
    clicks = np.bincount(ad, clicks)
    for fault, multiple in _FAULTS.items():
        evidence = clicks * np.log(multiple) - expected * (multiple - 1)
        if np.minimum(evidence, EVIDENCE_OF_AN_AD).sum() > EVIDENCE_NEEDED:
            return fault
    return None

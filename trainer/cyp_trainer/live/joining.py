"""Joins clicks and conversions to impressions, in whatever order they come and however often."""

import heapq
import logging
import sys
import zlib
from collections import deque
from collections.abc import Iterator, Sequence
from operator import attrgetter
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from cyp_model.requests.stream_form import Events, Outcome, events_in
from cyp_model.stores.stream import BEGINNING, StreamEntry

SAME_SECONDS = 600  # An id that shows the same ads again within this is a repeat, as it is in a log.
MAX_REUSES = 8  # A client that never changes its id must not make each search long.
MAX_CONVERSIONS = 256  # of one impression

logger = logging.getLogger("cyp")


class Shown(Struct, gc=False, eq=False):
    """What is remembered of an impression. The rest stays compressed, in `body`."""

    request_id: str
    time: float
    ads: tuple[str, ...]
    body: bytes = b""
    index: int = 0  # Among the impressions of that body.
    number: int = 0  # In order of arrival.
    arrived: float = 0
    clicks: int = 0  # A bit for each slot.
    conversions: tuple[Outcome, ...] = ()
    is_settled: bool = False
    is_learned: bool = False

    @property
    def moment(self) -> float:
        """Its time, unless the client's clock is ahead."""
        return self.time if self.time < self.arrived else self.arrived


class Joined(Struct, gc=False):
    """An impression whose wait is over, or one that has gained an outcome since."""

    shown: Shown
    is_late: bool
    new_clicks: int  # A bit for each slot.
    new_conversions: int


class _Held(NamedTuple):
    """What to forget when an entry is trimmed."""

    entry: StreamEntry
    impressions: list[Shown]
    unmatched: list[tuple[str, str]]


class Joiner:
    """Holds just what the stream holds, so a new one that reads the stream comes to the same state."""

    def __init__(self) -> None:
        self.position = BEGINNING  # Of the last entry added.
        self.size = 0  # Of the entries held.
        self._held: deque[_Held] = deque()
        self._count = 0
        self._by_id: dict[str, tuple[Shown, ...]] = {}
        self._waiting: list[tuple[float, int, Shown]] = []  # A heap.
        self._late: dict[Shown, Joined] = {}
        # These two came before their impression. They are by request id and ad id.
        self._early_clicks: dict[tuple[str, str], Outcome] = {}
        self._early_conversions: dict[tuple[str, str], set[Outcome]] = {}

    @property
    def unmatched_clicks(self) -> int:
        return len(self._early_clicks)

    @property
    def oldest_arrival(self) -> float | None:
        return self._held[0].entry.arrived if self._held else None

    def add(self, entry: StreamEntry) -> int:
        """Returns how many events it had."""
        try:
            events = events_in(entry.body)
        except (zlib.error, ValueError) as error:
            logger.warning("Passed over a damaged entry of the stream (%s)", error)
            events = Events()
        held = _Held(entry, [], [])
        self._held.append(held)
        self.position = entry.position
        self.size += entry.size
        arrived = entry.arrived
        for index, request_id in enumerate(events.request_ids):
            self._count += 1
            ads = tuple(map(sys.intern, events.ads[index]))
            shown = Shown(request_id, events.times[index], ads, entry.body, index, self._count, arrived)
            self._add_impression(shown, held)
        for click in events.clicks:
            if not self._match_click(click):
                held.unmatched.append((click.request_id, click.ad_id))
                self._early_clicks[held.unmatched[-1]] = click
        for conversion in events.conversions:
            if not self._match_conversion(conversion):
                held.unmatched.append((conversion.request_id, conversion.ad_id))
                self._early_conversions.setdefault(held.unmatched[-1], set()).add(conversion)
        return len(events.request_ids) + len(events.clicks) + len(events.conversions)

    def settle(self, cutoff: float) -> list[Joined]:
        """Ends the wait of the impressions up to `cutoff`. Returns what is new, in order of arrival."""
        joined = list(self._late.values())
        self._late.clear()
        while self._waiting and self._waiting[0][0] <= cutoff:
            _, _, shown = heapq.heappop(self._waiting)
            shown.is_settled = True
            joined.append(_as_new(shown))
        return sorted(joined, key=attrgetter("shown.number"))

    def settled(self) -> Iterator[Joined]:
        """Every settled impression, as if all its outcomes had come in time."""
        for held in self._held:
            yield from (_as_new(shown) for shown in held.impressions if shown.is_settled)

    def forget(self, cutoff: float, older_than: float, size: int) -> StreamEntry | None:
        """Drops old entries, and more until `size` is left, but none after `cutoff`. Returns the last."""
        last = None
        while self._held:
            entry, impressions, unmatched = self._held[0]
            if entry.arrived > cutoff or (entry.arrived >= older_than and self.size <= size):
                break
            for shown in impressions:
                same_id = self._by_id.pop(shown.request_id, ())
                others = tuple(other for other in same_id if other is not shown)
                if others:
                    self._by_id[shown.request_id] = others
            for key in unmatched:
                self._early_clicks.pop(key, None)
                self._early_conversions.pop(key, None)
            self._held.popleft()
            self.size -= entry.size
            last = entry
        return last

    def _add_impression(self, shown: Shown, held: _Held) -> None:
        earlier = self._by_id.get(shown.request_id, ())
        for other in earlier:
            if other.ads == shown.ads and abs(other.time - shown.time) <= SAME_SECONDS:
                return
        self._by_id[shown.request_id] = (*earlier[1 - MAX_REUSES :], shown) if earlier else (shown,)
        held.impressions.append(shown)
        heapq.heappush(self._waiting, (shown.moment, shown.number, shown))
        if self._early_clicks or self._early_conversions:
            for ad_id in shown.ads:
                key = (shown.request_id, ad_id)
                if key in self._early_clicks:
                    self._match_click(self._early_clicks.pop(key))
                for conversion in self._early_conversions.pop(key, ()):
                    self._match_conversion(conversion)

    def _match_click(self, click: Outcome) -> bool:
        shown = self._impression_of(click)
        if shown:
            slot = 1 << shown.ads.index(click.ad_id)
            if not shown.clicks & slot:
                shown.clicks |= slot
                self._note_if_late(shown, slot, 0)
        return shown is not None

    def _match_conversion(self, conversion: Outcome) -> bool:
        shown = self._impression_of(conversion)
        if shown and conversion not in shown.conversions and len(shown.conversions) < MAX_CONVERSIONS:
            shown.conversions += (conversion,)
            self._note_if_late(shown, 0, 1)
        return shown is not None

    def _impression_of(self, outcome: Outcome) -> Shown | None:
        """Where an id was reused, the latest that is not well after the outcome."""
        showing = [shown for shown in self._by_id.get(outcome.request_id, ()) if outcome.ad_id in shown.ads]
        if len(showing) > 1 and outcome.time is not None:
            showing = [shown for shown in showing if shown.time <= outcome.time + SAME_SECONDS] or showing
        return max(showing, key=attrgetter("time"), default=None)

    def _note_if_late(self, shown: Shown, clicks: int, conversions: int) -> None:
        if shown.is_settled:
            so_far = self._late.get(shown) or Joined(shown, True, 0, 0)
            conversions += so_far.new_conversions
            self._late[shown] = Joined(shown, True, so_far.new_clicks | clicks, conversions)


def slot_bits(masks: Sequence[int], starts: np.ndarray) -> np.ndarray:
    """(slots,), from a bit for each slot of each list. `starts` has each list's first slot, and the end."""
    depths = np.diff(starts)
    ranks = np.arange(starts[-1]) - np.repeat(starts[:-1], depths)
    return np.repeat(np.array(masks, np.int64), depths) >> ranks & 1


def _as_new(shown: Shown) -> Joined:
    return Joined(shown, False, shown.clicks, len(shown.conversions))

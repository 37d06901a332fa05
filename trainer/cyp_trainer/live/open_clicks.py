"""Follows each click while it may still convert, and says when there is something to learn from it."""

import heapq
from collections import deque
from dataclasses import dataclass
from itertools import count

import numpy as np

from cyp_model.times import DAY
from cyp_trainer.delays import Delays
from cyp_trainer.live.joining import Joined, Shown

WATCH_SECONDS = DAY
STEP = 0.2  # A click is learned again each time that this share of its chance has passed.
LEAST_SHARE = 0.5  # of the expected conversions. With fewer, their feed is late, broken or absent.


@dataclass(eq=False, slots=True)
class OpenClick:
    shown: Shown
    rank: int
    maturity: float = 0  # the share of conversions that would have come by now
    learned: float = 0  # the maturity at which it was last learned
    has_converted: bool = False
    is_watched: bool = True


class OpenClicks:
    def __init__(self, delays: Delays, rate: float) -> None:
        """Both are the training log's."""
        self._delays = delays
        self._rate = rate
        self._clicks: dict[tuple[Shown, int], OpenClick] = {}
        self._by_arrival: deque[OpenClick] = deque()
        self._due: list[tuple[float, int, OpenClick]] = []  # A heap, by the time of each one's next step.
        self._order = count()
        self._ready: dict[OpenClick, None] = {}  # in order
        self._surplus = 0.0  # of the ready clicks' conversions, over the least that is believable

    def add(self, joined: Joined) -> None:
        shown = joined.shown
        for rank, ad_id in enumerate(shown.ads):
            if joined.new_clicks >> rank & 1:
                new = OpenClick(shown, rank)
                self._clicks[shown, rank] = new
                self._by_arrival.append(new)
                heapq.heappush(self._due, (shown.moment, next(self._order), new))
            click = self._clicks.get((shown, rank))
            if click and not click.has_converted:
                times = [conversion.time for conversion in shown.conversions if conversion.ad_id == ad_id]
                if any(self._counts(click, time) for time in times):
                    self._update(click, click.maturity, has_converted=True)

    def take_ready(self, now: float) -> list[OpenClick]:
        """Those that have matured or converted. They wait until they have enough conversions among them."""
        while self._due and self._due[0][0] <= now:
            _, _, click = heapq.heappop(self._due)
            if click.is_watched and not click.has_converted:
                self._mature(click, now - click.shown.moment)
        if self._surplus < 1e-6:
            return []
        ready = list(self._ready)
        self._ready.clear()
        self._surplus = 0
        return ready

    def forget(self, arrived_until: float) -> None:
        """The stream has dropped these, so no conversion can join them."""
        while self._by_arrival and self._by_arrival[0].shown.arrived <= arrived_until:
            click = self._by_arrival.popleft()
            del self._clicks[click.shown, click.rank]
            click.is_watched = False
            if click in self._ready:
                self._surplus -= self._surplus_of(click)
                del self._ready[click]
        self._due = [entry for entry in self._due if entry[2].is_watched]
        heapq.heapify(self._due)

    def _counts(self, click: OpenClick, time: float | None) -> bool:
        """Once a click is no longer watched, a conversion counts only if it took place while it was."""
        if click.is_watched:
            return True
        wait = np.inf if time is None else time - click.shown.moment
        return bool(self._delays.share_by(wait) <= click.maturity)

    def _mature(self, click: OpenClick, age: float) -> None:
        maturity = float(self._delays.share_by(age))
        click.is_watched = maturity < 1 and age < WATCH_SECONDS
        if not click.is_watched or maturity > click.maturity + STEP / 2:
            self._update(click, maturity, has_converted=False)
        if click.is_watched:
            next_age = min(self._delays.wait_for(maturity + STEP), WATCH_SECONDS)
            heapq.heappush(self._due, (click.shown.moment + max(next_age, age) + 1, next(self._order), click))

    def _update(self, click: OpenClick, maturity: float, has_converted: bool) -> None:
        self._surplus -= self._surplus_of(click)
        click.maturity = maturity
        click.has_converted = has_converted
        self._surplus += self._surplus_of(click)
        self._ready[click] = None

    def _surplus_of(self, click: OpenClick) -> float:
        return click.has_converted - LEAST_SHARE * self._rate * (click.maturity - click.learned)

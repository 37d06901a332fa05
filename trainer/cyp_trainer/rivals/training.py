"""What every rival is given, and what it gives back."""

from collections.abc import Callable, Iterable, Mapping

import numpy as np

from cyp_model.ads import Ad
from cyp_model.errors import CypError
from cyp_model.lists import Lists, Scores
from cyp_model.schema.text import normalise
from cyp_trainer.clicklog import ClickLog
from cyp_trainer.coec import coec
from cyp_trainer.reading import Events
from cyp_trainer.rivals.slots import UNSEEN, Slots

DEPTH_PRIOR_CLICKS = 50
Scorer = Callable[[Lists], Scores]


class Unsupported(CypError):
    """The log cannot support a method. The message says why."""


def codes_of(names: Iterable[str]) -> dict[str, int]:
    return {name: code for code, name in enumerate(dict.fromkeys(names), UNSEEN + 1)}


def look_up(names: Iterable[str], codes: Mapping[str, int]) -> np.ndarray:
    return np.array([codes.get(name, UNSEEN) for name in names], np.int64)


class Training:
    """A log as slots. Every rival takes two steps: a click rate for each slot, then their sum."""

    def __init__(
        self, log: ClickLog, ads: Mapping[str, Ad], seed: int = 0, events: Events | None = None
    ) -> None:
        if not log.has_slot_clicks:
            raise Unsupported("it needs the clicks of each ad, and the log has only list totals")
        if not log.clicks.any():
            raise Unsupported("the log has no clicks")
        self.seed = seed
        self.events = events
        self.ads_by_id = ads
        self._queries = codes_of(log.lists.queries)
        self._ad_ids = codes_of([*log.lists.ad_ids, *ads])
        self.ads = [Ad(), *(ads.get(ad_id, Ad()) for ad_id in self._ad_ids)]
        advertisers = [normalise(str(ad.domain or ad.account or "")) for ad in self.ads]
        self._advertiser = look_up(advertisers, codes_of(filter(None, advertisers)))
        self.lists = log.lists
        self.slots = self.encode(log.lists)
        self._positions = np.unique(self.slots.position)
        self.shown = log.slot_impressions
        self.clicks = np.minimum(log.slot_clicks, self.shown)
        self._fit_reference()
        self.expected = self.shown * self.reference_rate(self.slots)

    def _fit_reference(self) -> None:
        """Long pages have hundreds of pairs of position and depth, so each is drawn toward its position."""
        position = self.slots.position
        mean = self.clicks.sum() / self.shown.sum()
        clicks = np.bincount(position, self.clicks)
        self._by_position = mean * coec(clicks, mean * np.bincount(position, self.shown), prior_clicks=1)
        cells = self.slots.by(("position", "depth"))
        expected = cells.total(self.shown * self._by_position[position])
        self._by_depth = coec(cells.total(self.clicks), expected, DEPTH_PRIOR_CLICKS)

    def reference_rate(self, slots: Slots) -> np.ndarray:
        """The click rate of an average ad at each slot's position and depth."""
        cell = self.slots.by(("position", "depth")).find(slots)
        return self._by_position[self.seen_position(slots)] * self._by_depth[cell]

    def seen_position(self, slots: Slots) -> np.ndarray:
        """Each slot's position, or the nearest above it that training had, or else the first that it had."""
        return self._positions[(np.searchsorted(self._positions, slots.position, "right") - 1).clip(0)]

    def encode(self, lists: Lists) -> Slots:
        row = lists.list_of_slot
        query = look_up(map(normalise, lists.queries), self._queries)[lists.query[row]]
        ad = look_up(lists.ad_ids, self._ad_ids)[lists.ad]
        return Slots(row, query, ad, self._advertiser[ad], lists.position, lists.page_depth[row])

    def scorer(self, click_rates: Callable[[Slots, Lists], np.ndarray]) -> Scorer:
        def score(lists: Lists) -> Scores:
            slots = self.encode(lists)
            rates = click_rates(slots, lists).clip(0, 1)
            return Scores(np.bincount(slots.row, rates, len(lists)), rates)

        return score

    def folds(self, unit: np.ndarray, count: int, shuffle: int = 0) -> np.ndarray:
        """A random fold for each slot, the same for slots that share a value of `unit`."""
        return np.random.default_rng([self.seed, shuffle]).permutation(unit.max() + 1)[unit] % count

"""What every rival is given, and what it gives back."""

from collections.abc import Callable, Iterable, Mapping

import numpy as np

from cyp_model.ads import Ad
from cyp_model.errors import CypError
from cyp_model.lists import Lists, Scores
from cyp_model.schema.text import normalise
from cyp_trainer.clicklog import ClickLog
from cyp_trainer.coec import ReferenceRates
from cyp_trainer.reading import Events
from cyp_trainer.rivals.slots import UNSEEN, Slots

Scorer = Callable[[Lists], Scores]


class Unsupported(CypError):
    """The log cannot support a method. The message says why."""


def codes_of(names: Iterable[str]) -> dict[str, int]:
    return {name: code for code, name in enumerate(dict.fromkeys(names), UNSEEN + 1)}


def _look_up(names: Iterable[str], codes: Mapping[str, int]) -> np.ndarray:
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
        self._queries = codes_of(log.lists.queries)
        self._ad_ids = codes_of([*log.lists.ad_ids, *ads])
        self.ads = [Ad(), *(ads.get(ad_id, Ad()) for ad_id in self._ad_ids)]
        advertisers = [normalise(str(ad.domain or ad.account or "")) for ad in self.ads]
        self._advertiser = _look_up(advertisers, codes_of(filter(None, advertisers)))
        self.lists = log.lists
        self.slots = self.encode(log.lists)
        self.shown = log.impressions[self.slots.row]
        self.clicks = np.minimum(log.slot_clicks, self.shown)
        self._reference = ReferenceRates(self.slots.position, self.slots.depth, self.clicks, self.shown)
        self.expected = self.shown * self.reference_rate(self.slots)

    def reference_rate(self, slots: Slots) -> np.ndarray:
        return self._reference.at(slots.position, slots.depth)

    def encode(self, lists: Lists) -> Slots:
        row = lists.list_of_slot
        query = _look_up(map(normalise, lists.queries), self._queries)[lists.query[row]]
        ad = _look_up(lists.ad_ids, self._ad_ids)[lists.ad]
        return Slots(row, query, ad, self._advertiser[ad], lists.rank, lists.depth[row])

    def scorer(self, click_rates: Callable[[Slots, Lists], np.ndarray]) -> Scorer:
        def score(lists: Lists) -> Scores:
            slots = self.encode(lists)
            rates = click_rates(slots, lists).clip(0, 1)
            return Scores(np.bincount(slots.row, rates, len(lists)), rates)

        return score

    def folds(self, unit: np.ndarray, count: int, shuffle: int = 0) -> np.ndarray:
        """A random fold for each slot, the same for slots that share a value of `unit`."""
        return np.random.default_rng([self.seed, shuffle]).permutation(unit.max() + 1)[unit] % count

"""The LightGBM ranker that a team would write: one row of 40 features a list, looked up with NumPy."""

import pickle
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

DEPTH = 4
PER_AD, PER_LIST = 8, 8
_NO_HISTORY = (1.0, 0.0)
_CACHED_ADS = 20_000


class Request(msgspec.Struct, gc=False):
    query: str
    lists: list[list[str]]
    ads: dict[str, dict[str, str]] = {}


decode = msgspec.json.Decoder(Request).decode


def words_of(ad: dict[str, str]) -> frozenset[str]:
    return frozenset(f"{ad.get('title', '')} {ad.get('body', '')}".lower().split())


@dataclass
class Trees:
    """A history is a pair: smoothed clicks over expected clicks, and expected clicks."""

    position_rates: np.ndarray
    query_history: dict[str, tuple]
    ad_history: dict[str, tuple]
    domain_history: dict[str, tuple]
    query_ad_history: dict[str, dict[str, tuple]]
    query_domain_history: dict[str, dict[str, tuple]]
    word_lift: dict[str, float]
    ads: dict[str, tuple] = field(default_factory=dict)
    cold_ads: dict[tuple, tuple] = field(default_factory=dict)
    booster: Any = None

    @staticmethod
    def load(path: Path | str) -> "Trees":
        return pickle.loads(Path(path).read_bytes())

    def describe(self, ad_id: str, ad: dict[str, str]) -> tuple:
        """What does not depend on the query."""
        words, domain = words_of(ad), ad.get("domain", "")
        lift = sum(self.word_lift.get(word, 1.0) for word in words) / max(len(words), 1)
        history = self.ad_history.get(ad_id, _NO_HISTORY)
        return words, domain, (*history, self.domain_history.get(domain, _NO_HISTORY)[0], lift)

    def _cold(self, ad_id: str, ad: dict[str, str]) -> tuple:
        key = (ad_id, *ad.values())
        if key not in self.cold_ads:
            if len(self.cold_ads) >= _CACHED_ADS:
                self.cold_ads.clear()
            self.cold_ads[key] = self.describe(ad_id, ad)
        return self.cold_ads[key]

    def features(self, request: Request) -> np.ndarray:
        """Each distinct ad is looked up once, and the lists' rows are gathered from that table."""
        query, lists = request.query.lower(), request.lists
        terms, slots = set(query.split()), list(chain.from_iterable(lists))
        row_of = {ad_id: row for row, ad_id in enumerate(dict.fromkeys(slots), 1)}
        by_ad, by_domain = self.query_ad_history.get(query, {}), self.query_domain_history.get(query, {})
        table = [0.0] * PER_AD  # Row 0 is an empty position.
        for ad_id in row_of:
            words, domain, own = self.ads.get(ad_id) or self._cold(ad_id, request.ads.get(ad_id, {}))
            table += own
            table += by_ad.get(ad_id, _NO_HISTORY)
            table += by_domain.get(domain, _NO_HISTORY)[0], len(terms & words) / (len(terms) or 1)

        depth = np.fromiter(map(len, lists), np.intp, len(lists))
        index = np.zeros((len(lists), DEPTH), np.intp)
        index[np.arange(DEPTH) < depth[:, None]] = np.fromiter(map(row_of.get, slots), np.intp, len(slots))
        ads = np.array(table, np.float32).reshape(-1, PER_AD).take(index, axis=0)
        rows = np.empty((len(lists), PER_LIST + DEPTH * PER_AD), np.float32)
        rows[:, :3] = *self.query_history.get(query, _NO_HISTORY), len(terms)
        rows[:, 3] = depth
        rows[:, 4:PER_LIST] = (self.position_rates @ ads)[
            :, ::2
        ]  # Four of the histories, summed by position.
        rows[:, PER_LIST:] = ads.reshape(len(lists), -1)
        return rows

    def answer(self, body: bytes | str) -> bytes:
        request = decode(body)
        yields = self.booster.predict(self.features(request), num_threads=1)
        index = int(yields.argmax())
        best = {"index": index, "ads": request.lists[index], "click_yield": float(yields[index])}
        return msgspec.json.encode({"best": best, "click_yields": yields.tolist()})

"""The ranker that a team would write on compiled trees: a row of 40 features for each list or candidate.

All that does not depend on the request is in tables by ad, from which NumPy gathers the rows.
"""

import pickle
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import chain, repeat
from pathlib import Path
from zlib import crc32

import lleaves
import msgspec
import numpy as np

DEPTH = 4
FEATURES = 40
# A candidate's row. A list's row has the first PER_AD of these for each ad, and PER_LIST of its own.
AD_LIFT, DOMAIN_LIFT, WORD_LIFT, QUERY_AD_LIFT, TEXT_MATCH = range(5)
NUMBERS = slice(5, 8)  # The request's three. If it sends none, more of the ad's history is here.
QUERY = slice(8, 11)
EMBEDDING = slice(11, FEATURES)  # of the ad's words
PER_AD = 8
PER_LIST = FEATURES - DEPTH * PER_AD
NO_HISTORY = (1.0, 0.0)
_SLOTS = np.arange(DEPTH)


class AdNumbers(msgspec.Struct, gc=False):
    price: float
    retrieval_score: float
    pctr: float


class SentAd(msgspec.Struct, gc=False):
    title: str = ""
    body: str = ""
    domain: str = ""
    features: AdNumbers | None = None


class TreesRequest(msgspec.Struct, gc=False):
    query: str
    lists: list[list[str]] = []
    candidates: list[str] = []
    ads: dict[str, SentAd] = {}
    bids: dict[str, float] = {}
    max_depth: int = DEPTH


decode = msgspec.json.Decoder(TreesRequest).decode


def words_of(ad: SentAd) -> set[str]:
    return set(f"{ad.title} {ad.body}".lower().split())


def word_bits(words: Iterable[str]) -> int:
    """A Bloom filter, so that NumPy matches a query with every ad at once."""
    return sum({1 << crc32(word.encode()) % 64 for word in words})


def compiled(folder: Path, name: str) -> lleaves.Model:
    """The first call leaves the machine code beside the trees."""
    model = lleaves.Model(folder / f"{name}.txt")
    model.compile(cache=folder / f"{name}.o", use_fp64=False, fcodemodel="small")
    return model


@dataclass
class Trees:
    """A history is a pair: smoothed clicks over expected clicks (a lift), and expected clicks."""

    position_rates: np.ndarray
    query_history: dict[str, tuple]
    ad_history: dict[str, tuple]
    domain_history: dict[str, tuple]
    word_history: dict[str, tuple]
    query_ad_lift: dict[str, dict[str, float]]
    table: np.ndarray  # (ads, FEATURES), with room for new ads. Row 0 is an empty slot.
    bits: np.ndarray  # (ads,)
    row_of: dict[str, int] = field(default_factory=dict)
    models: dict[str, lleaves.Model] = field(default_factory=dict)

    @staticmethod
    def load(folder: Path) -> "Trees":
        trees = pickle.loads((folder / "tables.pickle").read_bytes())
        trees.models = {path.stem: compiled(folder, path.stem) for path in folder.glob("*.txt")}
        return trees

    def add(self, ad_id: str, ad: SentAd) -> int:
        """Gives a new ad its row, for good."""
        row = len(self.row_of) + 1
        self.row_of[ad_id] = row
        words = words_of(ad)
        features = self.table[row]
        features[AD_LIFT], expected = self.ad_history.get(ad_id, NO_HISTORY)
        features[DOMAIN_LIFT], domain_expected = self.domain_history.get(ad.domain, NO_HISTORY)
        features[WORD_LIFT] = sum(self.word_history.get(word, NO_HISTORY)[0] for word in words)
        features[NUMBERS] = expected, domain_expected, len(words)
        embedding = features[EMBEDDING]
        for word in words:
            embedding[crc32(word.encode()) % len(embedding)] += self.word_history.get(word, NO_HISTORY)[0]
        self.bits[row] = word_bits(ad.title.lower().split())
        return row

    def candidate_rows(self, request: TreesRequest, ids: list[str]) -> np.ndarray:
        sent = request.ads
        rows = list(map(self.row_of.get, ids))
        if None in rows:
            rows = [row or self.add(ad_id, sent[ad_id]) for row, ad_id in zip(rows, ids, strict=True)]
        index = np.array(rows)
        query = request.query.lower()
        words = query.split()
        features = self.table.take(index, axis=0)
        features[:, QUERY] = *self.query_history.get(query, NO_HISTORY), len(words)
        features[:, TEXT_MATCH] = np.bitwise_count(self.bits.take(index) & np.uint64(word_bits(words)))
        lifts = self.query_ad_lift.get(query)
        if lifts:
            features[:, QUERY_AD_LIFT] = list(map(lifts.get, ids, repeat(0.0)))
        if ids[0] in sent and sent[ids[0]].features:
            numbers = map(msgspec.structs.astuple, [sent[ad_id].features for ad_id in ids])
            features[:, NUMBERS] = np.fromiter(chain.from_iterable(numbers), np.float32).reshape(-1, 3)
        return features

    def list_rows(self, request: TreesRequest) -> np.ndarray:
        """Each distinct ad is looked up once."""
        lists = request.lists
        slots = list(chain.from_iterable(lists))
        row_of = {ad_id: row for row, ad_id in enumerate(dict.fromkeys(slots), 1)}
        candidates = self.candidate_rows(request, list(row_of))
        table = np.zeros((len(row_of) + 1, PER_AD), np.float32)
        table[1:] = candidates[:, :PER_AD]

        depth = np.fromiter(map(len, lists), np.intp, len(lists))
        index = np.zeros((len(lists), DEPTH), np.intp)
        index[depth[:, None] > _SLOTS] = np.fromiter(map(row_of.get, slots), np.intp, len(slots))
        ads = table.take(index, axis=0)
        rows = np.empty((len(lists), FEATURES), np.float32)
        rows[:, :3] = candidates[0, QUERY]
        rows[:, 3] = depth
        rows[:, 4:PER_LIST] = (self.position_rates @ ads)[:, :4]  # The lifts, summed by position.
        rows[:, PER_LIST:] = ads.reshape(len(lists), -1)
        return rows

    def rank(self, body: bytes) -> bytes:
        request = decode(body)
        yields = self.models["lists"].predict(self.list_rows(request), n_jobs=1)
        index = int(yields.argmax())
        best = {"index": index, "ads": request.lists[index], "click_yield": float(yields[index])}
        return msgspec.json.encode({"best": best, "click_yields": yields.tolist()})

    def compose(self, body: bytes) -> bytes:
        """Sorts by click rate times bid."""
        request = decode(body)
        ids = request.candidates
        rates = self.models["candidates"].predict(self.candidate_rows(request, ids), n_jobs=1)
        bids = np.fromiter(map(request.bids.__getitem__, ids), np.float32, len(ids))
        top = (rates * bids).argsort()[: -request.max_depth - 1 : -1]
        best = {"ads": [ids[row] for row in top.tolist()], "click_rates": rates[top].tolist()}
        return msgspec.json.encode({"best": best})

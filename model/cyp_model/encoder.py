"""Finds the record of each ad that a request names: stored, cached, or encoded from the request's text."""

import time
from collections import OrderedDict
from collections.abc import Mapping, Sequence

import msgspec
import numpy as np

from cyp_model.ads import Ad
from cyp_model.features.ad import ad_line, ad_of
from cyp_model.features.records import RECORD
from cyp_model.format.model import Model
from cyp_model.jit import kernel
from cyp_model.kernels.hashing import keys_of, pack
from cyp_model.kernels.index import build_index, find, find_all
from cyp_model.scoring.profiles import encode_ads
from cyp_model.tables import Tables, load_inventory

CACHE_ENTRIES = 20_000
LONGEST_CACHED = 2_000  # bytes of an ad as JSON; with the count, this bounds the cache's memory
_BATCH = 16
_SIZE = RECORD.itemsize
_BLANK = ad_line(Ad())


@kernel
def gather(index: np.ndarray, stored: np.ndarray, keys: np.ndarray, given: bytes) -> np.ndarray:
    """A record for each key: one of those in `given`, or else the stored one, or else an unknown ad's."""
    records, rows = np.empty(len(keys), RECORD), find_all(index, keys)
    for n in range(len(keys)):
        records[n] = stored[rows[n]]  # An absent ad has row -1.
    if len(given):
        sent, of_key = np.frombuffer(given, RECORD), build_index(keys, np.arange(len(keys)))
        for n in range(len(sent)):
            row = find(of_key, sent[n].labels[0])
            if row >= 0:
                records[row] = sent[n]
    return records


class AdEncoder:
    def __init__(self, model: Model, tables: Tables) -> None:
        self._tables = tables
        self.index, self.stored = load_inventory(model)
        self._lines, self._line_starts = model.arrays["ad_lines"].data, model.arrays["ad_line_starts"].data
        self.cache: OrderedDict[tuple[str, Ad], bytes] = OrderedDict()

    def records(self, ids: Sequence[str], given: Mapping[str, Ad] | None = None) -> np.ndarray:
        """The ids must be distinct."""
        named = {ad_id: given[ad_id] for ad_id in ids if ad_id in given} if given else {}
        return gather(self.index, self.stored, keys_of(ids), self.encode(named))

    def encode(self, given: Mapping[str, Ad]) -> bytes:
        """These ads' records, end to end in any order."""
        cached = list(map(self.cache.get, given.items()))
        if all(cached):
            return b"".join(cached)  # type: ignore[arg-type]
        missed = [item for item, record in zip(given.items(), cached, strict=True) if not record]
        keys = keys_of([ad_id for ad_id, _ in missed])
        lines = [
            ad_line(ad, stored) for (_, ad), stored in zip(missed, self._stored_lines(keys), strict=True)
        ]
        encoded = encode_ads(self._tables, keys, *pack(lines)).tobytes()
        for n, item in enumerate(missed[:CACHE_ENTRIES]):
            if len(msgspec.json.encode(item)) <= LONGEST_CACHED:
                self.cache[item] = encoded[n * _SIZE : (n + 1) * _SIZE]
                if len(self.cache) > CACHE_ENTRIES:
                    self.cache.popitem(last=False)
        return b"".join([encoded, *filter(None, cached)])

    def inherit(self, other: "AdEncoder", seconds: float) -> None:
        """Encodes the ads that another snapshot has cached, so that a swap does not slow requests down."""
        items, deadline = list(other.cache), time.monotonic() + seconds
        while items and time.monotonic() < deadline:
            self.encode(dict(items[-_BATCH:]))
            del items[-_BATCH:]

    def lines(self, ids: Sequence[str], given: Mapping[str, Ad] | None = None) -> list[bytes]:
        """The `ad_line` that each ad's record comes from."""
        return [
            ad_line(given[ad_id], stored) if given and ad_id in given else stored or _BLANK
            for ad_id, stored in zip(ids, self._stored_lines(keys_of(ids)), strict=True)
        ]

    def ads(self, ids: Sequence[str], given: Mapping[str, Ad] | None = None) -> list[Ad]:
        """The ads as features see them: normalised, with the given fields over the stored ones."""
        return [ad_of(line) for line in self.lines(ids, given)]

    def _stored_lines(self, keys: np.ndarray) -> list[bytes]:
        lines, starts = self._lines, self._line_starts
        return [
            bytes(lines[starts[row] : starts[row + 1]]) if row >= 0 else b""
            for row in find_all(self.index, keys).tolist()
        ]

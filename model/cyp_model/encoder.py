"""Finds the record of each ad that a request names: stored, cached, or encoded from the request's text."""

from collections import OrderedDict
from collections.abc import Mapping, Sequence

import msgspec
import numpy as np

from cyp_model.ads import Ad
from cyp_model.features.ad import ad_line, ad_of
from cyp_model.features.records import RECORD
from cyp_model.hashing import keys_of, pack
from cyp_model.index import find_all
from cyp_model.jit import kernel
from cyp_model.model import Model
from cyp_model.scoring.profiles import encode_ads
from cyp_model.tables import Tables, load_inventory

CACHE_ENTRIES = 20_000
LONGEST_CACHED = 2_000  # bytes of an ad as JSON; with the count, this bounds the cache's memory
_SIZE = RECORD.itemsize
_BLANK = ad_line(Ad())


@kernel
def _gather(index: np.ndarray, stored: np.ndarray, keys: np.ndarray, records: np.ndarray) -> None:
    """An ad that is absent has row -1, where the record of an unknown ad is."""
    rows = find_all(index, keys)
    for n in range(len(records)):
        records[n] = stored[rows[n]]


class AdEncoder:
    def __init__(self, model: Model, tables: Tables) -> None:
        self._tables = tables
        self._index, self._stored = load_inventory(model)
        self._lines, self._line_starts = model.arrays["ad_lines"].data, model.arrays["ad_line_starts"].data
        self.cache: OrderedDict[tuple[str, Ad], bytes] = OrderedDict()

    def records(
        self, ids: Sequence[str], given: Mapping[str, Ad] | None = None, keys: np.ndarray | None = None
    ) -> np.ndarray:
        """`keys` are those of the ids, if the caller has them."""
        keys = keys_of(ids) if keys is None else keys
        raw = bytearray(len(ids) * _SIZE)
        records = np.frombuffer(raw, RECORD)
        _gather(self._index, self._stored, keys, records)
        if not given:
            return records
        missed = []
        for n, ad_id in enumerate(ids):
            if (ad := given.get(ad_id)) is not None:
                if cached := self.cache.get((ad_id, ad)):
                    raw[n * _SIZE : (n + 1) * _SIZE] = cached
                else:
                    missed.append(n)
        if missed:
            self._encode(ids, given, missed, keys, raw)
        return records

    def lines(self, ids: Sequence[str], given: Mapping[str, Ad] | None = None) -> list[bytes]:
        """The `ad_line` that each ad's record comes from."""
        lines, given = [], given or {}
        for ad_id, row in zip(ids, find_all(self._index, keys_of(ids)).tolist(), strict=True):
            stored = self._stored_line(row)
            lines.append(ad_line(given[ad_id], stored) if ad_id in given else stored or _BLANK)
        return lines

    def ads(self, ids: Sequence[str], given: Mapping[str, Ad] | None = None) -> list[Ad]:
        """The ads as features see them: normalised, with the given fields over the stored ones."""
        return [ad_of(line) for line in self.lines(ids, given)]

    def _stored_line(self, row: int) -> bytes:
        return bytes(self._lines[self._line_starts[row] : self._line_starts[row + 1]]) if row >= 0 else b""

    def _encode(
        self,
        ids: Sequence[str],
        given: Mapping[str, Ad],
        missed: list[int],
        keys: np.ndarray,
        raw: bytearray,
    ) -> None:
        rows, changed, lines = find_all(self._index, keys).tolist(), [], []
        for n in missed:
            stored = self._stored_line(rows[n])
            if (line := ad_line(given[ids[n]], stored)) != stored:
                changed.append(n)
                lines.append(line)
        encoded = encode_ads(self._tables, keys.take(changed), *pack(lines)).tobytes()
        for at, n in enumerate(changed):
            raw[n * _SIZE : (n + 1) * _SIZE] = encoded[at * _SIZE : (at + 1) * _SIZE]
        for n in missed[:CACHE_ENTRIES]:
            ad = given[ids[n]]
            if len(msgspec.json.encode(ad)) <= LONGEST_CACHED:
                self.cache[ids[n], ad] = bytes(raw[n * _SIZE : (n + 1) * _SIZE])
                if len(self.cache) > CACHE_ENTRIES:
                    self.cache.popitem(last=False)

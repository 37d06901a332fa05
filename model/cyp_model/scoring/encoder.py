"""Encodes the ads that requests send with their text, and caches their records."""

from collections import OrderedDict
from collections.abc import Mapping, Sequence
from operator import length_hint

import numpy as np

from cyp_model.ads import Ad
from cyp_model.features.lines import Lines
from cyp_model.features.records import AdRecords
from cyp_model.format.model import Model
from cyp_model.format.stored_ads import AdTexts
from cyp_model.kernels.box import Box
from cyp_model.kernels.hashing import keys_of
from cyp_model.scoring.ads import encode_and_pack, find_records, stored_numbers

CACHE_ENTRIES = 20_000
LONGEST_CACHED = 2_000  # characters in an ad's fields; with the count, this bounds the cache's memory
_AS_STORED = b""


class AdEncoder:
    def __init__(self, model: Model, boxed: Box) -> None:
        self._boxed = boxed
        self.stored = AdTexts(model.arrays)
        self._lines = Lines(model.schema)
        self._no_text = self._lines.values_of_ad(Ad())
        self._hosts: dict[int, str] = {}
        self.cache: OrderedDict[tuple[str, tuple], bytes] = OrderedDict()

    def encode(self, sent: Mapping[str, Ad]) -> bytes:
        """These ads' packed records, end to end in any order. An ad that is as it was stored has none."""
        cached = []
        missed = {}
        for ad_id, ad in sent.items():
            key = (ad_id, self._lines.values_of_ad(ad))
            record = _AS_STORED if key[1] == self._no_text else self.cache.get(key)
            if record is None:
                missed[ad_id] = key
            else:
                cached.append(record)
        if not missed:
            return b"".join(cached)
        records = self._encode_afresh(list(missed), sent)
        for key, record in zip(missed.values(), records[:CACHE_ENTRIES], strict=False):
            if sum(map(length_hint, key[1])) <= LONGEST_CACHED:
                self.cache[key] = record
                if len(self.cache) > CACHE_ENTRIES:
                    self.cache.popitem(last=False)
        return b"".join(records + cached)

    def records(self, ids: Sequence[str], sent: Mapping[str, Ad] | None = None) -> AdRecords:
        """A record for each of these distinct ids."""
        named = {ad_id: sent[ad_id] for ad_id in ids if ad_id in sent} if sent else {}
        return find_records(self._boxed, keys_of(ids), self.encode(named))

    def texts(self, ids: Sequence[str], sent: Mapping[str, Ad] | None = None) -> list[bytes]:
        """The text that each ad's record comes from: the sent fields over the stored ones."""
        sent = sent or {}
        pairs = zip(ids, self._stored_texts(keys_of(ids)), strict=True)
        return [self._lines.of_ad(sent.get(ad_id, Ad()), stored) for ad_id, stored in pairs]

    def ads(self, ids: Sequence[str], sent: Mapping[str, Ad] | None = None) -> list[Ad]:
        """The ads as features see them."""
        return list(map(self._lines.to_ad, self.texts(ids, sent)))

    def hosts(self, ids: Sequence[str], records: np.ndarray, sent: Mapping[str, Ad] | None) -> list[str]:
        """Each ad's host, or an empty string. A record has only its key, and stored text is slow to read."""
        if len(self._hosts) > CACHE_ENTRIES:
            self._hosts = {}
        hosts = self._hosts
        keys = records["domain"].tolist()
        missing = {key: ad_id for key, ad_id in zip(keys, ids, strict=True) if key not in hosts}
        if missing:
            ads = self.ads(list(missing.values()), sent)
            hosts.update(zip(missing, [ad.domain or "" for ad in ads], strict=True))
        return [hosts[key] for key in keys]

    def _encode_afresh(self, ids: list[str], sent: Mapping[str, Ad]) -> list[bytes]:
        keys = keys_of(ids)
        stored = self._stored_texts(keys)
        texts = [self._lines.of_ad(sent[ad_id], text) for ad_id, text in zip(ids, stored, strict=True)]
        changed = [n for n in range(len(ids)) if texts[n] != stored[n]]
        encoded = encode_and_pack(self._boxed, keys[changed], [texts[n] for n in changed])
        records = [_AS_STORED] * len(ids)
        for n, record in zip(changed, encoded, strict=True):
            records[n] = record
        return records

    def _stored_texts(self, keys: np.ndarray) -> list[bytes]:
        return self.stored.of(stored_numbers(self._boxed, keys).tolist())

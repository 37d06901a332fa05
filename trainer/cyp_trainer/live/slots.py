"""From log rows to the arrays that the scorer's kernels read."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import chain
from typing import Any

import msgspec
import numpy as np

from cyp_model.ads import Ad
from cyp_model.features.lines import context_of, search_text
from cyp_model.kernels.hashing import keys_of, pack
from cyp_model.schema.kinds import Encoding
from cyp_model.scoring.snapshot import Snapshot
from cyp_trainer.online.slots import ShownLists

_decode_texts = msgspec.json.Decoder(list[Ad | None] | None).decode
_search_text = lru_cache(10_000)(search_text)


def shown_lists(snapshot: Snapshot, rows: Sequence[Any], features: list[dict[str, Any]]) -> ShownLists:
    """From LoggedRows and their decoded `features`. Raises RequestError for a value of the wrong kind."""
    encoder = snapshot.values
    has_own_text = any(column.encoding == Encoding.WORDS for column in snapshot.model.schema.added)
    ad_names = set(encoder.ad.names)
    sent_records = []
    ad_features: list[dict[str, Any]] = []
    for row, of_request in zip(rows, features, strict=True):
        own = msgspec.json.decode(row.ad_features) or [{}] * len(row.ads)
        texts = _decode_texts(row.ad_texts)
        if has_own_text:
            pairs = zip(texts or [None] * len(own), own, strict=True)
            texts = [msgspec.structs.replace(ad or Ad(), features=values) for ad, values in pairs]
        sent = {ad_id: ad for ad_id, ad in zip(row.ads, texts, strict=True) if ad} if texts else None
        sent_records.append(snapshot.encoder.encode(sent) if sent else b"")
        if not ad_names.isdisjoint(of_request):  # An ad that has no value of its own takes the request's.
            own = [
                of_request | {name: value for name, value in ad.items() if value is not None} for ad in own
            ]
        ad_features += own
    positions = chain.from_iterable(row.positions or range(1, len(row.ads) + 1) for row in rows)
    return ShownLists(
        searches=pack([_search_text(row.query, context_of(row)) for row in rows]),
        times=np.array([row.time for row in rows]).astype(np.int64),
        request_values=np.ascontiguousarray(encoder.request.of_objects(features)),
        sent_records=pack(sent_records),
        unlisted=np.zeros(len(rows), np.int64),
        starts=np.cumsum([0, *(len(row.ads) for row in rows)]),
        ad_keys=keys_of([ad_id for row in rows for ad_id in row.ads]),
        positions=np.fromiter(positions, np.int64) - 1,
        ad_values=np.ascontiguousarray(encoder.ad.of_objects(ad_features)),
    )

"""From log rows to the arrays that the scorer's kernels read."""

from functools import lru_cache
from itertools import chain
from typing import Any

import msgspec
import numpy as np

from cyp_model.ads import Ad
from cyp_model.features.fields import CONTEXT_NAMES
from cyp_model.features.lines import search_text
from cyp_model.features.own_values import RowEncoder
from cyp_model.kernels.hashing import keys_of, pack, starts_of
from cyp_model.schema.kinds import Encoding
from cyp_model.scoring.snapshot import Snapshot
from cyp_trainer.live.rows import LoggedRows
from cyp_trainer.online.slots import ShownLists

_decode_texts = msgspec.json.Decoder(list[Ad | None]).decode
_search_text = lru_cache(10_000)(search_text)


def request_features(rows: LoggedRows) -> list[dict[str, Any]]:
    return msgspec.json.decode(b"[%b]" % b",".join([features or b"{}" for features in rows["features"]]))


def shown_lists(snapshot: Snapshot, rows: LoggedRows, features: list[dict[str, Any]]) -> ShownLists:
    """`features` is from `request_features`. Raises RequestError for a value of the wrong kind."""
    ads = [shown.ads for shown in rows.shown]
    starts = starts_of(ads)
    contexts = zip(*(rows[name] for name in CONTEXT_NAMES), strict=True)
    stated = zip(rows["positions"], ads, strict=True)
    positions = chain.from_iterable(own or range(1, len(listed) + 1) for own, listed in stated)
    return ShownLists(
        searches=pack(list(map(_search_text, rows["query"], contexts))),
        times=np.array([shown.time for shown in rows.shown]).astype(np.int64),
        request_values=np.ascontiguousarray(snapshot.values.request.of_objects(features)),
        sent_records=pack(_sent_records(snapshot, rows)),
        unlisted=np.zeros(len(ads), np.int64),
        starts=starts,
        ad_keys=keys_of(list(chain.from_iterable(ads))),
        positions=np.fromiter(positions, np.int64, starts[-1]) - 1,
        ad_values=np.ascontiguousarray(_ad_values(snapshot.values.ad, rows, features)),
    )


def _ad_values(encoder: RowEncoder, rows: LoggedRows, features: list[dict[str, Any]]) -> np.ndarray:
    names = set(encoder.names)
    objects = []  # Each list's, without its brackets, so that one call decodes all.
    for shown, sent, of_request in zip(rows.shown, rows["ad_features"], features, strict=True):
        if not (sent and names.isdisjoint(of_request)):
            # An ad that has no value of its own takes the request's.
            own = [_without_nulls(values) for values in _ad_features(sent, len(shown.ads))]
            sent = msgspec.json.encode([of_request | values for values in own])
        objects.append(sent[1:-1])
    return encoder.of_objects(msgspec.json.decode(b"[%b]" % b",".join(filter(None, objects))))


def _sent_records(snapshot: Snapshot, rows: LoggedRows) -> list[bytes]:
    has_own_text = any(column.encoding == Encoding.WORDS for column in snapshot.model.schema.added)
    records = [b""] * len(rows.shown)
    for n, (texts, features) in enumerate(zip(rows["ad_texts"], rows["ad_features"], strict=True)):
        if not (texts or has_own_text):
            continue
        ids = rows.shown[n].ads
        ads: list[Any] = _decode_texts(texts) if texts else [None] * len(ids)
        if has_own_text:
            pairs = zip(ads, _ad_features(features, len(ids)), strict=True)
            ads = [msgspec.structs.replace(ad or Ad(), features=values) for ad, values in pairs]
        records[n] = snapshot.encoder.encode({ad_id: ad for ad_id, ad in zip(ids, ads, strict=True) if ad})
    return records


def _ad_features(sent: bytes | None, depth: int) -> list[dict[str, Any]]:
    return msgspec.json.decode(sent) if sent else [{}] * depth


def _without_nulls(values: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}

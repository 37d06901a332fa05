"""Runs the scorer's own kernels over some impressions: the base's terms, and the overlay's features."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import chain
from typing import Any, NamedTuple

import msgspec
import numpy as np

from cyp_model.ads import Ad
from cyp_model.features.bag import MAX_CROSSED, cross
from cyp_model.features.lines import context_of, search_text
from cyp_model.features.match import describe_match
from cyp_model.features.records import RECORD
from cyp_model.features.scratch import new_scratch
from cyp_model.features.search import describe_search
from cyp_model.jit import ZERO, kernel
from cyp_model.kernels.hashing import Strings, keys_of, pack
from cyp_model.limits import MAX_DEPTH
from cyp_model.schema.kinds import Encoding
from cyp_model.scoring.ads import add_up_terms, find_records
from cyp_model.scoring.lists import lay_out, new_scorer, score_list
from cyp_model.scoring.snapshot import Snapshot

_decode_texts = msgspec.json.Decoder(list[Ad | None] | None).decode
_search_text = lru_cache(10_000)(search_text)


class ShownLists(NamedTuple):
    """What the requests said."""

    searches: Strings  # These four have an item a list,
    times: np.ndarray
    request_values: np.ndarray
    sent_records: Strings
    starts: np.ndarray  # (lists + 1,)
    ad_keys: np.ndarray  # and these three an item a slot.
    positions: np.ndarray
    ad_values: np.ndarray


class DescribedSlots(NamedTuple):
    records: np.ndarray
    terms: np.ndarray  # (slots, terms), by the base
    scores: np.ndarray  # the base's log odds
    feature_starts: np.ndarray  # (slots + 1,)
    keys: np.ndarray  # These three have an item for each feature of each slot.
    values: np.ndarray
    families: np.ndarray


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
        starts=np.cumsum([0, *(len(row.ads) for row in rows)]),
        ad_keys=keys_of([ad_id for row in rows for ad_id in row.ads]),
        positions=np.fromiter(positions, np.int64) - 1,
        ad_values=np.ascontiguousarray(encoder.ad.of_objects(ad_features)),
    )


@kernel
def describe_slots(base: Any, overlaid: Any, lists: ShownLists) -> DescribedSlots:
    """`overlaid` is the model with the overlay's families, and none of its own."""
    model = base.content
    live = overlaid.content
    count = len(lists.ad_keys)
    records = np.empty(count, RECORD)
    terms = np.empty((count, model.layout.term_count), np.float32)
    feature_starts = np.zeros(count + 1, np.int64)
    keys = np.empty(0, np.uint64)
    values = np.empty(0, np.float32)
    families = np.empty(0, np.int32)
    scratch = new_scratch(len(model.wanted))
    at = 0
    for n in range(len(lists.times)):
        first = lists.starts[n]
        last = lists.starts[n + 1]
        text = lists.searches.data[lists.searches.starts[n] : lists.searches.starts[n + 1]]
        sent: Any = lists.sent_records.data[lists.sent_records.starts[n] : lists.sent_records.starts[n + 1]]
        ads = find_records(overlaid, lists.ad_keys[first:last], sent)
        ad_values = lists.ad_values[first:last]
        own_terms, _ = add_up_terms(model, text, lists.times[n], lists.request_values[n], ads, ad_values)
        describe_search(live, scratch, text, lists.times[n], lists.request_values[n])
        for row in range(last - first):
            records[first + row] = ads.records[row]
            for k in range(terms.shape[1]):
                terms[first + row, k] = own_terms[row, k]
            describe_match(live, scratch, ads, row, ad_values[row], ZERO)
            for place, family in enumerate(live.overlay_families):
                if at + MAX_CROSSED > len(keys):
                    keys = _grown(keys)
                    values = _grown(values)
                    families = _grown(families)
                for entry in cross(scratch.bag, family.salt, family.fields):
                    keys[at] = scratch.bag.keys[entry]
                    values[at] = scratch.bag.values[entry]
                    families[at] = place
                    at += 1
            feature_starts[first + row + 1] = at

    scores = np.empty(count)
    scorer = new_list_scorer(base, records, terms)
    for n in range(len(lists.times)):
        score_shown(scorer, lists, n, scores)
    return DescribedSlots(records, terms, scores, feature_starts, keys[:at], values[:at], families[:at])


@kernel
def new_list_scorer(base: Any, records: np.ndarray, terms: np.ndarray) -> Any:
    return new_scorer(base.content, records, terms, np.arange(MAX_DEPTH))


@kernel
def score_shown(scorer: Any, lists: ShownLists, n: int, scores: np.ndarray) -> None:
    """Writes the log odds of list `n` to its slots' places in `scores`."""
    first = lists.starts[n]
    last = lists.starts[n + 1]
    lay_out(scorer, lists.positions[first:last], ZERO)
    score_list(scorer, np.arange(first, last))
    for slot in range(first, last):
        scores[slot] = scorer.scores[slot - first]


@kernel
def _grown(array: np.ndarray) -> np.ndarray:
    larger = np.empty(2 * len(array) + MAX_CROSSED, array.dtype)
    for n in range(len(array)):
        larger[n] = array[n]
    return larger

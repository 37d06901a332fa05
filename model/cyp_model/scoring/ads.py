"""The first steps of scoring: encode each ad once, find the records that a request names, give them terms."""

from typing import Any, NamedTuple

import numpy as np

from cyp_model.features.ad import describe_ad
from cyp_model.features.arrays import ModelArrays, families_at
from cyp_model.features.fields import Stage
from cyp_model.features.match import describe_match, prefetch_matches, query_is_unseen
from cyp_model.features.records import AdRecords, new_records, pack_records, unpack
from cyp_model.features.scratch import new_scratch
from cyp_model.features.search import describe_search
from cyp_model.features.terms import IS_BRAND, SLOT, TEXT_MATCH
from cyp_model.jit import ZERO, kernel
from cyp_model.kernels.box import Box
from cyp_model.kernels.hashing import pack
from cyp_model.kernels.index import find_all, new_key_table, place_among
from cyp_model.kernels.intrinsics import prefetch
from cyp_model.scoring.lookups import flush, new_queue, queue_weights


class ScoredAds(NamedTuple):
    """Some ads under one search. Lists name them by their row here."""

    records: np.ndarray  # (ads,) of RECORD
    terms: np.ndarray  # float32 (ads + 1, terms). The last row is the search's own.


def encode_ads(boxed: Box, keys: np.ndarray, texts: list[bytes]) -> AdRecords:
    """A record for each ad, from the key of its id and the bytes of `Lines.of_ad`."""
    return _encode(boxed, keys, *pack(texts))


def encode_and_pack(boxed: Box, keys: np.ndarray, texts: list[bytes]) -> list[bytes]:
    """The same records, each packed."""
    packed, starts = _encode_and_pack(boxed, keys, *pack(texts))
    data = packed.tobytes()
    bounds = starts.tolist()
    return [data[bounds[n] : bounds[n + 1]] for n in range(len(texts))]


def score_ads(boxed: Box, keys: np.ndarray, sent: bytes, search: bytes, time: int) -> ScoredAds:
    """`keys` are distinct. `sent` has packed records that replace stored ones; `search` is from `Lines`."""
    records, terms, _ = _score_ads(boxed, keys, sent, search, time)
    return ScoredAds(records, terms)


@kernel
def _encode(boxed: Any, keys: np.ndarray, data: np.ndarray, starts: np.ndarray) -> AdRecords:
    model = boxed.content
    ads = new_records(model.layout, len(keys))
    scratch = new_scratch(len(model.wanted))
    queue = new_queue(ads.terms)
    for row in range(len(keys)):
        describe_ad(model, scratch, keys[row], data[starts[row] : starts[row + 1]], ads, row)
        queue_weights(model, Stage.AD, scratch.bag, queue, row * ads.terms.shape[1] - SLOT)
    flush(model, queue)
    return ads


@kernel
def _encode_and_pack(boxed: Any, keys: np.ndarray, data: np.ndarray, starts: np.ndarray) -> tuple:
    return pack_records(_encode(boxed, keys, data, starts))


@kernel
def find_records(boxed: Any, keys: np.ndarray, sent: bytes) -> AdRecords:
    """A record for each key: one of those in `sent`, or else the stored one, or else an unknown ad's."""
    return _find_records(boxed.content, keys, sent)


@kernel
def _find_records(model: ModelArrays, keys: np.ndarray, sent: bytes) -> AdRecords:
    starts = find_all(model.ad_index, keys)
    for start in starts:
        for offset in range(0, 192, 64):
            prefetch(model.ad_records, start + offset)
    spare = len(keys)  # a row to read each sent record's key in
    ads = new_records(model.layout, spare + 1)
    for row in range(len(keys)):
        unpack(model.layout, model.ad_records, max(starts[row], 0), ads, row)
    packed = np.frombuffer(sent, np.uint8)
    table = new_key_table(keys, len(keys)) if len(sent) else np.empty(0, np.int32)
    start = ZERO
    while start < len(packed):
        end = unpack(model.layout, packed, start, ads, spare)
        row = place_among(table, keys, ads.records[spare].key)
        if row >= 0:
            unpack(model.layout, packed, start, ads, row)
        start = end
    return AdRecords(ads.records[:-1], ads.values[:-1], ads.terms[:-1])


@kernel
def stored_numbers(boxed: Any, keys: np.ndarray) -> np.ndarray:
    """Each ad's place among the model's ads, or -1."""
    model = boxed.content
    one = new_records(model.layout, ZERO + 1)
    numbers = find_all(model.ad_index, keys)
    for n in range(len(keys)):
        unpack(model.layout, model.ad_records, max(numbers[n], 0), one, ZERO)
        numbers[n] = one.records[0].number
    return numbers


@kernel
def add_up_terms(
    model: ModelArrays, search: np.ndarray, time: int, ads: AdRecords, rows: np.ndarray
) -> tuple[np.ndarray, bool]:
    """The terms of these rows of `ads`, then the search's own; and whether training never saw the query."""
    width = model.layout.term_count
    terms = np.zeros((len(rows) + 1, width), np.float32)
    scratch = new_scratch(len(model.wanted))
    queue = new_queue(terms)
    describe_search(model, scratch, search, time)
    prefetch_matches(model, scratch.bag, ads.records, rows)
    queue_weights(model, Stage.SEARCH, scratch.bag, queue, len(rows) * width)
    for n, row in enumerate(rows):
        terms[n, IS_BRAND], terms[n, TEXT_MATCH] = describe_match(model, scratch, ads, row, ZERO)
        queue_weights(model, Stage.MATCH, scratch.bag, queue, n * width)
    flush(model, queue)

    # Records hold the sums of the ad stage. An explanation leaves that stage out to see the others alone.
    recorded = ads.terms.shape[1] if len(families_at(model, Stage.AD)) else 0
    shared = terms[len(rows)]
    for n, row in enumerate(rows):
        own = terms[n]
        for k in range(width):
            own[k] += shared[k]
        for k in range(recorded):
            own[SLOT + k] += ads.terms[row, k]
    return terms, query_is_unseen(model, scratch.bag)


@kernel
def find_and_score(model: ModelArrays, keys: np.ndarray, sent: bytes, search: bytes, time: int) -> tuple:
    """The kernel behind `score_ads`. Also returns whether training never saw the query."""
    ads = _find_records(model, keys, sent)
    terms, unseen_query = add_up_terms(
        model, np.frombuffer(search, np.uint8), time, ads, np.arange(len(keys))
    )
    return ads.records, terms, unseen_query


@kernel
def _score_ads(boxed: Any, keys: np.ndarray, sent: bytes, search: bytes, time: int) -> tuple:
    return find_and_score(boxed.content, keys, sent, search, time)

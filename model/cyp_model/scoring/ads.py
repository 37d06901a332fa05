"""The first steps of scoring: encode each ad once, and find the records that a request names."""

from typing import Any, NamedTuple

import numpy as np

from cyp_model.features.ad import describe_ad, put_record
from cyp_model.features.arrays import ModelArrays
from cyp_model.features.fields import Stage
from cyp_model.features.records import COLD, AdRecords, new_records, pack_records, unpack
from cyp_model.features.scratch import new_scratch
from cyp_model.features.terms import SLOT
from cyp_model.jit import ZERO, kernel, leaf
from cyp_model.kernels.box import Box
from cyp_model.kernels.hashing import pack
from cyp_model.kernels.index import find, find_all, new_key_table, place_among
from cyp_model.kernels.intrinsics import prefetch
from cyp_model.limits import MAX_DEPTH
from cyp_model.scoring.lookups import flush, new_queue, queue_weights
from cyp_model.scoring.pairs import word_likeness

NO_GAPS = np.arange(MAX_DEPTH)
LEAST_LIKENESS = 0.2  # An ad that has less in common than this with its stored text is a new ad.


class ScoredAds(NamedTuple):
    """Some ads under one search. Lists name them by their row here."""

    records: np.ndarray  # (ads,) of RECORD
    terms: np.ndarray  # float32 (ads + 1, terms). The last row is the search's own.
    positions: np.ndarray = NO_GAPS  # each slot's place on the page, from 0; no list is longer


def encode_ads(boxed: Box, keys: np.ndarray, texts: list[bytes]) -> AdRecords:
    """A record for each ad, from the key of its id and the bytes of `Lines.of_ad`."""
    return _encode(boxed, keys, *pack(texts))


def encode_and_pack(boxed: Box, keys: np.ndarray, texts: list[bytes]) -> list[bytes]:
    """The same records, each packed."""
    packed, starts = pack_records(encode_ads(boxed, keys, texts))
    data = packed.tobytes()
    bounds = starts.tolist()
    return [data[bounds[n] : bounds[n + 1]] for n in range(len(texts))]


@leaf
def _discount_history(model: ModelArrays, record: Any, spare: AdRecords) -> None:
    """An ad's own weights were earned by its stored words, and count as far as it still has those."""
    start = find(model.ad_index, record.key)
    if start < 0:
        return
    unpack(model.ad_records, start, spare, ZERO)
    stored = spare.records[0]
    record.number = stored.number
    if stored.word_count:
        likeness = word_likeness(stored, record)
        record.rewritten = 100 if likeness < LEAST_LIKENESS else round(100 * (1 - likeness))
        if record.rewritten == 100:
            record.status = COLD


@kernel
def _encode(boxed: Any, keys: np.ndarray, data: np.ndarray, starts: np.ndarray) -> AdRecords:
    model = boxed.content
    ads = new_records(model.layout, len(keys))
    scratch = new_scratch(len(model.wanted))
    queue = new_queue(ads.terms)
    spare = new_records(model.layout, ZERO + 1)
    first_recorded = SLOT - model.layout.conversion_terms
    for row in range(len(keys)):
        describe_ad(model, scratch, keys[row], data[starts[row] : starts[row + 1]], ads, row)
        _discount_history(model, ads.records[row], spare)
        put_record(model, scratch.bag, ads, row)
        queue_weights(model, Stage.AD, scratch.bag, queue, row * ads.terms.shape[1] - first_recorded)
    flush(model, queue)
    return ads


@kernel
def find_records(boxed: Any, keys: np.ndarray, sent: bytes) -> AdRecords:
    """A record for each key: one of those in `sent`, or else the stored one, or else an unknown ad's."""
    model = boxed.content
    starts = find_all(model.ad_index, keys)
    for start in starts:
        for offset in range(0, 192, 64):
            prefetch(model.ad_records, start + offset)
    spare = len(keys)  # a row to read each sent record's key in
    ads = new_records(model.layout, spare + 1)
    for row in range(len(keys)):
        unpack(model.ad_records, max(starts[row], 0), ads, row)
        if len(model.overlay_families):  # It may have learned an ad of which the base knows nothing.
            ads.records[row].key = keys[row]
    packed = np.frombuffer(sent, np.uint8)
    table = new_key_table(keys, len(keys)) if len(sent) else np.empty(0, np.int32)
    start = ZERO
    while start < len(packed):
        end = unpack(packed, start, ads, spare)
        row = place_among(table, keys, ads.records[spare].key)
        if row >= 0:
            unpack(packed, start, ads, row)
        start = end
    return AdRecords(ads.records[:-1], ads.values[:-1], ads.terms[:-1])


@kernel
def stored_numbers(boxed: Any, keys: np.ndarray) -> np.ndarray:
    """Each ad's place among the model's ads, or -1."""
    model = boxed.content
    one = new_records(model.layout, ZERO + 1)
    numbers = find_all(model.ad_index, keys)
    for n in range(len(keys)):
        unpack(model.ad_records, max(numbers[n], 0), one, ZERO)
        numbers[n] = one.records[0].number
    return numbers

"""The fields of an ad, and its record."""

from typing import Any

import numpy as np

from cyp_model.features.arrays import ModelArrays
from cyp_model.features.bag import Bag, clear, entries, put
from cyp_model.features.columns import MISSING, key_or_missing, put_key
from cyp_model.features.fields import (
    ADVERTISER_PLACES,
    FIRST_AD_FIELD,
    MAX_RANK,
    VALUE_COUNT,
    Field,
    built_in_fields,
)
from cyp_model.features.records import COLD, UNKNOWN, WARM, AdRecords, repeat_values
from cyp_model.features.scratch import MAX_PHRASE, Scratch, put_topics
from cyp_model.features.statistics import (
    AD_CODE,
    AD_FACTORS,
    BRAND_SITE,
    SEEN_AD,
    SEEN_ADVERTISER,
    find_statistic,
)
from cyp_model.features.text import finish_text, put_text, short_key
from cyp_model.features.tokens import line_end, tokenise
from cyp_model.jit import ZERO, leaf
from cyp_model.kernels.hashing import SEED, extend, mix
from cyp_model.schema.kinds import Encoding

_TEXT_FIELDS = built_in_fields("text")
_AD_FIELDS = built_in_fields("ad")
_NO_QUERY_SPELLS = np.uint64(1)


@leaf
def _spelling(scratch: Scratch, brand: np.ndarray) -> np.uint64:
    """The key of the brand's words written as one, as a query's are: blue-fox gives bluefox."""
    count = tokenise(brand, ZERO, len(brand), scratch.tokens, ZERO)
    key = SEED
    for n in range(min(count, MAX_PHRASE)):
        key = extend(key, brand[scratch.tokens.starts[n] : scratch.tokens.ends[n]])
    return mix(key) if count else MISSING


@leaf
def _record_topics(model: ModelArrays, scratch: Scratch, word_count: int, record: Any) -> None:
    bag = scratch.bag
    clear(bag, Field.AD_TOPICS)
    trained = find_statistic(model, AD_CODE, record.key)
    if trained < 0:
        put_topics(model, scratch, Field.AD_TOPICS, word_count)
    else:
        for topic in range(min(model.dictionary.shape[1] - 1, MAX_RANK)):
            put(bag, Field.AD_TOPICS, np.uint64(topic), float(model.statistics[trained + topic]))
    for entry in entries(bag, Field.AD_TOPICS):
        record.topics[record.topic_count] = bag.keys[entry]
        record.codes[record.topic_count] = bag.values[entry]
        record.topic_count += 1


@leaf
def _status(model: ModelArrays, record: Any, values: np.ndarray) -> int:
    if find_statistic(model, SEEN_AD, record.key) >= 0:
        return WARM
    known = record.word_count > 0
    for place in ADVERTISER_PLACES:
        known = known or (
            values[place] != MISSING and find_statistic(model, SEEN_ADVERTISER, values[place]) >= 0
        )
    return COLD if known else UNKNOWN


@leaf
def _mark_as_irrelevant(model: ModelArrays, record: Any) -> None:
    """An ad with no text matches a query as the average ad does. Text with no words must not get that."""
    if record.word_count == 0:
        record.words[0] = short_key(_NO_QUERY_SPELLS)
        record.word_count = 1
    if record.topic_count == 0 and model.dictionary.shape[1] > 1:
        record.topic_count = 1  # with a code of zero


@leaf
def _put_code(bag: Bag, field: Any, record: Any) -> None:
    for n in range(record.topic_count):
        put(bag, field, np.uint64(record.topics[n]), float(record.codes[n]))


@leaf
def put_record(model: ModelArrays, bag: Bag, ads: AdRecords, row: int) -> None:
    """Replaces the bag's ad fields with those of one record."""
    record = ads.records[row]
    for field in _AD_FIELDS:
        clear(bag, field)
    history_kept = 1 - record.rewritten / 100
    if record.key:
        put(bag, Field.AD_ID, record.key, history_kept)
    for place in range(VALUE_COUNT):
        put_key(bag, FIRST_AD_FIELD + place, ads.values[row, place])
    _put_code(bag, Field.AD_TOPICS, record)
    if model.wanted[Field.AD_FACTORS + 0]:
        own = find_statistic(model, AD_FACTORS, record.key)
        if own >= 0:
            for k in range(model.factors.free):
                put(bag, Field.AD_FACTORS, np.uint64(k), history_kept * model.statistics[own + k])
        elif model.factors.default_to_topics:
            _put_code(bag, Field.AD_FACTORS, record)


@leaf
def describe_ad(
    model: ModelArrays, scratch: Scratch, key: np.uint64, text: np.ndarray, ads: AdRecords, row: int
) -> None:
    """Fills the bag's text fields, and all of a zeroed row but its terms, from the bytes of `Lines.of_ad`."""
    record = ads.records[row]
    record.key = key
    record.number = -1
    for field in _TEXT_FIELDS:
        clear(scratch.bag, field)

    start = place = words = body_length = ZERO
    title_length = -1
    for encoding in model.ad_encodings:
        line = text[start : line_end(text, start)]
        start += len(line) + 1
        if encoding != Encoding.WORDS:
            ads.values[row, place] = key_or_missing(line)
            place += 1
            continue
        is_title = title_length < 0
        words = put_text(model, scratch, line, is_title, words, record)
        if is_title:
            title_length = len(line)
        else:
            body_length += len(line)
    finish_text(model, scratch.bag, title_length, body_length)
    _record_topics(model, scratch, words, record)

    end = line_end(text, start)
    record.site = key_or_missing(text[start:end])
    record.brand = _spelling(scratch, text[end + 1 :])
    if record.brand and find_statistic(model, BRAND_SITE, record.site) < 0:
        record.brand = _NO_QUERY_SPELLS  # Anyone can register a domain that spells a query.
    record.status = _status(model, record, ads.values[row])
    if title_length + body_length > 0:
        _mark_as_irrelevant(model, record)
    repeat_values(ads, row)

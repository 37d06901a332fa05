"""The fields of a match: how well an ad answers the search that is in the bag."""

from typing import Any

import numpy as np

from cyp_model.features.ad import put_record
from cyp_model.features.arrays import ModelArrays
from cyp_model.features.bag import Bag, clear, entries, put, put_bin
from cyp_model.features.click_feedback import put_click_feedback
from cyp_model.features.fields import FIELD_STARTS, RECORDED_NAMES, Field, built_in_fields
from cyp_model.features.own_columns import put_own_columns
from cyp_model.features.records import WARM, AdRecords
from cyp_model.features.scratch import Scratch
from cyp_model.features.statistics import SEEN_MATCH, SEEN_QUERY, find_statistic, prefetch_statistic
from cyp_model.features.text import short_key
from cyp_model.features.trees import score_trees
from cyp_model.jit import leaf
from cyp_model.kernels.hashing import mix
from cyp_model.kernels.intrinsics import equal_bits

NEW_MATCH = 1
NEW_AD = 2
NEW_QUERY = 4
_FIELDS = built_in_fields("match")
_KEYWORD = RECORDED_NAMES.index("keyword")


@leaf
def _query_key(bag: Bag) -> np.uint64:
    return bag.keys[FIELD_STARTS[Field.QUERY_ID + 0]]


@leaf
def query_is_unseen(model: ModelArrays, bag: Bag) -> bool:
    return find_statistic(model, SEEN_QUERY, _query_key(bag)) < 0


@leaf
def prefetch_matches(model: ModelArrays, bag: Bag, records: np.ndarray) -> None:
    """Starts loading what `describe_match` will look up for these ads."""
    prefetch_statistic(model, SEEN_QUERY, _query_key(bag))
    for row in range(len(records)):
        prefetch_statistic(model, SEEN_MATCH, _query_key(bag) ^ mix(records[row].key))


@leaf
def _what_is_unseen(model: ModelArrays, bag: Bag, record: Any) -> int:
    unseen = NEW_QUERY * query_is_unseen(model, bag) + NEW_AD * (record.status != WARM)
    if unseen == 0 and find_statistic(model, SEEN_MATCH, _query_key(bag) ^ mix(record.key)) < 0:
        return NEW_MATCH
    return unseen


@leaf
def put_word_match(model: ModelArrays, bag: Bag, record: Any) -> float:
    """Returns the share of the query's words that the ad has."""
    words = in_text = in_title = 0
    for entry in entries(bag, Field.QUERY_WORDS):
        words += 1
        place = equal_bits(record.words, short_key(bag.keys[entry]))
        if place:
            in_text += 1
            in_title += place >> record.title_word_count == 0
            put(bag, Field.MATCH_WORDS, bag.keys[entry], float(bag.values[entry]))
    comparable = words > 0 and record.word_count > 0
    put_bin(bag, Field.MATCH_TEXT, in_text / words if comparable else np.nan, model.edges)
    put_bin(bag, Field.MATCH_TITLE, in_title / words if comparable else np.nan, model.edges)
    if not comparable:
        return 0.0
    put(bag, Field.MATCH_OVERLAP, np.uint64(0), in_text / words - 0.5)
    put(bag, Field.MATCH_OVERLAP, np.uint64(1), in_title / words - 0.5)
    return in_text / words


@leaf
def put_topic_match(model: ModelArrays, bag: Bag, record: Any) -> None:
    shared = np.nan
    for entry in entries(bag, Field.QUERY_TOPICS):
        for n in range(record.topic_count):
            shared = 0.0 if np.isnan(shared) else shared
            if record.topics[n] == bag.keys[entry]:
                shared += np.sqrt(record.codes[n] * bag.values[entry])
    put_bin(bag, Field.MATCH_TOPICS, shared, model.edges)


@leaf
def _query_names(scratch: Scratch, brand: np.uint64) -> bool:
    n = 0
    while scratch.spellings[n] != 0 and scratch.spellings[n] != brand:
        n += 1
    return scratch.spellings[n] != 0


@leaf
def describe_match(
    model: ModelArrays, scratch: Scratch, ads: AdRecords, row: int, values: np.ndarray, era: int
) -> tuple[bool, float]:
    """Returns whether the query names the ad's brand, and the share of its words that the ad has.

    `values` are the ad's in this request, after `complete_values`.
    """
    bag = scratch.bag
    record = ads.records[row]
    put_record(model, bag, ads, row)
    for field in _FIELDS:
        clear(bag, field)

    text_match = put_word_match(model, bag, record)
    put_topic_match(model, bag, record)
    is_brand = _query_names(scratch, record.brand)
    if record.brand:  # An ad with no domain may be the brand's or a rival's.
        put(bag, Field.MATCH_BRAND, np.uint64(is_brand), 1.0)
    keyword = ads.values[row, _KEYWORD]
    if keyword:
        put(bag, Field.MATCH_KEYWORD, np.uint64(keyword == _query_key(bag)), 1.0)
    if model.wanted[Field.MATCH_UNSEEN + 0]:
        put(bag, Field.MATCH_UNSEEN, np.uint64(_what_is_unseen(model, bag, record)), 1.0)
    put_own_columns(model, scratch, range(model.layout.request_features, len(model.feature_columns)), values)
    if model.wanted[Field.MATCH_TREES + 0]:
        of_trees = score_trees(model.forest, scratch.inputs, scratch.open_leaves)
        put(bag, Field.MATCH_TREES, np.uint64(0), of_trees)
    if len(model.histories):
        put_click_feedback(model, scratch, era)
    return is_brand, text_match

"""The fields of a match: how well an ad answers the search that is in the bag."""

from typing import Any

import numpy as np

from cyp_model.features.ad import put_record, short_key
from cyp_model.features.bag import entries, put, put_number
from cyp_model.features.facts import SEEN_MATCH, SEEN_QUERY, expect_fact, find_fact
from cyp_model.features.fields import FIELD_STARTS, Field
from cyp_model.features.history import put_histories, put_mixture
from cyp_model.features.records import WARM
from cyp_model.features.workspace import Workspace
from cyp_model.jit import leaf
from cyp_model.kernels.hashing import mix
from cyp_model.kernels.intrinsics import equal_bits
from cyp_model.tables import Tables

NEW_MATCH, NEW_AD, NEW_QUERY = 1, 2, 4


@leaf
def query_key(work: Workspace) -> np.uint64:
    return work.bag.keys[FIELD_STARTS[Field.QUERY + 0]]


@leaf
def query_is_new(tables: Tables, work: Workspace) -> bool:
    return find_fact(tables.fact_index, SEEN_QUERY, query_key(work)) < 0


@leaf
def expect_matches(tables: Tables, work: Workspace, records: np.ndarray) -> None:
    expect_fact(tables.fact_index, SEEN_QUERY, query_key(work))
    for n in range(len(records)):
        expect_fact(tables.fact_index, SEEN_MATCH, query_key(work) ^ mix(records[n].labels[0]))


@leaf
def _novelty(tables: Tables, work: Workspace, record: Any) -> int:
    novelty = NEW_QUERY * query_is_new(tables, work) + NEW_AD * (record.status != WARM)
    if novelty == 0 and find_fact(tables.fact_index, SEEN_MATCH, query_key(work) ^ mix(record.labels[0])) < 0:
        return NEW_MATCH
    return novelty


@leaf
def describe_match(tables: Tables, work: Workspace, record: Any, era: int) -> tuple[bool, float]:
    """Returns whether the query names the ad's brand, and the share of its words that the ad has."""
    bag = work.bag
    put_record(tables, bag, record)

    words = in_text = in_title = 0
    for entry in entries(bag, Field.QUERY_WORD):
        words += 1
        place = equal_bits(record.words, short_key(bag.keys[entry]))
        if place:
            in_text += 1
            in_title += place >> record.title_word_count == 0
            put(bag, Field.MATCHED_WORD, bag.keys[entry], float(bag.values[entry]))
    comparable = words > 0 and record.word_count > 0
    put_number(bag, Field.TEXT_MATCH, in_text / words if comparable else np.nan, tables.edges)
    put_number(bag, Field.TITLE_MATCH, in_title / words if comparable else np.nan, tables.edges)
    if comparable:
        put(bag, Field.OVERLAP, np.uint64(0), in_text / words - 0.5)
        put(bag, Field.OVERLAP, np.uint64(1), in_title / words - 0.5)

    shared = np.nan
    for entry in entries(bag, Field.QUERY_TOPIC):
        for n in range(record.topic_count):
            shared = 0.0 if np.isnan(shared) else shared
            if record.topics[n] == bag.keys[entry]:
                shared += np.sqrt(record.codes[n] * bag.values[entry])
    put_number(bag, Field.TOPIC_MATCH, shared, tables.edges)

    n = 0
    while work.spellings[n] != 0 and work.spellings[n] != record.brand:
        n += 1
    is_brand = work.spellings[n] != 0
    if record.brand:  # An ad with no domain may be the brand's or a rival's.
        put(bag, Field.BRAND_MATCH, np.uint64(is_brand), 1.0)
    keyword = record.labels[Field.KEYWORD - Field.AD]
    if keyword:
        put(bag, Field.KEYWORD_MATCH, np.uint64(keyword == query_key(work)), 1.0)
    if tables.wanted[Field.NOVELTY + 0]:
        put(bag, Field.NOVELTY, np.uint64(_novelty(tables, work, record)), 1.0)

    put_histories(tables, bag, era)
    if tables.mixture.size:
        put_mixture(tables.mixture, bag, work.floats[0])
    return is_brand, in_text / words if comparable else 0.0

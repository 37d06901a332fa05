"""Adds up some ads' terms under a search, from the weights of their features."""

from typing import NamedTuple

import numpy as np

from cyp_model.features.arrays import ModelArrays, families_at
from cyp_model.features.fields import Stage
from cyp_model.features.match import describe_match, prefetch_matches, query_is_unseen
from cyp_model.features.own_columns import complete_values
from cyp_model.features.records import AdRecords
from cyp_model.features.scratch import Scratch, new_scratch
from cyp_model.features.search import describe_search
from cyp_model.features.terms import IS_BRAND, SLOT, TEXT_MATCH
from cyp_model.jit import ZERO, kernel, subroutine
from cyp_model.scoring.block import (
    MAX_LANES,
    Block,
    clear_lanes,
    copy_to_all_lanes,
    copy_to_lane,
    narrowed,
    new_block,
)
from cyp_model.scoring.dense import add_dense_weights
from cyp_model.scoring.lookups import LookupQueue, add_overlay, flush, new_queue, queue_matches, queue_weights


class TermSums(NamedTuple):
    """Some ads' terms, and the scratch space to add them up. Many small searches may share one."""

    terms: np.ndarray  # as in `ScoredAds`; the last row is the latest search's
    scratch: Scratch
    queue: LookupQueue
    block: Block


@kernel
def new_sums(model: ModelArrays, count: int) -> TermSums:
    terms = np.zeros((count + 1, model.layout.term_count), np.float32)
    field_count = len(model.wanted)
    block = new_block(field_count, min(count, MAX_LANES))
    return TermSums(terms, new_scratch(field_count), new_queue(terms), block)


@kernel
def add_up_terms(
    model: ModelArrays,
    text: np.ndarray,
    time: int,
    request_values: np.ndarray,
    ads: AdRecords,
    values: np.ndarray,
) -> tuple[np.ndarray, bool]:
    """The terms of `ads`, then the search's own; and whether training never saw the query.

    `values` has a row for each ad. What it lacks is filled in from the model.
    """
    sums = new_sums(model, len(ads.records))
    start_search(model, sums, text, time, request_values)
    add_matches(model, sums, ads, values, ZERO, len(ads.records))
    return sums.terms, query_is_unseen(model, sums.scratch.bag)


@subroutine
def start_search(
    model: ModelArrays, sums: TermSums, text: np.ndarray, time: int, request_values: np.ndarray
) -> None:
    own_row = len(sums.terms) - 1
    for k in range(model.layout.term_count):
        sums.terms[own_row, k] = 0
    describe_search(model, sums.scratch, text, time, request_values)
    queue_weights(model, Stage.SEARCH, sums.scratch.bag, sums.queue, own_row * model.layout.term_count)


@subroutine
def add_matches(
    model: ModelArrays, sums: TermSums, ads: AdRecords, values: np.ndarray, first: int, last: int
) -> None:
    """Gives the rows from `first` up to `last` their terms under the latest search."""
    terms, scratch, queue, _ = sums
    prefetch_matches(model, scratch.bag, ads.records[first:last])
    block = narrowed(sums.block, last - first)
    copy_to_all_lanes(scratch.bag, model.search_fields, block)
    for start in range(first, last, MAX_LANES):
        end = min(start + MAX_LANES, last)
        clear_lanes(block, model.ad_fields)
        for row in range(start, end):
            complete_values(model, ads.records[row], values[row])
            terms[row, IS_BRAND], terms[row, TEXT_MATCH] = describe_match(
                model, scratch, ads, row, values[row], ZERO
            )
            copy_to_lane(scratch.bag, model.ad_fields, block, row - start)
        add_dense_weights(model, block, terms[start:end])
        add_overlay(model, block, terms[start:end])
        queue_matches(model, block, queue, start, end - start)
    flush(model, queue)

    # Records hold the sums of the ad stage. An explanation leaves that stage out to see the others alone.
    recorded = ads.terms.shape[1] if len(families_at(model, Stage.AD)) else 0
    first_recorded = SLOT - model.layout.conversion_terms
    shared = terms[len(terms) - 1]
    for row in range(first, last):
        own = terms[row]
        for k in range(len(own)):
            own[k] += shared[k]
        for k in range(recorded):
            own[np.uint64(first_recorded + k)] += ads.terms[row, k]

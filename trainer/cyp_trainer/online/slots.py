"""Runs the scorer's own kernels over some impressions: the base's terms, and the overlay's features."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from cyp_model.features.bag import MAX_CROSSED, Bag, cross
from cyp_model.features.families import Family
from cyp_model.features.match import describe_match
from cyp_model.features.records import RECORD
from cyp_model.features.scratch import new_scratch
from cyp_model.features.search import describe_search
from cyp_model.format.loading import load_arrays
from cyp_model.format.model import Model
from cyp_model.jit import ZERO, kernel, leaf
from cyp_model.kernels.box import box
from cyp_model.kernels.hashing import Strings
from cyp_model.limits import MAX_DEPTH
from cyp_model.scoring.ads import find_records
from cyp_model.scoring.lists import lay_out, new_scorer, score_list
from cyp_model.scoring.overlay import Overlay, lay_over
from cyp_model.scoring.term_sums import add_matches, new_sums, start_search


class ShownLists(NamedTuple):
    """What the requests said."""

    searches: Strings  # These five have an item a list,
    times: np.ndarray
    request_values: np.ndarray
    sent_records: Strings
    unlisted: np.ndarray  # how many more ads its page had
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


def overlaid_with(model: Model, families: Sequence[Family]) -> Any:
    """The model as `describe_slots` takes it: with these families as an overlay, and none of its own."""
    return box(lay_over(load_arrays(model, []), model, Overlay(0, families)))


@kernel
def describe_slots(base: Any, overlaid: Any, lists: ShownLists) -> DescribedSlots:
    model = base.content
    live = overlaid.content
    count = len(lists.ad_keys)
    records = np.empty(count, RECORD)
    terms = np.empty((count, model.layout.term_count), np.float32)
    feature_starts = np.zeros(count + 1, np.int64)
    most_of_a_slot = len(live.overlay_families) * MAX_CROSSED
    keys = np.empty(count * len(live.overlay_families) + MAX_DEPTH * most_of_a_slot, np.uint64)
    values = np.empty(len(keys), np.float32)
    families = np.empty(len(keys), np.int32)
    sums = new_sums(model, ZERO + MAX_DEPTH)
    scratch = new_scratch(len(model.wanted))
    at = 0
    for n in range(len(lists.times)):
        first = lists.starts[n]
        last = lists.starts[n + 1]
        text = lists.searches.data[lists.searches.starts[n] : lists.searches.starts[n + 1]]
        sent: Any = lists.sent_records.data[lists.sent_records.starts[n] : lists.sent_records.starts[n + 1]]
        ads = find_records(overlaid, lists.ad_keys[first:last], sent)
        ad_values = lists.ad_values[first:last]
        start_search(model, sums, text, lists.times[n], lists.request_values[n])
        add_matches(model, sums, ads, ad_values, ZERO, last - first)
        describe_search(live, scratch, text, lists.times[n], lists.request_values[n])
        if at + (last - first) * most_of_a_slot > len(keys):
            keys = _doubled(keys)
            values = _doubled(values)
            families = _doubled(families)
        for row in range(last - first):
            records[first + row] = ads.records[row]
            for k in range(terms.shape[1]):
                terms[first + row, k] = sums.terms[row, k]
                sums.terms[row, k] = 0  # for the next list
            describe_match(live, scratch, ads, row, ad_values[row], ZERO)
            at = _write_features(live.overlay_families, scratch.bag, keys, values, families, at)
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
def score_shown(scorer: Any, lists: ShownLists, n: int, scores: np.ndarray) -> float:
    """Writes the log odds of list `n` to its slots' places in `scores`, and returns its click yield."""
    first = lists.starts[n]
    last = lists.starts[n + 1]
    lay_out(scorer, lists.positions[first:last], lists.unlisted[n])
    click_yield = score_list(scorer, np.arange(first, last))
    for slot in range(first, last):
        scores[slot] = scorer.scores[slot - first]
    return click_yield


@leaf
def _write_features(
    crossed: np.ndarray, bag: Bag, keys: np.ndarray, values: np.ndarray, families: np.ndarray, at: int
) -> int:
    """Writes the features of the `crossed` families from `at` on, and returns where they end."""
    for place, family in enumerate(crossed):
        for entry in cross(bag, family.salt, family.fields):
            keys[at] = bag.keys[entry]
            values[at] = bag.values[entry]
            families[at] = place
            at += 1
    return at


@kernel
def _doubled(array: np.ndarray) -> np.ndarray:
    larger = np.empty(2 * len(array), array.dtype)
    for n in range(len(array)):
        larger[n] = array[n]
    return larger

"""Runs the scorer's own feature kernels over a log, and writes features down where it would look them up."""

from typing import Any, NamedTuple

import numpy as np

from cyp_model.features.ad import describe_ad, put_record
from cyp_model.features.arrays import ModelArrays, families_at
from cyp_model.features.bag import MAX_CROSSED, Bag, cross
from cyp_model.features.fields import Stage
from cyp_model.features.match import describe_match
from cyp_model.features.own_columns import complete_values
from cyp_model.features.records import AdRecords
from cyp_model.features.scratch import new_scratch
from cyp_model.features.search import describe_search
from cyp_model.features.terms import ADJACENT, ADJACENT_COUNT, LABEL_COUNT, PAIR, PAIR_COUNT, SHARED
from cyp_model.jit import kernel, leaf
from cyp_model.kernels.hashing import Strings
from cyp_model.scoring.pairs import adjacent_measures, pair_measures, resemblance, same_labels
from cyp_model.scoring.searches import Searches


class FeatureBuffer(NamedTuple):
    """A row a family. A kernel stops when one is nearly full, and returns how far it came."""

    counts: np.ndarray
    rows: np.ndarray
    keys: np.ndarray
    values: np.ndarray
    numbers: np.ndarray  # (ads or matches, fields). If it has rows, it is filled in place of the features.


class Matches(NamedTuple):
    """The distinct ads of each search of a log, search by search."""

    searches: Searches
    eras: np.ndarray  # of each search
    search: np.ndarray  # These three have an item for each match.
    ad: np.ndarray
    values: np.ndarray  # of the user's own columns


class MatchMeasures(NamedTuple):
    """What an ad's neighbours read of it in a match."""

    is_brand: np.ndarray  # (matches,)
    text_match: np.ndarray  # (matches,)
    labels: np.ndarray  # (matches, LABEL_COUNT)

    @classmethod
    def empty(cls, count: int) -> "MatchMeasures":
        return cls(
            np.empty(count, np.float32),
            np.empty(count, np.float32),
            np.empty((count, LABEL_COUNT), np.uint32),
        )


@leaf
def _write(model: ModelArrays, stage: Any, bag: Bag, row: int, buffer: FeatureBuffer) -> bool:
    """Returns whether there is room for more."""
    if len(buffer.numbers):
        for field in range(buffer.numbers.shape[1] if stage != Stage.SEARCH else 0):
            buffer.numbers[row, field] = bag.numbers[field]
        return True
    room = True
    for n in families_at(model, stage):
        at = buffer.counts[n]
        for entry in cross(bag, model.families[n].salt, model.families[n].fields):
            buffer.rows[n, at] = row
            buffer.keys[n, at] = bag.keys[entry]
            buffer.values[n, at] = bag.values[entry]
            at += 1
        buffer.counts[n] = at
        room &= at + MAX_CROSSED <= buffer.keys.shape[1]
    return room


@kernel
def extract_ads(
    model: ModelArrays,
    buffer: FeatureBuffer,
    first: int,
    last: int,
    keys: np.ndarray,
    texts: Strings,
    ads: AdRecords,
) -> int:
    """Also fills in the zeroed records of `ads`, but for their terms."""
    scratch = new_scratch(len(model.wanted))
    for n in range(first, last):
        describe_ad(model, scratch, keys[n], texts.data[texts.starts[n] : texts.starts[n + 1]], ads, n)
        put_record(model, scratch.bag, ads, n)
        if not _write(model, Stage.AD, scratch.bag, n, buffer):
            return n + 1
    return last


@kernel
def extract_matches(
    model: ModelArrays,
    buffer: FeatureBuffer,
    first: int,
    last: int,
    matches: Matches,
    ads: AdRecords,
    measures: MatchMeasures,
) -> int:
    """Also fills in `measures`."""
    scratch = new_scratch(len(model.wanted))
    searches = matches.searches
    texts = searches.texts
    for n in range(first, last):
        search = matches.search[n]
        room = True
        is_new = n == 0 or search != matches.search[n - 1]
        if is_new or n == first:
            text = texts.data[texts.starts[searches.text[search]] : texts.starts[searches.text[search] + 1]]
            describe_search(model, scratch, text, searches.times[search], searches.values[search])
        if is_new:
            room = _write(model, Stage.SEARCH, scratch.bag, search, buffer)
        record = ads.records[matches.ad[n]]
        complete_values(model, record, matches.values[n])
        for k in range(LABEL_COUNT):
            measures.labels[n, k] = record.labels[k]
        measures.is_brand[n], measures.text_match[n] = describe_match(
            model, scratch, ads, matches.ad[n], matches.values[n], matches.eras[search]
        )
        if not (_write(model, Stage.MATCH, scratch.bag, n, buffer) and room):
            return n + 1
    return last


@leaf
def _add(sums: np.ndarray, slot: int, first: int, measures: tuple[float, ...]) -> None:
    for k in range(len(measures)):
        sums[first + k, slot] += measures[k]


@kernel
def sum_pair_measures(
    starts: np.ndarray,
    match: np.ndarray,
    ad: np.ndarray,
    records: np.ndarray,
    measures: MatchMeasures,
    sums: np.ndarray,
) -> None:
    """Adds to `sums`, of shape (terms, slots), what each slot's PAIR, SHARED and ADJACENT terms multiply."""
    is_brand, text_match, labels = measures
    for n in range(len(starts) - 1):
        for lower in range(starts[n], starts[n + 1]):
            for upper in range(starts[n], lower):
                above = match[upper]
                below = match[lower]
                alike = resemblance(records[ad[upper]], records[ad[lower]])
                same = same_labels(labels[above], labels[below])
                _add(sums, lower, PAIR, pair_measures(alike, is_brand[above], text_match[above]))
                _add(sums, upper, PAIR + PAIR_COUNT, pair_measures(alike, is_brand[below], text_match[below]))
                _add(sums, lower, SHARED, same)
                _add(sums, upper, SHARED, same)
                if upper + 1 == lower:
                    _add(sums, lower, ADJACENT, adjacent_measures(alike, same))
                    _add(sums, upper, ADJACENT + ADJACENT_COUNT, adjacent_measures(alike, same))

"""Runs the scorer's own feature kernels over a log, and writes features down where it would look them up."""

from typing import Any, NamedTuple

import numpy as np

from cyp_model.features.ad import describe_ad
from cyp_model.features.arrays import ModelArrays, families_at
from cyp_model.features.bag import MAX_CROSSED, Bag, cross
from cyp_model.features.fields import Stage
from cyp_model.features.match import describe_match
from cyp_model.features.records import AdRecords
from cyp_model.features.scratch import new_scratch
from cyp_model.features.search import describe_search
from cyp_model.jit import kernel, leaf
from cyp_model.kernels.hashing import Strings
from cyp_model.scoring.pairs import pair_measures, resemblance


class FeatureBuffer(NamedTuple):
    """A row a family. A kernel stops when one is nearly full, and returns how far it came."""

    counts: np.ndarray
    rows: np.ndarray
    keys: np.ndarray
    values: np.ndarray
    numbers: np.ndarray  # (ads or matches, fields). If it has rows, it is filled in place of the features.


class Matches(NamedTuple):
    """The distinct (search, ad) pairs of a log, search by search."""

    texts: Strings  # These three have an item for each search,
    times: np.ndarray
    eras: np.ndarray
    search: np.ndarray  # and these for each match.
    ad: np.ndarray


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
    model: ModelArrays, buffer: FeatureBuffer, first: int, keys: np.ndarray, texts: Strings, ads: AdRecords
) -> int:
    """Also fills in the zeroed records of `ads`, but for their terms."""
    scratch = new_scratch(len(model.wanted))
    for n in range(first, len(keys)):
        describe_ad(model, scratch, keys[n], texts.data[texts.starts[n] : texts.starts[n + 1]], ads, n)
        if not _write(model, Stage.AD, scratch.bag, n, buffer):
            return n + 1
    return len(keys)


@kernel
def extract_matches(
    model: ModelArrays,
    buffer: FeatureBuffer,
    first: int,
    matches: Matches,
    ads: AdRecords,
    relevance: np.ndarray,
) -> int:
    """Also fills in `relevance`, of shape (matches, 2), with what `describe_match` returns."""
    scratch = new_scratch(len(model.wanted))
    texts = matches.texts
    for n in range(first, len(matches.ad)):
        search = matches.search[n]
        room = True
        is_new = n == 0 or search != matches.search[n - 1]
        if is_new or n == first:
            text = texts.data[texts.starts[search] : texts.starts[search + 1]]
            describe_search(model, scratch, text, matches.times[search])
        if is_new:
            room = _write(model, Stage.SEARCH, scratch.bag, search, buffer)
        relevance[n, 0], relevance[n, 1] = describe_match(
            model, scratch, ads, matches.ad[n], matches.eras[search]
        )
        if not (_write(model, Stage.MATCH, scratch.bag, n, buffer) and room):
            return n + 1
    return len(matches.ad)


@kernel
def sum_pair_measures(
    starts: np.ndarray,
    match: np.ndarray,
    ad: np.ndarray,
    records: np.ndarray,
    relevance: np.ndarray,
    sums: np.ndarray,
) -> None:
    """For each slot, the measures summed over the ads above it, then over the ads below it."""
    for n in range(len(starts) - 1):
        for lower in range(starts[n], starts[n + 1]):
            for upper in range(starts[n], lower):
                alike = resemblance(records[ad[upper]], records[ad[lower]])
                from_above = pair_measures(alike, relevance[match[upper], 0], relevance[match[upper], 1])
                from_below = pair_measures(alike, relevance[match[lower], 0], relevance[match[lower], 1])
                for k in range(len(from_above)):
                    sums[lower, k] += from_above[k]
                    sums[upper, len(from_above) + k] += from_below[k]

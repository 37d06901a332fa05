"""Runs the scorer's own encoding over a log, and writes features down where the scorer looks them up."""

from typing import Any, NamedTuple

import numpy as np

from cyp_model.features.ad import describe_ad
from cyp_model.features.bag import MAX_CROSSED, Bag, cross
from cyp_model.features.fields import Level
from cyp_model.features.match import describe_match
from cyp_model.features.search import describe_search
from cyp_model.features.workspace import new_workspace
from cyp_model.jit import kernel, leaf
from cyp_model.kernels.hashing import Strings
from cyp_model.scoring.pairs import pair_measures, resemblance
from cyp_model.tables import Tables


class Sink(NamedTuple):
    """A row a family. A kernel stops when one is nearly full, and says how far it came."""

    counts: np.ndarray
    rows: np.ndarray
    keys: np.ndarray
    values: np.ndarray
    numbers: np.ndarray  # what the quantised fields measured, for each ad or match; or no rows


class Matches(NamedTuple):
    """The distinct (search, ad) pairs of a log, search by search."""

    lines: Strings  # a search
    times: np.ndarray
    eras: np.ndarray
    search: np.ndarray  # a match
    ad: np.ndarray


@leaf
def _emit(tables: Tables, level: Any, bag: Bag, row: int, sink: Sink) -> bool:
    """Returns whether there is room for more."""
    room = True
    for n in range(tables.levels[level + 0], tables.levels[level + 1]):
        at = sink.counts[n]
        for entry in cross(bag, tables.families[n].salt, tables.families[n].fields):
            sink.rows[n, at], sink.keys[n, at], sink.values[n, at] = row, bag.keys[entry], bag.values[entry]
            at += 1
        sink.counts[n] = at
        room &= at + MAX_CROSSED <= sink.keys.shape[1]
    if level != Level.SEARCH and len(sink.numbers):
        for field in range(len(bag.numbers)):
            sink.numbers[row, field] = bag.numbers[field]
    return room


@kernel
def emit_ads(
    tables: Tables, sink: Sink, first: int, keys: np.ndarray, lines: Strings, records: np.ndarray
) -> int:
    work = new_workspace()
    for n in range(first, len(keys)):
        describe_ad(tables, work, keys[n], lines.data[lines.starts[n] : lines.starts[n + 1]], records[n])
        if not _emit(tables, Level.AD, work.bag, n, sink):
            return n + 1
    return len(keys)


@kernel
def emit_matches(
    tables: Tables, sink: Sink, first: int, matches: Matches, records: np.ndarray, traits: np.ndarray
) -> int:
    work, lines = new_workspace(), matches.lines
    for n in range(first, len(matches.ad)):
        search, room = matches.search[n], True
        is_new = n == 0 or search != matches.search[n - 1]
        if is_new or n == first:
            line = lines.data[lines.starts[search] : lines.starts[search + 1]]
            describe_search(tables, work, line, matches.times[search])
        if is_new:
            room = _emit(tables, Level.SEARCH, work.bag, search, sink)
        traits[n, 0], traits[n, 1] = describe_match(
            tables, work, records[matches.ad[n]], matches.eras[search]
        )
        if not (_emit(tables, Level.MATCH, work.bag, n, sink) and room):
            return n + 1
    return len(matches.ad)


@kernel
def sum_pair_measures(
    starts: np.ndarray,
    match: np.ndarray,
    ad: np.ndarray,
    records: np.ndarray,
    traits: np.ndarray,
    sums: np.ndarray,
) -> None:
    """For each slot, the measures summed over the ads above it, then over the ads below it."""
    for n in range(len(starts) - 1):
        for lower in range(starts[n], starts[n + 1]):
            for upper in range(starts[n], lower):
                alike = resemblance(records[ad[upper]], records[ad[lower]])
                from_above = pair_measures(alike, traits[match[upper], 0], traits[match[upper], 1])
                from_below = pair_measures(alike, traits[match[lower], 0], traits[match[lower], 1])
                for k in range(len(from_above)):
                    sums[lower, k] += from_above[k]
                    sums[upper, len(from_above) + k] += from_below[k]

"""A log's features as sparse matrices, each with a row for every search, ad or match that it describes."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from cyp_model.features.families import Family
from cyp_model.features.fields import FIELD_COUNT, Level
from cyp_model.features.records import RECORD
from cyp_model.kernels.hashing import pack
from cyp_model.kernels.index import number_keys
from cyp_model.layout import PAIR_COUNT
from cyp_model.lists import Lists
from cyp_model.scoring.batch import group_searches
from cyp_model.tables import Tables, with_families
from cyp_trainer.blueprint import Catalogue
from cyp_trainer.logistic.emission import Matches, Sink, emit_ads, emit_matches, sum_pair_measures

_SINK_SIZE = 1 << 17


class Features(NamedTuple):
    keys: np.ndarray  # a column
    matrix: csr_array


class Encoding:
    """A log's lists, cut into the searches, ads and matches that are each encoded once."""

    def __init__(self, lists: Lists, era: np.ndarray, catalogue: Catalogue, max_depth: int) -> None:
        self.lists, self.max_depth = lists, max_depth
        self._ad_keys, self._ad_lines = catalogue.keys, pack(catalogue.lines)
        lines, times, order, first_lists = group_searches(lists, lists.time, era)
        search = np.empty(len(lists), np.int64)
        search[order] = np.repeat(np.arange(len(times)), np.diff(first_lists))
        search, ad = search[lists.list_of_slot], lists.ad.astype(np.int64)
        pairs, match = np.unique(search * len(catalogue.ids) + ad, return_inverse=True)
        self.matches = Matches(
            lines, times, era[order[first_lists[:-1]]], *np.divmod(pairs, len(catalogue.ids))
        )
        self.row_of_slot = {Level.SEARCH: search, Level.AD: ad, Level.MATCH: match}
        self.match_of_slot = match
        self.sizes = {Level.SEARCH: len(times), Level.AD: len(catalogue.ids), Level.MATCH: len(pairs)}
        self.records = np.zeros(0, RECORD)
        self._traits = np.empty((len(pairs), 2), np.float32)

    def ad_features(self, tables: Tables, families: Sequence[Family]) -> dict[Family, Features]:
        """Also encodes `records`, which the other methods need."""
        self.records = np.zeros(len(self._ad_keys), RECORD)
        own = [family for family in families if family.level == Level.AD]
        return self._drain(emit_ads, tables, own, Level.AD, (self._ad_keys, self._ad_lines, self.records))

    def match_features(self, tables: Tables, families: Sequence[Family]) -> dict[Family, Features]:
        """The features of searches come with them."""
        own = [family for family in families if family.level != Level.AD]
        return self._drain(emit_matches, tables, own, Level.MATCH, (self.matches, self.records, self._traits))

    def ad_numbers(self, tables: Tables, sample: np.ndarray) -> np.ndarray:
        """What each quantised field measures for these ads."""
        numbers, data, starts = np.empty((len(sample), FIELD_COUNT), np.float32), *self._ad_lines
        lines = pack([data[starts[ad] : starts[ad + 1]].tobytes() for ad in sample])
        inputs = (self._ad_keys[sample], lines, np.zeros(len(sample), RECORD))
        emit_ads(with_families(tables, [], self.max_depth), _new_sink(0, numbers), 0, *inputs)
        return numbers

    def match_numbers(self, tables: Tables, sample: np.ndarray) -> np.ndarray:
        numbers = np.empty((len(sample), FIELD_COUNT), np.float32)
        matches = self.matches._replace(search=self.matches.search[sample], ad=self.matches.ad[sample])
        silent = with_families(tables, [], self.max_depth)._replace(wanted=tables.wanted)
        emit_matches(
            silent, _new_sink(0, numbers), 0, matches, self.records, np.empty((len(sample), 2), "f4")
        )
        return numbers

    @cached_property
    def pair_measures(self) -> np.ndarray:
        sums, rows = np.zeros((len(self.lists.ad), 2 * PAIR_COUNT), np.float32), self.row_of_slot
        sum_pair_measures(
            self.lists.starts, rows[Level.MATCH], rows[Level.AD], self.records, self._traits, sums
        )
        return sums

    def _drain(
        self, emit: Callable[..., int], tables: Tables, families: list[Family], level: Level, inputs: tuple
    ) -> dict[Family, Features]:
        families.sort(key=lambda family: family.level)
        tables, done = with_families(tables, families, self.max_depth), 0
        sink = _new_sink(len(families), np.empty((0, FIELD_COUNT), np.float32))
        chunks: list[list[tuple[np.ndarray, ...]]] = [[] for _ in families]
        while done < self.sizes[level]:
            sink.counts[:] = 0
            done = emit(tables, sink, done, *inputs)
            for n, count in enumerate(sink.counts):
                chunks[n].append(
                    tuple(array[n, :count].copy() for array in (sink.rows, sink.keys, sink.values))
                )
        return {family: self._matrix(family, chunks.pop(0)) for family in families}

    def _matrix(self, family: Family, chunks: list[tuple[np.ndarray, ...]]) -> Features:
        rows, keys, values = (np.concatenate(parts) for parts in zip(*chunks, strict=True))
        columns, distinct = number_keys(keys)
        height = self.sizes[family.level]
        starts = np.concatenate(([0], np.cumsum(np.bincount(rows, minlength=height))), dtype=np.int32)
        return Features(distinct, csr_array((values, columns, starts), (height, len(distinct))))


def _new_sink(families: int, numbers: np.ndarray) -> Sink:
    arrays = [np.empty((families, _SINK_SIZE), dtype) for dtype in (np.int32, np.uint64, np.float32)]
    return Sink(np.zeros(families, np.int64), *arrays, numbers)  # type: ignore[call-arg]

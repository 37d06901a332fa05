"""A log's features as sparse matrices, each with a row for every search, ad or match that it describes."""

from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import chain
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from cyp_model.features.families import Family
from cyp_model.features.fields import Stage, field_names
from cyp_model.features.own_values import ValueEncoder
from cyp_model.features.records import new_records
from cyp_model.features.terms import CONTRAST
from cyp_model.format.loading import layout_of, load_arrays
from cyp_model.kernels.hashing import pack
from cyp_model.lists import Lists
from cyp_model.schema import Column
from cyp_model.scoring.editions import Editions
from cyp_model.scoring.searches import group_searches
from cyp_trainer.builder import Catalogue, ModelBuilder
from cyp_trainer.features.chunks import Chunk, join_chunks, take_chunk
from cyp_trainer.features.extraction import (
    FeatureBuffer,
    Matches,
    MatchMeasures,
    extract_ads,
    extract_matches,
    sum_pair_measures,
)
from cyp_trainer.features.heap import trim_heap
from cyp_trainer.threads import Span, side_by_side, spans

SPAN_ROWS = 50_000
_BUFFER_SIZE = 20_000
_EVERY_SLOT = slice(None)


class FeatureMatrix(NamedTuple):
    keys: np.ndarray  # uint64 (features,)
    matrix: csr_array  # (searches, ads or matches; features)


class EncodedLog:
    """A log's lists, cut into the searches, ads and matches that are each described once.

    Each method reads `builder` as it then stands, so features see what training has learned so far.
    """

    def __init__(self, lists: Lists, era: np.ndarray, catalogue: Catalogue, builder: ModelBuilder) -> None:
        self.lists = lists
        self.position_count = builder.position_count
        self._builder = builder
        editions = Editions.of(lists, len(catalogue.ids))
        catalogue = catalogue.with_editions(editions)
        self._catalogue = catalogue
        self._layout = layout_of(builder.schema, builder.max_depth, builder.position_count)
        self.values = ValueEncoder(builder.schema)
        logged = self.values.of_lists(lists)
        searches = group_searches(lists, lists.time, logged.of_requests(), era)
        search_of_list = np.empty(len(lists), np.int64)
        search_of_list[searches.order] = np.repeat(
            np.arange(len(searches.times)), np.diff(searches.first_lists)
        )
        search = search_of_list[lists.list_of_slot]
        ad = editions.row_of_slot
        has_slot_values = not lists.features.keys().isdisjoint(self.values.ad.names)
        shown = np.arange(len(ad)) if has_slot_values else ad
        pairs, self.match_of_slot = np.unique(search * (shown.max() + 1) + shown, return_inverse=True)
        slots = np.empty(len(pairs), np.int64)  # one of each match
        slots[self.match_of_slot] = np.arange(len(ad))
        eras = era[searches.order[searches.first_lists[:-1]]]
        values = logged.of_slots(slots, catalogue.fallbacks[ad[slots]])
        self.matches = Matches(searches, eras, search[slots], ad[slots], values)
        self.row_of_slot = {Stage.SEARCH: search, Stage.AD: ad, Stage.MATCH: self.match_of_slot}
        self.sizes = {Stage.SEARCH: len(eras), Stage.AD: len(catalogue.ids), Stage.MATCH: len(pairs)}
        self.ads = new_records(self._layout, 0)
        self.measures = MatchMeasures.empty(len(pairs))

    def values_of(self, column: Column, slots: np.ndarray | slice = _EVERY_SLOT) -> np.ndarray:
        """One of the user's columns, for each slot. Of a list of categories, it has the first."""
        is_request = column.level == "request"
        row = self.values.request if is_request else self.values.ad
        start = row.starts[row.columns.index(column)]
        if is_request:
            return self.matches.searches.values[self.row_of_slot[Stage.SEARCH][slots], start]
        return self.matches.values[self.match_of_slot[slots], start]

    def tree_inputs_of(self, column: Column) -> np.ndarray:
        """The same as trees read it, with a number's placeholder as missing."""
        values = self.values_of(column)
        placeholder = self._builder.scales.get(column.name, {}).get("placeholder", np.nan)
        return np.where(values == placeholder, np.nan, values)

    def ad_features(self, families: Sequence[Family]) -> dict[Family, FeatureMatrix]:
        """Of the families of the ad stage. Also encodes `ads`, which the methods for matches need."""
        self.ads = new_records(self._layout, len(self._catalogue.ids))
        own = [family for family in families if family.stage == Stage.AD]
        inputs = (self._catalogue.keys, pack(self._catalogue.texts), self.ads)
        return self._extract(extract_ads, own, Stage.AD, inputs)

    def match_features(self, families: Sequence[Family]) -> dict[Family, FeatureMatrix]:
        """Of the other families: those of searches come with them."""
        own = [family for family in families if family.stage != Stage.AD]
        return self._extract(extract_matches, own, Stage.MATCH, (self.matches, self.ads, self.measures))

    def ad_numbers(self, sample: np.ndarray) -> dict[str, np.ndarray]:
        """What each field measures for these ads, before it is quantised. NaN stands for nothing."""
        texts = pack([self._catalogue.texts[ad] for ad in sample])
        inputs = (self._catalogue.keys[sample], texts, new_records(self._layout, len(sample)))
        return self._measure(extract_ads, [], len(sample), inputs)

    def match_numbers(self, families: Sequence[Family], sample: np.ndarray) -> dict[str, np.ndarray]:
        """The same for these matches. A field that none of the families reads may be left unmeasured."""
        every = self.matches
        matches = every._replace(
            search=every.search[sample], ad=every.ad[sample], values=every.values[sample]
        )
        inputs = (matches, self.ads, MatchMeasures.empty(len(sample)))
        return self._measure(extract_matches, families, len(sample), inputs)

    @cached_property
    def pair_measures(self) -> np.ndarray:
        """(terms, slots): what each of the PAIR, SHARED and ADJACENT terms multiplies."""
        sums = np.zeros((CONTRAST, len(self.lists.ad)), np.float32)
        ad = self.row_of_slot[Stage.AD]
        sum_pair_measures(self.lists.starts, self.match_of_slot, ad, self.ads.records, self.measures, sums)
        return sums

    def _measure(
        self, extract: Callable[..., int], families: Sequence[Family], count: int, inputs: tuple
    ) -> dict[str, np.ndarray]:
        draft = self._builder.draft()
        names = field_names(features=())  # The user's numbers have scales, not bins.
        numbers = np.empty((count, len(names)), np.float32)
        extract(load_arrays(draft, families), _new_buffer(0, numbers), 0, count, *inputs)
        return dict(zip(names, numbers.T, strict=True))

    def _extract(
        self, extract: Callable[..., int], families: list[Family], stage: Stage, inputs: tuple
    ) -> dict[Family, FeatureMatrix]:
        families.sort(key=lambda family: family.stage)
        model = self._builder.arrays(families)

        def extract_span(span: Span) -> list[dict[Family, Chunk]]:
            buffer = _new_buffer(len(families), np.empty((0, 0), np.float32))
            chunks = []
            done, last = span
            while done < last:
                buffer.counts[:] = 0
                done = extract(model, buffer, done, last, *inputs)
                chunks.append({family: take_chunk(buffer, n) for n, family in enumerate(families)})
            return chunks

        chunks = list(chain.from_iterable(side_by_side(extract_span, spans(self.sizes[stage], SPAN_ROWS))))

        def matrix_of(family: Family) -> FeatureMatrix:
            return FeatureMatrix(*join_chunks([own.pop(family) for own in chunks], self.sizes[family.stage]))

        matrices = side_by_side(matrix_of, families)
        trim_heap()
        return dict(zip(families, matrices, strict=True))


def _new_buffer(families: int, numbers: np.ndarray) -> FeatureBuffer:
    shape = (families, _BUFFER_SIZE)
    return FeatureBuffer(
        counts=np.zeros(families, np.int64),
        rows=np.empty(shape, np.int32),
        keys=np.empty(shape, np.uint64),
        values=np.empty(shape, np.float32),
        numbers=numbers,
    )

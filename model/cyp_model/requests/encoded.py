"""A request under one model. One kernel call numbers its ads, finds them, and scores them and its lists.

Each call, and each array that it returns, costs as much as scoring an ad. So the details that only composing
and options read are returned only to them.
"""

import time
from functools import cached_property
from itertools import compress, pairwise
from math import floor
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np

from cyp_model.errors import RequestError
from cyp_model.features.arrays import ModelArrays
from cyp_model.features.lines import context_of, search_text
from cyp_model.features.records import UNKNOWN, WARM
from cyp_model.features.terms import CONVERSION, SLOT
from cyp_model.jit import kernel
from cyp_model.kernels.box import Box
from cyp_model.kernels.index import new_key_table, place_among
from cyp_model.limits import MAX_DISTINCT_ADS
from cyp_model.requests.messages import Request, Response
from cyp_model.requests.moment import with_zone
from cyp_model.requests.numbering import NumberedAds, number_ads, pack_ids
from cyp_model.requests.own_features import RequestFeatures
from cyp_model.schema.text import normalise
from cyp_model.scoring.ads import NO_GAPS, ScoredAds, find_records
from cyp_model.scoring.conversions import Prospects, prospects_of
from cyp_model.scoring.lists import new_scorer, score_all
from cyp_model.scoring.relevance import relevances
from cyp_model.scoring.snapshot import Snapshot
from cyp_model.scoring.term_sums import add_up_terms

_SOUND, _HAS_INTEGERS, _TOO_DEEP, _TOO_MANY_ADS, _REPEATED_AD = range(5)
_features = attrgetter("features")
_NO_VALUES = (b"", np.empty(0, np.uint64), np.empty((1, 0)))


class SearchInputs(NamedTuple):
    """What a request says besides its ads' ids. Bytes cost less than arrays to pass to a kernel."""

    text: bytes  # from `search_text`
    time: int
    sent_records: bytes  # packed; they replace the stored ones
    request_values: bytes  # float64, of the model's own columns
    ad_keys: np.ndarray  # These two are as in `SentAds`.
    ad_values: np.ndarray


class EncodedRequest:
    """Its rows are the request's distinct ads, in the order that they first come."""

    def __init__(self, snapshot: Snapshot, request: Request, lists: list[list[Any]], is_pool: bool) -> None:
        """`lists` are the request's lists, or else a pool of candidates as one list, which is not scored."""
        self.snapshot = snapshot
        self.request = request
        self._lists = lists
        self.positions = _positions(request) if request.positions else NO_GAPS[: snapshot.max_depth]
        self.time = floor(time.time() if request.time is None else with_zone(request.time).timestamp())
        ads = request.ads or {}
        self.features = None
        values = _NO_VALUES
        if snapshot.added_names or request.features or any(map(_features, ads.values())):
            features = self.features = RequestFeatures(snapshot, request)
            values = (features.request_values, features.ad_keys, features.ad_values)
            ads = features.ads_with_text
        self.ads_with_text = ads
        sent_records = snapshot.encoder.encode(ads) if ads else b""
        self._inputs = (search_text(request.query, context_of(request)), self.time, sent_records, *values)
        detailed = is_pool or snapshot.has_conversions or request.has_options()
        inputs = (is_pool, detailed, self.positions, *self._inputs)
        result = _encode(snapshot.boxed, pack_ids(lists), *inputs)
        if result[0] == _HAS_INTEGERS:
            self._lists = [list(map(str, ids)) for ids in lists]  # An integer means its digits.
            result = _encode(snapshot.boxed, pack_ids(self._lists), *inputs)
        (
            fault,
            self.index,  # of the list with the highest click yield, or of the faulty one
            self.first_slot,  # of that list
            self.ad_count,
            self.unseen_query,
            self.click_yields,  # (lists,)
            self.rates,  # (slots,)
            self._cold,
            self._missing,  # a mask of the own columns that the request or any ad lacks, or None
            details,
        ) = result
        if fault:
            raise self._refusal(fault, self.index)
        if details:
            # `values` is (ads, width), of the model's own columns.
            self.keys, self._places, self.slots, self.starts, self.values, records, terms = details
            self.ads = ScoredAds(records, terms, self.positions)

    @property
    def inputs(self) -> SearchInputs:
        return SearchInputs(*self._inputs)

    def score_again(self, boxed: Box, ids: list[str], inputs: SearchInputs) -> ScoredAds:
        """Distinct ads, which need not be the request's, under any form of its model."""
        *_, records, terms = _encode(boxed, pack_ids([ids]), True, True, self.positions, *inputs)[-1]
        return ScoredAds(records, terms, self.positions)

    @cached_property
    def ids(self) -> list[str]:
        """Each row's ad id."""
        first = self._lists[0]
        if len(self._lists) == 1 and len(first) == self.ad_count:  # The usual pool, with no repeat.
            return first
        return [self._lists[n][position] for n, position in self._places.tolist()]

    @cached_property
    def prospects(self) -> Prospects:
        """Of each row."""
        if not self.snapshot.has_conversions:
            return Prospects()
        return prospects_of(self.ads.terms[:-1, CONVERSION:SLOT], self.snapshot.has_conversion_values)

    @cached_property
    def relevances(self) -> np.ndarray:
        """Each row's, from 0 to 1."""
        return relevances(self.snapshot, self.inputs.text, self.ads.records)

    def relevant(self) -> np.ndarray:
        """A mask of the rows that reach `min_relevance`."""
        least = self.request.min_relevance
        return self.relevances >= least if least else np.ones(self.ad_count, bool)

    def lists_with(self, rows: np.ndarray) -> np.ndarray:
        """A mask of the request's lists that have any of the ads which the mask `rows` picks."""
        before = np.concatenate(([0], np.cumsum(rows[self.slots])))
        return np.diff(before[self.starts]) > 0

    def ids_of(self, rows: np.ndarray) -> list[str]:
        return list(map(self.ids.__getitem__, rows.tolist()))

    def rows_of(self, index: int) -> np.ndarray:
        """The rows of one list's ads."""
        return self.slots[self.starts[index] : self.starts[index + 1]]

    def cold_and_unknown(self) -> tuple[list[str], list[str]]:
        """The ids of the ads with no click history, and of those with no text or known advertiser either."""
        cold = []
        unknown = []
        for n, position, status in self._cold.tolist():
            cold.append(self._lists[n][position])
            if status == UNKNOWN:
                unknown.append(cold[-1])
        return cold, unknown

    def name_surprises(self, response: Response) -> None:
        """Adds what the request and the model do not have in common."""
        if self.features:
            response.unknown_features = self.features.unknown
        if self._missing is not None:
            response.missing_features = list(compress(self.snapshot.feature_names, self._missing.tolist()))
        placement = self.request.placement
        seen = self.snapshot.placements
        if placement is not None and seen is not None and normalise(str(placement)) not in seen:
            response.unseen_placement = str(placement)

    def depth_limit(self, asked: int | None) -> int:
        return len(self.positions) if asked is None else min(asked, len(self.positions))

    def need_click_rates(self, option: str) -> None:
        if not self.snapshot.has_click_rates:
            raise RequestError(
                "needs_click_rates",
                f"{option} needs each slot's click rate, which this model cannot tell; leave it out, or "
                "train the default model on clicks per position",
                option,
            )

    def _refusal(self, fault: int, n: int) -> RequestError:
        if fault == _TOO_MANY_ADS:
            return RequestError(
                "too_many_ads", f"the lists name over {MAX_DISTINCT_ADS} distinct ads", "lists"
            )
        if fault == _REPEATED_AD:
            return RequestError("duplicate_ad", "an ad is in the list twice; remove one", f"lists[{n}]")
        limit = "the number of positions" if self.request.positions else "the maximum depth"
        message = (
            f"{len(self._lists[n])} ads are past {limit}, {len(self.positions)}; send a position for each"
        )
        return RequestError("list_too_deep", message, f"lists[{n}]")


def _positions(request: Request) -> np.ndarray:
    positions = request.positions or []
    if any(upper >= lower for upper, lower in pairwise(positions)):
        raise RequestError("invalid_request", "each position must be past the one before it", "positions")
    return np.array(positions) - 1


@kernel
def _encode(
    boxed: Any, packed_ids: bytes, is_pool: bool, detailed: bool, positions: np.ndarray, *inputs: Any
) -> tuple:
    model = boxed.content
    numbered = number_ads(packed_ids)
    keys, places, slots, starts, _, _ = numbered
    if is_pool:
        starts = starts[:1]
    fault, index = _first_fault(numbered, starts, len(positions))
    if fault:  # Nothing is scored.
        keys = keys[:0]
        starts = starts[:1]
    search = SearchInputs(*inputs)
    ads = find_records(boxed, keys, search.sent_records)
    sent = np.frombuffer(search.request_values, np.float64)
    values = _values_by_row(keys, search.ad_keys, search.ad_values)
    text = np.frombuffer(search.text, np.uint8)
    terms, unseen_query = add_up_terms(model, text, search.time, sent, ads, values)
    records = ads.records
    scorer = new_scorer(model, records[:0] if is_pool else records, terms, positions)
    click_yields, rates = score_all(scorer, slots, starts)
    for n in range(len(click_yields)):
        index = n if click_yields[n] > click_yields[index] else index
    first_slot = 0 if fault else starts[index]
    cold = _cold_ads(records, places)
    missing = _missing_columns(model, sent, values)
    details = (keys, places, slots, starts, values, records, terms) if detailed else None
    return fault, index, first_slot, len(keys), unseen_query, click_yields, rates, cold, missing, details


@kernel
def _values_by_row(keys: np.ndarray, sent_keys: np.ndarray, sent_values: np.ndarray) -> np.ndarray:
    """(keys, width), from the keys and values of `SentAds`."""
    values = np.empty((len(keys), sent_values.shape[1]))
    if values.size:
        table = new_key_table(sent_keys, len(sent_keys))
        for row, key in enumerate(keys):
            sent = sent_values[place_among(table, sent_keys, key)]  # The last, if it is absent.
            for n in range(len(sent)):
                values[row, n] = sent[n]
    return values


@kernel
def _missing_columns(model: ModelArrays, of_request: np.ndarray, of_ads: np.ndarray) -> np.ndarray | None:
    missing = np.zeros(len(model.feature_columns), np.bool_)
    count = 0
    for n, column in enumerate(model.feature_columns):
        if n < model.layout.request_features:
            missing[n] = np.isnan(of_request[column.start])
        else:
            for row in range(len(of_ads)):
                missing[n] |= np.isnan(of_ads[row, column.start])
        count += missing[n]
    return missing if count else None


@kernel
def _first_fault(numbered: NumberedAds, starts: np.ndarray, max_depth: int) -> tuple[int, int]:
    """What is wrong with the lists, and with which."""
    if not numbered.all_text:
        return _HAS_INTEGERS, 0
    for n in range(len(starts) - 1):
        if starts[n + 1] - starts[n] > max_depth:
            return _TOO_DEEP, n
    if len(numbered.keys) > MAX_DISTINCT_ADS:
        return _TOO_MANY_ADS, 0
    if numbered.repeating < len(starts) - 1:
        return _REPEATED_AD, numbered.repeating
    return _SOUND, 0


@kernel
def _cold_ads(records: np.ndarray, places: np.ndarray) -> np.ndarray:
    """A row for each: the list and the position where it first is, and its status."""
    cold = np.empty((len(records), 3), np.int64)
    count = 0
    for row in range(len(records)):
        cold[count, 0] = places[row, 0]
        cold[count, 1] = places[row, 1]
        cold[count, 2] = records[row].status
        count += records[row].status != WARM
    return cold[:count]

"""Scores many searches' lists at once."""

import os
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from cyp_model.ads import Ad
from cyp_model.features.fields import Field
from cyp_model.features.records import AdRecords, new_records
from cyp_model.features.terms import CONVERSION, CONVERSION_TERMS
from cyp_model.jit import ZERO, kernel, subroutine
from cyp_model.limits import MAX_DEPTH
from cyp_model.lists import NO_TIME, Lists, Predictions
from cyp_model.scoring.conversions import prospects_of
from cyp_model.scoring.editions import Editions, edited
from cyp_model.scoring.lists import ListScorer, lay_out, new_scorer, score_list
from cyp_model.scoring.searches import Searches, group_searches
from cyp_model.scoring.snapshot import Snapshot
from cyp_model.scoring.term_sums import add_matches, new_sums, start_search

_SLOTS_PER_TASK = 200_000  # This bounds the memory for their values.
_MATCHES_AT_ONCE = 64  # Small searches share their scratch space, which costs more to make than to use.


class SlotBatch(NamedTuple):
    """The lists of some searches, in the order of the searches."""

    starts: np.ndarray  # (lists + 1,)
    unlisted: np.ndarray  # (lists,): how many more ads its page had
    ad: np.ndarray  # (slots,)
    position: np.ndarray  # (slots,)
    values: np.ndarray  # (slots, width): the own values that the log or the caller gave


class _Matches(NamedTuple):
    """Slots share a match where an ad comes again under a search, with the same values."""

    of_slot: np.ndarray
    heads: np.ndarray  # a slot of each match
    firsts: np.ndarray  # (searches + 1,): each search's first match


def score_batch(snapshot: Snapshot, lists: Lists, sent: Mapping[str, Ad], now: int) -> Predictions:
    """A list's own values win over those of `sent`."""
    if not len(lists):
        return _predictions(snapshot, np.empty(0), np.empty(0), np.empty((0, CONVERSION_TERMS)))
    encoder = snapshot.values
    editions = Editions.of(lists, len(lists.ad_ids))
    ads = _records(snapshot, lists.ad_ids, sent, editions)
    sent_values = encoder.of_ads([sent.get(ad_id) for ad_id in lists.ad_ids])
    times = np.full(len(lists), NO_TIME)
    if snapshot.arrays.wanted[[Field.TIME_WEEKDAY, Field.TIME_DAYPART]].any():
        times = np.where(lists.time == NO_TIME, now, lists.time)
    logged = encoder.of_lists(lists)
    searches = group_searches(lists, times, logged.of_requests())
    slot_order = lists.slots_of(searches.order)
    starts = np.concatenate(([0], np.cumsum(lists.depth[searches.order])))
    unlisted = (lists.page_depth - lists.depth)[searches.order]
    position = lists.position
    click_yields = np.empty(len(lists))
    rates = np.empty(len(slot_order))
    conversion_terms = np.empty((len(rates), snapshot.arrays.layout.conversion_terms), np.float32)

    def score(span: tuple[int, int]) -> None:
        first, last = searches.first_lists[list(span)]
        slots = slot_order[starts[first] : starts[last]]
        ad = editions.row_of_slot[slots]
        values = logged.of_slots(slots, sent_values[lists.ad[slots]])
        batch = SlotBatch(
            starts[first : last + 1] - starts[first], unlisted[first:last], ad, position[slots], values
        )
        results = _score_searches(snapshot.boxed, searches, span, ads, batch)
        click_yields[searches.order[first:last]], rates[slots], conversion_terms[slots] = results

    cuts = np.searchsorted(starts[searches.first_lists], range(0, len(rates) + 1, _SLOTS_PER_TASK))
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(score, pairwise([*cuts.tolist(), len(searches.times)])))
    return _predictions(snapshot, click_yields, rates, conversion_terms)


def _records(snapshot: Snapshot, ad_ids: list[str], sent: Mapping[str, Ad], editions: Editions) -> AdRecords:
    """The ads', followed by the editions'."""
    parts = [snapshot.encoder.records(ad_ids, sent)]
    for ad, fields in zip(editions.ad, editions.fields, strict=True):
        ad_id = ad_ids[ad]
        parts.append(snapshot.encoder.records([ad_id], {ad_id: edited(sent.get(ad_id), fields)}))
    return AdRecords(*(np.concatenate(arrays, dtype=arrays[0].dtype) for arrays in zip(*parts, strict=True)))


def _predictions(
    snapshot: Snapshot, click_yields: np.ndarray, rates: np.ndarray, conversion_terms: np.ndarray
) -> Predictions:
    click_rates = rates if snapshot.has_click_rates else None
    if not snapshot.has_conversions:
        return Predictions(click_yields, click_rates)
    prospects = prospects_of(conversion_terms, snapshot.has_conversion_values)
    return Predictions(click_yields, click_rates, prospects.rates, prospects.values)


@kernel
def _score_searches(
    boxed: Any, searches: Searches, span: tuple[int, int], ads: AdRecords, batch: SlotBatch
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The yields, rates and conversion terms of `batch`, which has the lists of a span of the searches."""
    model = boxed.content
    first_lists = searches.first_lists[span[0] : span[1] + 1] - searches.first_lists[span[0]]
    matches = _number_matches(batch, first_lists, len(ads.records))
    conversion_terms = np.empty((len(batch.ad), model.layout.conversion_terms), np.float32)
    results = (np.empty(len(batch.starts) - 1), np.empty(len(batch.ad)), conversion_terms)
    texts = searches.texts
    no_gaps = np.arange(MAX_DEPTH)
    first = ZERO
    while first < len(first_lists) - 1:
        base = matches.firsts[first]
        last = min(np.searchsorted(matches.firsts, base + _MATCHES_AT_ONCE), len(first_lists) - 1)
        own_ads, values = _gather(model.layout, ads, batch, matches.heads[base : matches.firsts[last]])
        sums = new_sums(model, len(values))
        scorer = new_scorer(model, own_ads.records, sums.terms, no_gaps)
        for n in range(first, last):
            search = span[0] + n
            text = texts.data[texts.starts[searches.text[search]] : texts.starts[searches.text[search] + 1]]
            start_search(model, sums, text, searches.times[search], searches.values[search])
            add_matches(model, sums, own_ads, values, matches.firsts[n] - base, matches.firsts[n + 1] - base)
            _score_lists(
                scorer, batch, range(first_lists[n], first_lists[n + 1]), matches.of_slot, base, results
            )
        first = last
    return results


@subroutine
def _score_lists(
    scorer: ListScorer, batch: SlotBatch, lists: range, matches: np.ndarray, base: int, results: tuple
) -> None:
    """`matches` has each slot's. Those of these lists become the scorer's rows, which start at `base`."""
    click_yields, rates, conversion_terms = results
    for n in lists:
        first = batch.starts[n]
        rows = matches[first : batch.starts[n + 1]]
        for rank in range(len(rows)):
            rows[rank] -= base
        lay_out(scorer, batch.position[first : first + len(rows)], batch.unlisted[n])
        click_yields[n] = score_list(scorer, rows)
        for rank, row in enumerate(rows):
            rates[first + rank] = scorer.rates[rank]
            for k in range(conversion_terms.shape[1]):
                conversion_terms[first + rank, k] = scorer.terms[row, CONVERSION + k]


@kernel
def _number_matches(batch: SlotBatch, first_lists: np.ndarray, ad_count: int) -> _Matches:
    matches = _Matches(
        np.empty(len(batch.ad), np.int64), np.empty(len(batch.ad), np.int64), np.zeros_like(first_lists)
    )
    of_slot, heads, firsts = matches
    latest = np.full(ad_count, -1)  # each ad's match
    bits = batch.values.view(np.uint64)
    count = ZERO
    for search in range(len(first_lists) - 1):
        for slot in range(batch.starts[first_lists[search]], batch.starts[first_lists[search + 1]]):
            match = latest[batch.ad[slot]]
            is_repeat = match >= firsts[search]
            for n in range(bits.shape[1]):
                is_repeat = is_repeat and bits[heads[match], n] == bits[slot, n]
            if not is_repeat:
                match = latest[batch.ad[slot]] = count
                heads[match] = slot
                count += 1
            of_slot[slot] = match
        firsts[search + 1] = count
    return matches


@kernel
def _gather(layout: Any, ads: AdRecords, batch: SlotBatch, slots: np.ndarray) -> tuple[AdRecords, np.ndarray]:
    """Copies of these slots' records and values. Numba's own indexing by an array is slow to compile."""
    own = new_records(layout, len(slots))
    values = np.empty((len(slots), batch.values.shape[1]))
    for row, slot in enumerate(slots):
        ad = batch.ad[slot]
        own.records[row] = ads.records[ad]
        for n in range(ads.values.shape[1]):
            own.values[row, n] = ads.values[ad, n]
        for n in range(ads.terms.shape[1]):
            own.terms[row, n] = ads.terms[ad, n]
        for n in range(values.shape[1]):
            values[row, n] = batch.values[slot, n]
    return own, values

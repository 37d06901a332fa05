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
from cyp_model.jit import ZERO, kernel
from cyp_model.limits import MAX_DEPTH
from cyp_model.lists import NO_TIME, Lists, Predictions
from cyp_model.scoring.ads import add_up_terms
from cyp_model.scoring.conversions import prospects_of
from cyp_model.scoring.editions import Editions, edited
from cyp_model.scoring.lists import lay_out, new_scorer, score_list
from cyp_model.scoring.searches import Searches, group_searches
from cyp_model.scoring.snapshot import Snapshot

_SLOTS_PER_TASK = 200_000  # This bounds the memory for their values.


class SlotBatch(NamedTuple):
    """The lists of some searches, in the order of the searches."""

    starts: np.ndarray  # (lists + 1,)
    unlisted: np.ndarray  # (lists,): how many more ads its page had
    ad: np.ndarray  # (slots,)
    position: np.ndarray  # (slots,)
    values: np.ndarray  # (slots, width): the own values that the log or the caller gave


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
    texts = searches.texts
    starts = batch.starts
    click_yields = np.empty(len(starts) - 1)
    rates = np.empty(len(batch.ad))
    conversion_terms = np.empty((len(rates), model.layout.conversion_terms), np.float32)
    latest_row = np.zeros(len(ads.records), np.int64)
    no_gaps = np.arange(MAX_DEPTH)
    for search in range(span[0], span[1]):
        first = searches.first_lists[search] - searches.first_lists[span[0]]
        last = searches.first_lists[search + 1] - searches.first_lists[span[0]]
        rows, heads = _number_matches(batch, starts[first], starts[last], latest_row)
        own_ads, values = _gather(model.layout, ads, batch, heads)
        text = texts.data[texts.starts[searches.text[search]] : texts.starts[searches.text[search] + 1]]
        terms, _ = add_up_terms(model, text, searches.times[search], searches.values[search], own_ads, values)
        scorer = new_scorer(model, own_ads.records, terms, no_gaps)
        for n in range(first, last):
            lay_out(scorer, batch.position[starts[n] : starts[n + 1]], batch.unlisted[n])
            click_yields[n] = score_list(
                scorer, rows[starts[n] - starts[first] : starts[n + 1] - starts[first]]
            )
            for slot in range(starts[n], starts[n + 1]):
                rates[slot] = scorer.rates[slot - starts[n]]
                for k in range(conversion_terms.shape[1]):
                    conversion_terms[slot, k] = terms[rows[slot - starts[first]], CONVERSION + k]
    return click_yields, rates, conversion_terms


@kernel
def _number_matches(batch: SlotBatch, first: int, last: int, latest_row: np.ndarray) -> tuple:
    """A row for each of these slots, shared where an ad comes again with its values; and a slot of each row.

    `latest_row` is by ad. Its entries are checked before they are believed, so it is never cleared.
    """
    rows = np.empty(last - first, np.int64)
    heads = np.empty(last - first, np.int64)
    bits = batch.values.view(np.uint64)
    count = ZERO
    for slot in range(first, last):
        row = latest_row[batch.ad[slot]]
        is_repeat = row < count and batch.ad[heads[row]] == batch.ad[slot]
        for n in range(bits.shape[1]):
            is_repeat = is_repeat and bits[heads[row], n] == bits[slot, n]
        if not is_repeat:
            row = latest_row[batch.ad[slot]] = count
            heads[row] = slot
            count += 1
        rows[slot - first] = row
    return rows, heads[:count]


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

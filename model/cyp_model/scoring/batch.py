"""Scores many searches' lists at once. They are grouped, so that each search and match is described once."""

import os
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from cyp_model.features.fields import Field
from cyp_model.features.lines import Lines
from cyp_model.features.records import AdRecords
from cyp_model.jit import kernel
from cyp_model.kernels.hashing import Strings, pack
from cyp_model.lists import NO_TIME, PERIOD_SECONDS, Lists
from cyp_model.schema import Schema
from cyp_model.scoring.ads import add_up_terms
from cyp_model.scoring.lists import score_all
from cyp_model.scoring.snapshot import Snapshot

WEEK_SECONDS = 7 * 86_400
_LISTS_PER_TASK = 50_000


class Searches(NamedTuple):
    texts: Strings  # from `Lines.of_search`
    times: np.ndarray
    order: np.ndarray  # the lists, search by search
    first_lists: np.ndarray  # where each search starts in `order`, and where the last ends


def time_of_week(times: np.ndarray) -> np.ndarray:
    """All that features tell of a time."""
    return np.where(times == NO_TIME, NO_TIME, times % WEEK_SECONDS // PERIOD_SECONDS * PERIOD_SECONDS)


def group_searches(lists: Lists, schema: Schema, times: np.ndarray, era: np.ndarray | int = 0) -> Searches:
    """Lists belong to one search if they have the same query, context, time of the week and `era`."""
    periods = WEEK_SECONDS // PERIOD_SECONDS + 1
    period = np.where(times == NO_TIME, periods - 1, time_of_week(times) // PERIOD_SECONDS)
    who = (era * len(lists.queries) + lists.query.astype(np.int64)) * len(lists.contexts) + lists.context
    key = who * periods + period
    order = np.argsort(key, kind="stable")
    first_lists = np.flatnonzero(np.diff(key[order], prepend=-1, append=-1))
    heads = order[first_lists[:-1]]

    lines = Lines(schema)
    columns = [lists.context_values(name) for name in schema.names("request")]
    contexts = [
        lines.of_context([value or None for value in values]) for values in zip(*columns, strict=True)
    ]
    named = zip(lists.query[heads].tolist(), lists.context[heads].tolist(), strict=True)
    texts = pack([lines.of_search(lists.queries[query], contexts[context]) for query, context in named])
    return Searches(texts, times[heads], order, first_lists)


def score_batch(snapshot: Snapshot, ads: AdRecords, lists: Lists, now: int) -> tuple[np.ndarray, np.ndarray]:
    """Each list's click yield and each slot's rate. `ads` has a record for each of `lists.ad_ids`."""
    times = np.full(len(lists), NO_TIME)
    if snapshot.arrays.wanted[[Field.TIME_WEEKDAY, Field.TIME_DAYPART]].any():
        times = np.where(lists.time == NO_TIME, now, lists.time)
    searches = group_searches(lists, snapshot.model.schema, times)
    slot_order = lists.slots_of(searches.order)
    slots = lists.ad[slot_order].astype(np.int64)
    starts = np.concatenate(([0], np.cumsum(lists.depth[searches.order])))
    click_yields = np.empty(len(lists))
    rates = np.empty(len(slots))

    def score(span: tuple[int, int]) -> None:
        _score_searches(snapshot.boxed, searches, span, ads, slots, starts, click_yields, rates)

    cuts = np.searchsorted(searches.first_lists, [*range(0, len(lists), _LISTS_PER_TASK), len(lists)])
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(score, pairwise(cuts.tolist())))
    rates[slot_order] = rates.copy()
    return click_yields, rates


@kernel
def _score_searches(
    boxed: Any,
    searches: Searches,
    span: tuple[int, int],
    ads: AdRecords,
    slots: np.ndarray,
    starts: np.ndarray,
    click_yields: np.ndarray,
    rates: np.ndarray,
) -> None:
    """Fills in the yields and rates of a span of the searches. Slots, starts and rates are in their order."""
    model = boxed.content
    texts = searches.texts
    local = np.zeros(len(ads.records), np.int64)  # An ad's row among those of the search at hand, plus one.
    for n in range(span[0], span[1]):
        first = searches.first_lists[n]
        last = searches.first_lists[n + 1]
        own_slots, rows = _number_rows(slots[starts[first] : starts[last]], local)
        records = np.empty(len(rows), ads.records.dtype)
        for k, row in enumerate(rows):
            records[k] = ads.records[row]
        text = texts.data[texts.starts[n] : texts.starts[n + 1]]
        terms, _ = add_up_terms(model, text, searches.times[n], ads, rows)
        own_yields, own_rates, _ = score_all(model, records, terms, own_slots, starts[first : last + 1])
        for k in range(last - first):
            click_yields[searches.order[first + k]] = own_yields[k]
        for k in range(len(own_rates)):
            rates[starts[first] + k] = own_rates[k]


@kernel
def _number_rows(shown: np.ndarray, local: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each slot's place among the distinct rows of `shown`, and those rows. `local` is left zeroed."""
    places = np.empty(len(shown), np.int64)
    rows = np.empty(len(shown), np.int64)
    count = 0
    for slot, row in enumerate(shown):
        if local[row] == 0:
            rows[count] = row
            count += 1
            local[row] = count
        places[slot] = local[row] - 1
    for row in rows[:count]:
        local[row] = 0
    return places, rows[:count]

"""From Arrow columns to the arrays of `Lists` and `ClickLog`."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cyp_model.lists import NO_TIME, PERIOD_SECONDS, Lists
from cyp_model.schema import Schema
from cyp_model.schema.text import normalise
from cyp_trainer.clicklog import ClickLog
from cyp_trainer.reading.values import MICROSECONDS


def to_lists(table: pa.Table, schema: Schema) -> Lists:
    """From the columns time, query and ads, and those of the schema's request columns that are there."""
    with ThreadPoolExecutor(1) as aside:
        coding_ads = aside.submit(_coded, pc.list_flatten(table["ads"]))
        queries, query = _coded(table["query"])
        contexts, context = _contexts(table, schema.names("request"))
    ad_ids, ad = coding_ads.result()
    depth = pc.list_value_length(table["ads"]).to_numpy()
    starts = np.concatenate(([0], np.cumsum(depth, dtype=np.int64)))
    time = pc.divide(table["time"], MICROSECONDS).fill_null(NO_TIME).to_numpy()
    return Lists(queries, contexts, ad_ids, query, context, time, starts, ad, schema)


def _coded(column: pa.ChunkedArray) -> tuple[list[Any], np.ndarray]:
    """The distinct values, and each row's place among them."""
    coded = pc.dictionary_encode(column).combine_chunks()
    return coded.dictionary.to_pylist(), coded.indices.to_numpy()


def _contexts(table: pa.Table, names: tuple[str, ...]) -> tuple[list[tuple[str, ...]], np.ndarray]:
    contexts: list[tuple[str, ...]] = [()]
    context = np.zeros(len(table), np.int32)
    for name in names:
        if name not in table.column_names:
            contexts = [(*values, "") for values in contexts]
            continue
        labels, label = _coded(table[name])
        pairs, context = _coded(pa.chunked_array([context.astype(np.int64) * len(labels) + label]))
        contexts = [(*contexts[pair // len(labels)], labels[pair % len(labels)]) for pair in pairs]
    return contexts, context


def to_log(table: pa.Table, schema: Schema) -> ClickLog:
    """As `to_lists`, with clicks and impressions, and with normalised text in sorted tables."""
    columns = schema.at("request")

    def cleaned(context: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(column.clean(value) for column, value in zip(columns, context, strict=True))

    lists = to_lists(table, schema)
    queries, query = _sorted(lists.queries, lists.query, normalise)
    contexts, context = _sorted(lists.contexts, lists.context, cleaned)
    ad_ids, ad = _sorted(lists.ad_ids, lists.ad, str)
    lists = Lists(queries, contexts, ad_ids, query, context, lists.time, lists.starts, ad, schema)
    lengths = pc.list_value_length(table["clicks"]).to_numpy()
    counts = pc.list_flatten(table["clicks"]).to_numpy().astype(np.float64)
    by_slot = lengths == lists.depth
    slot_clicks = np.full(len(ad), np.nan)
    slot_clicks[np.repeat(by_slot, lists.depth)] = counts[np.repeat(by_slot, lengths)]
    clicks = np.bincount(np.repeat(np.arange(len(lists)), lengths), counts, len(lists)).astype(np.float64)
    if clicks.any() and by_slot[clicks > 0].all():
        np.nan_to_num(slot_clicks, copy=False)  # The only totals are a plain 0 for 0|0.
    return ClickLog(lists, table["impressions"].to_numpy().astype(np.float64), clicks, slot_clicks)


def _sorted(table: list[Any], codes: np.ndarray, tidy: Callable[[Any], Any]) -> tuple[list[Any], np.ndarray]:
    tidied = list(map(tidy, table))
    places = {entry: place for place, entry in enumerate(sorted(set(tidied)))}
    return list(places), np.array([places[entry] for entry in tidied], np.int32)[codes]


def sum_by_period(log: ClickLog) -> ClickLog:
    """One row for each period, context, query and list, in that order. A total leaves the slots unknown."""
    time = log.lists.time
    lists = replace(log.lists, time=np.where(time == NO_TIME, NO_TIME, time - time % PERIOD_SECONDS))
    list_of_slot = lists.list_of_slot
    position = lists.rank
    ads = np.full((lists.depth.max(), len(lists)), -1, np.int32)
    ads[position, list_of_slot] = lists.ad
    keys = {str(n): key for n, key in enumerate([lists.time, lists.context, lists.query, *ads])}
    ranks = pc.sort_indices(pa.table(keys), [(name, "ascending") for name in keys])
    order = ranks.to_numpy().astype(np.int64)
    is_first = np.arange(len(lists)) == 0
    for key in keys.values():
        ordered = key[order]
        is_first[1:] |= ordered[1:] != ordered[:-1]
    group = np.empty(len(lists), np.int64)
    group[order] = np.cumsum(is_first) - 1
    merged = lists.take(order[is_first])
    slot = merged.starts[group[list_of_slot]] + position
    slot_clicks = np.bincount(slot, log.slot_clicks).astype(np.float64)
    impressions = np.bincount(group, log.impressions)
    last_time = np.maximum.reduceat(time[order], np.flatnonzero(is_first))
    return ClickLog(merged, impressions, np.bincount(group, log.clicks), slot_clicks, log.source, last_time)

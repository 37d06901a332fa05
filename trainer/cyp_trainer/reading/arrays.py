"""From Arrow columns to the arrays of `Lists` and `ClickLog`."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cyp_model.lists import NO_TIME, Context, Lists
from cyp_model.schema.text import normalise
from cyp_trainer.clicklog import ClickLog
from cyp_trainer.reading.columns import CONTEXT
from cyp_trainer.reading.times import MICROSECONDS


def _coded(column: pa.ChunkedArray) -> tuple[list[str], np.ndarray]:
    coded = pc.dictionary_encode(column).combine_chunks()
    return coded.dictionary.to_pylist(), coded.indices.to_numpy()


def _contexts(table: pa.Table) -> tuple[list[Context], np.ndarray]:
    contexts: list[tuple[str, ...]] = [()]
    context = np.zeros(len(table), np.int64)
    for name in CONTEXT:
        labels, label = _coded(table[name]) if name in table.column_names else ([""], context)
        pairs = np.arange(len(contexts) * len(labels[:1]))
        if len(labels) > 1:
            pairs, context = np.unique(context * len(labels) + label, return_inverse=True)
        contexts = [(*contexts[pair // len(labels)], labels[pair % len(labels)]) for pair in pairs.tolist()]
    return [Context(*labels) for labels in contexts], context.astype(np.int32)


def to_lists(table: pa.Table) -> Lists:
    with ThreadPoolExecutor() as pool:
        (queries, query), (ad_ids, ad) = pool.map(_coded, [table["query"], pc.list_flatten(table["ads"])])
    contexts, context = _contexts(table)
    depth = pc.list_value_length(table["ads"]).fill_null(0).to_numpy()
    starts = np.concatenate(([0], np.cumsum(depth, dtype=np.int64)))
    time = pc.divide(table["time"], MICROSECONDS).fill_null(NO_TIME).to_numpy()
    return Lists(queries, contexts, ad_ids, query, context, time, starts, ad)


def _sorted(table: list[Any], codes: np.ndarray, tidy: Callable[[Any], Any]) -> tuple[list[Any], np.ndarray]:
    tidied = list(map(tidy, table))
    places = {entry: place for place, entry in enumerate(sorted(set(tidied)))}
    return list(places), np.array([places[entry] for entry in tidied], np.int32)[codes]


def to_log(table: pa.Table) -> ClickLog:
    """The same rows, with normalised text in sorted tables."""
    lists = to_lists(table)
    queries, query = _sorted(lists.queries, lists.query, normalise)
    contexts, context = _sorted(
        lists.contexts, lists.context, lambda labels: Context(*map(normalise, labels))
    )
    ad_ids, ad = _sorted(lists.ad_ids, lists.ad, str)
    lists = replace(
        lists, queries=queries, query=query, contexts=contexts, context=context, ad_ids=ad_ids, ad=ad
    )
    lengths = pc.list_value_length(table["clicks"]).to_numpy()
    counts = pc.list_flatten(table["clicks"]).to_numpy().astype(np.float64)
    by_slot = lengths == lists.depth
    slot_clicks = np.full(len(ad), np.nan)
    slot_clicks[np.repeat(by_slot, lists.depth)] = counts[np.repeat(by_slot, lengths)]
    clicks = np.bincount(np.repeat(np.arange(len(lists)), lengths), counts, len(lists)).astype(np.float64)
    if clicks.any() and by_slot[clicks > 0].all():
        np.nan_to_num(slot_clicks, copy=False)  # The only totals are a plain 0 for 0|0.
    return ClickLog(lists, table["impressions"].to_numpy().astype(np.float64), clicks, slot_clicks)


def merge(log: ClickLog) -> ClickLog:
    """One row for each time, context, query and list, in that order. A total leaves the slots unknown."""
    lists = log.lists
    list_of_slot, position = lists.list_of_slot, lists.position
    ads = np.full((lists.depth.max(), len(lists)), -1, np.int32)
    ads[position, list_of_slot] = lists.ad
    keys = [lists.time, lists.context, lists.query, *ads]
    order = (
        pc.sort_indices(
            pa.table(keys, list(map(str, range(len(keys))))),
            [(str(n), "ascending") for n in range(len(keys))],
        )
        .to_numpy()
        .astype(np.int64)
    )
    is_first = np.zeros(len(lists), bool)
    is_first[0] = True
    for key in keys:
        ordered = key[order]
        is_first[1:] |= ordered[1:] != ordered[:-1]
    group = np.empty(len(lists), np.int64)
    group[order] = np.cumsum(is_first) - 1
    merged = lists.take(order[is_first])
    slot = merged.starts[group[list_of_slot]] + position
    return ClickLog(
        merged,
        np.bincount(group, log.impressions),
        np.bincount(group, log.clicks),
        np.bincount(slot, log.slot_clicks).astype(np.float64),
    )

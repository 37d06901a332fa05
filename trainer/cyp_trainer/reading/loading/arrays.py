"""From Arrow columns to the arrays of `Lists` and `ClickLog`."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cyp_model.errors import CypError
from cyp_model.limits import MAX_DEPTH, MAX_POSITION
from cyp_model.lists import NO_TIME, PERIOD_SECONDS, Lists
from cyp_model.schema import DEFAULT_SCHEMA
from cyp_model.schema.text import normalise
from cyp_trainer.clicklog import ClickLog, Conversions
from cyp_trainer.reading.values import MICROSECONDS


def to_lists(table: pa.Table) -> Lists:
    """From the columns time, query and ads, and any that are there of positions, depth and the context."""
    with ThreadPoolExecutor(1) as aside:
        coding_ads = aside.submit(_coded, pc.list_flatten(table["ads"]))
        queries, query = _coded(table["query"])
        contexts, context = _contexts(table, DEFAULT_SCHEMA.names("request"))
    ad_ids, ad = coding_ads.result()
    depth = pc.list_value_length(table["ads"]).to_numpy()
    starts = np.concatenate(([0], np.cumsum(depth, dtype=np.int64)))
    time = pc.divide(table["time"], MICROSECONDS).fill_null(NO_TIME).to_numpy()
    lists = Lists(queries, contexts, ad_ids, query, context, time, starts, ad)
    return replace(
        lists, stated_position=_stated_position(table, lists), stated_depth=_stated_depth(table, depth)
    )


def _stated_position(table: pa.Table, lists: Lists) -> np.ndarray | None:
    if "positions" not in table.column_names:
        return None
    rank = lists.rank
    position = rank.astype(np.int32)
    is_stated = np.repeat(table["positions"].is_valid().to_numpy(), lists.depth)
    position[is_stated] = pc.list_flatten(table["positions"]).to_numpy() - 1
    return None if (position == rank).all() else np.minimum(position, MAX_POSITION - 1)


def _stated_depth(table: pa.Table, depth: np.ndarray) -> np.ndarray | None:
    if "depth" not in table.column_names:
        return None
    stated = np.minimum(table["depth"].fill_null(1).to_numpy(), MAX_DEPTH)
    stated = np.where(depth == 1, stated, depth).astype(np.int32)
    return None if (stated == depth).all() else stated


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


def to_log(table: pa.Table) -> ClickLog:
    """As `to_lists`, with clicks and impressions, and with normalised text in sorted tables."""
    columns = DEFAULT_SCHEMA.at("request")

    def cleaned(context: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(column.clean(value) for column, value in zip(columns, context, strict=True))

    lists = to_lists(table)
    queries, query = _sorted(lists.queries, lists.query, normalise)
    contexts, context = _sorted(lists.contexts, lists.context, cleaned)
    ad_ids, ad = _sorted(lists.ad_ids, lists.ad, str)
    lists = replace(
        lists, queries=queries, contexts=contexts, ad_ids=ad_ids, query=query, context=context, ad=ad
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


def with_conversions(log: ClickLog, table: pa.Table) -> ClickLog:
    """A click converts at most once. Conversions past that are counted in the log's `source`."""
    if not log.has_slot_clicks:
        raise CypError("Conversions need each ad's clicks, and some lists have only a total. Write 0|1.")
    stated = np.nan_to_num(_floats(pc.list_flatten(table["conversions"])))
    values = _floats(pc.list_flatten(table["conversion_value"]))
    times = _floats(pc.list_flatten(table["conversion_time"]))
    counts = np.minimum(stated, log.slot_clicks)
    has_one = counts > 0
    shown = np.repeat(_floats(table["time"]), log.lists.depth)
    delays = np.maximum(times - shown, 0) / MICROSECONDS
    known_until = None
    if not np.isnan(delays[has_one]).all():
        known_until = int(max(np.nanmax(shown), np.nanmax(times))) // MICROSECONDS
    conversions = Conversions(
        counts, np.where(has_one, values, 0), np.where(has_one, delays * counts, 0), known_until
    )
    counted = {"conversions": int(counts.sum()), "capped_conversions": int((stated - counts).sum())}
    return replace(log, conversions=conversions, source=log.source | counted)


def _floats(column: pa.ChunkedArray) -> np.ndarray:
    return column.cast(pa.float64(), safe=False).to_numpy()


def _sorted(table: list[Any], codes: np.ndarray, tidy: Callable[[Any], Any]) -> tuple[list[Any], np.ndarray]:
    tidied = list(map(tidy, table))
    places = {entry: place for place, entry in enumerate(sorted(set(tidied)))}
    return list(places), np.array([places[entry] for entry in tidied], np.int32)[codes]


def sum_by_period(log: ClickLog) -> ClickLog:
    """One row for the lists of a period that are equal in everything, by period, context, query and ads.

    A total leaves the slots unknown.
    """
    time = log.lists.time
    lists = replace(log.lists, time=np.where(time == NO_TIME, NO_TIME, time - time % PERIOD_SECONDS))
    keys = _sort_keys(lists)
    order = pc.sort_indices(keys).to_numpy().astype(np.int64)
    ordered = keys.take(order)
    is_first = np.append(True, pc.not_equal(ordered[1:], ordered[:-1]).to_numpy(zero_copy_only=False))
    group = np.empty(len(lists), np.int64)
    group[order] = np.cumsum(is_first) - 1
    merged = lists.take(order[is_first])
    slot = merged.starts[group[lists.list_of_slot]] + lists.rank

    def by_slot(values: np.ndarray) -> np.ndarray:
        """Adds up in order of size, because a sum of fractions depends on the order."""
        given = np.flatnonzero(values)
        given = given[np.argsort(values[given])]
        return np.bincount(slot[given], values[given], len(merged.ad)).astype(np.float64)

    conversions = log.conversions
    if conversions:
        counts, values, delays, known_until = conversions
        conversions = Conversions(by_slot(counts), by_slot(values), by_slot(delays), known_until)
    return replace(
        log,
        lists=merged,
        impressions=np.bincount(group, log.impressions),
        clicks=np.bincount(group, log.clicks),
        slot_clicks=np.bincount(slot, log.slot_clicks).astype(np.float64),
        last_time=np.maximum.reduceat(time[order], np.flatnonzero(is_first)),
        conversions=conversions,
        part=None if log.part is None else np.maximum.reduceat(log.part[order], np.flatnonzero(is_first)),
    )


def _sort_keys(lists: Lists) -> pa.Array:
    """Bytes for each list, equal only if the lists are. They sort by time, context, query and ads first."""
    of_request = lists.schema.names("request")
    by_list = [column.values for name, column in lists.features.items() if name in of_request]
    by_slot = [column.values for name, column in lists.features.items() if name not in of_request]
    if lists.stated_depth is not None:
        by_list.append(lists.stated_depth)
    if lists.stated_position is not None:
        by_slot.append(lists.stated_position)
    rows = np.arange(len(lists) + 1)
    unsigned_time = lists.time ^ NO_TIME
    parts = [
        _as_bytes([unsigned_time, lists.context, lists.query], rows),
        _as_bytes([lists.ad + 1], lists.starts),
        _as_bytes([np.zeros(len(lists), np.int32), *by_list], rows),  # The 0 marks the end of the ads.
    ]
    if by_slot:
        parts.append(_as_bytes(by_slot, lists.starts))
    return pc.binary_join_element_wise(*parts, pa.scalar(b"", pa.large_binary()))


def _as_bytes(columns: list[np.ndarray], starts: np.ndarray) -> pa.Array:
    """The columns' rows from each of `starts` up to the next, with each number's highest byte first."""
    records = np.rec.fromarrays(columns, formats=[column.dtype.newbyteorder(">") for column in columns])
    buffers = [None, pa.py_buffer(starts * records.itemsize), pa.py_buffer(records.view(np.uint8))]
    return pa.Array.from_buffers(pa.large_binary(), len(starts) - 1, buffers)

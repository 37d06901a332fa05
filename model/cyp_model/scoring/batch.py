"""Groups many lists by search, so that each search and each of its ads is encoded once."""

import os
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from cyp_model.features.fields import Field
from cyp_model.features.search import search_line
from cyp_model.kernels.hashing import Strings, pack
from cyp_model.lists import NO_TIME, PERIOD_SECONDS, Lists
from cyp_model.scoring.lists import score_searches
from cyp_model.tables import Tables

WEEK_SECONDS = 7 * 86_400
_LISTS_PER_TASK = 50_000


class Searches(NamedTuple):
    lines: Strings
    times: np.ndarray
    order: np.ndarray  # the lists, search by search
    first_lists: np.ndarray  # where each search starts in `order`


def time_of_week(times: np.ndarray) -> np.ndarray:
    """All that features tell of a time."""
    return np.where(times == NO_TIME, NO_TIME, times % WEEK_SECONDS // PERIOD_SECONDS * PERIOD_SECONDS)


def group_searches(lists: Lists, times: np.ndarray, era: np.ndarray | int = 0) -> Searches:
    periods = WEEK_SECONDS // PERIOD_SECONDS + 1
    period = np.where(times == NO_TIME, periods - 1, time_of_week(times) // PERIOD_SECONDS)
    who = (era * len(lists.queries) + lists.query.astype(np.int64)) * len(lists.contexts) + lists.context
    key = who * periods + period
    order = np.argsort(key, kind="stable")
    first_lists = np.flatnonzero(np.diff(key[order], prepend=-1, append=-1))
    heads = order[first_lists[:-1]]
    named = zip(lists.query[heads].tolist(), lists.context[heads].tolist(), strict=True)
    contexts = [search_line("", *context) for context in lists.contexts]
    lines = pack([search_line(lists.queries[query]) + contexts[context] for query, context in named])
    return Searches(lines, times[heads], order, first_lists)


def score_batch(tables: Tables, records: np.ndarray, lists: Lists, now: int) -> tuple[np.ndarray, np.ndarray]:
    """Each list's yield and each slot's rate. `records` has one for each of `lists.ad_ids`."""
    timed = tables.wanted[Field.WEEKDAY] or tables.wanted[Field.DAYPART]
    times = np.where(lists.time == NO_TIME, now, lists.time) if timed else np.full(len(lists), NO_TIME)
    lines, times, order, first_lists = group_searches(lists, times)
    slots, starts = lists.slots_of(order), np.concatenate(([0], np.cumsum(lists.depth[order])))
    ads, yields, rates = lists.ad[slots].astype(np.int64), np.empty(len(lists)), np.empty(len(slots))

    def score(span: tuple[int, int]) -> None:
        a, b = span
        part = Strings(lines.data, lines.starts[a : b + 1])
        score_searches(tables, part, times[a:b], first_lists[a : b + 1], records, ads, starts, yields, rates)

    cuts = np.searchsorted(first_lists, [*range(0, len(lists), _LISTS_PER_TASK), len(lists)])
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(score, pairwise(cuts.tolist())))
    yields[order], rates[slots] = yields.copy(), rates.copy()
    return yields, rates

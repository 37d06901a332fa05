"""Groups many lists by their search, so that scoring and training describe each search once."""

from typing import NamedTuple

import numpy as np

from cyp_model.features.lines import search_text
from cyp_model.kernels.hashing import Strings, mix_all, pack
from cyp_model.kernels.index import number_keys
from cyp_model.lists import NO_TIME, PERIOD_SECONDS, Lists
from cyp_model.times import WEEK


class Searches(NamedTuple):
    texts: Strings  # the distinct ones, from `search_text`
    text: np.ndarray  # These three have an item for each search.
    times: np.ndarray
    values: np.ndarray  # of the request's own columns
    order: np.ndarray  # the lists, search by search
    first_lists: np.ndarray  # where each search starts in `order`, and where the last ends


def time_of_week(times: np.ndarray) -> np.ndarray:
    """All that features tell of a time."""
    return np.where(times == NO_TIME, NO_TIME, times % WEEK // PERIOD_SECONDS * PERIOD_SECONDS)


def group_searches(
    lists: Lists, times: np.ndarray, values: np.ndarray, era: np.ndarray | int = 0
) -> Searches:
    """One search's lists have the same query, context, time of the week, `values` and `era`."""
    periods = WEEK // PERIOD_SECONDS + 1
    period = np.where(times == NO_TIME, periods - 1, time_of_week(times) // PERIOD_SECONDS)
    asked = lists.query.astype(np.int64) * len(lists.contexts) + lists.context
    key = (era * len(lists.queries) * len(lists.contexts) + asked) * periods + period
    alike, _ = number_keys(row_keys(values))
    order = np.lexsort((alike, key)) if values.size else np.argsort(key, kind="stable")
    is_first = np.diff(key[order], prepend=-1, append=-1) | np.diff(alike[order], prepend=-1, append=-1)
    first_lists = np.flatnonzero(is_first)
    heads = order[first_lists[:-1]]

    distinct, text = np.unique(asked[heads], return_inverse=True)
    queries, contexts = np.divmod(distinct, max(len(lists.contexts), 1))
    # A text is the query's line and then the context's, so each of those is cleaned once.
    of_query = {query: search_text(lists.queries[query], ()) for query in np.unique(queries).tolist()}
    of_context = {
        context: search_text("", lists.contexts[context]) for context in np.unique(contexts).tolist()
    }
    named = zip(queries.tolist(), contexts.tolist(), strict=True)
    texts = pack([of_query[query] + of_context[context] for query, context in named])
    return Searches(texts, text, times[heads], values[heads], order, first_lists)


def row_keys(values: np.ndarray) -> np.ndarray:
    """A uint64 for each row of a float64 matrix, which is the same for equal rows."""
    keys = np.zeros(len(values), np.uint64)
    for column in values.T:
        keys = mix_all(keys ^ column.view(np.uint64))
    return keys

"""Scores the lists of one search, or of many."""

import numpy as np

from cyp_model.jit import kernel
from cyp_model.kernels.hashing import Strings
from cyp_model.scoring.profiles import build_profiles
from cyp_model.scoring.reducer import new_board, reduce_list
from cyp_model.tables import Tables


@kernel
def score_search(
    tables: Tables,
    line: np.ndarray,
    time: int,
    records: np.ndarray,
    ads: np.ndarray,
    starts: np.ndarray,
    yields: np.ndarray,
    rates: np.ndarray,
) -> bool:
    """Fills in each list's yield and each slot's rate, and returns whether the query is new.

    `ads` indexes `records`. A list that has an ad twice gets a yield of -1.
    """
    profiles, new_query = build_profiles(tables, line, time, records)
    board = new_board(tables.form, records, profiles)
    for n in range(len(yields)):
        members = ads[starts[n] : starts[n + 1]]
        yields[n] = reduce_list(board, members)
        for i in range(len(members)):
            rates[starts[n] + i] = board.rates[i]
            for j in range(i):
                if members[i] == members[j]:
                    yields[n] = -1
    return new_query


@kernel
def score_searches(
    tables: Tables,
    lines: Strings,
    times: np.ndarray,
    first_lists: np.ndarray,
    records: np.ndarray,
    ads: np.ndarray,
    starts: np.ndarray,
    yields: np.ndarray,
    rates: np.ndarray,
) -> None:
    """Search n has the lists from `first_lists[n]` up to `first_lists[n + 1]`."""
    local = np.zeros(len(records), np.int64)  # An ad's row among those of the search at hand, plus one.
    for n in range(len(times)):
        first, last = first_lists[n], first_lists[n + 1]
        shown = ads[starts[first] : starts[last]]
        members, distinct, count = np.empty(len(shown), np.int64), np.empty(len(shown), np.int64), 0
        for slot, ad in enumerate(shown):
            if local[ad] == 0:
                distinct[count], local[ad] = ad, count + 1
                count += 1
            members[slot] = local[ad] - 1
        own, own_starts = np.empty(count, records.dtype), np.empty(last - first + 1, np.int64)
        for row in range(count):
            own[row], local[distinct[row]] = records[distinct[row]], 0
        for row in range(len(own_starts)):
            own_starts[row] = starts[first + row] - starts[first]
        line = lines.data[lines.starts[n] : lines.starts[n + 1]]
        score_search(
            tables, line, times[n], own, members, own_starts, yields[first:last], rates[starts[first] :]
        )

"""Collects scored lists, up to a fixed number."""

from typing import NamedTuple

import numpy as np

from cyp_model.composing.moves import worth
from cyp_model.composing.rules import OPEN, Rules
from cyp_model.jit import kernel, leaf
from cyp_model.scoring.lists import ListScorer


class ListTable(NamedTuple):
    ads: np.ndarray  # (capacity, max_depth): a list's rows, then OPEN
    rates: np.ndarray  # (capacity, max_depth): its click rates, then zeros
    worths: np.ndarray  # (capacity,)
    length: np.ndarray  # one number: how many lists it holds


@kernel
def new_table(rules: Rules, capacity: int) -> ListTable:
    shape = (capacity, rules.max_depth)
    return ListTable(np.empty(shape, np.int64), np.empty(shape), np.empty(capacity), np.zeros(1, np.int64))


@leaf
def add_list(scorer: ListScorer, rules: Rules, table: ListTable, ads: np.ndarray) -> None:
    """Does nothing if the table is full, or if the list misses the minimum click rate."""
    n = table.length[0]
    if n == len(table.worths):
        return
    table.worths[n] = worth(scorer, rules, ads)
    for i in range(rules.max_depth):
        table.ads[n, i] = ads[i] if i < len(ads) else OPEN
        table.rates[n, i] = scorer.rates[i] if i < len(ads) else 0.0
    table.length[0] += table.worths[n] >= 0

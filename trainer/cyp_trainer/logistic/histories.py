"""Counts clicks and expected clicks at each level of the hierarchy, for the talk's COEC features.

A row's features count only the eras before its own, as a request's count only the past. Features from
the other rows, out of fold, would leak beside id effects, as "the total minus my own label".
"""

import numpy as np

from cyp_model.features.families import Family
from cyp_model.features.fields import MAX_ERAS
from cyp_model.layout import cells_of
from cyp_trainer.blueprint import Rows
from cyp_trainer.logistic.examples import Examples
from cyp_trainer.logistic.features import Encoding, Features


def count_history(examples: Examples, encoding: Encoding, history: Family, features: Features) -> Rows:
    """For each key, (clicks, expected clicks) before each era, and then in all."""
    log, lists = examples.log, examples.log.lists
    of_slot, rows = lists.list_of_slot, encoding.row_of_slot[history.level]
    shown, cells = log.impressions[of_slot], cells_of(lists.position, lists.depth[of_slot])
    # A list's total is shared out as the position prior would share it.
    share = 1 / (lists.position + 1)
    share /= np.bincount(of_slot, share)[of_slot]
    clicks = np.where(np.isnan(log.slot_clicks), log.clicks[of_slot] * share, log.slot_clicks)
    fitted = ~examples.held_out[of_slot]
    reference = (np.bincount(cells, clicks * fitted) + 0.1) / (np.bincount(cells, shown * fitted) + 1)

    counts = np.zeros((len(features.keys), MAX_ERAS + 1, 2), np.float32)
    at, size = rows * MAX_ERAS + examples.era[of_slot], encoding.sizes[history.level] * MAX_ERAS
    for column, amounts in enumerate((clicks, shown * reference[cells])):
        by_era = np.bincount(at, amounts, size).reshape(-1, MAX_ERAS)
        counts[:, 1:, column] = np.cumsum(features.matrix.T @ by_era, axis=1)
    return Rows(features.keys, counts)


def totals_of(history: Rows) -> Rows:
    """What a served model keeps: the one era that comes after the whole log."""
    seen = history.values[:, -1, 1] > 0
    return Rows(history.keys[seen], history.values[seen, -1])

"""Counts clicks and expected clicks at each level of the hierarchy.

A row's features count only the eras before its own, as a request's count only the past. Features from
the other rows, out of fold, would leak beside id effects, as "the total minus my own label".
"""

import numpy as np

from cyp_model.features.families import Family
from cyp_trainer.builder import KeyedRows
from cyp_trainer.coec import clicks_by_slot, expected_clicks
from cyp_trainer.features.matrices import EncodedLog, FeatureMatrix
from cyp_trainer.logistic.examples import ERAS, Examples


def count_history(
    examples: Examples, encoded: EncodedLog, history: Family, features: FeatureMatrix
) -> KeyedRows:
    """For each key, (clicks, expected clicks) before each era and then in all: shape (keys, ERAS + 1, 2)."""
    log = examples.log
    of_slot = log.lists.list_of_slot
    expected = expected_clicks(log, ~examples.held_out)
    row_and_era = encoded.row_of_slot[history.stage] * ERAS + examples.era[of_slot]
    counts = np.zeros((len(features.keys), ERAS + 1, 2), np.float32)
    for column, amounts in enumerate((clicks_by_slot(log), expected)):
        by_era = np.bincount(row_and_era, amounts, encoded.sizes[history.stage] * ERAS).reshape(-1, ERAS)
        counts[:, 1:, column] = np.cumsum(features.matrix.T @ by_era, axis=1)
    return KeyedRows(features.keys, counts)


def totals_of(history: KeyedRows) -> KeyedRows:
    """What a served model keeps: the one era that comes after the whole log."""
    seen = history.values[:, -1, 1] > 0
    return KeyedRows(history.keys[seen], history.values[seen, -1])

"""Tables that are kept in order of their keys, so that a batch of keys is found or added at once."""

import numpy as np

from cyp_model.kernels.index import number_keys

KEPT_WHEN_FULL = 0.8  # of a table's limit, so that it is not cut again at once


def find_sorted(table_keys: np.ndarray, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where each key is or would go, and whether it is absent. Sorted keys are found fastest."""
    places = np.searchsorted(table_keys, keys)
    if not len(table_keys):
        return places, np.ones(len(keys), bool)
    return places, table_keys.take(places, mode="clip") != keys


def inserted(table: np.ndarray, places: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """As `np.insert` of rows or records, which NumPy moves far faster as plain bytes."""
    row_shape = table.shape[1:]
    as_bytes = np.dtype((np.void, table.itemsize * int(np.prod(row_shape))))
    grown = np.insert(table.view(as_bytes).ravel(), places, rows.view(as_bytes).ravel())
    return grown.view(table.dtype).reshape(-1, *row_shape)


def distinct_features(keys: np.ndarray, families: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """From each feature's key and family: the distinct keys in order, their families, and its place."""
    numbers, distinct = number_keys(keys)
    family_of_key = np.empty(len(distinct), families.dtype)
    family_of_key[numbers] = families
    order = np.argsort(distinct)
    places = np.empty(len(distinct), np.int64)
    places[order] = np.arange(len(distinct))
    return distinct[order], family_of_key[order], places[numbers]

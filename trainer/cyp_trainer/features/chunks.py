"""From the features that extraction writes, a buffer at a time, to one family's sparse matrix."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from cyp_model.jit import kernel, leaf
from cyp_model.kernels.index import number_keys
from cyp_trainer.features.extraction import FeatureBuffer


class Chunk(NamedTuple):
    """One family's features in a run of rows."""

    first_row: int
    row_sizes: np.ndarray  # uint16: how many features each row has
    keys: np.ndarray  # which are distinct
    places: np.ndarray  # uint16: each feature's among the keys
    values: np.ndarray


@kernel
def take_chunk(buffer: FeatureBuffer, family: int) -> Chunk:
    """It takes half the buffer's bytes, which must have room for under 65,536 features."""
    count = buffer.counts[family]
    rows = buffer.rows[family, :count]
    first_row = rows[0] if count else 0
    row_sizes = np.zeros(rows[-1] + 1 - first_row if count else 0, np.uint16)
    for row in rows:
        row_sizes[np.uint64(row - first_row)] += 1
    places, keys = number_keys(buffer.keys[family, :count])
    return Chunk(first_row, row_sizes, keys, places.astype(np.uint16), buffer.values[family, :count].copy())


def join_chunks(chunks: Sequence[Chunk], height: int) -> tuple[np.ndarray, csr_array]:
    """The distinct keys, in the order that they first come, and a matrix with a column for each."""
    numbers, keys = number_keys(np.concatenate([chunk.keys for chunk in chunks]))
    values = np.concatenate([chunk.values for chunk in chunks])
    columns = np.empty(len(values), np.int32)
    starts = np.zeros(height + 1, np.int32)
    first_key = 0
    first_feature = 0
    for chunk in chunks:
        _lay_out(chunk, numbers[first_key:], columns[first_feature:], starts[chunk.first_row + 1 :])
        first_key += len(chunk.keys)
        first_feature += len(chunk.places)
    return keys, csr_array((values, columns, np.cumsum(starts, out=starts)), (height, len(keys)))


@leaf
def _lay_out(chunk: Chunk, numbers: np.ndarray, columns: np.ndarray, row_sizes: np.ndarray) -> None:
    for n in range(len(chunk.places)):
        columns[n] = numbers[chunk.places[n]]
    for n in range(len(chunk.row_sizes)):
        row_sizes[n] = chunk.row_sizes[n]

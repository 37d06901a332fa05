"""Rows that wait on disk, in numbered piles."""

import errno
from pathlib import Path

import numpy as np
import pyarrow as pa

from cyp_model.errors import CypError

_COMPRESSED = pa.ipc.IpcWriteOptions(compression="lz4", use_threads=False)


class Spool:
    """Each table that is added becomes one file, with a batch for each pile."""

    def __init__(self, folder: Path, piles: int) -> None:
        folder.mkdir()
        self._folder = folder
        self._piles = piles
        self._paths: list[Path] = []

    def add(self, table: pa.Table, pile: np.ndarray) -> None:
        """`pile` has a number for each row."""
        path = self._folder / str(len(self._paths))
        self._paths.append(path)
        try:
            with pa.ipc.new_file(path, table.schema, options=_COMPRESSED) as writer:
                for batch in piles_of(table, pile, self._piles):
                    writer.write_batch(batch)
        except OSError as error:
            if error.errno != errno.ENOSPC:
                raise
            raise CypError("The disk is full. Point TMPDIR at one with more room.") from error

    def read(self, pile: int) -> pa.Table:
        """Its rows, in the order that they came."""
        tables = []
        for path in self._paths:
            with pa.OSFile(str(path)) as file:
                tables.append(pa.table(pa.ipc.open_file(file).get_batch(pile)))
        return united(tables)


def piles_of(table: pa.Table, pile: np.ndarray, piles: int) -> list[pa.RecordBatch]:
    """The rows of each pile, in their order. The table has at least one."""
    (ordered,) = table.combine_chunks().take(np.argsort(pile, kind="stable")).to_batches()
    sizes = np.bincount(pile, minlength=piles)
    return [ordered.slice(end - size, size) for size, end in zip(sizes, np.cumsum(sizes), strict=True)]


def united(tables: list[pa.Table]) -> pa.Table:
    """A column that only some have, such as `positions`, is null in the others."""
    return pa.concat_tables(tables, promote_options="permissive").combine_chunks()

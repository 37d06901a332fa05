"""CSV that a spreadsheet opens without running users' text as a formula."""

from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from cyp_model.lists import Lists
from cyp_trainer.reading.workspace import batches

BATCH_ROWS = 32_768


def _as_text(cells: pa.Array) -> pa.Array:
    """Looking at the first bytes spares most columns the pattern, which takes as long as the writing."""
    first_bytes = pc.unique(pc.binary_slice(cells.cast(pa.binary()), 0, 1)).to_pylist()
    if all(first is None or first.isalnum() for first in first_bytes):
        return cells
    return pc.replace_substring_regex(cells, r"^(\s*[=+\-@]|[\t\r])", r"'\1")


def _guarded(table: pa.Table) -> pa.Table:
    columns = [_as_text(column) if column.type == pa.string() else column for column in table.columns]
    return pa.table(columns, table.column_names)


def _rows(table: pa.Table) -> pa.Buffer:
    rows = pa.BufferOutputStream()
    pyarrow.csv.write_csv(table, rows, pyarrow.csv.WriteOptions(include_header=False, batch_size=BATCH_ROWS))
    return rows.getvalue()


def write_csv(table: pa.Table, stream: IO[bytes], header: bool = True) -> None:
    if header:
        stream.write(",".join(table.column_names).encode() + b"\n")
    stream.write(_rows(_guarded(table)))


def write_slot_scores(
    ids: pa.Table, slot: np.ndarray, rates: Mapping[str, np.ndarray], stream: IO[bytes]
) -> None:
    """Each row of `ids`, with a column for each of `rates` (a value a slot). The slot -1 has blanks."""

    def batch(first: int) -> pa.Buffer:
        rows = _guarded(ids.slice(first, BATCH_ROWS))
        slots = slot[first : first + BATCH_ROWS]
        for name, by_slot in rates.items():
            rows = rows.append_column(name, pa.array(by_slot[slots], pa.float64(), mask=slots < 0))
        return _rows(rows)

    _write_batches([*ids.column_names, *rates], batch, len(ids), stream)


def _write_batches(
    header: list[str], batch: Callable[[int], pa.Buffer], rows: int, stream: IO[bytes]
) -> None:
    """`batch` spells the rows from a given one on. Only a few are held at once, however slow the stream."""
    stream.write(",".join(header).encode() + b"\n")
    threads = min(pa.cpu_count(), 8)
    with ThreadPoolExecutor(threads) as pool:
        for firsts in batches(range(0, rows, BATCH_ROWS), 4 * threads):
            stream.writelines(pool.map(batch, firsts))


def write_scores(lists: Lists, click_yields: np.ndarray, stream: IO[bytes]) -> None:
    """A yield has the fewest digits that read back as the same float."""
    queries = _as_text(pa.array(lists.queries, pa.string()))
    ad_ids = pa.array(lists.ad_ids, pa.string())
    # Only a list's first ad starts a cell, so only it takes the guarded spelling.
    spellings = pa.concat_arrays([ad_ids, _as_text(ad_ids)])

    def batch(first: int) -> pa.Buffer:
        rows = slice(first, first + BATCH_ROWS)
        starts = lists.starts[first : first + BATCH_ROWS + 1]
        spelling = lists.ad[starts[0] : starts[-1]].copy()
        starts = starts - starts[0]
        spelling[starts[:-1][np.diff(starts) > 0]] += len(ad_ids)
        ads = pc.binary_join(pa.LargeListArray.from_arrays(starts, spellings.take(spelling)), "|")
        yields = np.asarray(click_yields[rows], np.float64)
        return _rows(pa.table({"query": queries.take(lists.query[rows]), "ads": ads, "click_yield": yields}))

    _write_batches(["query", "ads", "click_yield"], batch, len(lists), stream)

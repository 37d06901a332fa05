"""CSV that a spreadsheet opens without running users' text as a formula."""

from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from cyp_model.lists import Lists


def _as_text(cells: pa.Array) -> pa.Array:
    return pc.replace_substring_regex(cells, r"^(\s*[=+\-@]|[\t\r])", r"'\1")


def _write(table: pa.Table, stream: IO[bytes], header: bool) -> None:
    if header:
        stream.write(",".join(table.column_names).encode() + b"\n")
    pyarrow.csv.write_csv(table, stream, pyarrow.csv.WriteOptions(include_header=False, batch_size=16_384))


def write_csv(table: pa.Table, stream: IO[bytes], header: bool = True) -> None:
    safe = [_as_text(column) if column.type == pa.string() else column for column in table.columns]
    _write(pa.table(safe, table.column_names), stream, header)


def write_scores(lists: Lists, click_yields: np.ndarray, stream: IO[bytes]) -> None:
    """A yield has the fewest digits that read back as the same float."""
    ad_ids = pa.array(lists.ad_ids, pa.string())
    # Only a list's first ad starts a cell, so only it takes the guarded spelling.
    spellings = pa.concat_arrays([ad_ids, _as_text(ad_ids)])
    spelling = lists.ad.copy()
    spelling[lists.starts[:-1][lists.depth > 0]] += len(ad_ids)
    ads = pa.LargeListArray.from_arrays(lists.starts, spellings.take(spelling))
    columns = {
        "query": _as_text(pa.array(lists.queries, pa.string())).take(lists.query),
        "ads": pc.binary_join(ads, "|"),
        "click_yield": np.asarray(click_yields, np.float64),
    }
    _write(pa.table(columns), stream, header=True)

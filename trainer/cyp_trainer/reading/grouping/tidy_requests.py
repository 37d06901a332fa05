"""A short cut for the usual export, in which each request's rows come together, once, and from the top down.

Such rows need no grouping: a list ends where the id changes. That takes half of the time. At the first row
that is not so tidy this gives up, and `requests` does the work, with the same result where both apply.
"""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cyp_trainer.reading.grouping.slots import INPUT_ROW
from cyp_trainer.reading.parsing.rows import Survey
from cyp_trainer.reading.workspace import Workspace, identifiers, window

BATCH_ROWS = 250_000


def tidy_lists(work: Workspace, survey: Survey) -> pa.Table | None:
    """A row for each request, in the order of the input, or None if the rows are not tidy.

    It has request_id, and the columns that `impressions.list_columns` names.
    """
    counts = survey.counts
    has_undated = work.options.has_window and counts["undated_rows"]
    if survey.shapes != {"per_ad"} or counts["bad_rows"] or has_undated:
        return None
    of_request = ["time", *work.setting]
    values = survey.slot_values(work.options)
    rows = work.database.sql(f"""
        SELECT {identifiers(["request_id", *of_request, "ad_id", *values])}, least(clicks, 1) AS clicks,
            {survey.page_position} AS position, {INPUT_ROW} AS input_rows,
            hash(request_id) AS id_hash
        FROM per_ad
    """)
    parts = []
    last_row = -1
    for batch, starts in _whole_requests(rows.to_arrow_reader(BATCH_ROWS)):
        in_order = (np.diff(batch["input_rows"].to_numpy(), prepend=last_row) > 0).all()
        if not (in_order and _is_tidy(batch, starts, of_request, work.options.max_depth)):
            return None
        last_row = batch["input_rows"][-1].as_py()
        parts.append(_as_lists(batch, starts, of_request, values))
        if len(parts) == 1 and _has_an_id_twice(parts[0]):  # Shuffled rows show here, before more is read.
            return None
    if not parts:
        return None
    lists = pa.Table.from_batches(parts)
    if _has_an_id_twice(lists) or _has_stray_click(lists):
        return None
    lists = lists.drop_columns("id_hash")
    if work.options.has_window:
        return work.database.from_arrow(lists).filter(window(work.options)).to_arrow_table()
    return lists


def _whole_requests(batches: pa.RecordBatchReader) -> Iterator[tuple[pa.RecordBatch, np.ndarray]]:
    """Batches that end with a request, each with the rows at which its requests start and the last ends."""
    rest = pa.RecordBatch.from_pylist([], batches.schema)
    for batch in batches:
        batch = pa.concat_batches([rest, batch])
        starts = np.flatnonzero(np.append(True, _changes(batch["request_id"])))
        rest = batch.slice(starts[-1])
        if starts[-1]:
            yield batch.slice(0, starts[-1]), starts
    if len(rest):
        yield rest, np.array([0, len(rest)])


def _changes(column: pa.Array) -> np.ndarray:
    """For each row but the first, whether it differs from the one before. Only a time may be null."""
    column = column.fill_null(-1) if column.null_count else column
    return pc.not_equal(column[1:], column[:-1]).to_numpy(zero_copy_only=False)


def _is_tidy(batch: pa.RecordBatch, starts: np.ndarray, of_request: list[str], max_depth: int) -> bool:
    depth = np.diff(starts)
    request = np.repeat(np.arange(len(depth)), depth)
    goes_on = np.diff(request) == 0
    position = batch["position"].to_numpy()
    if depth.max() > max_depth or position.min() < 1 or (goes_on & (np.diff(position) <= 0)).any():
        return False
    if any((goes_on & _changes(batch[name])).any() for name in of_request):
        return False
    ad = pc.dictionary_encode(batch["ad_id"]).indices.to_numpy()
    return bool(np.diff(np.sort(request * len(batch) + ad)).all())


def _as_lists(
    batch: pa.RecordBatch, starts: np.ndarray, of_request: list[str], values: list[str]
) -> pa.RecordBatch:
    lists = {name: batch[name].take(starts[:-1]) for name in ("request_id", "id_hash", *of_request)}
    lists["impressions"] = pa.array(np.ones(len(starts) - 1, np.int64))
    by_slot = {"ads": "ad_id", "positions": "position", "clicks": "clicks"} | {name: name for name in values}
    for name, column in by_slot.items():
        lists[name] = pa.ListArray.from_arrays(starts, batch[column])
    return pa.record_batch(lists)


def _has_an_id_twice(lists: pa.Table | pa.RecordBatch) -> bool:
    """Sorting hashes is far quicker than counting strings. Two ids with one hash only cost the short cut."""
    return not np.diff(np.sort(lists["id_hash"].to_numpy())).all()


def _has_stray_click(lists: pa.Table) -> bool:
    """Whether a request has only clicks, and begins where no other does. Its impression may be missing."""
    top = pc.list_element(lists["positions"], 0).to_numpy()
    has_skip = np.concatenate(
        [np.minimum.reduceat(own.values.to_numpy(), own.offsets[:-1]) == 0 for own in lists["clicks"].chunks]
    )
    return not np.isin(top[~has_skip], [top.min(), *pc.unique(top[has_skip]).to_pylist()]).all()

"""Reads what `cyp score` is given, and keeps the order of the input."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cyp_model.errors import CypError
from cyp_model.limits import MAX_POSITION
from cyp_model.lists import Lists
from cyp_trainer.reading import arrays, bad_rows, features, impressions, mapping, rows
from cyp_trainer.reading.columns import lists_layout, shape_of
from cyp_trainer.reading.formats import open_cells
from cyp_trainer.reading.requests import Grouping
from cyp_trainer.reading.slot_values import INPUT_ROW
from cyp_trainer.reading.workspace import Workspace, identifiers


class Slots(NamedTuple):
    """The shown ads of the input, in its order, and the lists that they make."""

    lists: Lists
    ids: pa.Table  # a row for each shown ad: request_id if the input has it, query, position and ad_id
    slot: np.ndarray  # int64 a row: its place in `lists.ad`, or -1 if it was cut from a long list


def open_lists(work: Workspace) -> rows.Survey:
    """Makes the view `per_list` or `per_ad`."""
    tables = list(open_cells(work, lists_layout(work.options)))
    is_per_list = all(shape_of(cells.types) != "per_ad" for cells in tables)
    survey = rows.open_rows(work, tables, read_once=is_per_list)
    if len(survey.shapes) != 1:
        problem = "have different shapes. Score each alone" if survey.shapes else "are empty. Name others"
        raise CypError(f"The files of lists {problem}.")
    mapping.report(work, lists_layout(work.options))
    features.require_named(work.options, survey.columns, work.ignored_columns, "the lists")
    return survey


def lists_of(work: Workspace, survey: rows.Survey) -> Lists:
    if "per_list" in survey.shapes:
        return _to_lists(work, survey, _list_rows(work, survey))
    _gather(work, survey, "input_order")
    table = work.arrow(f"SELECT {impressions.list_columns(work)} FROM impressions ORDER BY input_order")
    return _to_lists(work, survey, table)


def slots_of(work: Workspace, survey: rows.Survey) -> Slots:
    return _slots_of_lists(work, survey) if "per_list" in survey.shapes else _slots_of_ads(work, survey)


def _list_rows(work: Workspace, survey: rows.Survey, *others: str) -> pa.Table:
    """Rows that share a request_id are the candidates of one request, and each gets its score."""
    context = [name for name in work.setting[1:] if name in survey.columns]
    picked = identifiers(["time", "query", "ads", *context, *survey.list_details(work.options), *others])
    in_order = "ORDER BY file, record" if len(work.files) > 1 else ""
    table = work.arrow(f"SELECT {picked}, fault FROM per_list {in_order}")
    if table["fault"].null_count == len(table):
        return table
    bad_rows.report(work, rows.faulty(survey.shapes))
    return table.filter(table["fault"].is_null())


def _gather(work: Workspace, survey: rows.Survey, extra: str) -> str | None:
    """Makes the view `impressions` from a row per ad, and returns SQL for the skipped rows."""
    rows.survey_rows(work, survey)
    faulty = impressions.gather(work, survey, Grouping(keeps_ids=True), [extra])
    bad_rows.report(work, faulty)
    return faulty


def _to_lists(work: Workspace, survey: rows.Survey, table: pa.Table) -> Lists:
    options = work.options
    depth = pc.list_value_length(table["ads"]).to_numpy()
    work.counts["cut_slots"] += int(np.maximum(depth - options.max_depth, 0).sum())
    rows.notice_cut_slots(work)
    if depth.max(initial=0) > options.max_depth:
        for name in {"ads", "positions", *options.logged_features} & set(table.column_names):
            shorter = pc.list_slice(table[name], 0, options.max_depth)
            table = table.drop_columns(name).append_column(name, shorter)
    logged = features.cells_by_slot(table, options)
    return features.with_features(arrays.to_lists(table), np.ones(len(table)), logged, {}, survey, options)


def _slots_of_lists(work: Workspace, survey: rows.Survey) -> Slots:
    request_id = ["request_id"] if "request_id" in survey.columns else []
    table = _list_rows(work, survey, *request_id)
    whole = arrays.to_lists(table)
    ids = table.select([*request_id, "query"]).take(whole.list_of_slot)
    ids = ids.append_column("position", pa.array(whole.position + 1))
    ids = ids.append_column("ad_id", pc.list_flatten(table["ads"]))
    is_kept = whole.rank < work.options.max_depth
    return Slots(_to_lists(work, survey, table), ids, np.where(is_kept, np.cumsum(is_kept) - 1, -1))


def _slots_of_ads(work: Workspace, survey: rows.Survey) -> Slots:
    faulty = _gather(work, survey, "input_rows")
    table = work.arrow(f"SELECT {impressions.list_columns(work)}, input_rows FROM impressions")
    lists = _to_lists(work, survey, table)
    good = f"per_ad ANTI JOIN ({faulty}) USING (file, record)" if faulty else "per_ad"
    in_order = "ORDER BY row" if faulty or len(work.files) > 1 else ""
    position = f"position + {1 - survey.first_position} AS position"
    ids = work.arrow(
        f"SELECT request_id, query, {position}, ad_id, {INPUT_ROW} AS row FROM {good} {in_order}"
    )

    # Each row of a request looks its slot up by its list and position, both of which rise with the slot.
    listed = pc.list_flatten(table["input_rows"])
    stride = MAX_POSITION + 1
    wanted = pc.list_parent_indices(table["input_rows"]).to_numpy() * stride
    wanted = wanted + pc.struct_field(listed, "position").to_numpy()
    held = np.append(lists.list_of_slot * stride + lists.position + 1, len(lists) * stride)
    found = np.searchsorted(held, wanted)
    row = np.searchsorted(ids["row"].to_numpy(), pc.struct_field(listed, "row").to_numpy())
    slot = np.full(len(ids), -1)
    slot[row] = np.where(held[found] == wanted, found, -1)
    return Slots(lists, ids.drop_columns("row"), slot)

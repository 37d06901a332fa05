"""Reads what `cyp score` is given, and keeps the order of the input."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cyp_model.errors import CypError
from cyp_model.lists import Lists
from cyp_trainer.reading import bad_rows
from cyp_trainer.reading.cells import mapping
from cyp_trainer.reading.cells.formats import open_cells
from cyp_trainer.reading.columns import lists_layout, shape_of
from cyp_trainer.reading.grouping import impressions
from cyp_trainer.reading.grouping.requests import Grouping
from cyp_trainer.reading.grouping.slots import INPUT_ROW, POSITION_BITS
from cyp_trainer.reading.grouping.tidy_requests import tidy_lists
from cyp_trainer.reading.loading import arrays, features
from cyp_trainer.reading.loading.feature_values import FeatureCells
from cyp_trainer.reading.parsing import rows
from cyp_trainer.reading.workspace import Workspace, identifiers


class InputSlots(NamedTuple):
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
    tidy = tidy_lists(work, rows.survey_rows(work, survey))
    if tidy is not None:
        return _to_lists(work, survey, tidy)
    lists, _, slot = _slots_of_ads(work, survey)
    _, first_rows = np.unique(lists.list_of_slot[slot[slot >= 0]], return_index=True)
    return lists.take(np.argsort(first_rows))


def slots_of(work: Workspace, survey: rows.Survey) -> InputSlots:
    if "per_list" in survey.shapes:
        return _slots_of_lists(work, survey, _list_rows(work, survey, *survey.columns & {"request_id"}))
    tidy = tidy_lists(work, rows.survey_rows(work, survey))
    return _slots_of_ads(work, survey) if tidy is None else _slots_of_lists(work, survey, tidy)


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


def _cut_lists(work: Workspace, table: pa.Table) -> pa.Table:
    """With no more ads in a list than a model scores."""
    limit = work.options.max_depth
    depth = pc.list_value_length(table["ads"]).to_numpy()
    work.counts["cut_slots"] += int(np.maximum(depth - limit, 0).sum())
    rows.notice_cut_slots(work)
    if depth.max(initial=0) > limit:
        for name in {"ads", "positions", *work.options.logged_features} & set(table.column_names):
            table = table.drop_columns(name).append_column(name, pc.list_slice(table[name], 0, limit))
    return table


def _to_lists(work: Workspace, survey: rows.Survey, table: pa.Table) -> Lists:
    table = _cut_lists(work, table)
    logged = features.cells_by_slot(table, work.options)
    return features.with_features(
        arrays.to_lists(table), np.ones(len(table)), logged, {}, survey, work.options
    )


def _slots_of_lists(work: Workspace, survey: rows.Survey, table: pa.Table) -> InputSlots:
    request_id = ["request_id"] if "request_id" in survey.columns else []
    lists = _to_lists(work, survey, table)
    whole = lists
    slot = np.arange(len(lists.ad))
    if work.counts["cut_slots"]:
        whole = arrays.to_lists(table)
        is_kept = whole.rank < work.options.max_depth
        slot = np.where(is_kept, np.cumsum(is_kept) - 1, -1)
    ids = table.select([*request_id, "query"]).take(whole.list_of_slot)
    ids = ids.append_column("position", pa.array(whole.position + 1))
    ids = ids.append_column("ad_id", pc.list_flatten(table["ads"]))
    return InputSlots(lists, ids, slot)


def _slots_of_ads(work: Workspace, survey: rows.Survey) -> InputSlots:
    """The features stay out of the grouping, because taking them from the rows afterwards is quicker."""
    names = survey.slot_values(work.options)
    plain = replace(survey, columns=survey.columns - set(names))
    faulty = impressions.gather(work, plain, Grouping(keeps_ids=True), ["input_rows"])
    bad_rows.report(work, faulty)
    table = work.arrow(f"SELECT {impressions.list_columns(work)}, input_rows FROM impressions")
    lists = arrays.to_lists(_cut_lists(work, table))

    good = f"per_ad ANTI JOIN ({faulty}) USING (file, record)" if faulty else "per_ad"
    in_order = "ORDER BY input_rows" if faulty or len(work.files) > 1 else ""
    shown = work.arrow(f"""
        SELECT {identifiers(["request_id", "query", "ad_id", *names])}, {INPUT_ROW} AS input_rows,
            {survey.page_position} AS position
        FROM {good} {in_order}
    """)
    slot = _slot_of_each_row(shown["input_rows"].to_numpy(), table["input_rows"], lists)
    scored = np.flatnonzero(slot >= 0)
    first_row = np.full(len(lists.ad), len(slot))
    np.minimum.at(first_row, slot[scored], scored)
    logged = {name: FeatureCells(shown[name].take(first_row)) for name in names}
    lists = features.with_features(lists, np.ones(len(lists)), logged, {}, survey, work.options)
    return InputSlots(lists, shown.select(["request_id", "query", "position", "ad_id"]), slot)


def _slot_of_each_row(in_order: np.ndarray, by_list: pa.ChunkedArray, lists: Lists) -> np.ndarray:
    """`in_order` has each row's `INPUT_ROW`. `by_list` has those of each list's rows, plus the positions."""
    row, position = np.divmod(pc.list_flatten(by_list).to_numpy(), 2**POSITION_BITS)
    wanted = (pc.list_parent_indices(by_list).to_numpy() << POSITION_BITS) + position
    held = (lists.list_of_slot << POSITION_BITS) + lists.position + 1
    found = np.searchsorted(held, wanted).clip(max=len(held) - 1)
    slot = np.full(len(in_order), -1)
    slot[np.searchsorted(in_order >> POSITION_BITS, row)] = np.where(held[found] == wanted, found, -1)
    return slot

"""Between `Ranker.score` and the tables of pandas, Polars and Arrow, without importing any of the three.

A table's columns have a request's names and values. Other spellings are for the trainer's readers.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import chain
from types import NoneType
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np

from cyp_model.ads import fields_from
from cyp_model.errors import CypError
from cyp_model.limits import MAX_DEPTH, MAX_POSITION
from cyp_model.lists import NO_TIME, FeatureColumn, Lists, Scores, coded
from cyp_model.requests.moment import decode_moment, with_zone
from cyp_model.schema import DEFAULT_SCHEMA, Column, Schema
from cyp_model.schema.kinds import Encoding

Frame = nw.DataFrame[Any]
CONTEXT = DEFAULT_SCHEMA.at("request")


class Shown(NamedTuple):
    """How a table's rows make lists."""

    starts: np.ndarray  # (lists + 1,), as `Lists` has them
    row_of_list: np.ndarray  # (lists,): the row that has its query and context
    row_of_slot: np.ndarray  # (slots,)
    ad_ids: list[str]  # the distinct ones
    ad: np.ndarray  # (slots,): a place among those
    position: np.ndarray | None  # (slots,), from 1
    depth: np.ndarray | None = None  # (lists,), of a lone ad's page


def open_frame(table: Any) -> Frame:
    frame = nw.from_native(table, eager_only=True, pass_through=True)
    if not isinstance(frame, nw.DataFrame):
        raise CypError(f"a {type(table).__name__} cannot be scored; give a pandas, Polars or Arrow table")
    return frame


def ads_of(table: Any, schema: Schema) -> dict[str, dict[str, Any]]:
    """From a table with a row for each ad: its fields by id, as a request's `ads` has them."""
    frame = open_frame(table)
    names = [column.name for column in schema.columns if column.level != "request"]
    columns = {name: _cells(frame, name) for name in names if name in frame.columns}
    ids = map(_ad_id, _cells(frame, "ad_id"))
    return {
        ad_id: fields_from({name: columns[name][row] for name in columns}) for row, ad_id in enumerate(ids)
    }


def score_frame(table: Any, schema: Schema, score: Callable[[Lists], Scores]) -> Any:
    """A column of the table's own library: `click_yield` for rows of lists, and else `click_rate`."""
    frame = open_frame(table)
    has_lists = "ads" in frame.columns
    shown = _of_lists(frame) if has_lists else _of_ads(frame)
    scores = score(_lists(frame, shown, schema))
    if has_lists:
        name = "click_yield"
        values = scores.click_yields
    elif scores.click_rates is None:
        raise CypError("this model scores whole lists only; give a row for each list, with the column ads")
    else:
        name = "click_rate"
        values = scores.click_rates[np.argsort(shown.row_of_slot)]
    column = nw.new_series(name, values, backend=frame.implementation)
    return frame.with_columns(column)[name].to_native()  # By way of the table, it gets pandas' index.


def _of_lists(frame: Frame) -> Shown:
    ads = list(map(_items, _cells(frame, "ads")))
    depth = np.fromiter(map(len, ads), np.int64, len(ads))
    rows = np.arange(len(ads))
    position = None
    if "positions" in frame.columns:
        stated = map(_items, _cells(frame, "positions"))
        places = [each or range(1, count + 1) for each, count in zip(stated, depth, strict=True)]
        if list(map(len, places)) != depth.tolist():
            raise CypError("positions must have a number for each of a row's ads")
        position = _whole_numbers(list(chain.from_iterable(places)), "positions")
    ad_ids, ad = _spelt(list(chain.from_iterable(ads)), _ad_id)
    return Shown(np.append(0, np.cumsum(depth)), rows, np.repeat(rows, depth), ad_ids, ad, position)


def _of_ads(frame: Frame) -> Shown:
    """Rows make lists if they have a request_id and a position. Otherwise each ad is scored alone."""
    ad_ids, ad = _spelt(_cells(frame, "ad_id"), _ad_id)
    rows = np.arange(len(frame))
    position = _whole_numbers(_cells(frame, "position"), "position") if "position" in frame.columns else None
    if position is None or "request_id" not in frame.columns:
        depth = _whole_numbers(_cells(frame, "depth"), "depth") if "depth" in frame.columns else None
        return Shown(np.arange(len(frame) + 1), rows, rows, ad_ids, ad, position, depth)
    ids, request = coded(_cells(frame, "request_id"))
    if None in ids:
        raise CypError("a request_id is blank; fill it in, or leave the column out to score each ad alone")
    order = np.lexsort((position, request))
    starts = np.append(0, np.cumsum(np.bincount(request)))
    return Shown(starts, order[starts[:-1]], order, ad_ids, ad[order], position[order])


def _lists(frame: Frame, shown: Shown, schema: Schema) -> Lists:
    heads = frame[shown.row_of_list]
    query_cells = _cells(heads, "query", is_optional="ads" not in frame.columns)
    queries, query = _spelt(query_cells, lambda cell: "" if cell is None else str(cell))
    contexts, context = coded(zip(*(_context_values(heads, column) for column in CONTEXT), strict=True))
    features = {
        column.name: _feature(heads, column) if column.level == "request" else _by_slot(frame, column, shown)
        for column in schema.features
        if column.name in frame.columns
    }
    times = _times(heads)
    lists = Lists(queries, contexts, shown.ad_ids, query, context, times, shown.starts, shown.ad, schema)
    depth = None if shown.depth is None else np.clip(shown.depth, 1, MAX_DEPTH).astype(np.int32)
    return replace(lists, features=features, stated_position=_places(shown), stated_depth=depth)


def _places(shown: Shown) -> np.ndarray | None:
    """Each slot's place on the page, from 0."""
    if shown.position is None:
        return None
    is_later = np.ones(len(shown.position) + 1, bool)
    is_later[shown.starts] = False
    falls = np.diff(shown.position, prepend=0)[is_later[:-1]] <= 0
    if falls.any() or ((shown.position < 1) | (shown.position > MAX_POSITION)).any():
        raise CypError(f"the positions of a list must differ, and rise from 1 to at most {MAX_POSITION:,}")
    return (shown.position - 1).astype(np.int32)


def _by_slot(frame: Frame, column: Column, shown: Shown) -> FeatureColumn:
    """In a row of a list, a cell has an item for each ad, or one value for all."""
    if "ads" not in frame.columns:
        return _feature(frame, column).take(shown.row_of_slot)
    cells = _cells(frame, column.name)
    values = []
    for cell, depth in zip(cells, np.diff(shown.starts).tolist(), strict=True):
        items = _items(cell) if isinstance(cell, list | np.ndarray) else [cell] * depth
        if len(items) != depth:
            raise CypError(f"{column.name} must have one value, or a value for each of a row's ads")
        values += items
    return _feature_of_cells(column, values)


def _feature(frame: Frame, column: Column) -> FeatureColumn:
    """With a value for each row."""
    cells = frame[column.name]
    if column.encoding == Encoding.NUMBER and (cells.dtype.is_integer() or cells.dtype.is_float()):
        return FeatureColumn(np.array(cells.to_numpy(), float))
    return _feature_of_cells(column, _cells(frame, column.name))


def _feature_of_cells(column: Column, cells: list[Any]) -> FeatureColumn:
    if column.encoding == Encoding.NUMBER:
        cells = column.parsed(cells)
        if str in set(map(type, cells)):
            raise CypError(f"{column.name} holds text, and the model learned it as a number; convert it")
        return FeatureColumn(np.array(cells, float))
    if column.encoding == Encoding.KEY:
        labels, codes = _spelt(cells, column.label)
        return FeatureColumn(codes, labels)
    distinct, codes = coded(tuple(_items(cell)) for cell in cells)
    return FeatureColumn(codes, ["\n".join(map(column.label, items)) for items in distinct])


def _spelt(cells: list[Any], spell: Callable[[Any], Any]) -> tuple[list[Any], np.ndarray]:
    """As `coded` of each cell's spelling. A cell that repeats is spelt once."""
    kinds = set(map(type, cells)) - {NoneType}
    if len(kinds) > 1 or not kinds <= {str, int, float, bool}:  # Equal cells may differ, as 1 and True do.
        return coded(map(spell, cells))
    distinct, codes = coded(cells)
    spellings, places = coded(map(spell, distinct))
    return spellings, places[codes]


def _context_values(frame: Frame, column: Column) -> Iterator[str]:
    cells = _cells(frame, column.name, is_optional=True)
    values, codes = _spelt(cells, lambda cell: "" if cell is None else column.clean(cell))
    return map(values.__getitem__, codes.tolist())


def _cells(frame: Frame, name: str, is_optional: bool = False) -> list[Any]:
    """A column as Python values, with None for each library's blanks."""
    if name not in frame.columns:
        if is_optional:
            return [None] * len(frame)
        raise CypError(f"the table has no column {name}; a row has a query and ads, or one ad_id")
    column = frame[name]
    cells = column.to_list()
    for row in np.flatnonzero(column.is_null().to_numpy()).tolist():
        cells[row] = None
    return cells


def _items(cell: Any) -> list[Any]:
    """From a list, an array, or text such as a1|a2."""
    if cell is None or isinstance(cell, str):
        return cell.split("|") if cell else []
    return cell if isinstance(cell, list) else np.atleast_1d(cell).tolist()


def _ad_id(cell: Any) -> str:
    if cell == "" or not isinstance(cell, str | int):
        raise CypError(f"an ad id cannot be {cell!r}; give text or a whole number, since floats lose digits")
    return str(cell)


def _whole_numbers(cells: list[Any], name: str) -> np.ndarray:
    try:
        return np.array(cells, np.int64)
    except (TypeError, ValueError, OverflowError):
        raise CypError(f"{name} must hold whole numbers, with no blanks") from None


def _times(frame: Frame) -> np.ndarray:
    """Epoch seconds, or NO_TIME."""
    if "time" in frame.columns and frame["time"].dtype == nw.Datetime:
        seconds = frame["time"].dt.timestamp("ms").fill_null(0).to_numpy().astype(np.int64) // 1000
        return np.where(frame["time"].is_null().to_numpy(), NO_TIME, seconds)
    distinct, codes = _spelt(_cells(frame, "time", is_optional=True), _seconds)
    return np.array(distinct, np.int64)[codes]


def _seconds(cell: Any) -> int:
    if cell is None:
        return NO_TIME
    try:
        moment = decode_moment(type(cell), cell.isoformat() if hasattr(cell, "isoformat") else cell)
    except ValueError as error:
        raise CypError(f"time cannot be {cell!r}: {error}") from None
    return int(with_zone(moment).timestamp())

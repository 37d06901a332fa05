"""The fields of a user's own columns, from the rows of numbers that `own_values.py` makes."""

from collections.abc import Mapping, Sequence
from enum import IntEnum
from typing import Any

import numpy as np

from cyp_model.features.arrays import ModelArrays
from cyp_model.features.bag import Bag, clear, put, scale_to_unit_length
from cyp_model.features.fields import FIRST_FEATURE_FIELD, View
from cyp_model.features.own_values import value_starts
from cyp_model.features.scratch import Scratch
from cyp_model.jit import leaf
from cyp_model.limits import MAX_ITEMS
from cyp_model.schema import Column
from cyp_model.schema.kinds import Encoding

FINE_STEPS = 16
COARSE_STEPS = 4
SLOPE = np.uint64(0)
ABSENT = np.uint64(1)  # A missing value is a feature like any other, since it may well say something.
_VIEWS = len(View)


class Scale(IntEnum):
    LINEAR = 0
    LOG = 1  # of the number plus `offset`
    LOGIT = 2


COLUMN = np.dtype(
    [
        ("encoding", "i8"),
        ("start", "i8"),  # in its row of values
        ("label", "i8"),  # its place among a record's labels, or -1
        ("placeholder", "f8"),  # a number that stands for a missing one, or NaN
        ("scale", "i8"),
        ("low", "f8"),  # An outlier counts as the nearer of these two.
        ("high", "f8"),
        ("offset", "f8"),
        ("mean", "f8"),  # These and the knots are on the scale.
        ("deviation", "f8"),
        ("steps", "i8"),  # between its knots
        ("knots", "f8", FINE_STEPS + 1),  # then infinity
    ]
)


def compile_columns(
    columns: Sequence[Column], scales: Mapping[str, Mapping[str, Any]], compared: Sequence[str]
) -> np.ndarray:
    """A row of COLUMN for each. `scales` has the fields of each number's row, by name."""
    rows = np.zeros(len(columns), COLUMN)
    rows["deviation"] = 1  # A number with no scale counts as 0.
    rows["knots"][:, 1:] = np.inf
    for row, column, start in zip(rows, columns, value_starts(columns), strict=True):
        row["placeholder"] = scales.get(column.name, {}).get("placeholder", np.nan)
        row["encoding"] = column.encoding
        row["start"] = start
        row["label"] = compared.index(column.name) if column.name in compared else -1
        if column.name in scales:
            scale = scales[column.name]
            for name in ("scale", "low", "high", "offset", "mean", "deviation"):
                row[name] = scale[name]
            row["steps"] = len(scale["knots"]) - 1
            row["knots"][: len(scale["knots"])] = scale["knots"]
    return rows


def rescale(number: Any, scale: int, offset: float) -> Any:
    """This for arrays, and `_rescale` inside a kernel."""
    if scale == Scale.LOG:
        return np.log(number + offset)
    if scale == Scale.LOGIT:
        return np.log(number / (1 - number))
    return number


_rescale = leaf(rescale)


@leaf
def _put_curve(bag: Bag, field: int, place: float, steps: int) -> None:
    """The two knots on either side of a place from 0 to `steps`, each by how near it is."""
    below = min(int(place), steps - 1)
    put(bag, field, np.uint64(below), 1 - (place - below))
    put(bag, field, np.uint64(below + 1), place - below)


@leaf
def _put_number(bag: Bag, field: int, column: Any, number: float, wanted: np.ndarray) -> None:
    scaled = _rescale(min(max(number, column.low), column.high), column.scale, column.offset)
    put(bag, field, SLOPE, (scaled - column.mean) / column.deviation)
    put(bag, field + View.EXACT, np.float64(number + 0.0).view(np.uint64), 1.0)  # Adding 0 turns -0 into 0.
    if column.steps and (wanted[field + View.COARSE] or wanted[field + View.FINE]):
        knots = column.knots
        below = 0
        for step in range(1, FINE_STEPS + 1):  # A loop of a fixed length uses SIMD.
            below += scaled >= knots[step]
        below = min(below, column.steps - 1)
        place = below + min(max((scaled - knots[below]) / (knots[below + 1] - knots[below]), 0.0), 1.0)
        _put_curve(bag, field + View.FINE, place, column.steps)
        _put_curve(bag, field + View.COARSE, place * COARSE_STEPS / column.steps, COARSE_STEPS)


@leaf
def put_own_columns(model: ModelArrays, scratch: Scratch, columns: range, values: np.ndarray) -> None:
    """Replaces the fields of these columns. Also leaves their values in `scratch.inputs`, for the trees."""
    bag = scratch.bag
    for n in columns:
        column = model.feature_columns[n]
        field = FIRST_FEATURE_FIELD + n * _VIEWS
        for view in range(_VIEWS):
            clear(bag, field + view)
        value = values[column.start]
        if value == column.placeholder:
            value = np.nan
        scratch.inputs[n] = value
        if np.isnan(value):
            put(bag, field, ABSENT, 1.0)
        elif column.encoding == Encoding.NUMBER:
            _put_number(bag, field, column, value, model.wanted)
        elif column.encoding == Encoding.KEY:
            put(bag, field, np.uint64(value), 1.0)
        else:
            for item in values[column.start : column.start + MAX_ITEMS]:
                if not np.isnan(item):
                    put(bag, field, np.uint64(item), 1.0)
            scale_to_unit_length(bag, field)


@leaf
def complete_values(model: ModelArrays, record: Any, values: np.ndarray) -> None:
    """Gives an ad's row the stored value of each column that it lacks, and gives its record its labels."""
    stored = model.ad_values[record.number + 1]
    for column in model.feature_columns[model.layout.request_features :]:
        if np.isnan(values[column.start]):
            for n in range(MAX_ITEMS if column.encoding == Encoding.KEYS else 1):
                values[column.start + n] = stored[column.start + n]
        if column.label >= 0:
            value = values[column.start]
            record.labels[column.label] = 0 if np.isnan(value) else np.uint32(np.uint64(value))

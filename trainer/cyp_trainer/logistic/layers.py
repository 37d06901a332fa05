"""Lays a sparse matrix out so that the weight update reads its rows in order.

A *layer* is some columns of which no row has two, such as a category's values. A step on one of them changes
nothing for the others, so one pass over the rows serves them all. Column by column, each of them would load
most of the rows again.
"""

from functools import partial, reduce
from typing import NamedTuple

import numpy as np
from scipy.sparse import csc_array

from cyp_model.jit import kernel, leaf
from cyp_trainer.logistic.likelihood import DRAW, MEAN
from cyp_trainer.logistic.residuals import Residuals
from cyp_trainer.threads import Span, side_by_side, spans

MAX_LAYERS = 16
LEAST_FILL = 0.25  # of the rows. Fewer are quicker to visit one by one.
SPAN_ROWS = 200_000
_TURNS = 4
_ROWS_A_SUM = 200
_NO_ROWS = np.empty(0, np.uint32)


class Layer(NamedTuple):
    columns: np.ndarray  # its own, among those of the matrix
    places: np.ndarray  # (rows,): the place of the row's column in `columns`. Empty if there is only one.
    values: np.ndarray  # (rows,): zero where the row has none

    def sums(self, residuals: Residuals) -> np.ndarray:
        """(columns, 3): each one's slope, its slope in the simulation, and its curvature."""
        # Each span has a table of sums, which must be small beside its rows.
        runs = spans(len(self.values), max(SPAN_ROWS, 5 * len(self.columns)))
        return reduce(np.add, side_by_side(partial(_sum_columns, self, residuals), runs))

    def close_gaps(self, steps: np.ndarray, residuals: Residuals) -> None:
        """Takes what these (2, columns) steps add to each row's score from its gaps."""
        side_by_side(partial(_close_gaps, self, steps, residuals), spans(len(self.values), SPAN_ROWS))


class LooseColumns(NamedTuple):
    """Those that are in no layer."""

    columns: np.ndarray
    starts: np.ndarray  # (columns + 1,)
    rows: np.ndarray
    values: np.ndarray

    def matrix(self, height: int) -> csc_array:
        return csc_array((self.values, self.rows.view(np.int32), self.starts), (height, len(self.columns)))


def split_into_layers(matrix: csc_array, used: np.ndarray) -> tuple[list[Layer], LooseColumns]:
    """Of the columns that are `used`, which it numbers from 0."""
    height = matrix.shape[0]
    starts = matrix.indptr.astype(np.int32, copy=False)
    rows = matrix.indices.astype(np.int32, copy=False).view(np.uint32)
    values = matrix.data.astype(np.float32, copy=False)
    layer_of = _first_free_layers(starts, rows, used, np.zeros(height, np.uint16))
    is_full = np.bincount(layer_of, np.diff(starts)[used], MAX_LAYERS + 1) >= LEAST_FILL * height
    is_full[MAX_LAYERS] = False
    layers = []
    for number in np.flatnonzero(is_full):
        columns = np.flatnonzero(layer_of == number)
        places = np.zeros(height, np.uint32) if len(columns) > 1 else _NO_ROWS
        layers.append(Layer(columns, places, np.zeros(height, np.float32)))
        _fill(layers[-1], starts, rows, values, used)
    columns = np.flatnonzero(~is_full[layer_of])
    loose = csc_array((values, rows.view(np.int32), starts), matrix.shape)[:, used[columns]]
    return layers, LooseColumns(columns, loose.indptr, loose.indices.view(np.uint32), loose.data)


@kernel
def _first_free_layers(
    starts: np.ndarray, rows: np.ndarray, used: np.ndarray, taken: np.ndarray
) -> np.ndarray:
    """For each column, or MAX_LAYERS if none is free. `taken` has a bit for each layer that has the row."""
    layer_of = np.zeros(len(used), np.int64)
    for n, column in enumerate(used):
        own = rows[starts[column] : starts[column + 1]]
        clashes = 0
        for entry in range(len(own)):
            clashes |= taken[own[entry]]
        while clashes >> layer_of[n] & 1:
            layer_of[n] += 1
        if layer_of[n] == MAX_LAYERS:
            continue
        bit = 1 << layer_of[n]
        for entry in range(len(own)):
            if taken[own[entry]] & bit:  # A word may come twice in a text.
                layer_of[n] = MAX_LAYERS
            taken[own[entry]] |= bit
    return layer_of


@leaf
def _fill(layer: Layer, starts: np.ndarray, rows: np.ndarray, values: np.ndarray, used: np.ndarray) -> None:
    for place in range(len(layer.columns)):
        column = used[layer.columns[place]]
        for entry in range(np.uint64(starts[column]), np.uint64(starts[column + 1])):
            layer.values[rows[entry]] = values[entry]
            if len(layer.places):
                layer.places[rows[entry]] = place


@kernel
def _sum_columns(layer: Layer, residuals: Residuals, span: Span) -> np.ndarray:
    places = layer.places[span[0] : span[1]]
    values = layer.values[span[0] : span[1]]
    gaps, draw_gaps, curvatures = _within(residuals, span)
    count = len(layer.columns)
    # Rows in a run often share their column. If they take turns among several sums, none waits for the last.
    turns = _TURNS if count * _ROWS_A_SUM < len(places) else 1
    sums = np.zeros((turns * count, 3))
    if count > 1:
        for row in range(len(values)):
            place = np.uint64(places[row] + (row & (turns - 1)) * count)
            value = values[row]
            weight = value * curvatures[row]
            gap = gaps[row]
            draw_gap = draw_gaps[row]
            sums[place, 0] += weight * gap
            sums[place, 1] += weight * draw_gap
            sums[place, 2] += weight * value
        for spare in range(count, len(sums)):
            for k in range(3):
                sums[spare % count, k] += sums[spare, k]
    else:  # This loop is vectorised.
        slope = draw_slope = curvature = 0.0
        for row in range(len(values)):
            weight = values[row] * curvatures[row]
            slope += weight * gaps[row]
            draw_slope += weight * draw_gaps[row]
            curvature += weight * values[row]
        sums[0, 0] = slope
        sums[0, 1] = draw_slope
        sums[0, 2] = curvature
    return sums[:count]


@kernel
def _close_gaps(layer: Layer, steps: np.ndarray, residuals: Residuals, span: Span) -> None:
    places = layer.places[span[0] : span[1]]
    values = layer.values[span[0] : span[1]]
    gaps, draw_gaps, _ = _within(residuals, span)
    if len(layer.columns) > 1:
        for row in range(len(values)):
            place = places[row]
            value = values[row]
            gaps[row] -= value * steps[MEAN, place]
            draw_gaps[row] -= value * steps[DRAW, place]
    else:
        step = steps[MEAN, 0]
        draw_step = steps[DRAW, 0]
        for row in range(len(values)):
            value = values[row]
            gaps[row] -= value * step
            draw_gaps[row] -= value * draw_step


@kernel
def _within(residuals: Residuals, span: Span) -> Residuals:
    first, last = span
    return Residuals(
        residuals.gaps[first:last], residuals.draw_gaps[first:last], residuals.curvatures[first:last]
    )

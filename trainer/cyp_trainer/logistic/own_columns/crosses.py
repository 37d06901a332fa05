"""Finds the crosses of a user's columns that are worth fitting, from what the fit so far gets wrong.

There are hundreds of pairs, and few matter. A cross cuts the slots into cells. If it matters, the residuals
within a cell go together, and a score test measures that in one pass over the log.
"""

from collections.abc import Mapping, Sequence
from itertools import combinations, product
from typing import NamedTuple

import numpy as np

from cyp_model.features.families import Family
from cyp_model.features.terms import Target
from cyp_model.jit import leaf
from cyp_trainer.features.matrices import EncodedLog, FeatureMatrix
from cyp_trainer.logistic.families import Trend
from cyp_trainer.logistic.likelihood import Quadratics
from cyp_trainer.threads import side_by_side

# The built-in fields that a user's column may be crossed with.
PARTNERS = (
    "query.id",
    "request[placement]",
    "request[device]",
    "request[location]",
    "ad.id",
    "ad[category]",
    "ad[account]",
    "ad[domain]",
)
MAX_COLUMNS_CROSSED = 24
MAX_CROSSES = 16
LEAST_SCORE = 4.0  # in standard errors
LIKELY_VARIANCE = 0.05  # of a cross's weights. The test is most sensitive near this.
_MAX_CELLS = 1 << 20  # Past these, cells share their sums, which only adds noise.
_ONE = np.uint64(1)
_SUM, _SQUARES, _FOURTH_POWERS, _DRAW_SUM, _DRAW_SQUARES, _CURVATURE = range(6)


class FieldRows(NamedTuple):
    """One field's entries, as a sparse matrix, and each slot's row in it."""

    row_of_slot: np.ndarray
    starts: np.ndarray
    columns: np.ndarray
    values: np.ndarray
    width: int

    @classmethod
    def of(cls, family: Family, features: FeatureMatrix, encoded: EncodedLog) -> "FieldRows":
        matrix = features.matrix
        rows = encoded.row_of_slot[family.stage]
        return cls(
            rows.astype(np.uint32),
            matrix.indptr.astype(np.int32, copy=False).view(np.uint32),
            matrix.indices.astype(np.int32, copy=False).view(np.uint32),
            matrix.data,
            matrix.shape[1],
        )


def find_crosses(
    fields: Mapping[str, FieldRows], own: Sequence[str], encoded: EncodedLog, quadratics: Quadratics
) -> list[Family]:
    """`own` names the fields of the user's columns, the most useful first."""
    order = np.argsort(encoded.match_of_slot, kind="stable")  # in which most fields hold their rows
    fields = {name: rows._replace(row_of_slot=rows.row_of_slot[order]) for name, rows in fields.items()}
    quadratics = Quadratics(*(by_slot[order] for by_slot in quadratics))
    position = encoded.lists.position[order]
    own = [name for name in own if name in fields][:MAX_COLUMNS_CROSSED]
    partners = [name for name in PARTNERS if name in fields]
    pairs = {
        Family(f"{one} x {other}", (one, other), part="IM"): (fields[one], fields[other])
        for one, other in [*combinations(own, 2), *product(own, partners)]
    }
    trend = np.log1p(position, dtype=np.float32)
    trend -= np.average(trend, weights=quadratics.curvatures + 1e-30)
    slots = np.arange(len(position) + 1, dtype=np.uint32)
    by_position = FieldRows(slots[:-1], slots, np.zeros(len(position), np.uint32), trend, 1)
    for name in own:
        pairs[Trend(f"{name} x position", (name,), Target.POSITION)] = (fields[name], by_position)
    tested = side_by_side(lambda pair: _score_test(*pair, quadratics), pairs.values())
    scores = dict(zip(pairs, tested, strict=True))
    ranked = sorted(scores, key=scores.__getitem__, reverse=True)
    return [family for family in ranked[:MAX_CROSSES] if scores[family] > LEAST_SCORE]


def _score_test(one: FieldRows, other: FieldRows, quadratics: Quadratics) -> float:
    """How far the residuals of a cell's slots agree, in standard errors."""
    stride = other.width | 1  # An odd one spreads the cells that wrap round.
    cells = np.zeros((min(one.width * stride, _MAX_CELLS), 6), np.float32)
    _add_to_cells(one, other, stride, quadratics, cells)
    return _agreement(cells)


@leaf
def _add_to_cells(
    one: FieldRows, other: FieldRows, stride: int, quadratics: Quadratics, cells: np.ndarray
) -> None:
    for slot in range(len(quadratics.slopes)):
        row = one.row_of_slot[slot]
        other_row = other.row_of_slot[slot]
        # Numba unrolls a `for`, which costs more than the one or two entries that most rows have.
        i = np.uint64(one.starts[row])
        while i < one.starts[row + _ONE]:
            j = np.uint64(other.starts[other_row])
            while j < other.starts[other_row + _ONE]:
                cell = np.uint64((np.int64(one.columns[i]) * stride + other.columns[j]) & (_MAX_CELLS - 1))
                value = one.values[i] * other.values[j]
                residual = value * quadratics.slopes[slot]
                draw = value * quadratics.draw_slopes[slot]
                curvature = value * value * quadratics.curvatures[slot]
                square = residual * residual
                cells[cell, _SUM] += residual
                cells[cell, _SQUARES] += square
                cells[cell, _FOURTH_POWERS] += square * square
                cells[cell, _DRAW_SUM] += draw
                cells[cell, _DRAW_SQUARES] += draw * draw
                cells[cell, _CURVATURE] += curvature
                j += _ONE
            i += _ONE


@leaf
def _agreement(cells: np.ndarray) -> float:
    agreement = variance = 0.0
    for cell in range(len(cells)):
        sums = cells[cell]
        unknown = 1 / (1 + LIKELY_VARIANCE * np.float64(sums[_CURVATURE]))
        # Fitted ids push the residuals of their few slots apart. The simulated fit shows by how much.
        expected = unknown * (sums[_DRAW_SUM] ** 2 - sums[_DRAW_SQUARES])
        agreement += unknown**2 * (sums[_SUM] ** 2 - sums[_SQUARES] - expected)
        variance += 2 * unknown**4 * (1 + unknown**2) * (sums[_SQUARES] ** 2 - sums[_FOURTH_POWERS])
    return agreement / np.sqrt(variance) if variance > 0 else 0.0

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
from cyp_model.jit import kernel
from cyp_trainer.features.matrices import EncodedLog, FeatureMatrix
from cyp_trainer.logistic.families import Trend
from cyp_trainer.logistic.likelihood import CURVATURE, DRAW_SLOPE, SLOPE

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
            rows,
            matrix.indptr.astype(np.int32, copy=False),
            matrix.indices.astype(np.int32, copy=False),
            matrix.data,
            matrix.shape[1],
        )


def find_crosses(
    fields: Mapping[str, FieldRows], own: Sequence[str], position: np.ndarray, quadratics: np.ndarray
) -> list[Family]:
    """`own` names the fields of the user's columns, the most useful first. `quadratics` has a row a slot."""
    own = [name for name in own if name in fields][:MAX_COLUMNS_CROSSED]
    partners = [name for name in PARTNERS if name in fields]
    scores: dict[Family, float] = {}
    for one, other in [*combinations(own, 2), *product(own, partners)]:
        family = Family(f"{one} x {other}", (one, other), part="IM")
        scores[family] = _score_test(fields[one], fields[other], quadratics)

    trend = np.log1p(position, dtype=np.float32)
    trend -= np.average(trend, weights=quadratics[:, CURVATURE] + 1e-30)
    slots = np.arange(len(position) + 1, dtype=np.int32)
    by_position = FieldRows(np.arange(len(position)), slots, np.zeros(len(position), np.int32), trend, 1)
    for name in own:
        scores[Trend(f"{name} x position", (name,), Target.POSITION)] = _score_test(
            fields[name], by_position, quadratics
        )
    ranked = sorted(scores, key=scores.__getitem__, reverse=True)
    return [family for family in ranked[:MAX_CROSSES] if scores[family] > LEAST_SCORE]


@kernel
def _score_test(one: FieldRows, other: FieldRows, quadratics: np.ndarray) -> float:
    """How far the residuals of a cell's slots agree, in standard errors."""
    stride = other.width | 1  # An odd one spreads the cells that wrap round.
    cells = np.zeros((min(one.width * stride, _MAX_CELLS), 6), np.float32)
    for slot in range(len(quadratics)):
        row = one.row_of_slot[slot]
        other_row = other.row_of_slot[slot]
        for i in range(one.starts[row], one.starts[row + 1]):
            for j in range(other.starts[other_row], other.starts[other_row + 1]):
                cell = np.int64(one.columns[i]) * stride + other.columns[j]
                sums = cells[cell & (_MAX_CELLS - 1)]
                value = one.values[i] * other.values[j]
                residual = value * quadratics[slot, SLOPE]
                draw = value * quadratics[slot, DRAW_SLOPE]
                sums[_SUM] += residual
                sums[_SQUARES] += residual**2
                sums[_FOURTH_POWERS] += residual**4
                sums[_DRAW_SUM] += draw
                sums[_DRAW_SQUARES] += draw**2
                sums[_CURVATURE] += value**2 * quadratics[slot, CURVATURE]

    agreement = variance = 0.0
    for sums in cells:
        unknown = 1 / (1 + LIKELY_VARIANCE * np.float64(sums[_CURVATURE]))
        # Fitted ids push the residuals of their few slots apart. The simulated fit shows by how much.
        expected = unknown * (sums[_DRAW_SUM] ** 2 - sums[_DRAW_SQUARES])
        agreement += unknown**2 * (sums[_SUM] ** 2 - sums[_SQUARES] - expected)
        variance += 2 * unknown**4 * (1 + unknown**2) * (sums[_SQUARES] ** 2 - sums[_FOURTH_POWERS])
    return agreement / np.sqrt(variance) if variance > 0 else 0.0

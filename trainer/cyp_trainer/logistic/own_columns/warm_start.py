"""Fits the slopes of all of a user's numbers at once, before the sweeps begin.

One weight at a time is too slow for numbers that say much the same, as a pCTR and its inputs do. Ids and
curves would take their effects in the meantime, and those do not carry over to new ads and new values.
"""

import numpy as np

from cyp_model.features.fields import field_of
from cyp_model.features.terms import Target
from cyp_model.schema.kinds import Encoding
from cyp_trainer.clicklog import ClickLog
from cyp_trainer.coec import clicks_by_slot
from cyp_trainer.logistic.likelihood import MEAN
from cyp_trainer.logistic.positions import PositionPrior, fit_logistic
from cyp_trainer.logistic.solver import Solver

MAX_NUMBERS = 20_000_000  # in the matrix. A larger log is sampled.
SLOPE_PRECISION = 30.0


def start_slopes(solver: Solver, log: ClickLog, rows: np.ndarray) -> None:
    """On the lists that the mask `rows` picks. It also moves the position prior."""
    numbers = {(field_of(own),) for own in log.lists.schema.features if own.encoding == Encoding.NUMBER}
    groups = [
        own for own in solver.groups if own.family.fields in numbers and own.family.target == Target.SLOT
    ]
    weights = [(group, n) for group in groups for n in range(len(group.used))]
    if not weights:
        return
    of_slot = log.lists.list_of_slot
    slots = np.flatnonzero(rows[of_slot])
    sampled = MAX_NUMBERS // (len(weights) + 2)
    if len(slots) > sampled:
        slots = np.random.default_rng(0).choice(slots, sampled, replace=False)
    position = log.lists.position
    columns = [np.ones(len(slots)), -np.log1p(position[slots])]
    columns += [solver.scores_from([group], [np.eye(len(group.used))[n]])[slots] for group, n in weights]
    start = np.append(solver.position_prior, np.zeros(len(weights)))
    precision = np.full(len(start), SLOPE_PRECISION)
    precision[0] = 1
    shown = log.impressions[of_slot[slots]]
    fitted = fit_logistic(np.array(columns).T, clicks_by_slot(log)[slots], shown, start, precision)

    for (group, n), slope in zip(weights, fitted[2:], strict=True):
        group.weights[n, MEAN] = slope
        group.variance = max(group.variance, slope**2 / 2)
    solver.position_prior = PositionPrior(fitted[0], max(fitted[1], 0))
    scores = solver.position_prior.scores(position) + solver.scores_from(groups)
    solver.likelihood.own_scores[MEAN] = scores

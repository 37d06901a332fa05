"""Corrects for selection: a search for the best list finds the ads that the model overrates.

An ad that the old system seldom showed is drawn toward the average of those that it liked, and is most often
worse. No logged list can show by how much, since each was itself chosen. So a slot's score falls with the
posterior variance of the weights that are about its ad. That sum is linear in the features, and so it goes
into those same weights.
"""

import numpy as np

from cyp_model.features.fields import RECORDED_NAMES
from cyp_model.features.terms import Target
from cyp_trainer.logistic.families import Refinement
from cyp_trainer.logistic.likelihood import MEAN
from cyp_trainer.logistic.solver import Solver
from cyp_trainer.logistic.weight_update import WeightGroup

PESSIMISM = 1.0  # log odds for each unit of variance
# In log odds. Where ads differ widely, as in real logs, more predicts too few clicks for small advertisers.
MOST_PENALTY = 0.08
_OF_THE_AD = {"ad.id", *(f"ad[{name}]" for name in RECORDED_NAMES)}


def score_corrections(solver: Solver) -> tuple[np.ndarray, float]:
    """What `correct_weights` would add to each slot's score, and the bias's shift, which that includes.

    The shift keeps the fitted lists' predicted clicks as they are.
    """
    solver.measure_precisions()
    groups = _groups(solver)
    added = solver.scores_from(groups, _bonuses(groups))
    shift = -float(np.average(added, weights=solver.shown() * solver.rates * (1 - solver.rates) + 1e-30))
    return added + shift, shift


def correct_weights(solver: Solver) -> None:
    groups = _groups(solver)
    for group, bonus in zip(groups, _bonuses(groups), strict=True):
        group.weights[:, MEAN] += bonus


def _groups(solver: Solver) -> list[WeightGroup]:
    return [
        group
        for group in solver.groups
        if group.family.target == Target.SLOT
        and group.family.fields
        and not isinstance(group.family, Refinement)
        and _OF_THE_AD.issuperset(group.family.fields)
    ]


def _bonuses(groups: list[WeightGroup]) -> list[np.ndarray]:
    """A weight that the model lacks has its prior's variance, so a stored one gains by what it has less."""
    of_unknown_ad = sum(group.variance for group in groups)
    pessimism = min(PESSIMISM, MOST_PENALTY / of_unknown_ad) if groups else 0
    return [pessimism * (group.variance - 1 / group.precisions) for group in groups]

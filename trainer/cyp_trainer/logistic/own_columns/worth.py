"""What each of a user's columns adds to the fit."""

import numpy as np
from scipy.special import xlogy

from cyp_model.features.fields import column_of
from cyp_trainer.coec import clicks_by_slot
from cyp_trainer.logistic.examples import Examples
from cyp_trainer.logistic.solver import Solver
from cyp_trainer.logistic.weight_update import WeightGroup


def groups_reading(solver: Solver, name: str) -> list[WeightGroup]:
    return [group for group in solver.groups if name in map(column_of, group.family.fields)]


def held_out_worth(examples: Examples, solver: Solver, groups: list[WeightGroup]) -> float:
    """The share by which the held-out log loss rises if these groups add their mean to every slot."""
    if not groups:
        return 0.0
    log = examples.log
    held = examples.held_out[log.lists.list_of_slot]
    shown = log.impressions[log.lists.list_of_slot[held]]
    clicks = np.minimum(clicks_by_slot(log)[held], shown)
    rates = solver.rates[held].clip(1e-9, 1 - 1e-9)
    added = solver.scores_from(groups)[held]

    def loss(odds: np.ndarray) -> float:
        for _ in range(4):  # Both are given the right level, which chooses no list.
            odds = odds * (clicks.sum() + 0.5) / (shown @ (odds / (1 + odds)) + 0.5)
        return float(shown @ np.log1p(odds) - xlogy(clicks, odds).sum())

    odds = rates / (1 - rates)
    return loss(odds * np.exp(-added)) / loss(odds) - 1

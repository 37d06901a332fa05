"""Blends boosted trees with the curves and crosses of the same columns, if held-out lists say that it pays.

Trees on top of the finished fit find nothing, since it has taken the signal and left its own noise. But the
two make different errors, so trees that are fitted in place of those families improve on them when mixed in.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import expit

from cyp_model.features.families import Family
from cyp_model.features.fields import column_of
from cyp_model.features.terms import Target
from cyp_model.features.trees import NO_TREES
from cyp_trainer.builder import KeyedRows, ModelBuilder
from cyp_trainer.coec import clicks_by_slot
from cyp_trainer.features.matrices import EncodedLog
from cyp_trainer.logistic.examples import Examples
from cyp_trainer.logistic.families import TREES, Banded
from cyp_trainer.logistic.likelihood import MEAN
from cyp_trainer.logistic.own_columns.boosting import Booster
from cyp_trainer.logistic.solver import Solver
from cyp_trainer.logistic.weight_update import WeightGroup

# The prior of the trees' share, which the held-out lists then move.
LIKELY_SHARE = 0.4
SHARE_DEVIATION = 0.2
LEAST_GAIN = 1e-4  # as a share of the log loss. Trees cost time in every request.


class FittedTrees(NamedTuple):
    arrays: dict[str, np.ndarray]
    replaced: np.ndarray  # (slots,): the scores of the groups that they stand in for, less their `mean`
    mean: float


class Blend:
    def __init__(self, examples: Examples, encoded: EncodedLog, seed: int) -> None:
        log = examples.log
        self._booster = Booster(log, encoded, seed)
        self._held_out = examples.held_out
        self._of_slot = log.lists.list_of_slot
        self._shown = log.slot_impressions
        self._clicks = clicks_by_slot(log)
        self._trees = FittedTrees(NO_TREES, np.zeros(len(self._shown)), 0.0)
        self.share = 0.0

    def trial(self, solver: Solver) -> np.ndarray:
        """Sets `share` by the held-out lists, and returns each slot's rate, with the blend in theirs."""
        self._trees = self._fit(solver, ~self._held_out)
        held = self._held_out[self._of_slot]
        change = self._changes(held)
        rates = solver.rates[held]
        shown = self._shown[held]
        curvatures = shown * rates * (1 - rates)
        centred = change - np.average(change, weights=curvatures + 1e-30)
        slope = centred @ (self._clicks[held] - shown * rates)
        curvature = centred**2 @ curvatures
        precision = 1 / SHARE_DEVIATION**2
        share = float(np.clip((slope + precision * LIKELY_SHARE) / (curvature + precision), 0, 1))
        loss = -shown @ (rates * np.log(rates + 1e-30) + (1 - rates) * np.log(1 - rates + 1e-30))
        if curvature * share**2 / 2 > LEAST_GAIN * loss:
            self.share = share
        rates = solver.rates.copy()
        rates[held] = expit(solver.likelihood.scores()[held] + self.share * change)
        return rates

    def refit(self, solver: Solver) -> None:
        """On every list."""
        if self.share:
            self._trees = self._fit(solver, np.ones(len(self._held_out), bool))

    def weights(self) -> dict[Family, KeyedRows]:
        return {TREES: KeyedRows(TREES.keys(), np.array([self.share]))} if self.share else {}

    def finish(self, builder: ModelBuilder, solver: Solver) -> float:
        """Gives the builder the trees, and takes their share from the groups. Returns the bias's shift."""
        if not self.share:
            return 0.0
        builder.trees = self._trees.arrays
        for group in self._replaced(solver):
            group.weights[:, MEAN] *= 1 - self.share
        rates = expit(solver.likelihood.scores() + self.share * self._changes(slice(None)))
        level = self._shown @ (solver.rates - rates) / (self._shown @ (rates * (1 - rates)))
        return self.share * self._trees.mean + level

    def _fit(self, solver: Solver, lists: np.ndarray) -> FittedTrees:
        replaced = solver.scores_from(self._replaced(solver))
        mean = float(replaced.mean())
        replaced -= mean
        return FittedTrees(self._booster.fit(solver.likelihood.scores() - replaced, lists), replaced, mean)

    def _changes(self, slots: np.ndarray | slice) -> np.ndarray:
        """How far the trees would move these slots' scores, in place of the groups."""
        trees, replaced, _ = self._trees
        if not len(trees["tree_leaves"]):
            return np.zeros_like(replaced[slots])
        return self._booster.scores(trees, slots) - replaced[slots]

    def _replaced(self, solver: Solver) -> list[WeightGroup]:
        """The groups that trees could stand in for."""
        return [
            group
            for group in solver.groups
            if group.family.target == Target.SLOT
            and group.family.fields
            and self._booster.names_read.issuperset(map(column_of, group.family.fields))
            and not isinstance(group.family, Banded)
        ]

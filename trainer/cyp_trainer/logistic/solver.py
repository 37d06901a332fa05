"""Sweeps over the weights until the fit has converged.

A sweep takes the levels in turn: searches, ads, matches, slots. For each it makes the `likelihood` a
quadratic in the scores of the level's units, and gives its `residuals` to the `weight_update` of every group
at the level. Then it updates the `rivalry`.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from cyp_model.errors import CypError
from cyp_model.features.fields import Stage
from cyp_trainer.features.matrices import EncodedLog
from cyp_trainer.logistic.examples import Examples
from cyp_trainer.logistic.families import POSITION_BIAS, Refinement
from cyp_trainer.logistic.likelihood import CURVATURE_CAP, DRAW, MEAN, Likelihood, Quadratics
from cyp_trainer.logistic.positions import PositionPrior
from cyp_trainer.logistic.residuals import Residuals, take_steps
from cyp_trainer.logistic.rivalry import LONGEST_STEP, Rivalry
from cyp_trainer.logistic.weight_update import WeightGroup
from cyp_trainer.threads import side_by_side

WARM_UP_SWEEPS = 3  # before variances, multipliers and rivalry are learned
PROBATION_SWEEPS = 8  # before an idle group is dropped
MAX_SETTLING_SWEEPS = 100  # after the planned ones
CAP_GROWTH = 1.5
NO_CAP = 1e30
# In a converged fit, the clicks that a sweep moves and those that the total misses are each under this share.
TOLERANCE = 0.01
NEGLIGIBLE_CLICKS = 0.1  # A share of a log with hardly a click would ask for the impossible.


class Solver:
    """Fits `groups`. The result is in the `groups` that remain, `position_scores` and `rivalry`."""

    def __init__(
        self,
        examples: Examples,
        encoded: EncodedLog,
        groups: list[WeightGroup],
        learns_rivalry: bool,
        rng: np.random.Generator,
    ) -> None:
        log = examples.log
        page_position = log.lists.position
        position = np.minimum(page_position, encoded.position_count - 1)
        self._log = log
        self._learns_rivalry = learns_rivalry
        self._list_of_slot = log.lists.list_of_slot
        # The level None is that of the slots.
        self._units = encoded.row_of_slot | {None: np.arange(len(position))}
        self._sizes = encoded.sizes | {None: len(position)}
        self._position_bias = next(group for group in groups if group.family == POSITION_BIAS)
        self.curvature_cap = CURVATURE_CAP
        self._counts = log.impressions  # of the lists that are being fitted
        self._moved = np.inf  # clicks, by the last sweep
        self.groups = groups
        self.learning_curve: list[float] = []  # the RMSE of the fitted lists' yields after each sweep

        self.position_prior = PositionPrior.of(log)
        self.likelihood = Likelihood.of(log, examples.mean_weights, rng)
        self._thinning = examples.thinning
        self._plain_noise = self.likelihood.noise.copy()
        self.likelihood.own_scores[MEAN] = self.position_prior.scores(page_position)
        self.rivalry = Rivalry(self.likelihood, position, self._position_bias)
        self.rates = self.likelihood.rates()  # (slots,), held out or not

    def learn(self, rows: np.ndarray, sweeps: int, after_sweep: Callable[[], None]) -> None:
        """Goes on fitting, on the lists that the mask `rows` picks."""
        self._counts = self._log.impressions * rows
        self._count_impressions()
        for _ in range(sweeps):
            self._moved = self._sweep(learns=len(self.learning_curve) >= WARM_UP_SWEEPS)
            after_sweep()

    def fit(self, rows: np.ndarray, sweeps: int, after_sweep: Callable[[], None] = lambda: None) -> None:
        """As `learn`, and then on until the fit has converged. Raises CypError if it cannot."""
        self.learn(rows, sweeps, after_sweep)
        moved = self._moved

        # Most fits have converged by now. The rest settle with their variances, multipliers and rivalry held.
        clicks = self._log.clicks[rows].sum()
        allowed = TOLERANCE * clicks + NEGLIGIBLE_CLICKS
        for _ in range(MAX_SETTLING_SWEEPS):
            if not np.isfinite(moved):
                break
            if self._missed(clicks) > allowed:
                self.curvature_cap *= CAP_GROWTH  # The largest rows need more of their true weight.
            elif moved <= allowed:
                return
            moved = self._sweep(learns=False)
        raise CypError(
            f"the fit did not converge, so there is no model: it predicts {self._predicted():,.0f} clicks "
            f"for the log's {clicks:,.0f}, and its last sweep moved {moved:,.0f}; "
            "check the log's counts, or try --without neighbours"
        )

    def slot_quadratics(self) -> Quadratics:
        """The likelihood around the current scores, with no cap."""
        return self.likelihood.quadratics(NO_CAP)

    def scores_from(self, groups: list[WeightGroup], weights: list[np.ndarray] | None = None) -> np.ndarray:
        """(slots,): what these groups add to each score, with their own weights or with these."""
        by_level = {group.level: np.zeros(self._sizes[group.level]) for group in groups}
        for n, group in enumerate(groups):
            by_level[group.level] += group.scores(group.weights[:, MEAN] if weights is None else weights[n])
        scores = np.zeros(self._sizes[None])
        for level, own in by_level.items():
            scores += own.take(self._units[level])
        return scores

    def measure_precisions(self) -> None:
        quadratics = self.slot_quadratics()
        levels = {
            level: Residuals.of(quadratics, self._units[level], size) for level, size in self._sizes.items()
        }
        side_by_side(lambda group: group.measure_precisions(levels[group.level]), self.groups)

    def position_scores(self, count: int) -> np.ndarray:
        """(count,): the prior of each position, moved at the unseen ones as their neighbours' biases are."""
        bias = self._position_bias
        positions = np.arange(count)
        moved = np.interp(np.log1p(positions), np.log1p(bias.used), bias.weights[:, MEAN])
        moved[bias.used] = 0
        return self.position_prior.scores(positions) + moved

    def _sweep(self, learns: bool) -> float:
        """Steps every weight once, and all else too if it `learns`. Returns the clicks that moved."""
        likelihood = self.likelihood
        warm = len(self.learning_curve) >= WARM_UP_SWEEPS
        rivalry = self.rivalry.weights * self.rivalry.independence
        for level, units in self._units.items():
            update = learns and level == Stage.SEARCH  # once a sweep
            quadratics = likelihood.quadratics(self.curvature_cap, update, rivalry)
            before = Residuals.of(quadratics, units, self._sizes[level])
            residuals = before.copy()
            total_curvature = float(residuals.curvatures.sum())
            for group in [group for group in self.groups if group.level == level]:
                if group.is_frozen or (not warm and isinstance(group.family, Refinement)):
                    continue
                if learns and group.sweeps >= PROBATION_SWEEPS and group.is_idle(total_curvature):
                    group.withdraw(residuals)
                    self.groups.remove(group)
                    continue
                group.update_weights(residuals)
                if learns:
                    group.update_variance()
            likelihood.by_spans(partial(take_steps, before, residuals, units, likelihood))
            if rivalry.any():
                self.rivalry.refresh()

        if warm and self._learns_rivalry:
            if not rivalry.any():  # Otherwise each level has done so.
                self.rivalry.refresh()
            if learns:
                self.rivalry.measure_independence()
            self.rivalry.update(likelihood.quadratics(self.curvature_cap), LONGEST_STEP if learns else 0)

        earlier_rates = self.rates
        self.rates = likelihood.rates()
        self._count_impressions()
        errors = np.add.reduceat(self.rates, likelihood.starts[:-1]) - self._log.click_yield
        rmse = np.sqrt(np.average(errors**2, weights=likelihood.impressions))
        self.learning_curve.append(round(float(rmse), 6))
        return float(self.shown() @ np.abs(self.rates - earlier_rates))

    def _count_impressions(self) -> None:
        likelihood = self.likelihood
        likelihood.impressions[:] = self._counts
        if self._thinning:
            draws = likelihood.own_scores[DRAW] + likelihood.rival_terms[DRAW]
            likelihood.impressions[:], likelihood.noise[:] = self._thinning.given_kept(
                likelihood.starts, self._counts, likelihood.rates(), self._plain_noise, draws
            )

    def shown(self) -> np.ndarray:
        """(slots,): the impressions that are being fitted."""
        return self.likelihood.impressions[self._list_of_slot]

    def _predicted(self) -> float:
        return float(self.shown() @ self.rates)

    def _missed(self, clicks: float) -> float:
        """At the optimum, predicted clicks differ from the log's only by the pull of the biases' prior."""
        bias = self._position_bias
        pull = bias.weights[:, MEAN].sum() / bias.variance
        return abs(clicks - self._predicted() - pull)

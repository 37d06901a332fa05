"""Fits one label with the click model's features and solver, as families of its own."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from cyp_model.errors import CypError
from cyp_model.features.families import Family
from cyp_model.features.fields import group_of
from cyp_model.features.terms import Target
from cyp_model.lists import Lists
from cyp_trainer.builder import Catalogue, KeyedRows, ModelBuilder
from cyp_trainer.clicklog import ClickLog
from cyp_trainer.features.matrices import EncodedLog, FeatureMatrix
from cyp_trainer.holdout import choose_held_out
from cyp_trainer.logistic.conversions.labels import Label
from cyp_trainer.logistic.design import centre, fitted_rows, groups_of
from cyp_trainer.logistic.examples import make_examples
from cyp_trainer.logistic.families import BIAS, POSITION_BIAS
from cyp_trainer.logistic.likelihood import MEAN
from cyp_trainer.logistic.own_columns.fit import OwnColumnsFit
from cyp_trainer.logistic.preparing import informative
from cyp_trainer.logistic.solver import Solver
from cyp_trainer.logistic.weight_update import WeightGroup
from cyp_trainer.randomness import random_for
from cyp_trainer.settings import Settings

SWEEPS_BEFORE_CROSSES = 10
SWEEPS_AFTER_CROSSES = 14
REFIT_SWEEPS = 6


class Groundwork(NamedTuple):
    """What the click model's fit has prepared."""

    builder: ModelBuilder  # with its topics, bins and scales
    catalogue: Catalogue
    families: Sequence[Family]
    settings: Settings


class FittedLabel(NamedTuple):
    weights: dict[Family, KeyedRows]
    prior_variances: dict[str, float]
    held_out: dict[str, Any] | None
    half_life_days: float | None


class LabelRegression:
    """Each slot of `slots`, which index `lists`, is fitted as a list of one ad at the top of the page.

    So a label does not depend on the list, and the search can give each ad's click one worth.
    """

    def __init__(self, label: Label, lists: Lists, slots: np.ndarray, groundwork: Groundwork) -> None:
        self._label = label
        self._seed = groundwork.settings.seed
        lone, catalogue = _lone_ads(lists, slots, groundwork.catalogue)
        successes, trials = label.counts(np.full(len(slots), label.mean_rate))
        log = ClickLog(lone, trials, successes, successes)
        self._held_out = choose_held_out(log, self._seed)
        examples = make_examples(log, self._held_out, groundwork.settings.features, self._seed)
        self._examples = examples
        self._encoded = EncodedLog(examples.log.lists, examples.era, catalogue, groundwork.builder)
        self._keys: dict[Family, np.ndarray] = {}

        # With one position, its bias is the intercept.
        features = self._features([POSITION_BIAS, *filter(_describes_the_match, groundwork.families)])
        self._own_columns = OwnColumnsFit(examples, self._encoded, features, groundwork.settings)
        rng = random_for("simulated noise", self._seed)
        self._solver = Solver(examples, self._encoded, self._groups(features), False, rng)

    def fit(self) -> FittedLabel:
        """First without the held-out slots, to judge it, and then on all of them."""
        solver = self._solver
        rows = ~self._examples.held_out
        self._learn(rows, SWEEPS_BEFORE_CROSSES)
        crosses = self._own_columns.crosses(solver)
        crosses = [family for family in filter(_describes_the_match, crosses) if family not in self._keys]
        if crosses:
            solver.groups += self._groups(self._features(crosses))
        self._learn(rows, SWEEPS_AFTER_CROSSES)
        held_out = self._judge() if self._held_out.any() else None

        rows = np.ones(len(rows), bool)
        self._learn(rows, REFIT_SWEEPS)
        try:
            solver.fit(rows, 0)
        except CypError:
            raise CypError(
                f"the fit of each click's {self._label.target} did not converge, so there is no model; "
                "check the log's conversions, or leave --conversions out"
            ) from None
        solver.measure_precisions()
        variances = {self._own(group.family).name: group.variance for group in reversed(solver.groups)}
        return FittedLabel(self._weights(), variances, held_out, self._examples.weighting.stated_half_life)

    def _own(self, family: Family) -> Family:
        """A family's name decides its keys, so these differ from the click model's."""
        target = self._label.target
        return replace(family, name=f"{target}: {family.name}", target=target)

    def _features(self, families: list[Family]) -> dict[Family, FeatureMatrix]:
        own = list(map(self._own, families))
        matrices = self._encoded.ad_features(own) | self._encoded.match_features(own)
        features = {family: informative(family, matrices.pop(self._own(family))) for family in families}
        return {family: matrix for family, matrix in features.items() if len(matrix.keys)}

    def _groups(self, features: dict[Family, FeatureMatrix]) -> list[WeightGroup]:
        self._keys |= {family: matrix.keys for family, matrix in features.items()}
        groups = groups_of(features, self._encoded, self._seed)
        for group in groups:
            group.made_up_weights = self._label.made_up_weights
        return groups

    def _learn(self, rows: np.ndarray, sweeps: int) -> None:
        examples = self._examples
        solver = self._solver
        row = examples.row_of_list
        for _ in range(sweeps):
            successes, trials = self._label.counts(solver.rates[row])
            examples.log.impressions[:] = np.bincount(row, trials * examples.weights)
            examples.log.clicks[:] = np.bincount(row, successes * examples.weights)
            examples.log.slot_clicks[:] = examples.log.clicks
            solver.learn(rows, 1, lambda: self._label.learn_noise(solver.slot_quadratics()))

    def _judge(self) -> dict[str, Any]:
        """The error on the held-out slots, beside that of one mean for all."""
        label = self._label
        held = self._held_out
        rates = self._solver.rates[self._examples.row_of_list]
        successes, trials = label.counts(np.full(len(held), label.mean_rate))
        mean_rate = successes[~held].sum() / trials[~held].sum()
        return {
            "rows": int(held.sum()),
            "error": label.error(rates, held),
            "baseline_error": label.error(np.full(len(held), mean_rate), held),
        }

    def _weights(self) -> dict[Family, KeyedRows]:
        solver = self._solver
        intercept = self._label.shift + solver.position_prior.top_score
        weights = {}
        for family, keys in self._keys.items():
            groups = [group for group in solver.groups if group.family == family]
            intercept += sum(map(centre, groups))
            if family == POSITION_BIAS:
                intercept += groups[0].weights[0, MEAN]
            elif groups:
                weights[self._own(family)] = fitted_rows(family, keys, groups, None, position_count=1)
        bias = self._own(BIAS)
        return {bias: KeyedRows(bias.keys(), np.array([intercept])), **weights}


def _describes_the_match(family: Family) -> bool:
    """Whether it reads the search or the ad, and neither the list nor the click history."""
    groups = set(map(group_of, family.fields))
    return family.target == Target.SLOT and bool(groups) and "history" not in groups


def _lone_ads(lists: Lists, slots: np.ndarray, catalogue: Catalogue) -> tuple[Lists, Catalogue]:
    """A list for each of the slots, and a catalogue of only their ads."""
    rows = lists.list_of_slot[slots]
    ads, ad = np.unique(lists.ad[slots], return_inverse=True)
    catalogue = catalogue.take(ads)
    of_request = lists.schema.names("request")
    lone = replace(
        lists,
        ad_ids=catalogue.ids,
        query=lists.query[rows],
        context=lists.context[rows],
        time=lists.time[rows],
        starts=np.arange(len(slots) + 1),
        ad=ad.astype(np.int32),
        features={
            name: own.take(rows if name in of_request else slots) for name, own in lists.features.items()
        },
        stated_position=None,
        stated_depth=None,
    )
    return lone, catalogue

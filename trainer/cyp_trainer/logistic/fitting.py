"""Fits the default model: first without the held-out lists, to judge it, and then on all of them."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy.special import expit, logit

from cyp_model.ads import Ad
from cyp_model.features.arrays import Link
from cyp_model.features.families import Family
from cyp_model.format.model import Model
from cyp_model.lists import NO_TIME, Scores
from cyp_model.times import DAY, spell_day
from cyp_trainer.builder import Catalogue, KeyedRows, ModelBuilder, max_depth_for
from cyp_trainer.clicklog import ClickLog
from cyp_trainer.features.matrices import EncodedLog
from cyp_trainer.logistic import click_feedback
from cyp_trainer.logistic.cold_start import fit_cold_offsets
from cyp_trainer.logistic.conversions.fit import fit_conversions
from cyp_trainer.logistic.conversions.regression import Groundwork
from cyp_trainer.logistic.design import centre, fitted_rows, groups_of
from cyp_trainer.logistic.examples import Examples
from cyp_trainer.logistic.families import POSITION_PRIOR, RIVALRY, UNSEEN
from cyp_trainer.logistic.likelihood import DRAW
from cyp_trainer.logistic.own_columns.blending import Blend
from cyp_trainer.logistic.own_columns.fit import OwnColumnsFit
from cyp_trainer.logistic.own_columns.warm_start import start_slopes
from cyp_trainer.logistic.popularity import Popularity
from cyp_trainer.logistic.preparing import prepare
from cyp_trainer.logistic.relevance import click_evidence, fit_relevance, off_topic_weights, pair_counts
from cyp_trainer.logistic.selection import correct_weights, score_corrections
from cyp_trainer.logistic.solver import Solver
from cyp_trainer.logistic.weight_update import WeightGroup
from cyp_trainer.progress import Progress
from cyp_trainer.randomness import random_for
from cyp_trainer.settings import Feature, Settings

# A small log, whose variances settle slowly, can afford more sweeps than the minimum.
MIN_SWEEPS = 20
MAX_SWEEPS = 30
SWEEPS_BEFORE_CROSSES = 8
SLOT_SWEEPS = 3_000_000
REFIT_SHARE = 0.3  # The final fit goes on from the trial, for this share of its sweeps.


class DefaultFit:
    """Call `trial`, if any lists are held out, and then `final`. `examples` are made of `log`."""

    def __init__(
        self, log: ClickLog, examples: Examples, ads: Mapping[str, Ad], settings: Settings, progress: Progress
    ) -> None:
        self._log = log
        self._settings = settings
        self._held_out = examples.held_out[examples.row_of_list]
        self._progress = progress
        self._builder = ModelBuilder(max_depth_for(log, settings.max_depth), log.lists.schema)
        self._builder.deepest_position = int(log.lists.position.max()) + 1
        self._catalogue = Catalogue.of(log, ads)
        encoded = EncodedLog(examples.log.lists, examples.era, self._catalogue, self._builder)
        self._examples = examples
        self._encoded = encoded
        features = prepare(self._builder, examples, self._catalogue, encoded, settings)
        self._cold_kinds = features.pop(UNSEEN)
        self._keys = {family: own.keys for family, own in features.items()}
        self._own_columns = OwnColumnsFit(examples, encoded, features, settings)
        self._popularity = Popularity(examples, encoded, features)
        features |= self._popularity.features
        groups = groups_of(features, encoded, settings.seed)
        learns_rivalry = Feature.NEIGHBOURS in settings.features
        rng = random_for("simulated noise", settings.seed)
        self.solver = Solver(examples, encoded, groups, learns_rivalry, rng)
        tries_trees = Feature.TREES in settings.features and log.lists.schema.features
        self._blend = Blend(examples, encoded, settings.seed) if tries_trees else None
        self._relevance = fit_relevance(self._builder, examples.log, encoded.ads.records, settings.seed)
        self.fixed_weights: dict[Family, KeyedRows] = {}
        if Feature.MATCH in settings.features:
            self.fixed_weights |= off_topic_weights(self._relevance, self._builder.edges)
        self._trial_sweeps = int(np.clip(SLOT_SWEEPS // len(encoded.match_of_slot), MIN_SWEEPS, MAX_SWEEPS))
        self._refit_sweeps = round(self._trial_sweeps * REFIT_SHARE)

    def trial(self) -> Scores:
        """Fits without the held-out lists, sets the cold offsets by them, and returns their scores."""
        examples = self._examples
        self._first_fit(~examples.held_out)
        self._own_columns.measure_worth(self.solver)
        rates = self._blend.trial(self.solver) if self._blend else self.solver.rates

        score_draws = self.solver.likelihood.own_scores[DRAW]
        kinds = self._cold_kinds.matrix.indices[self._encoded.match_of_slot]
        corrections, _ = score_corrections(self.solver)
        rates = expit(logit(rates) + corrections)
        drifts = bool((self._log.lists.time != NO_TIME).any())
        offsets = fit_cold_offsets(examples, rates, score_draws, kinds, drifts)
        self.fixed_weights[UNSEEN] = KeyedRows(self._cold_kinds.keys, offsets)

        lists = examples.log.lists
        rows = examples.row_of_list[self._held_out]
        by_slot = rates[lists.slots_of(rows)] if self._log.has_slot_clicks else None
        return Scores(np.bincount(lists.list_of_slot, rates)[rows], by_slot)

    def refit(self) -> None:
        """On every list."""
        every_list = np.ones(len(self._examples.log), bool)
        if not self.solver.learning_curve:
            self._first_fit(every_list)
        self.solver.fit(every_list, self._refit_sweeps, self._report)
        if self._blend:
            self._blend.refit(self.solver)

    def final(self, **described: object) -> Model:
        """Fits on every list. `described` joins the manifest."""
        builder = self._builder
        log = self._log
        self.refit()
        conversions = fit_conversions(log, self.groundwork, self._progress)
        builder.weights = self.weights(corrects_for_selection=True) | self.fixed_weights | conversions.weights
        click_feedback.keep_totals(builder)
        builder.remember_seen(log, self._encoded.ads, matches=False)
        builder.statistics["matches"] = click_evidence(*pair_counts(log, self._catalogue.keys))
        self._progress("Assembling", 1)
        return builder.build(log, self._catalogue, **self.describe(), **conversions.described, **described)

    def weights(self, corrects_for_selection: bool) -> dict[Family, KeyedRows]:
        """The fit as it stands. It also gives the builder its link and its trees."""
        solver = self.solver
        builder = self._builder
        solver.measure_precisions()
        fitted = [group.weights.copy() for group in solver.groups]
        weights: dict[Family, KeyedRows] = {}
        means = sum(map(centre, solver.groups))
        if self._blend:
            weights |= self._blend.weights()
            means += self._blend.finish(builder, solver)
        if corrects_for_selection:
            means += score_corrections(solver)[1]
            correct_weights(solver)
        position_scores = solver.position_scores(builder.position_count) + means
        weights[POSITION_PRIOR] = KeyedRows(POSITION_PRIOR.keys(), position_scores)
        builder.link = Link(decay=solver.position_prior.decay)
        if solver.rivalry.weights.any():
            weights[RIVALRY] = KeyedRows(RIVALRY.keys(), solver.rivalry.weights)
        weights |= fitted_families(self._keys, solver.groups, self._popularity, builder.position_count)
        for group, own in zip(solver.groups, fitted, strict=True):  # so that the sweeps can go on
            group.weights = own
        return weights

    def describe(self) -> dict[str, Any]:
        """Its part of the manifest."""
        log = self._log
        weighting = self._examples.weighting
        return {
            "settings": {
                "preset": "default",
                "seed": self._settings.seed,
                "features": sorted(self._settings.features),
            },
            "has_click_rates": log.has_slot_clicks
            or bool(np.isfinite(log.slot_clicks[log.lists.rank > 0]).any()),
            "half_life_days": weighting.stated_half_life,
            "unusual_days": {spell_day(day * DAY): round(level, 2) for day, level in weighting.unusual_days},
            **describe_priors(self.solver.groups),
            "features": self._own_columns.describe(),
            "relevance": self._relevance._asdict(),
            "learning_curve": self.solver.learning_curve,
        }

    @property
    def groundwork(self) -> Groundwork:
        return Groundwork(self._builder, self._catalogue, list(self._keys), self._settings)

    def _first_fit(self, rows: np.ndarray) -> None:
        """Crosses join once the rest of the model shows what it still gets wrong."""
        solver = self.solver
        sweeps = self._trial_sweeps
        if self._builder.schema.features:
            start_slopes(solver, self._examples.log, rows)
            solver.learn(rows, SWEEPS_BEFORE_CROSSES, self._report)
            sweeps -= SWEEPS_BEFORE_CROSSES
            self._add_crosses(self._own_columns.crosses(solver))
        solver.fit(rows, sweeps, self._report)

    def _add_crosses(self, crosses: list[Family]) -> None:
        if not crosses:
            return
        features = self._encoded.match_features(crosses)
        self._keys |= {family: own.keys for family, own in features.items()}
        self.solver.groups += groups_of(features, self._encoded, self._settings.seed)

    def _report(self) -> None:
        done = len(self.solver.learning_curve) / (self._trial_sweeps + self._refit_sweeps)
        self._progress("Fitting", min(done, 1))


def describe_priors(groups: list[WeightGroup]) -> dict[str, dict[str, float]]:
    """A family's variance is that of a weight which the model lacks. Such are rare, and those come first."""
    return {
        "prior_deviations": {group.name: round(group.variance**0.5, 4) for group in groups},
        "prior_variances": {group.family.name: group.variance for group in reversed(groups)},
    }


def fitted_families(
    keys: Mapping[Family, np.ndarray], groups: list[WeightGroup], popularity: Popularity, position_count: int
) -> dict[Family, KeyedRows]:
    """The rows of each family that the fit has kept. `keys` has those of its features."""
    weights = {}
    for family in keys:
        own = [group for group in groups if group.family == family]
        prior_means = popularity.prior_means(family, groups)
        if own or prior_means is not None:
            weights[family] = fitted_rows(family, keys[family], own, prior_means, position_count)
    return weights

"""Fits the default model: first without the held-out lists, to judge it, and then on all of them."""

from collections.abc import Mapping

import numpy as np

from cyp_model.ads import Ad
from cyp_model.features.families import Family
from cyp_model.format.model import Model
from cyp_model.lists import NO_TIME, Scores
from cyp_trainer.blueprint import Blueprint, Catalogue, Rows, assemble, max_depth_for
from cyp_trainer.clicklog import ClickLog
from cyp_trainer.logistic.cold_start import fit_cold_offsets
from cyp_trainer.logistic.design import columns_of, fitted_rows
from cyp_trainer.logistic.examples import make_examples
from cyp_trainer.logistic.families import NOVELTY, POSITION_PRIOR, RIVALRY
from cyp_trainer.logistic.features import Encoding
from cyp_trainer.logistic.histories import totals_of
from cyp_trainer.logistic.likelihood import DRAW
from cyp_trainer.logistic.preparing import prepare
from cyp_trainer.logistic.solver import Solver
from cyp_trainer.progress import Progress
from cyp_trainer.randomness import random_for
from cyp_trainer.settings import Feature, Settings

# A small log, whose variances settle slowly, can afford more sweeps than the minimum.
MIN_SWEEPS = 20
MAX_SWEEPS = 30
SLOT_SWEEPS = 3_000_000
REFIT_SHARE = 0.3  # The final fit goes on from the trial, for this share of its sweeps.


class DefaultFit:
    """`held_out` is a mask over the lists of `log`. Call `trial`, if any are held out, and then `final`."""

    def __init__(
        self,
        log: ClickLog,
        ads: Mapping[str, Ad],
        settings: Settings,
        held_out: np.ndarray,
        progress: Progress,
    ) -> None:
        self._log = log
        self._settings = settings
        self._held_out = held_out
        self._progress = progress
        progress("Encoding", 0)
        self._blueprint = Blueprint(max_depth_for(log, settings.max_depth))
        self._catalogue = Catalogue.of(log, ads)
        examples = make_examples(log, held_out, settings.features, settings.seed)
        encoding = Encoding(examples.log.lists, examples.era, self._catalogue, self._blueprint.max_depth)
        self._examples = examples
        self._encoding = encoding
        features = prepare(self._blueprint, examples, self._catalogue, encoding, settings)
        self._cold_kinds = features.pop(NOVELTY)
        self._keys = {family: own.keys for family, own in features.items()}
        groups = []
        for family in self._keys:
            groups += columns_of(family, features.pop(family), encoding, settings.seed)
        learns_rivalry = Feature.NEIGHBOURS in settings.features
        rng = random_for("echo", settings.seed)
        self._solver = Solver(examples.log, encoding, groups, learns_rivalry, rng)
        self._fixed: dict[Family, Rows] = {}
        self._trial_sweeps = int(np.clip(SLOT_SWEEPS // len(encoding.match_of_slot), MIN_SWEEPS, MAX_SWEEPS))
        self._refit_sweeps = round(self._trial_sweeps * REFIT_SHARE)

    def trial(self) -> Scores:
        """Fits without the held-out lists, sets the cold offsets by them, and returns their scores."""
        examples = self._examples
        self._solver.fit(~examples.held_out, self._trial_sweeps, self._report)
        rates = self._solver.rates

        score_draws = self._solver.likelihood.own_scores[:, DRAW]
        kinds = self._cold_kinds.matrix.indices[self._encoding.match_of_slot]
        drifts = bool((self._log.lists.time != NO_TIME).any())
        offsets = fit_cold_offsets(examples, rates, score_draws, kinds, drifts)
        self._fixed[NOVELTY] = Rows(self._cold_kinds.keys, offsets)

        lists = examples.log.lists
        rows = examples.row_of_list[self._held_out]
        by_slot = rates[lists.slots_of(rows)] if self._log.has_slot_clicks else None
        return Scores(np.bincount(lists.list_of_slot, rates)[rows], by_slot)

    def final(self, **described: object) -> Model:
        """Fits on every list. `described` joins the manifest."""
        solver = self._solver
        blueprint = self._blueprint
        log = self._log
        sweeps = self._refit_sweeps + (0 if solver.learning_curve else self._trial_sweeps)
        solver.fit(np.ones(len(self._examples.log), bool), sweeps, self._report)

        blueprint.weights = self._fixed | {POSITION_PRIOR: Rows(POSITION_PRIOR.keys(), solver.position_prior)}
        if solver.rivalry.weights.any():
            blueprint.weights[RIVALRY] = Rows(RIVALRY.keys(), solver.rivalry.weights)
        for family, keys in self._keys.items():
            groups = [group for group in solver.groups if group.family == family]
            if groups:
                blueprint.weights[family] = fitted_rows(family, keys, groups, blueprint.max_depth)
        for history in blueprint.histories:
            blueprint.facts[history.name] = totals_of(blueprint.facts[history.name])
        blueprint.remember_seen(log, self._catalogue, self._encoding.records, matches=True)
        self._progress("Assembling", 1)
        return assemble(
            blueprint,
            log,
            self._catalogue,
            settings={
                "preset": "default",
                "seed": self._settings.seed,
                "features": sorted(self._settings.features),
            },
            tells_slots_apart=log.has_slot_clicks
            or bool(np.isfinite(log.slot_clicks[log.lists.position > 0]).any()),
            half_life_days=self._examples.half_life_days,
            prior_deviations={group.name: round(group.variance**0.5, 4) for group in solver.groups},
            learning_curve=solver.learning_curve,
            **described,
        )

    def _report(self) -> None:
        done = len(self._solver.learning_curve) / (self._trial_sweeps + self._refit_sweeps)
        self._progress("Fitting", min(done, 1))

"""Fits the default model: first without the held-out lists, to judge it, and then on all of them."""

from collections.abc import Mapping

import numpy as np

from cyp_model.ads import Ad
from cyp_model.features.families import Family
from cyp_model.format.model import Model
from cyp_model.lists import NO_TIME, Scores
from cyp_trainer.blueprint import Blueprint, Catalogue, Rows, assemble, max_depth_for
from cyp_trainer.clicklog import ClickLog
from cyp_trainer.logistic.design import columns_of, fitted_rows
from cyp_trainer.logistic.examples import make_examples
from cyp_trainer.logistic.families import NOVELTY, POSITION_PRIOR, RIVALRY
from cyp_trainer.logistic.features import Encoding
from cyp_trainer.logistic.histories import totals_of
from cyp_trainer.logistic.novelty import fit_novelty
from cyp_trainer.logistic.preparing import prepare
from cyp_trainer.logistic.solver import Solver
from cyp_trainer.progress import Progress
from cyp_trainer.randomness import random_for
from cyp_trainer.settings import Feature, Settings

MIN_SWEEPS, MAX_SWEEPS = 20, 30
SLOT_SWEEPS = 3_000_000  # A small log, whose variances settle slowly, can afford more than the minimum.
REFIT_SHARE = 0.3


class DefaultFit:
    def __init__(
        self,
        log: ClickLog,
        ads: Mapping[str, Ad],
        settings: Settings,
        held_out: np.ndarray,
        progress: Progress,
    ) -> None:
        self._log, self._settings, self._held_out, self._progress = log, settings, held_out, progress
        progress("Encoding", 0)
        self._blueprint = Blueprint(max_depth_for(log, settings.max_depth))
        self._catalogue = Catalogue.of(log, ads)
        self._examples = examples = make_examples(log, held_out, settings.features, settings.seed)
        self._encoding = encoding = Encoding(
            examples.log.lists, examples.era, self._catalogue, self._blueprint.max_depth
        )
        features = prepare(self._blueprint, examples, self._catalogue, encoding, settings)
        self._novelty_features = features.pop(NOVELTY)
        self._keys = {family: own.keys for family, own in features.items()}
        columns = [
            own
            for family in self._keys
            for own in columns_of(family, features.pop(family), encoding, settings.seed)
        ]
        rivalry, rng = Feature.NEIGHBOURS in settings.features, random_for("echo", settings.seed)
        self._solver = Solver(examples.log, encoding, columns, rivalry, rng)
        self._fixed: dict[Family, Rows] = {}
        self._curve: list[float] = []
        self._trial_sweeps = int(np.clip(SLOT_SWEEPS // len(encoding.match_of_slot), MIN_SWEEPS, MAX_SWEEPS))
        self._all_sweeps = round(self._trial_sweeps * (1 + REFIT_SHARE))

    def trial(self) -> Scores:
        """Scores the held-out lists."""
        examples, match = self._examples, self._encoding.match_of_slot
        self._sweep(~examples.held_out, self._trial_sweeps)
        rates = self._solver.rates()
        drifts = bool((self._log.lists.time != NO_TIME).any())
        self._fixed[NOVELTY] = fit_novelty(
            examples, rates, self._solver.point.scores[:, 1], self._novelty_features, match, drifts
        )
        lists = examples.log.lists
        rows = examples.row_of_list[self._held_out]
        by_slot = rates[lists.slots_of(rows)] if self._log.has_slot_clicks else None
        return Scores(np.bincount(lists.list_of_slot, rates)[rows], by_slot)

    def final(self, **described: object) -> Model:
        solver, blueprint, log = self._solver, self._blueprint, self._log
        self._sweep(np.ones(len(self._examples.log), bool), self._all_sweeps - solver.sweeps)
        kept = solver.columns
        blueprint.weights = self._fixed | {POSITION_PRIOR: Rows(POSITION_PRIOR.keys(), solver.prior)}
        if solver.point.rivalry.any():
            blueprint.weights[RIVALRY] = Rows(RIVALRY.keys(), solver.point.rivalry)
        for family, keys in self._keys.items():
            if columns := [own for own in kept if own.family == family]:
                blueprint.weights[family] = fitted_rows(family, keys, columns, blueprint.max_depth)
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
            prior_deviations={own.name: round(own.variance**0.5, 4) for own in kept},
            learning_curve=self._curve,
            **described,
        )

    def _sweep(self, rows: np.ndarray, count: int) -> None:
        self._solver.fit_on(rows)
        for _ in range(count):
            self._curve.append(round(self._solver.sweep(), 6))
            self._progress("Fitting", self._solver.sweeps / self._all_sweeps)

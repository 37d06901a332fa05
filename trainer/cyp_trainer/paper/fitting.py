"""Fits the paper's model: once without a held-out part, which checks the calibration, then on all."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

import numpy as np

from cyp_model.ads import Ad
from cyp_model.format.model import Model
from cyp_trainer.builder import max_depth_for
from cyp_trainer.clicklog import ClickLog
from cyp_trainer.paper.calibration import Calibration, calibrate
from cyp_trainer.paper.clicks import score_all
from cyp_trainer.paper.descent import Descent
from cyp_trainer.paper.examples import History, mean_yield
from cyp_trainer.paper.export import lay_out
from cyp_trainer.paper.inputs import Inputs
from cyp_trainer.paper.settings import PaperSettings, Parts, Topics
from cyp_trainer.progress import Progress, quiet

DEFAULT_SETTINGS = PaperSettings()
PRIOR_CLICKS = 50.0  # A held-out part with few clicks hardly moves the level.


def fit(
    log: ClickLog,
    ads: Mapping[str, Ad],
    settings: PaperSettings = DEFAULT_SETTINGS,
    progress: Progress = quiet,
    **described: Any,
) -> Model:
    """`described` joins the manifest."""
    progress("Encoding", 0)
    return PaperFit(Inputs(log, ads, settings.rank, settings.seed), settings, progress).model(**described)


class PaperFit:
    def __init__(self, inputs: Inputs, settings: PaperSettings, progress: Progress = quiet) -> None:
        self.inputs, self.settings, self._progress = inputs, settings.applicable(inputs.has_text), progress
        self._max_depth, self._epochs_done = max_depth_for(inputs.log, settings.max_depth), 0
        # On the clicks that it was fitted to, f looks surer than it is, so others set g's slope and level.
        fitted, held = inputs.fitted_part, inputs.held_part
        f = self._descend(fitted)
        slope = self._calibrate(f, held, None).slope
        predicted = (self._calibrate(f, fitted, slope).click_yields * held.impressions).sum()
        level = (held.clicks.sum() + PRIOR_CLICKS) / (predicted + PRIOR_CLICKS)
        g = self._calibrate(self._descend(inputs.pooled), inputs.pooled, slope)
        self.calibration = g._replace(scale=float(g.scale * level))

    def _descend(self, log: ClickLog) -> np.ndarray:
        """Returns f for each list, as it will be served."""
        settings, history = self.settings, History(log)
        data = self.inputs.examples(log, history, settings.parts)
        coding = None if settings.topics == Topics.NONE else self.inputs.coding
        self.descent, self.coec = Descent(data, history.pairs(), coding, settings), history.coec
        for epoch in range(settings.epochs):
            self.descent.epoch(1 - epoch / settings.epochs)
            self._epochs_done += 1
            self._progress("Fitting", self._epochs_done / (2 * settings.epochs))
        return score_all(data._replace(coec=history.coec[data.ad]), self.descent.parameters)

    def _calibrate(self, f: np.ndarray, log: ClickLog, slope: float | None) -> Calibration:
        mean, query_words = mean_yield(self.inputs.pooled), self.descent.data.query_words
        return calibrate(f, log, mean, query_words, self.settings.ranks, slope)

    def model(self, **described: Any) -> Model:
        inputs, descent = self.inputs, self.descent
        return lay_out(inputs, descent, self.coec, self.calibration, self._max_depth).build(
            inputs.log,
            inputs.catalogue,
            settings={"preset": "paper", **asdict(self.settings)},
            has_click_rates=False,
            learning_curve=[round(loss, 6) for loss in descent.learning_curve],
            omega=descent.omega.round(6).tolist() if self.settings.parts == Parts.LB_FM_IM else None,
            **described,
        )

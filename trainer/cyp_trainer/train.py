"""From a click log to a model: a trial fit that is judged on held-out lists, then the final fit."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Protocol

import numpy as np

from cyp_model.ads import Ad
from cyp_model.errors import CypError
from cyp_model.format.model import Model
from cyp_model.lists import Scores
from cyp_trainer.builder import max_depth_for
from cyp_trainer.clicklog import ClickLog
from cyp_trainer.gate import Gate
from cyp_trainer.holdout import choose_held_out, held_out_quality
from cyp_trainer.logistic.fitting import DefaultFit
from cyp_trainer.paper.settings import PaperSettings
from cyp_trainer.progress import Progress, quiet
from cyp_trainer.settings import Settings

DEFAULT_SETTINGS = Settings()


class Fit(Protocol):
    def trial(self) -> Scores:
        """Fits without the held-out lists, and scores them."""

    def final(self, **described: object) -> Model:
        """Fits on every list. `described` joins the manifest."""


def train(
    log: ClickLog,
    ads: Mapping[str, Ad],
    settings: Settings | PaperSettings = DEFAULT_SETTINGS,
    gate: Gate | None = None,
    progress: Progress = quiet,
) -> Model:
    log = log.take((log.lists.depth > 0) & (log.impressions > 0))
    if len(log) == 0:
        raise CypError("the log has no list that was shown with an ad, so there is nothing to learn from")
    if gate:
        gate.check_log(log)
        if settings.max_depth is None:
            settings = replace(settings, max_depth=max(max_depth_for(log, None), gate.active.max_depth))
    held_out = choose_held_out(log, settings.seed, gate.latest_log_time if gate else None)
    fit, quality = _start(log, ads, settings, held_out, progress), None
    if held_out.any():
        scores = fit.trial()
        if not np.isfinite(scores.click_yields).all():
            raise CypError("the fit diverged, so nothing was published; check the log's counts")
        quality = held_out_quality(log, held_out, scores)
        if gate:
            gate.check_scores(log.take(held_out), ads, scores, quality)
    elif gate:
        gate.note_no_comparison()
    return fit.final(quality=quality)


def _start(
    log: ClickLog,
    ads: Mapping[str, Ad],
    settings: Settings | PaperSettings,
    held_out: np.ndarray,
    progress: Progress,
) -> Fit:
    if isinstance(settings, Settings):
        return DefaultFit(log, ads, settings, held_out, progress)
    from cyp_trainer.paper_preset import PaperPreset  # Its optimiser takes a while to import.

    return PaperPreset(log, ads, settings, held_out, progress)

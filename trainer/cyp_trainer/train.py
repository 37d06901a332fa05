"""From a click log to a model: a trial fit that is judged on held-out lists, then the final fit."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Protocol

import numpy as np

from cyp_model.ads import Ad
from cyp_model.errors import CypError
from cyp_model.format.model import Model
from cyp_model.lists import Scores
from cyp_trainer.checks.ads_file import describe_ads, running_ads
from cyp_trainer.checks.features import describe_features
from cyp_trainer.checks.mending import mend
from cyp_trainer.checks.volume import describe_volume
from cyp_trainer.clicklog import ClickLog
from cyp_trainer.gate import Gate, Trial
from cyp_trainer.holdout import choose_held_out, held_out_quality
from cyp_trainer.large_log import LargeLog, sample_of
from cyp_trainer.logistic.examples import make_examples
from cyp_trainer.logistic.fitting import DefaultFit
from cyp_trainer.paper.settings import PaperSettings
from cyp_trainer.progress import Progress, quiet
from cyp_trainer.settings import Feature, Settings
from cyp_trainer.streaming.fit import StreamedFit

DEFAULT_SETTINGS = Settings()
MAX_SWEPT_SLOTS = 1_250_000  # about what the sweeps can hold in 3 GB
SUMMED = 2  # impressions a list


class Fit(Protocol):
    def trial(self) -> Scores:
        """Fits without the held-out lists, and scores them."""

    def final(self, **described: object) -> Model:
        """Fits on every list. `described` joins the manifest."""


def train(
    log: ClickLog | LargeLog,
    ads: Mapping[str, Ad],
    settings: Settings | PaperSettings = DEFAULT_SETTINGS,
    gate: Gate | None = None,
    progress: Progress = quiet,
) -> Model:
    """Fits a model to `log`. With a `gate`, raises Refused if the log, the ads or the model fail it.

    The gate changes no weight. Of the active model, only a greater maximum depth carries over.
    """
    whole = _to_stream(log, settings)
    log = sample_of(whole or log).learnable()
    data = log.counts()  # as it was read, before any of it is left out
    feature_values = describe_features(log, ads)
    if gate:
        gate.check_features(log, ads, feature_values)  # A rate computed from the log fits the whole of it.
    log, mended, past_outages, ongoing_outages = mend(log)
    ads_file = describe_ads(ads, running_ads(log))
    if gate:
        gate.check_log(log, ongoing_outages)
        gate.check_ads(log, ads, ads_file)
        settings = replace(settings, max_depth=settings.max_depth or gate.depth_to_keep(log))

    progress("Encoding", 0)
    fit: Fit
    if whole and isinstance(settings, Settings):
        held_out = whole.held_out(log)
        fit = StreamedFit(whole, log, past_outages, ads, settings, progress)
    else:
        held_out = choose_held_out(log, settings.seed)
        fit = _start(log, ads, settings, held_out, progress)
    trial = None
    if held_out.any():
        scores = fit.trial()
        if not np.isfinite(scores.click_yields).all():
            raise CypError("the fit diverged, so nothing was published; check the log's counts")
        trial = Trial(held_out, scores, held_out_quality(log, held_out, scores))
    if gate:
        gate.check_trial(log, ads, trial)
    return fit.final(
        quality=trial.quality if trial else None,
        data=data,
        mended=mended,
        volume=describe_volume(log),
        ads_file=ads_file,
        feature_values=feature_values,
    )


def can_stream(settings: Settings | PaperSettings) -> bool:
    """The paper's model and the histories of clicks need the whole log at once."""
    return isinstance(settings, Settings) and settings.features.isdisjoint({Feature.COEC, Feature.MIXTURE})


def _to_stream(log: ClickLog | LargeLog, settings: Settings | PaperSettings) -> LargeLog | None:
    """None if the sweeps can have the whole log. They fit sums better than the stream does, so those stay."""
    sample = sample_of(log)
    is_summed = sample.impressions.sum() > SUMMED * len(sample)
    is_small = len(sample.slot_clicks) <= MAX_SWEPT_SLOTS
    if sample.sample_share == 1 and (is_small or is_summed or not can_stream(settings)):
        return None
    if not can_stream(settings):
        raise CypError(
            "this log is too large for --preset paper, --with coec or --with mixture; leave them out"
        )
    return log if isinstance(log, LargeLog) else LargeLog.in_memory(log, settings.seed)


def _start(
    log: ClickLog,
    ads: Mapping[str, Ad],
    settings: Settings | PaperSettings,
    held_out: np.ndarray,
    progress: Progress,
) -> Fit:
    if isinstance(settings, Settings):
        examples = make_examples(log, held_out, settings.features, settings.seed)
        return DefaultFit(log, examples, ads, settings, progress)
    if log.lists.schema.features:
        raise CypError("the paper's model has no place for your own columns; leave out --feature or --preset")
    if log.conversions:
        raise CypError("the paper's model has no conversions; leave out --conversions or --preset")
    from cyp_trainer.paper.fitting import PaperPreset  # Its optimiser takes a while to import.

    return PaperPreset(log, ads, settings, held_out, progress)

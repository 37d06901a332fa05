"""Fits the paper's model: the descent that gives f, and the calibration g that makes it a click yield."""

from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from cyp_model.ads import Ad
from cyp_model.format.model import Model
from cyp_model.lists import Scores
from cyp_model.ranker import Ranker
from cyp_trainer.builder import max_depth_for
from cyp_trainer.clicklog import ClickLog
from cyp_trainer.paper.calibration import calibrate
from cyp_trainer.paper.descent import Descent
from cyp_trainer.paper.examples import History, mean_yield
from cyp_trainer.paper.export import lay_out
from cyp_trainer.paper.inputs import Inputs
from cyp_trainer.paper.settings import PaperSettings, Parts, Topics
from cyp_trainer.paper.sgd import score_all
from cyp_trainer.progress import Progress


@dataclass
class PaperPreset:
    """`held_out` is a mask over the lists of `log`. Call `trial`, if any are held out, and then `final`."""

    log: ClickLog
    ads: Mapping[str, Ad]
    settings: PaperSettings
    held_out: np.ndarray
    progress: Progress
    _slope: float | None = None
    _epochs_done: int = 0

    def trial(self) -> Scores:
        """Fits without the held-out lists, and returns their scores."""
        model = self._fit(self.log.take(~self.held_out)).model()
        return Ranker(model, warm_options=False).score(self.log.lists.take(self.held_out))

    def final(self, **described: object) -> Model:
        """Fits on every list, with the trial's slope. `described` joins the manifest."""
        return self._fit(self.log).model(**described)

    def _fit(self, log: ClickLog) -> "PaperFit":
        if self._slope is None:
            self.progress("Encoding", 0)
        settings = replace(self.settings, max_depth=max_depth_for(self.log, self.settings.max_depth))
        inputs = Inputs(log, self.ads, settings.rank, settings.seed)
        fit = PaperFit(inputs, settings, self._slope, self._report)
        self._slope = fit.calibration.slope
        return fit

    def _report(self) -> None:
        self._epochs_done += 1
        descents = 3 if self.held_out.any() else 2
        self.progress("Fitting", self._epochs_done / (descents * self.settings.epochs))


class PaperFit:
    """The fit to all of `inputs`. With no `slope` for g, a first descent on a part of them finds one."""

    def __init__(
        self,
        inputs: Inputs,
        settings: PaperSettings,
        slope: float | None = None,
        after_epoch: Callable[[], None] = lambda: None,
    ) -> None:
        self.inputs = inputs
        self.settings = settings.applicable(inputs.has_text)
        self._max_depth = max_depth_for(inputs.log, settings.max_depth)
        self._after_epoch = after_epoch
        log = inputs.pooled
        mean = mean_yield(log)
        if slope is None:
            # On the clicks that it was fitted to, f looks surer than it is, so others set the slope.
            f = self._descend(inputs.fitted_part)
            slope = calibrate(f, inputs.held_part, mean, self.descent.data.query_words, settings.ranks).slope
        f = self._descend(log)
        g = calibrate(f, log, mean, self.descent.data.query_words, settings.ranks, slope)
        # Under a softplus, the most likely shift need not predict the log's total.
        level = (log.clicks.sum() + 0.5) / (g.click_yields @ log.impressions + 0.5)
        self.calibration = g._replace(scale=float(g.scale * level))

    def _descend(self, log: ClickLog) -> np.ndarray:
        """Sets `descent` and each ad's log `coec`. Returns f for each list, as it will be served."""
        settings = self.settings
        history = History(log)
        data = self.inputs.examples(log, history, settings.parts)
        coding = None if settings.topics == Topics.NONE else self.inputs.coding
        self.descent = Descent(data, history.pairs(), coding, settings)
        self.coec = history.coec
        self.descent.run(self._after_epoch)
        return score_all(data._replace(coec=history.coec[data.ad]), self.descent.parameters)

    def model(self, **described: Any) -> Model:
        """`described` joins the manifest."""
        descent = self.descent
        return lay_out(self.inputs, descent, self.coec, self.calibration, self._max_depth).build(
            self.inputs.log,
            self.inputs.catalogue,
            settings={"preset": "paper", **asdict(self.settings)},
            has_click_rates=False,
            learning_curve=[round(loss, 6) for loss in descent.learning_curve],
            omega=descent.omega.round(6).tolist() if self.settings.parts == Parts.LB_FM_IM else None,
            **described,
        )

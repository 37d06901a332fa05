"""The paper's model, fitted in the two steps that `train` takes."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from cyp_model.ads import Ad
from cyp_model.format.model import Model
from cyp_model.lists import Scores
from cyp_model.ranker import Ranker
from cyp_trainer.builder import max_depth_for
from cyp_trainer.clicklog import ClickLog
from cyp_trainer.paper.fitting import fit
from cyp_trainer.paper.settings import PaperSettings
from cyp_trainer.progress import Progress


@dataclass
class PaperPreset:
    log: ClickLog
    ads: Mapping[str, Ad]
    settings: PaperSettings
    held_out: np.ndarray
    progress: Progress

    def trial(self) -> Scores:
        settings = replace(self.settings, max_depth=max_depth_for(self.log, self.settings.max_depth))
        model = fit(self.log.take(~self.held_out), self.ads, settings, self._half(0))
        return Ranker(model, warm_options=False).score(self.log.lists.take(self.held_out))

    def final(self, **described: object) -> Model:
        return fit(self.log, self.ads, self.settings, self._half(1), **described)

    def _half(self, earlier: int) -> Progress:
        return lambda stage, done: self.progress(stage, (earlier + done) / 2)

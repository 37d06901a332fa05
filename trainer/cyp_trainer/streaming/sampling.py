"""Picks the lists that the sweeps run on."""

import numpy as np

from cyp_trainer.clicklog import ClickLog
from cyp_trainer.large_log import draw_by_user
from cyp_trainer.logistic.examples import Examples, make_examples
from cyp_trainer.logistic.thinning import Thinning
from cyp_trainer.logistic.weighting import learn_weighting
from cyp_trainer.randomness import random_for
from cyp_trainer.settings import Settings

SHARE_OF_LOG = 0.03  # A larger log can afford a larger sample.
LEAST_SLOTS = 300_000
MOST_SLOTS = 600_000


def sample_examples(log: ClickLog, held_out: np.ndarray, settings: Settings) -> tuple[ClickLog, Examples]:
    """Some lists of the log, with as many of its clicks as there is room for, and the examples of those."""
    slots = int(np.clip(SHARE_OF_LOG * len(log.slot_clicks) / log.sample_share, LEAST_SLOTS, MOST_SLOTS))
    thinning = Thinning.of(log, slots)
    rows = random_for("thinning", settings.seed).random(len(log)) < thinning.chances
    rows &= draw_by_user(log, settings.seed) < slots / (thinning.chances @ log.lists.depth)
    kept = log.take(rows)
    weighting = learn_weighting(log, held_out, settings.features)
    thinning = thinning.take(rows)
    return kept, make_examples(kept, held_out[rows], settings.features, settings.seed, weighting, thinning)

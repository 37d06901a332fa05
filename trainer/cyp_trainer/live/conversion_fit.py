"""Fits an overlay's weights for conversions, from the clicks that the overlay has learned."""

from collections.abc import Sequence

import numpy as np
from scipy.special import expit

from cyp_model.features.terms import CONVERSION, Target
from cyp_model.jit import kernel
from cyp_model.scoring.snapshot import Snapshot
from cyp_trainer.delays import NO_DELAYS, Delays, failure_share
from cyp_trainer.live.open_clicks import OpenClick, OpenClicks
from cyp_trainer.live.overlay_weights import OverlayWeights
from cyp_trainer.live.priors import OverlayPriors
from cyp_trainer.live.rows import rows_of
from cyp_trainer.live.slots import request_features, shown_lists
from cyp_trainer.online.gaussian_update import update_row
from cyp_trainer.online.list_update import is_within_limits, score_change
from cyp_trainer.online.slots import DescribedSlots, describe_slots, overlaid_with

CLICKS_AT_ONCE = 1_000


class ConversionOverlayFit:
    """For a base that knows conversions. Its weights join the others in `weights`, under their own keys."""

    def __init__(self, base: Snapshot, weights: OverlayWeights) -> None:
        trained = base.model.manifest["conversions"]
        delays = Delays(**trained["delays"]) if trained["delays"] else NO_DELAYS
        self.clicks = OpenClicks(delays, trained["rate"])
        self._base = base
        self._weights = weights
        self._priors = OverlayPriors(base.model, Target.CONVERSION)
        self.families = self._priors.families
        self._overlaid = overlaid_with(base.model, self.families)

    def learn(self, now: float) -> None:
        """From the clicks that have matured or converted by this epoch time."""
        # In order of arrival, conversions and failures come mixed, and each entry is unpacked once.
        ready = sorted(self.clicks.take_ready(now), key=lambda click: click.shown.number)
        for first in range(0, len(ready), CLICKS_AT_ONCE):
            self._learn(ready[first : first + CLICKS_AT_ONCE])

    def _learn(self, clicks: Sequence[OpenClick]) -> None:
        rows = rows_of([click.shown for click in clicks])
        lists = shown_lists(self._base, rows, request_features(rows))
        slots = describe_slots(self._base.boxed, self._overlaid, lists)
        clicked = lists.starts[:-1] + [click.rank for click in clicks]
        rates = expit(slots.terms[clicked, CONVERSION].astype(float))
        converted = np.array([click.has_converted for click in clicks], float)
        trials = np.where(converted, 1, failure_share(rates, np.array([click.maturity for click in clicks])))
        trials -= failure_share(rates, np.array([click.learned for click in clicks]))
        for click in clicks:
            click.learned = click.maturity

        with self._weights.changing(slots.keys, slots.families, self._priors.of) as weights:
            _learn_clicks(slots, clicked, converted, trials, *weights)


@kernel
def _learn_clicks(
    slots: DescribedSlots,
    clicked: np.ndarray,
    converted: np.ndarray,
    trials: np.ndarray,
    columns: np.ndarray,
    means: np.ndarray,
    precisions: np.ndarray,
) -> None:
    """`clicked` picks slots, and the next two have an item for each."""
    for n, slot in enumerate(clicked):
        first = slots.feature_starts[slot]
        last = slots.feature_starts[slot + 1]
        change = score_change(slots, columns, means, slot)
        if is_within_limits(change, converted[n]):
            score = slots.terms[slot, CONVERSION] + change
            values = slots.values[first:last]
            update_row(means, precisions, columns[first:last], values, score, converted[n], trials[n])

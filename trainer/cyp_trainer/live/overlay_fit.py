"""Fits an overlay on one base model, from joined impressions."""

import logging
import time
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit

from cyp_model import Ranker
from cyp_model.errors import RequestError
from cyp_model.format.model import Model
from cyp_trainer.live.conversion_fit import ConversionOverlayFit
from cyp_trainer.live.guard import Guard
from cyp_trainer.live.joining import Joined, Shown, slot_bits
from cyp_trainer.live.overlay_weights import OverlayWeights
from cyp_trainer.live.priors import OverlayPriors
from cyp_trainer.live.rows import LoggedRows
from cyp_trainer.live.slots import request_features, shown_lists
from cyp_trainer.online.list_update import SlotClicks, learn_lists
from cyp_trainer.online.slots import ShownLists, describe_slots, new_list_scorer, overlaid_with

FADE_SECONDS = 600
# A correction is sound for a few late clicks. With more, it is better to learn again with them in place.
FEW_LATE_CLICKS = 5
LATE_SHARE = 0.1

logger = logging.getLogger("cyp")


class FitSettings(NamedTuple):
    max_weights: int = 500_000
    user_feature: str = "user_id"


def why_not_learnable(model: Model) -> str | None:
    if not model.manifest["has_click_rates"]:
        return "it cannot tell a slot's click rate; train the default model on clicks by position"
    if "prior_variances" not in model.manifest:
        return "an earlier release trained it, without the precisions of its weights; train it again"
    return None


class OverlayFit:
    def __init__(self, base: Ranker, settings: FitSettings, shown_after: float, arrived_after: float) -> None:
        """It learns only the impressions after both of these epoch times."""
        self.version = base.version
        self.guard = Guard()
        self.impressions = 0  # that were learned
        self._base = base.snapshot
        self._priors = OverlayPriors(base.model)
        self.weights = OverlayWeights(settings.max_weights, self._priors.new_ad_variance)
        self.families = self._priors.families
        self._overlaid = overlaid_with(base.model, self.families)
        self.conversions = None
        if self._base.has_conversions:
            self.conversions = ConversionOverlayFit(self._base, self.weights)
            self.families = [*self.families, *self.conversions.families]
        self._user_feature = settings.user_feature
        self._shown_after = shown_after
        self._arrived_after = arrived_after
        self._clicks = 0
        self._late_clicks = 0
        self._faded_until: float | None = None  # by the impressions' times
        self._faded_at = 0.0  # when an impression of that time arrived, or would have
        self._has_warned = False

    @property
    def needs_hindsight(self) -> bool:
        """Whether so many clicks came late that a new fit would be better."""
        is_large_share = self._late_clicks > LATE_SHARE * self._clicks
        return self._late_clicks >= FEW_LATE_CLICKS and (is_large_share or bool(self.guard.fallback))

    def wants(self, shown: Shown) -> bool:
        return shown.moment > self._shown_after and shown.arrived > self._arrived_after and bool(shown.ads)

    def learn(self, joined: Sequence[Joined], rows: LoggedRows) -> None:
        """`rows` has the impression of each."""
        features = request_features(rows)
        users = zip(features, rows["bucket_key"], strict=True)
        named = [values.get(self._user_feature, bucket_key) for values, bucket_key in users]
        places = [n for n, item in enumerate(joined) if self._admits(item, named[n])]
        try:
            lists = self._lists_of(rows, features, places)
        except RequestError as error:
            if not self._has_warned:
                logger.warning("An impression that %s cannot read is only archived: %s", self.version, error)
            self._has_warned = True
            places = [n for n in places if self._can_read(rows, features, n)]
            lists = self._lists_of(rows, features, places)
        if places:
            middle = rows.shown[places[len(places) // 2]]
            self._fade_until(middle.moment, middle.arrived)
            self._learn([joined[n] for n in places], lists)
        if self.conversions:
            for item in joined:
                if item.shown.is_learned:
                    self.conversions.clicks.add(item)

    def fade_while_idle(self) -> None:
        """A sale must be forgotten even if no more feedback comes."""
        idle = time.time() - self._faded_at
        if self._faded_until is not None and idle > 2 * FADE_SECONDS:
            self._fade_until(self._faded_until + idle, time.time())

    def _admits(self, item: Joined, user: Any) -> bool:
        shown = item.shown
        if not self.wants(shown) or (item.is_late and not item.new_clicks):
            return False
        clicks = item.new_clicks.bit_count()
        self._clicks += clicks
        if item.is_late:
            self._late_clicks += clicks
            if not shown.is_learned:
                return False
        return user in (None, "") or self.guard.admits(str(user), shown.moment, not item.is_late, clicks)

    def _lists_of(self, rows: LoggedRows, features: list[dict[str, Any]], places: list[int]) -> ShownLists:
        return shown_lists(self._base, rows.take(places), [features[n] for n in places])

    def _can_read(self, rows: LoggedRows, features: list[dict[str, Any]], place: int) -> bool:
        with suppress(RequestError):
            return bool(self._lists_of(rows, features, [place]))
        return False

    def _fade_until(self, moment: float, arrived: float) -> None:
        if self._faded_until is not None:
            if moment < self._faded_until + FADE_SECONDS:
                return
            self.weights.fade(moment - self._faded_until)
            self._priors.fit_new_ad_variance(self.weights.beliefs)
            self.weights.change_new_ad_variance(self._priors.new_ad_variance)
        self._faded_until = moment
        self._faded_at = arrived

    def _learn(self, joined: list[Joined], lists: ShownLists) -> None:
        slots = describe_slots(self._base.boxed, self._overlaid, lists)
        outcomes = _outcomes_of(joined, lists.starts)
        clicks = outcomes.clicks
        impressions = outcomes.impressions
        scores = np.empty(len(clicks))
        scorer = new_list_scorer(self._base.boxed, slots.records, slots.terms)
        expected = impressions * expit(slots.scores)
        timely = clicks * impressions  # Late clicks come in bursts, which are no flood.
        priors = partial(self._priors.of_clicks, slots.records)
        with self.weights.changing(slots.keys, slots.families, priors) as weights:
            for first, last in self.guard.believable(lists.starts, lists.ad_keys, expected, timely):
                learn_lists(scorer, lists, (first, last), slots, outcomes, *weights, scores)
                span = slice(lists.starts[first], lists.starts[last])
                self.guard.compare(slots.scores[span], scores[span], clicks[span], impressions[span])
                for item in joined[first:last]:
                    item.shown.is_learned = True
                    self.impressions += not item.is_late


def _outcomes_of(joined: list[Joined], starts: np.ndarray) -> SlotClicks:
    clicks = slot_bits([item.new_clicks for item in joined], starts)
    impressions = np.repeat([not item.is_late for item in joined], np.diff(starts))
    return SlotClicks(clicks.astype(float), impressions.astype(float))

"""Fits an overlay on one base model, from joined impressions."""

import logging
import time
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import msgspec
import numpy as np

from cyp_model import Ranker
from cyp_model.errors import RequestError
from cyp_model.format.loading import load_arrays
from cyp_model.format.model import Model
from cyp_model.kernels.box import box
from cyp_model.scoring.overlay import Overlay, lay_over
from cyp_trainer.live.conversion_fit import ConversionOverlayFit
from cyp_trainer.live.guard import Guard
from cyp_trainer.live.joining import Joined, Shown
from cyp_trainer.live.overlay_weights import OverlayWeights
from cyp_trainer.live.priors import OverlayPriors
from cyp_trainer.live.slots import shown_lists
from cyp_trainer.online.list_update import SlotOutcomes, learn_lists
from cyp_trainer.online.slots import ShownLists, describe_slots, new_list_scorer

FADE_SECONDS = 600
# A correction is sound for a few late clicks. With more, it is better to learn again with them in place.
FEW_LATE_CLICKS = 5
LATE_SHARE = 0.1

logger = logging.getLogger("cyp")


class FitSettings(NamedTuple):
    max_weights: int = 500_000
    user_feature: str = "user_id"


class _Lesson(NamedTuple):
    joined: Joined
    row: Any
    features: dict[str, Any]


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
        self.weights = OverlayWeights(settings.max_weights)
        self.impressions = 0  # that were learned
        self._base = base.snapshot
        self._priors = OverlayPriors(base.model)
        self.families = self._priors.families
        self._overlaid = box(lay_over(load_arrays(base.model, []), base.model, Overlay(0, self.families)))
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

    def learn(self, joined: Sequence[Joined], rows: Sequence[Any]) -> None:
        """`rows` has the LoggedRow of each."""
        lessons = [
            _Lesson(item, row, msgspec.json.decode(row.features) or {})
            for item, row in zip(joined, rows, strict=True)
        ]
        lessons = [lesson for lesson in lessons if self._admits(lesson)]
        try:
            lists = self._lists_of(lessons)
        except RequestError as error:
            if not self._has_warned:
                logger.warning("An impression that %s cannot read is only archived: %s", self.version, error)
            self._has_warned = True
            lessons = [lesson for lesson in lessons if self._can_read(lesson)]
            lists = self._lists_of(lessons)
        if lessons:
            middle = lessons[len(lessons) // 2].joined.shown
            self._fade_until(middle.moment, middle.arrived)
            self._learn([lesson.joined for lesson in lessons], lists)
        if self.conversions:
            for item in joined:
                if item.shown.is_learned:
                    self.conversions.clicks.add(item)

    def fade_while_idle(self) -> None:
        """A sale must be forgotten even if no more feedback comes."""
        idle = time.time() - self._faded_at
        if self._faded_until is not None and idle > 2 * FADE_SECONDS:
            self._fade_until(self._faded_until + idle, time.time())

    def _admits(self, lesson: _Lesson) -> bool:
        shown, is_late, new_clicks, _ = lesson.joined
        if not self.wants(shown) or (is_late and not new_clicks):
            return False
        clicks = new_clicks.bit_count()
        self._clicks += clicks
        self._late_clicks += is_late * clicks
        if is_late and not shown.is_learned:
            return False
        user = lesson.features.get(self._user_feature, lesson.row.bucket_key)
        return user in (None, "") or self.guard.admits(str(user), shown.moment, not is_late, clicks)

    def _lists_of(self, lessons: list[_Lesson]) -> ShownLists:
        rows = [lesson.row for lesson in lessons]
        return shown_lists(self._base, rows, [lesson.features for lesson in lessons])

    def _can_read(self, lesson: _Lesson) -> bool:
        with suppress(RequestError):
            return bool(self._lists_of([lesson]))
        return False

    def _fade_until(self, moment: float, arrived: float) -> None:
        if self._faded_until is not None:
            if moment < self._faded_until + FADE_SECONDS:
                return
            self.weights.fade(moment - self._faded_until)
        self._faded_until = moment
        self._faded_at = arrived

    def _learn(self, joined: list[Joined], lists: ShownLists) -> None:
        slots = describe_slots(self._base.boxed, self._overlaid, lists)
        outcomes = _outcomes_of(joined, lists.starts)
        clicks = outcomes.clicks
        impressions = outcomes.impressions
        scores = np.empty(len(clicks))
        scorer = new_list_scorer(self._base.boxed, slots.records, slots.terms)
        expected = impressions / (1 + np.exp(-slots.scores))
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


def _outcomes_of(joined: list[Joined], starts: np.ndarray) -> SlotOutcomes:
    depths = np.diff(starts)
    ranks = np.arange(starts[-1]) - np.repeat(starts[:-1], depths)
    clicks = np.repeat([item.new_clicks for item in joined], depths) >> ranks & 1
    impressions = np.repeat([not item.is_late for item in joined], depths)
    return SlotOutcomes(clicks.astype(float), impressions.astype(float))

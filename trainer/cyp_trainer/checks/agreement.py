"""Whether clicks fall where a sound model expects them. Those joined to the wrong rows do not."""

from dataclasses import dataclass

import numpy as np

from cyp_model.lists import NO_TIME, Scores
from cyp_model.times import DAY, spell_day
from cyp_trainer.checks.groups import group_numbers
from cyp_trainer.clicklog import ClickLog
from cyp_trainer.coec import reference_rates
from cyp_trainer.evaluation.log_loss import SlotOutcomes, slot_outcomes

# As shares of the agreement that sound clicks have: it is lost when it is under LOST, and surely under SOUND.
LOST = 0.65
SOUND = 0.85
STANDARD_ERRORS = 3.5
STEEPEST_STEP = 8  # between the click rates of two neighbouring positions
RARE_POSITION = 0.02  # of the commonest one's slots. Its mean rate is that of a few ads.
HARMLESS_SHARE = 0.1  # Past days that hold less of the clicks than this do little to the model.


@dataclass(frozen=True)
class Agreement:
    """The log loss that predictions save over chance, within groups of like slots. An entry a day."""

    days: np.ndarray  # when each starts, or NO_TIME
    clicks: np.ndarray
    saved: np.ndarray
    if_right: np.ndarray  # what they would save if they were the true rates
    if_chance: np.ndarray  # and if the clicks fell at random, which is negative
    variance: np.ndarray

    def over(self, days: np.ndarray | slice = slice(None)) -> tuple[float, float]:
        """1 if the predictions are right and 0 if the clicks fall at random, and its standard error."""
        scale = (self.if_right - self.if_chance)[days].sum()
        if scale < 1e-6:
            return 1.0, np.inf
        return (self.saved - self.if_chance)[days].sum() / scale, self.variance[days].sum() ** 0.5 / scale

    def where_lost(self, usual: float, model_clicks: float, model_end: int | None) -> str | None:
        """Names the part of the log that has lost the `usual` agreement, if any has.

        The predictions were learned from `model_clicks` clicks, up to the time `model_end`.
        """

        def lost(days: np.ndarray) -> bool:
            value, error = self.over(days)
            # Predictions that rest on few clicks are as much in doubt as the log.
            error *= (1 + self.clicks[days].sum() / (model_clicks + 1)) ** 0.5
            return value < LOST * usual and value + STANDARD_ERRORS * error < SOUND * usual

        if lost(np.ones(len(self.days), bool)):
            return "in the log as a whole"
        bad = np.array([lost(np.array([day])) for day in range(len(self.days))])
        if model_end is not None and lost(self.days > model_end):
            bad |= self.days > model_end
        if not bad[-1] and self.clicks[bad].sum() <= HARMLESS_SHARE * self.clicks.sum():
            return None
        names = ["undated rows" if day == NO_TIME else spell_day(day) for day in self.days[bad]]
        return f"on {', '.join(names[:5])}" + (f" and {len(names) - 5} more days" if names[5:] else "")


def knows_positions(log: ClickLog, scores: Scores) -> bool:
    """Whether the scores have a rate for each slot, and no position that was learned from a dead feed."""
    if scores.click_rates is None:
        return False
    slots = np.bincount(log.lists.position)
    common = slots > RARE_POSITION * slots.max()
    rates = np.bincount(log.lists.position, scores.click_rates)[common] / slots[common]
    return bool((np.abs(np.diff(np.log(rates))) < np.log(STEEPEST_STEP)).all())


def agreement_on_ads(log: ClickLog, scores: Scores) -> Agreement:
    """Among the slots of one day, depth and position: do the ads that score higher get more clicks?"""
    return _agreement(log, slot_outcomes(log, scores), by_position=True)


def agreement_on_positions(log: ClickLog, scores: Scores | None) -> Agreement:
    """Among the slots of one day and depth: do the better positions get more clicks?

    Without `scores`, the log's own rates say which are better.
    """
    if scores is None:
        rates = reference_rates(log)
        scores = Scores(np.bincount(log.lists.list_of_slot, rates), rates)
    clicks, shown, rates = slot_outcomes(log, scores)
    cell = _groups(log, by_position=True)[2]
    rates = np.bincount(cell, shown * rates)[cell] / np.bincount(cell, shown)[cell]
    return _agreement(log, SlotOutcomes(clicks, shown, rates), by_position=False)


def _groups(log: ClickLog, by_position: bool) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The log's days, and each slot's day and group."""
    lists = log.lists
    row = lists.list_of_slot
    starts = np.where(lists.time == NO_TIME, NO_TIME, lists.time // DAY * DAY)
    days, day = np.unique(starts, return_inverse=True)
    group = group_numbers(day, lists.page_depth)[row]
    return days, day[row], group_numbers(group, lists.position) if by_position else group


def _agreement(log: ClickLog, outcomes: SlotOutcomes, by_position: bool) -> Agreement:
    clicks, shown, rates = outcomes
    days, day, group = _groups(log, by_position)

    def total(values: np.ndarray) -> np.ndarray:
        return np.bincount(group, values)[group]

    by_chance = shown / total(shown)
    predicted = shown * rates / total(shown * rates)
    lift = np.log(predicted / by_chance)
    spread = (lift - total(predicted * lift)) ** 2
    in_group = total(clicks)
    return Agreement(
        days,
        clicks=np.bincount(day, clicks),
        saved=np.bincount(day, clicks * lift),
        if_right=np.bincount(day, in_group * predicted * lift),
        if_chance=np.bincount(day, in_group * by_chance * lift),
        variance=np.bincount(day, in_group * predicted * spread),
    )

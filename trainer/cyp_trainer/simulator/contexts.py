"""When and where a list is shown, and what that does to its users."""

from itertools import product
from typing import NamedTuple

import numpy as np

from cyp_model.lists import NO_TIME, PERIOD_SECONDS
from cyp_model.schema import DEFAULT_SCHEMA
from cyp_model.times import DAY

OPENING = 1_767_571_200  # Monday 5 January 2026, UTC


class Period(NamedTuple):
    first_day: int
    days: int

    @property
    def middle(self) -> float:
        return self.first_day + self.days / 2


TRAIN_PERIOD = Period(0, 28)
TEST_PERIOD = Period(28, 14)

_PLACEMENT_SHARES = {"top": 0.8, "bottom": 0.2}
_DEVICE_SHARES = {"desktop": 0.45, "mobile": 0.45, "tablet": 0.1}
_LOCATION_SHARES = {"us": 0.6, "uk": 0.25, "ca": 0.15}
_PLACEMENT_ATTENTION = {"top": 1.06, "bottom": 0.76}
_LOCATION_ATTENTION = {"us": 1.02, "uk": 0.95, "ca": 1.0}
_DEVICE_PATIENCE = {"desktop": 0.88, "mobile": 0.76, "tablet": 0.82}
_MEAN_PATIENCE = 0.82
_WEEKDAYS = np.array([0.98, 0.97, 0.97, 0.98, 0.99, 1.05, 1.06])
_QUARTERS_OF_A_DAY = np.array([0.95, 0.98, 1.01, 1.06])

CONTEXTS: list[tuple[str, ...]] = list(product(_PLACEMENT_SHARES, _DEVICE_SHARES, _LOCATION_SHARES))
_SHARES = [_PLACEMENT_SHARES[p] * _DEVICE_SHARES[d] * _LOCATION_SHARES[place] for p, d, place in CONTEXTS]


class ViewingConditions(NamedTuple):
    """Each array has a value for each list."""

    day: np.ndarray  # since the market opened
    attention: np.ndarray  # multiplies the chance that a user examines the list
    patience: np.ndarray  # the chance of reading one more ad


def draw_contexts(count: int, period: Period, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """The times of `count` impressions in epoch seconds, and their indices in CONTEXTS."""
    time = OPENING + period.first_day * DAY + rng.integers(period.days * DAY, size=count)
    return time, rng.choice(len(CONTEXTS), count, p=_SHARES)


def conditions_at(
    time: np.ndarray, contexts: list[tuple[str, ...]], context: np.ndarray, period: Period
) -> ViewingConditions:
    """A context that is not given is average, and a time that is not given is the middle of `period`."""
    timed = time != NO_TIME
    elapsed = np.where(timed, time, OPENING) - OPENING
    seasonality = _WEEKDAYS[elapsed // DAY % 7] * _QUARTERS_OF_A_DAY[elapsed % DAY // PERIOD_SECONDS]

    def effect(column: str, effects: dict[str, float], average: float) -> np.ndarray:
        place = DEFAULT_SCHEMA.names("request").index(column)
        return np.array([effects.get(values[place], average) for values in contexts])[context]

    attention = effect("placement", _PLACEMENT_ATTENTION, 1) * effect("location", _LOCATION_ATTENTION, 1)
    return ViewingConditions(
        day=np.where(timed, elapsed // DAY, period.middle),
        attention=attention * np.where(timed, seasonality, 1),
        patience=effect("device", _DEVICE_PATIENCE, _MEAN_PATIENCE),
    )

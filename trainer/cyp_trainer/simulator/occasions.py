"""When and where a list is shown, and what that does to its users."""

from itertools import product
from typing import NamedTuple

import numpy as np

from cyp_model.lists import NO_TIME, PERIOD_SECONDS, Context

DAY = 86_400
OPENING = 1_767_571_200  # Monday 5 January 2026, UTC


class Period(NamedTuple):
    first_day: int
    days: int

    @property
    def middle(self) -> float:
        return self.first_day + self.days / 2


EARLIER, LATER = Period(0, 28), Period(28, 14)

# Each has its share of traffic, then its effect.
_PLACEMENTS = {"top": (0.8, 1.06), "bottom": (0.2, 0.76)}  # on attention
_DEVICES = {"desktop": (0.45, 0.88), "mobile": (0.45, 0.76), "tablet": (0.1, 0.82)}  # patience
_LOCATIONS = {"us": (0.6, 1.02), "uk": (0.25, 0.95), "ca": (0.15, 1.0)}  # on attention
_MEAN_PATIENCE = 0.82
_WEEKDAYS = np.array([0.98, 0.97, 0.97, 0.98, 0.99, 1.05, 1.06])
_QUARTERS_OF_A_DAY = np.array([0.95, 0.98, 1.01, 1.06])

CONTEXTS = [Context(*parts) for parts in product(_PLACEMENTS, _DEVICES, _LOCATIONS)]
_SHARES = [_PLACEMENTS[p][0] * _DEVICES[d][0] * _LOCATIONS[place][0] for p, d, place in CONTEXTS]


def draw_occasions(count: int, period: Period, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Times, and indices of CONTEXTS."""
    time = OPENING + period.first_day * DAY + rng.integers(period.days * DAY, size=count)
    return time, rng.choice(len(CONTEXTS), count, p=_SHARES)


def circumstances(
    time: np.ndarray, contexts: list[Context], context: np.ndarray, period: Period
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Day, attention and patience. What is not given is average, in the middle of `period`."""
    timed = time != NO_TIME
    elapsed = np.where(timed, time, OPENING) - OPENING
    rhythm = _WEEKDAYS[elapsed // DAY % 7] * _QUARTERS_OF_A_DAY[elapsed % DAY // PERIOD_SECONDS]
    attention = [
        _PLACEMENTS.get(placement, (0, 1))[1] * _LOCATIONS.get(location, (0, 1))[1]
        for placement, _, location in contexts
    ]
    patience = [_DEVICES.get(device, (0, _MEAN_PATIENCE))[1] for _, device, _ in contexts]
    return (
        np.where(timed, elapsed // DAY, period.middle),
        np.array(attention)[context] * np.where(timed, rhythm, 1),
        np.array(patience)[context],
    )

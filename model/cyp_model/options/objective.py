"""Clicks, revenue or a mix. Each is the sum over slots of the click rate times what a click is worth."""

from typing import Any, NamedTuple

import numpy as np

from cyp_model.errors import RequestError
from cyp_model.requests.messages import ComposedList, Mix, Objective
from cyp_model.scene import Scene

_NAMED = {None: Mix(clicks=1.0), "clicks": Mix(clicks=1.0), "revenue": Mix(revenue=1.0)}


class Goal(NamedTuple):
    mix: Mix
    bids: np.ndarray  # of each of the scene's ads; zeros if revenue does not count

    @property
    def click_values(self) -> np.ndarray:
        return self.mix.clicks + self.mix.revenue * self.bids

    def revenues(self, rates: np.ndarray, members: np.ndarray, starts: np.ndarray) -> np.ndarray:
        """Of each list, when the lists' slots are laid end to end."""
        of_slot = np.repeat(np.arange(len(starts) - 1), starts[1:] - starts[:-1])
        return np.bincount(of_slot, rates * self.bids[members], len(starts) - 1)

    def score(self, click_yield: Any, revenue: Any) -> Any:
        return self.mix.clicks * click_yield + self.mix.revenue * revenue

    def report(self, best: ComposedList, revenue: Any) -> None:
        best.score = self.score(best.click_yield, float(revenue))
        best.revenue = float(revenue) if self.mix.revenue else None


def mix_of(objective: Objective | None) -> Mix:
    return objective if isinstance(objective, Mix) else _NAMED[objective]


def goal_of(scene: Scene) -> Goal:
    mix, bids = mix_of(scene.request.objective), scene.request.bids or {}
    if not mix.revenue:
        if not mix.clicks:
            raise RequestError("invalid_request", "give clicks or revenue a weight above 0", "objective")
        return Goal(mix, np.zeros(len(scene.ids)))
    scene.need_click_rates("objective")
    try:
        return Goal(mix, np.fromiter(map(bids.__getitem__, scene.ids), float, len(scene.ids)))
    except KeyError as ad:
        raise RequestError("missing_bid", f"the ad {ad} has no bid; revenue needs them all", "bids") from None

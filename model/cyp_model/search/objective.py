"""Clicks, revenue or a mix. Each is the sum over slots of the click rate times what a click is worth."""

from typing import Any, NamedTuple

import numpy as np

from cyp_model.errors import RequestError
from cyp_model.requests.encoded import EncodedRequest
from cyp_model.requests.messages import ComposedList, Mix, ObjectiveOption

_NAMED = {None: Mix(clicks=1.0), "clicks": Mix(clicks=1.0), "revenue": Mix(revenue=1.0)}


class Objective(NamedTuple):
    mix: Mix
    bids: np.ndarray  # (ads,): zeros if revenue does not count

    @property
    def click_values(self) -> np.ndarray:
        """(ads,): what a click on each ad adds to the score."""
        return self.click_values_at(self.bids)

    def click_values_at(self, bids: np.ndarray) -> np.ndarray:
        """The same under other bids. The search and the auction know the objective by this alone."""
        return self.mix.clicks + self.mix.revenue * bids

    def revenues(self, rates: np.ndarray, slots: np.ndarray, starts: np.ndarray) -> np.ndarray:
        """Of each list, when the lists' slots are laid end to end."""
        list_of_slot = np.repeat(np.arange(len(starts) - 1), starts[1:] - starts[:-1])
        return np.bincount(list_of_slot, rates * self.bids[slots], len(starts) - 1)

    def score(self, click_yield: Any, revenue: Any) -> Any:
        return self.mix.clicks * click_yield + self.mix.revenue * revenue

    def report(self, best: ComposedList, revenue: Any) -> None:
        best.score = self.score(best.click_yield, float(revenue))
        best.revenue = float(revenue) if self.mix.revenue else None


def mix_of(option: ObjectiveOption | None) -> Mix:
    return option if isinstance(option, Mix) else _NAMED[option]


def objective_of(encoded: EncodedRequest) -> Objective:
    mix = mix_of(encoded.request.objective)
    count = encoded.ad_count
    if not mix.revenue:
        if encoded.request.auction:
            raise RequestError(
                "invalid_request",
                "an auction needs bids to count; make the objective revenue, or a mix with it",
                "objective",
            )
        if not mix.clicks:
            raise RequestError("invalid_request", "give clicks or revenue a weight above 0", "objective")
        return Objective(mix, np.zeros(count))
    encoded.need_click_rates("objective")
    bids = encoded.request.bids or {}
    try:
        return Objective(mix, np.fromiter(map(bids.__getitem__, encoded.ids), float, count))
    except KeyError as ad:
        raise RequestError("missing_bid", f"the ad {ad} has no bid; revenue needs them all", "bids") from None

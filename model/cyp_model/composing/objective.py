"""Clicks, revenue, conversions, their value or a mix. Each sums click rates times what a click is worth."""

from typing import NamedTuple

import numpy as np

from cyp_model.errors import RequestError
from cyp_model.jit import exact_leaf
from cyp_model.limits import MAX_DISTINCT_ADS
from cyp_model.requests.encoded import EncodedRequest
from cyp_model.requests.messages import ComposedList, Mix, ObjectiveOption

_NAMED = {name: Mix(**{name: 1.0}) for name in Mix.__struct_fields__}
_ZEROS = np.zeros(MAX_DISTINCT_ADS)  # Requests share it, and never write to it.


class Objective(NamedTuple):
    """Each array is (ads,): what a click on the ad brings of one thing, or zeros if that does not count."""

    mix: Mix
    bids: np.ndarray
    conversions: np.ndarray
    values: np.ndarray

    @property
    def click_values(self) -> np.ndarray:
        """(ads,): what a click on each ad adds to the score."""
        return self.click_values_at(self.bids)

    def click_values_at(self, bids: np.ndarray) -> np.ndarray:
        """The same under other bids. Composing and the auction know the objective by this alone."""
        return bids if self.mix is _NAMED["revenue"] else self.mix.clicks + self._gains(bids)

    def scores(self, encoded: EncodedRequest) -> np.ndarray:
        """Of each list that the request gives."""
        starts = encoded.starts
        list_of_slot = np.repeat(np.arange(len(starts) - 1), starts[1:] - starts[:-1])
        gains = encoded.rates * self._gains(self.bids)[encoded.slots]
        return self.mix.clicks * encoded.click_yields + np.bincount(list_of_slot, gains, len(starts) - 1)

    def report(self, best: ComposedList, rows: np.ndarray, rates: np.ndarray) -> None:
        """`rows` and `rates` are those of the list's slots."""
        mix = self.mix
        best.score = mix.clicks * best.click_yield
        if mix.revenue:
            best.revenue = expected_sum(self.bids, rows, rates)
            best.score += mix.revenue * best.revenue
        if mix.conversions:
            best.conversions = expected_sum(self.conversions, rows, rates)
            best.score += mix.conversions * best.conversions
        if mix.value:
            best.value = expected_sum(self.values, rows, rates)
            best.score += mix.value * best.value

    def _gains(self, bids: np.ndarray) -> np.ndarray:
        """What each ad's click is worth, beyond being a click."""
        gains = self.mix.revenue * bids
        if self.mix.conversions or self.mix.value:
            gains += self.mix.conversions * self.conversions + self.mix.value * self.values
        return gains


@exact_leaf
def expected_sum(by_ad: np.ndarray, rows: np.ndarray, rates: np.ndarray) -> float:
    """What one impression of a list brings, from what a click on each ad does."""
    total = 0.0
    for slot, row in enumerate(rows):
        total += rates[slot] * by_ad[row]
    return total


def mix_of(option: ObjectiveOption | None) -> Mix:
    return option if isinstance(option, Mix) else _NAMED[option or "clicks"]


def objective_of(encoded: EncodedRequest) -> Objective:
    mix = mix_of(encoded.request.objective)
    if encoded.request.auction and not mix.revenue:
        message = "an auction needs bids to count; make the objective revenue, or a mix with it"
        raise RequestError("invalid_request", message, "objective")
    if not (mix.clicks or mix.revenue or mix.conversions or mix.value):
        message = "give clicks, revenue, conversions or value a weight above 0"
        raise RequestError("invalid_request", message, "objective")
    zeros = _ZEROS[: encoded.ad_count]
    bids = _bids(encoded) if mix.revenue else zeros
    if not (mix.conversions or mix.value):
        return Objective(mix, bids, zeros, zeros)
    rates, values = encoded.prospects
    if rates is None:
        message = (
            "this model knows no conversions; leave them and their value out, or train with --conversions"
        )
        raise RequestError("needs_conversions", message, "objective")
    if not mix.value:
        return Objective(mix, bids, rates, zeros)
    if values is None:
        message = "this model knows no values; leave value out, or train on a log that has conversion_value"
        raise RequestError("needs_conversions", message, "objective")
    return Objective(mix, bids, rates, rates * values)


def _bids(encoded: EncodedRequest) -> np.ndarray:
    encoded.need_click_rates("objective")
    bids = encoded.request.bids or {}
    try:
        return np.fromiter(map(bids.__getitem__, encoded.ids), float, encoded.ad_count)
    except KeyError as ad:
        raise RequestError("missing_bid", f"the ad {ad} has no bid; revenue needs them all", "bids") from None

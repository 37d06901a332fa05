"""A request's auction: who may be shown, and what each ad pays."""

from functools import cached_property

import numpy as np

from cyp_model.auction.alternatives import alternatives
from cyp_model.auction.price_rules import Choices, second_price_values, vcg_values
from cyp_model.auction.proving import PriceProof
from cyp_model.composing.best_list import SMALL_POOL, Composition
from cyp_model.composing.objective import Objective, expected_sum
from cyp_model.composing.rules import OPEN, Rules, infeasible
from cyp_model.jit import kernel
from cyp_model.requests.encoded import EncodedRequest
from cyp_model.requests.messages import DEFAULT_RULE, Auction, ComposedList


class Auctioneer:
    """Its prices are (ads,): an ad's price in the best list, or else its reserve. Explored lists use them."""

    def __init__(self, encoded: EncodedRequest, objective: Objective, auction: Auction) -> None:
        self._encoded = encoded
        self._objective = objective
        self._rule = auction.rule or DEFAULT_RULE
        self._reserves = _reserves(encoded, auction.reserve)
        self._click_values = objective.click_values
        self._floors = objective.click_values_at(self._reserves)
        self.eligible = objective.bids >= self._reserves

    @cached_property
    def _unpaid(self) -> np.ndarray:
        return self._objective.click_values_at(np.zeros(self._encoded.ad_count))

    def price_lists(self, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The request's lists' scores, with -inf where an ad may not be shown, and the prices."""
        encoded = self._encoded
        depths = np.diff(encoded.starts)
        filled = np.arange(depths.max()) < depths[:, None]
        ads = np.full(filled.shape, OPEN)
        ads[filled] = encoded.slots
        rates = np.zeros(filled.shape)
        rates[filled] = encoded.rates

        barred = encoded.lists_with(~(self.eligible & encoded.relevant()))
        if barred.all():
            message = "every list has an ad that bids under its reserve; add the list [], which shows nothing"
            raise infeasible(message, "lists")
        scores = np.where(barred, -np.inf, scores)
        winner = int(scores.argmax())
        order = np.append(winner, np.flatnonzero(~barred))
        choices = Choices(ads[order], rates[order])
        # The lists are fixed, so an ad cannot withdraw from them.
        return scores, self._prices(encoded.rows_of(winner), choices, withdraws=False)

    def price_composed(self, rules: Rules, found: Composition) -> tuple[np.ndarray, bool]:
        """The prices, and whether both they and the list are exact."""
        best = found.best
        if self._rule == "first_price" or len(best) == 0:
            return self._at_bids(best), found.exact
        choices = alternatives(self._encoded, rules, found, for_vcg=self._rule == "vcg")
        exact = found.exact and rules.max_depth == 1  # The runner-up is then among the choices.
        if found.exact and self._encoded.ad_count <= SMALL_POOL:
            proof = PriceProof(self._encoded, rules, self._click_values, choices)
            for slot, ad in enumerate(best):
                if self._rule == "vcg":
                    proof.prove_vcg(slot, self._unpaid[ad])
                else:
                    proof.prove_second_price(slot, self._floors[ad])
            choices = proof.choices
            exact = proof.exact
        return self._prices(best, choices, withdraws=True), exact

    def _prices(self, best: np.ndarray, choices: Choices, withdraws: bool) -> np.ndarray:
        if self._rule == "first_price":
            return self._at_bids(best)
        if self._rule == "vcg":
            values = vcg_values(choices, self._click_values, self._unpaid[best], withdraws)
        else:
            values = second_price_values(choices, self._click_values, self._floors[best])
        by_ad = (self._reserves, self._objective.bids, self._floors, self._click_values)
        return _prices_at(values, best, self._objective.mix.revenue, *by_ad)

    def _at_bids(self, best: np.ndarray) -> np.ndarray:
        prices = self._reserves.copy()
        prices[best] = self._objective.bids[best]
        return prices


@kernel
def _prices_at(
    values: np.ndarray,
    best: np.ndarray,
    revenue_weight: float,
    reserves: np.ndarray,
    bids: np.ndarray,
    floors: np.ndarray,
    ceilings: np.ndarray,
) -> np.ndarray:
    """The bids that give `best` its click `values`. The last two have those at the reserves and bids."""
    prices = reserves.copy()
    for slot, ad in enumerate(best):
        premium = (min(max(values[slot], floors[ad]), ceilings[ad]) - floors[ad]) / revenue_weight
        prices[ad] = min(reserves[ad] + premium, bids[ad])
    return prices


def report_prices(shown: ComposedList, prices: np.ndarray, rows: np.ndarray, rates: np.ndarray) -> None:
    """`prices` is (ads,). `rows` and `rates` are those of the list's slots."""
    shown.prices = prices[rows].tolist()
    shown.charged = expected_sum(prices, rows, rates)


def _reserves(encoded: EncodedRequest, reserve: float | dict[str, float] | None) -> np.ndarray:
    if isinstance(reserve, dict):
        return np.array([reserve.get(ad, 0.0) for ad in encoded.ids], float)
    return np.full(encoded.ad_count, reserve or 0.0, float)

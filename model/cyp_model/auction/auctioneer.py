"""A request's auction: who may be shown, and what each ad pays."""

from functools import cached_property

import numpy as np

from cyp_model.auction.alternatives import alternatives
from cyp_model.auction.price_rules import Choices, second_price_values, vcg_values
from cyp_model.auction.proving import PriceProof
from cyp_model.composing.best_list import SMALL_POOL, Composition
from cyp_model.composing.objective import Objective
from cyp_model.composing.rules import OPEN, Rules, infeasible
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
            return self._or_reserves(best, self._objective.bids[best]), found.exact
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
        bids = self._objective.bids[best]
        if self._rule == "first_price":
            return self._or_reserves(best, bids)
        floors = self._floors[best]
        ceilings = self._click_values[best]
        if self._rule == "vcg":
            values = vcg_values(choices, self._click_values, self._unpaid[best], withdraws)
        else:
            values = second_price_values(choices, self._click_values, floors)
        premiums = (values.clip(floors, ceilings) - floors) / self._objective.mix.revenue
        return self._or_reserves(best, np.minimum(self._reserves[best] + premiums, bids))

    def _or_reserves(self, best: np.ndarray, prices_in_best: np.ndarray) -> np.ndarray:
        prices = self._reserves.copy()
        prices[best] = prices_in_best
        return prices


def report_prices(shown: ComposedList, prices: np.ndarray, rates: np.ndarray) -> None:
    """`prices` and `rates` are (slots,)."""
    shown.prices = prices.tolist()
    shown.charged = float(rates @ prices)


def _reserves(encoded: EncodedRequest, reserve: float | dict[str, float] | None) -> np.ndarray:
    if isinstance(reserve, dict):
        return np.array([reserve.get(ad, 0.0) for ad in encoded.ids], float)
    return np.full(encoded.ad_count, reserve or 0.0, float)

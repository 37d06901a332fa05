"""Makes a small pool's prices exact, by composing again under lower bids."""

import numpy as np

from cyp_model.auction.price_rules import Choices, turning_points
from cyp_model.composing.best_list import find_best_list
from cyp_model.composing.rules import OPEN, Rules, scaled, without
from cyp_model.errors import RequestError
from cyp_model.requests.encoded import EncodedRequest

_MAX_ATTEMPTS = 16  # for one ad


class PriceProof:
    """Adds to `choices` the lists that set the prices. It stops once a composed list is not `exact`."""

    def __init__(
        self, encoded: EncodedRequest, rules: Rules, click_values: np.ndarray, choices: Choices
    ) -> None:
        self.choices = choices
        self.exact = True
        self._encoded = encoded
        self._rules = rules
        self._click_values = click_values

    def prove_second_price(self, slot: int, floor: float) -> None:
        """A list that beats the known ones at any click value also does at one of their turning points."""
        tried: set[float] = set()
        while self.exact:
            points = set(turning_points(self.choices, self._click_values, slot, floor).tolist()) - tried
            if not points:
                return
            tried.add(max(points))
            self._add_best(self._rules_with(slot, max(points)))
            self.exact &= len(tried) <= _MAX_ATTEMPTS

    def prove_vcg(self, slot: int, unpaid: float) -> None:
        """`unpaid` is the ad's click value at a bid of 0."""
        rules = without(self._rules, self.choices.ads[0, slot])
        if self.exact and not (rules and self._add_best(rules)):
            self._add_best(self._rules_with(slot, unpaid))

    def _rules_with(self, slot: int, click_value: float) -> Rules:
        click_values = self._click_values.copy()
        click_values[self.choices.ads[0, slot]] = click_value
        return self._rules._replace(click_values=scaled(click_values))

    def _add_best(self, rules: Rules) -> bool:
        """Whether any list meets the rules."""
        try:
            found = find_best_list(self._encoded.snapshot.boxed, self._encoded.ads, rules)
        except RequestError as refusal:
            self.exact &= refusal.code == "infeasible"
            return False
        self.exact &= found.exact
        depth = len(found.best)
        ads = np.full(self._rules.max_depth, OPEN)
        ads[:depth] = found.best
        if not (self.choices.ads == ads).all(axis=1).any():
            rates = np.zeros(len(ads))
            rates[:depth] = found.scored.rates
            self.choices = Choices(np.vstack([self.choices.ads, ads]), np.vstack([self.choices.rates, rates]))
        return True

"""The result of an A/B test, from a log whose rows name their arm."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from cyp_model.schema import Column
from cyp_trainer.evaluation.bootstrap import Bootstrap, Estimate
from cyp_trainer.evaluation.result_table import Table
from cyp_trainer.evaluation.traffic_split import Assignment, SplitCheck, check_split
from cyp_trainer.reading import Events
from cyp_trainer.reading.names import PRICES

PRICE_COLUMNS = tuple(Column(name, "slot", "number") for name in PRICES)
LEAST_LIFT = 0.01  # No test is sized to find a smaller change.
LEAST_EVENTS = 20  # With fewer clicks or conversions in an arm, resampling understates the noise.
_STANDARD_ERRORS_TO_DECIDE = 2.8  # for a 95% interval that leaves out zero four times in five


class ArmResult(NamedTuple):
    requests: int
    keys: int
    per_request: dict[str, Estimate]  # clicks, and revenue and conversions if the log has them


@dataclass(frozen=True, eq=False)
class AbTest:
    control: str
    arms: dict[str, ArmResult]
    split: SplitCheck
    units: str  # what the intervals resample
    left_out: dict[str, int]  # requests, by cause

    @property
    def challengers(self) -> list[str]:
        """From the most clicks per request to the fewest."""
        others = [name for name in self.arms if name != self.control]
        return sorted(others, key=lambda name: -self.arms[name].per_request["clicks"].value)

    def lifts(self, name: str) -> dict[str, Estimate]:
        """How far each of an arm's figures is above the control's, as a share of that."""
        control = self.arms[self.control].per_request
        own = self.arms[name].per_request
        return {outcome: (own[outcome] - base).as_share_of(base) for outcome, base in control.items()}

    def verdict(self, lift: Estimate) -> str:
        return "within noise" if self.split.fault else lift.verdict

    def requests_to_decide(self, lift: Estimate) -> int | None:
        """How many more it takes to tell a lift of this size from none. None if that is done or unknown."""
        if self.split.fault or not lift.within_noise or lift.interval is None:
            return None
        clear_lift = _STANDARD_ERRORS_TO_DECIDE * np.nanstd(lift.draws)
        growth = (clear_lift / max(abs(lift.value), LEAST_LIFT)) ** 2
        more = sum(arm.requests for arm in self.arms.values()) * max(growth - 1, 0)
        return math.ceil(float(f"{more:.2g}"))

    def to_json(self) -> dict[str, Any]:
        def judged(lift: Estimate) -> dict[str, Any]:
            needed = self.requests_to_decide(lift)
            return lift.to_json() | {"verdict": self.verdict(lift), "more_requests_needed": needed}

        arms: dict[str, dict[str, Any]] = {}
        for name, arm in self.arms.items():
            figures = {outcome: figure.to_json() for outcome, figure in arm.per_request.items()}
            arms[name] = {"requests": arm.requests, "keys": arm.keys, **figures}
        for name in self.challengers:
            arms[name]["lift"] = {outcome: judged(lift) for outcome, lift in self.lifts(name).items()}
        return {
            "control": self.control,
            "arms": arms,
            "split": self.split._asdict(),
            "left_out": self.left_out,
        }

    def table(self, name: str) -> Table:
        """Of one challenger against the control."""
        control = self.arms[self.control]
        arm = self.arms[name]
        rows: list[list[str | Estimate]] = []
        for outcome, lift in self.lifts(name).items():
            result = "not to be trusted" if self.split.fault else lift.verdict
            needed = self.requests_to_decide(lift)
            if needed:
                result += f"; needs about {needed:,} more requests"
            rows.append(
                [outcome.capitalize(), control.per_request[outcome], arm.per_request[outcome], lift, result]
            )
        note = [
            f"{self.control} had {control.requests:,} requests, and {name} had {arm.requests:,}. "
            f"Brackets hold 95% intervals over {self.units}.",
            f"The split is broken: {self.split.fault}." if self.split.fault else self.split.remark,
            *(f"Left out: {count:,} requests {cause}." for cause, count in self.left_out.items()),
        ]
        terms = {
            "Lift": f"How far {name} is above {self.control}, as a share of it. Higher is better.",
            "Revenue": "Clicks times their logged prices, or their bids where there is no price.",
            "More requests": "What it takes, in all arms, for four chances in five to confirm the lift seen "
            f"so far, or one of {LEAST_LIFT:.0%} if that is larger.",
        }
        columns = ("Per request", self.control, name, "Lift", "Result")
        return Table(f"A/B test: {name} against {self.control}", columns, rows, "\n".join(note), terms)


def compare_arms(events: Events, assignment: Assignment, candidate_share: float | None = None) -> AbTest:
    """`candidate_share` is the intended share outside the control arm, in place of the one in the log."""
    outcomes = {name: totals[assignment.rows] for name, totals in _outcomes(events).items()}
    bootstrap = Bootstrap(assignment.key.max() + 1)

    def result_of(arm: int) -> ArmResult:
        own = assignment.arm == arm
        figures = {}
        for name, totals in outcomes.items():
            figure = bootstrap.mean(assignment.key[own], totals[own])
            is_thin = np.count_nonzero(totals[own]) < LEAST_EVENTS
            figures[name] = Estimate(figure.value) if is_thin else figure
        return ArmResult(int(own.sum()), assignment.keys_in(arm), figures)

    arms = {name: result_of(arm) for arm, name in enumerate(assignment.names)}
    split = check_split(assignment, bootstrap, candidate_share or assignment.candidate_share)
    return AbTest(assignment.names[0], arms, split, assignment.units, assignment.left_out)


def _outcomes(events: Events) -> dict[str, np.ndarray]:
    """Each request's totals."""
    log = events.log
    row = log.lists.list_of_slot
    outcomes = {"clicks": log.clicks}
    prices = _click_prices(events)
    if log.has_slot_clicks and not np.isnan(prices).all():
        outcomes["revenue"] = np.bincount(row, log.slot_clicks * np.nan_to_num(prices), len(log))
    if log.conversions is not None:
        outcomes["conversions"] = np.bincount(row, log.conversions.counts, len(log))
    return outcomes


def _click_prices(events: Events) -> np.ndarray:
    """What a click on each slot paid, shape (slots,): its price, or else its bid, or else NaN."""
    lists = events.log.lists
    prices = np.full(len(lists.ad), np.nan)
    for column in PRICE_COLUMNS:
        feature = lists.features.get(column.name)
        if feature and feature.labels is None and column.name not in lists.schema.names("request"):
            prices = np.where(np.isnan(prices), feature.values, prices)
    row = lists.list_of_slot
    for slot in np.flatnonzero(np.isnan(prices) & (events.log.slot_clicks > 0)):
        bids = events.field("bids", row[slot])
        bid = bids.get(lists.ad_ids[lists.ad[slot]]) if isinstance(bids, dict) else None
        if isinstance(bid, int | float):
            prices[slot] = bid
    return prices

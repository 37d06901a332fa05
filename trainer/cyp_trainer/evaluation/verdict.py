"""Whether a model beats what runs today, by how much and how surely, in words."""

from typing import NamedTuple

from cyp_trainer.evaluation.ab_test import AbTest
from cyp_trainer.evaluation.baseline import Reference
from cyp_trainer.evaluation.bootstrap import Estimate
from cyp_trainer.evaluation.off_policy import PolicyValue
from cyp_trainer.evaluation.slices import Weakness

_RELATIONS = {"better": "better than", "worse": "worse than", "within noise": "within noise of"}


class Verdict(NamedTuple):
    word: str  # "better", "worse" or "within noise"
    basis: str | None  # None if the log does not tell what runs today
    gain: Estimate  # as a share
    sentence: str  # with no full stop


def on_baseline(gain: Estimate, incumbent: Reference) -> Verdict:
    """`gain` is the share of the incumbent's log loss that the model saves."""
    today = f"{incumbent.name}, given offsets for position" if incumbent.got_offsets else incumbent.name
    error = _amount(gain, "less", "more", "error, by log loss")
    return _on_the_model("baseline", gain, f"what runs today ({today}): it predicts clicks with {error}")


def on_ab_test(test: AbTest) -> Verdict:
    """Of the challenger with the most clicks."""
    name = test.challengers[0]
    lifts = test.lifts(name)
    clicks = lifts.pop("clicks")
    word = test.verdict(clicks)
    if test.split.fault:
        return Verdict(word, "ab_test", clicks, f"The A/B test cannot be trusted: {test.split.fault}")
    earned = [_amount(clicks, "more", "fewer", "clicks per request")]
    for outcome, lift in lifts.items():
        earned.append(_amount(lift, "more", "less" if outcome == "revenue" else "fewer", outcome))
    relation = f'"{name}" is {_RELATIONS[word]} what runs today ("{test.control}")'
    sentence = f"In the A/B test, {relation}: it earned {', and '.join(earned)}"
    needed = test.requests_to_decide(clicks)
    if needed:
        sentence += f"; deciding on clicks needs about {needed:,} more requests"
    return Verdict(word, "ab_test", clicks, sentence)


def on_replay(value: PolicyValue) -> Verdict:
    gain = value.figures["gain"].as_share_of(value.figures["logged"])
    earned = f"on the logged requests it would have earned {_amount(gain, 'more', 'fewer', 'clicks')}"
    return _on_the_model("off_policy", gain, f"what runs today: {earned}, estimated {value.estimator}")


def on_logged_lists(gain: Estimate) -> Verdict:
    earned = f"its picks among each query's logged lists earn {_amount(gain, 'more', 'fewer', 'clicks')}"
    return _on_the_model("logged_lists", gain, f"what runs today: {earned}")


def on_position_alone(gain: Estimate) -> Verdict:
    """For a log that tells nothing of what runs today."""
    error = _amount(gain, "less", "more", "error, by log loss")
    sentence = (
        "This log cannot tell whether the model beats what runs today, unless --baseline names a column of "
        f"today's predictions; beside position alone, it predicts clicks with {error}"
    )
    return Verdict("within noise", None, Estimate(), sentence)


def where_weak(weaknesses: list[Weakness]) -> str:
    if not weaknesses:
        return "No slice of the log is clearly weak."
    part, fault, _ = weaknesses[0]
    which = f"The weakest of {len(weaknesses)} weak slices" if len(weaknesses) > 1 else "The one weak slice"
    return f'{which} is "{part.label}", where {fault}.'


def _on_the_model(basis: str, gain: Estimate, rest: str) -> Verdict:
    return Verdict(gain.verdict, basis, gain, f"The model is {_RELATIONS[gain.verdict]} {rest}")


def _amount(gain: Estimate, if_gained: str, if_lost: str, what: str) -> str:
    """Such as "4.1% more clicks (95% interval: 2.0% to 6.3%)"."""
    if not gain.is_defined:
        return f"an unknown change in {what}"
    sign = 1 if gain.value >= 0 else -1
    places = 1 if abs(gain.value) >= 0.01 else 2
    toward = if_gained if sign > 0 else if_lost
    against = if_lost if sign > 0 else if_gained
    amount = f"{abs(gain.value):.{places}%} {toward} {what}"
    if gain.interval is None:
        return f"{amount} (too little data for an interval)"
    near, far = sorted(sign * bound for bound in gain.interval)
    if near >= 0:
        return f"{amount} (95% interval: {abs(near):.{places}%} to {far:.{places}%})"
    return f"{amount} (95% interval: {-near:.{places}%} {against} to {far:.{places}%} {toward})"

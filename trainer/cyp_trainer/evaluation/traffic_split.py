"""Which requests an A/B test assigned at random, and whether its split is sound."""

from typing import NamedTuple

import numpy as np
from scipy.special import bdtr

from cyp_model.errors import CypError
from cyp_model.lists import coded
from cyp_trainer.evaluation.bootstrap import Bootstrap
from cyp_trainer.reading import Events

CONTROL_NAMES = ("active", "control", "a", "0")
FALSE_ALARMS = 0.001
MOST_KEYS_IN_TWO_ARMS = 0.05
_STANDARD_ERRORS = 4


class Assignment(NamedTuple):
    """Each array has an entry for each request in the test."""

    rows: np.ndarray  # of the log
    arm: np.ndarray  # a place in `names`
    key: np.ndarray  # from 0. In a log with no bucket_key, each request is its own.
    time: np.ndarray
    names: list[str]  # the control first
    has_keys: bool
    candidate_share: float | None  # as the log states it
    left_out: dict[str, int]  # requests, by cause

    @property
    def units(self) -> str:
        return "keys" if self.has_keys else "requests"

    def keys_in(self, arm: int) -> int:
        return int(np.count_nonzero(np.bincount(self.key[self.arm == arm])))


class SplitCheck(NamedTuple):
    share: float  # of the keys, outside the control arm
    intended: float | None
    keys_in_two_arms: int
    fault: str | None
    remark: str


def assignment_of(events: Events) -> Assignment | None:
    """None unless the log has several arms."""
    names, arm = _filled_values(events.fields["arm"])
    if len(names) < 2:
        return None
    keys, key = _filled_values(events.fields["bucket_key"])
    conditions = {"with no arm": arm >= 0}
    if keys:
        conditions["with no bucket_key"] = key >= 0
    share, in_step = _largest_step(events.fields["candidate_share"])
    if share:
        conditions[f"from outside the split that gave the candidate {100 * share:g}%"] = in_step
    in_test = np.ones(len(events), bool)
    left_out = {}
    for cause, holds in conditions.items():
        if (in_test & ~holds).any():
            left_out[cause] = int(np.count_nonzero(in_test & ~holds))
        in_test &= holds

    rows = np.flatnonzero(in_test)
    sizes = np.bincount(arm[rows], minlength=len(names))
    order = sorted(np.flatnonzero(sizes), key=lambda n: (names[n].casefold() not in CONTROL_NAMES, -sizes[n]))
    if len(order) < 2:
        return None
    place = np.zeros(len(names), int)
    place[order] = np.arange(len(order))
    return Assignment(
        rows,
        arm=place[arm[rows]],
        key=np.unique(key[rows], return_inverse=True)[1] if keys else np.arange(len(rows)),
        time=events.log.lists.time[rows],
        names=[names[n] for n in order],
        has_keys=bool(keys),
        candidate_share=share,
        left_out=left_out,
    )


def _filled_values(cells: list[str | None]) -> tuple[list[str], np.ndarray]:
    """The distinct values, and each cell's place among them, which is -1 for a blank."""
    distinct, codes = coded([None, *(cell or None for cell in cells)])
    return distinct[1:], codes[1:].astype(np.int64) - 1


def _largest_step(cells: list[str | None]) -> tuple[float | None, np.ndarray]:
    """The candidate's share in the step of a ramp that tells the most, and a mask of that step's rows.

    Pooling the steps would compare one arm's early days with the other's late ones.
    """
    spelt, step = _filled_values(cells)
    try:
        shares = np.array(spelt, float)
    except ValueError:
        raise CypError("candidate_share is not always a number from 0 to 1; mend it, or drop it") from None
    evidence = np.bincount(step[step >= 0], minlength=len(shares)) * shares * (1 - shares)
    if not (evidence > 0).any():
        return None, step >= 0
    share = shares[np.nanargmax(evidence)]
    return float(share), np.append(shares == share, False)[step]


def check_split(assignment: Assignment, bootstrap: Bootstrap, intended: float | None) -> SplitCheck:
    """`bootstrap` is over the keys. `intended` is the share outside the control arm, if it is known."""
    keys = int(assignment.key.max()) + 1
    by_arm = [assignment.keys_in(arm) for arm in range(len(assignment.names))]
    in_two_arms = sum(by_arm) - keys
    outside = int(np.count_nonzero(np.bincount(assignment.key[assignment.arm > 0])))
    expected = intended or 1 - 1 / len(by_arm)
    chance = 2 * min(bdtr(outside, keys, expected), bdtr(keys - outside, keys, 1 - expected))
    seen = f"{outside / keys:.1%} of {keys:,} {assignment.units} are outside the control arm"

    fault = None
    if in_two_arms > MOST_KEYS_IN_TWO_ARMS * keys:
        fault = f"{in_two_arms:,} of {keys:,} keys are in two arms; read only the test's days, with --since"
    elif _shares_changed(assignment, bootstrap):
        fault = "the arms' shares changed during the log; read only the days of one split, with --since"
    elif intended and chance < FALSE_ALARMS:
        fault = f"{seen}, not {intended:.1%}; look for rows that one arm lost"
    if intended:
        remark = f"{seen}, where {intended:.1%} was intended."
    elif chance < FALSE_ALARMS:
        remark = f"{seen}, which is not an even split. Check it against yours with --candidate-share."
    else:
        remark = f"{seen}, which fits an even split."
    return SplitCheck(outside / keys, intended, in_two_arms, fault, remark)


def _shares_changed(assignment: Assignment, bootstrap: Bootstrap) -> bool:
    """From the first half of the requests to the second."""
    is_late = assignment.time > np.median(assignment.time)
    late, early = (
        bootstrap.mean(assignment.key[half], assignment.arm[half] > 0) for half in (is_late, ~is_late)
    )
    change = late - early
    return change.interval is not None and abs(change.value) > _STANDARD_ERRORS * np.nanstd(change.draws)

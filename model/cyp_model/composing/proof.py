"""Branch and bound over every list of one depth, which proves a list the best or finds a better one."""

import numpy as np

from cyp_model.composing.bounds import ABOVE, HIGH, HOPELESS, LOW, ceiling, ceilings_at, score_range
from cyp_model.composing.moves import copy_list, fits, worth
from cyp_model.composing.rules import OPEN, Rules
from cyp_model.jit import kernel
from cyp_model.kernels.logistic import logistic
from cyp_model.scoring.lists import ListScorer


@kernel
def exhaust(
    scorer: ListScorer, rules: Rules, ranges: np.ndarray, ads: np.ndarray, to_beat: float, steps: int
) -> tuple[float, int]:
    """Leaves in `ads` the best list that is worth more than `to_beat`, if there is one.

    Returns the higher worth, and the steps that are left: fewer than none if it had to stop early.
    """
    depth = len(ads)
    ceilings, rivals = ceilings_at(scorer, rules, ranges, depth)
    choices = np.zeros((depth, len(ranges)), np.int64)
    counts = np.zeros(depth, np.int64)
    after = np.zeros(depth + 1)  # the most that the positions from each one on can bring
    for position in range(depth - 1, -1, -1):
        highest = HOPELESS
        pin = rules.pinned[position]
        for n in range(len(rules.free) if pin == OPEN else 1):
            ad = rules.free[n] if pin == OPEN else pin
            if ceilings[position, ad] >= 0:
                choices[position, counts[position]] = ad
                highest = max(highest, ceilings[position, ad])
                counts[position] += 1
        if counts[position] == 0:
            return to_beat, steps
        after[position] = after[position + 1] + highest

    trial = np.zeros(depth, np.int64)
    tried = np.zeros(depth, np.int64)
    before = np.zeros(depth)
    position = 0
    while position >= 0 and steps >= 0:
        if tried[position] == counts[position]:
            tried[position] = 0
            position -= 1
            continue
        ad = trial[position] = choices[position, tried[position]]
        tried[position] += 1
        steps -= 1
        if before[position] + ceilings[position, ad] + after[position + 1] <= to_beat:
            continue
        if rules.pinned[position] == OPEN and not fits(rules, trial[:position], position, ad):
            continue
        steps -= depth
        low, high = score_range(scorer, ranges, trial[:position], ad, position, depth)
        most = ceiling(scorer, rules, ad, high, rivals[position])
        if most < 0 or before[position] + most + after[position + 1] <= to_beat:
            continue
        if position + 1 < depth:
            position += 1
            before[position] = before[position - 1] + most
            rivals[position, ABOVE, LOW] = rivals[position - 1, ABOVE, LOW] + logistic(low)
            rivals[position, ABOVE, HIGH] = rivals[position - 1, ABOVE, HIGH] + logistic(high)
        else:
            steps -= depth * depth
            found = worth(scorer, rules, trial)
            if found > to_beat:
                to_beat = found
                copy_list(trial, ads)
    return to_beat, steps

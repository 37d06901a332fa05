"""What a list is worth, and the small changes that may make it worth more."""

import numpy as np

from cyp_model.jit import kernel, leaf
from cyp_model.scoring.lists import ListScorer, score_list
from cyp_model.search.rules import OPEN, Rules

_MAX_SWEEPS = 4


@leaf
def worth(scorer: ListScorer, rules: Rules, ads: np.ndarray) -> float:
    """The list's score or, below zero, how far its slots are from the minimum click rate."""
    clicks = score_list(scorer, ads)
    if not scorer.link.logistic:
        return clicks
    score = shortfall = 0.0
    for i in range(len(ads)):
        score += rules.click_values[ads[i]] * scorer.rates[i]
        shortfall += max(0.0, rules.min_click_rate - scorer.rates[i])
    return -shortfall if shortfall > 0 else score


@leaf
def copy_list(source: np.ndarray, target: np.ndarray) -> None:
    for i in range(len(source)):
        target[i] = source[i]


@leaf
def fits(rules: Rules, ads: np.ndarray, position: int, ad: int) -> bool:
    """Whether a free ad may take the position, given the ads at the others."""
    clash = rules.pinned[position] != OPEN
    for i in range(len(ads)):
        clash |= i != position and rules.groups[ads[i]] == rules.groups[ad]
    return not clash


@leaf
def slide(rules: Rules, ads: np.ndarray, start: int, end: int) -> None:
    """Moves an ad from one open position to another. The unpinned ads between them close the gap."""
    step = 1 if end > start else -1
    at = start
    for position in range(start + step, end + step, step):
        if rules.pinned[position] == OPEN:
            moved = ads[at]
            ads[at] = ads[position]
            ads[position] = moved
            at = position


@kernel
def climb(scorer: ListScorer, rules: Rules, ads: np.ndarray, options: np.ndarray, anywhere: int) -> float:
    """Replaces ads with `options` while that helps, and returns the list's worth.

    The first `anywhere` options, and the list's own ads, may also enter at another position.
    """
    depth = len(ads)
    best = worth(scorer, rules, ads)
    trial = np.zeros(len(ads), np.int64)
    for _ in range(_MAX_SWEEPS):
        before = best
        for n in range(-1, len(options)):
            for out in range(depth):
                ad = ads[out] if n < 0 else options[n]
                if (n >= 0 and ad == ads[out]) or not fits(rules, ads, out, ad):
                    continue
                for into in range(depth):
                    if into == out or (n < anywhere and rules.pinned[into] == OPEN):
                        copy_list(ads, trial)
                        trial[out] = ad
                        slide(rules, trial, out, into)
                        tried = worth(scorer, rules, trial)
                        if tried > best:
                            best = tried
                            copy_list(trial, ads)
                            break
        if best == before:
            break
    return best

"""What a list is worth, and the small changes that may make it worth more."""

import numpy as np

from cyp_model.composing.rules import OPEN, Rules
from cyp_model.composing.shortlist import highest
from cyp_model.jit import exact_subroutine, kernel, leaf
from cyp_model.scoring.lists import ListScorer, score_list

SHALLOW = 6  # Lists up to this depth are cheap enough for the longest moves.
_SHALLOW_REACH = 5  # open positions that an ad passes in one move
_DEEP_REACH = 3
_REPLACING_STEPS = 1_000  # Over the cube of a list's depth, this many outsiders are tried for each ad,
_FEWEST_TRIED = 2  # or at least this many. Each enters in the ad's place, the best at the end too,
_ANYWHERE = 4  # and the best one in this many at every position.
_MAX_SWEEPS = 4
_RESERVES = 4  # Later sweeps rank only as many outsiders as one sweep can use up, and these.


@exact_subroutine
def worth(scorer: ListScorer, rules: Rules, ads: np.ndarray) -> float:
    """The list's score or, below zero, how far its slots are from the minimum click rate."""
    clicks = score_list(scorer, ads)
    if not scorer.link.logistic:
        return clicks
    score = shortfall = 0.0
    for i in range(len(ads)):
        score += rules.click_values[np.uint64(ads[i])] * scorer.rates[i]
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


@leaf
def last_open(rules: Rules, depth: int) -> int:
    """The lowest position with no pin, or -1."""
    position = depth - 1
    while position >= 0 and rules.pinned[position] != OPEN:
        position -= 1
    return position


@leaf
def rearrange(rules: Rules, ads: np.ndarray, start: int, end: int, swaps: bool, trial: np.ndarray) -> bool:
    """Writes to `trial` the list with an ad slid to `end`, or swapped with the ad there.

    Returns False instead if the move is too long, moves a pinned ad, or is the same as another move.
    """
    reach = _SHALLOW_REACH if len(ads) <= SHALLOW else _DEEP_REACH
    passed = 0
    for position in range(min(start, end), max(start, end)):
        passed += rules.pinned[position] == OPEN
    is_new = start < end if swaps else passed > 1  # A slide of one step is a swap.
    if not (is_new and passed <= reach and rules.pinned[start] == OPEN and rules.pinned[end] == OPEN):
        return False
    copy_list(ads, trial)
    if swaps:
        trial[start] = ads[end]
        trial[end] = ads[start]
    else:
        slide(rules, trial, start, end)
    return True


@kernel
def rank_outsiders(scorer: ListScorer, rules: Rules, ads: np.ndarray, options: np.ndarray) -> np.ndarray:
    """The options that are not in the list, the best first, by how each does in its last open position."""
    last = last_open(rules, len(ads))
    outsiders = np.empty(len(options), np.int64)
    worths = np.empty(len(options))
    trial = ads.copy()
    count = 0
    for ad in options:
        is_outside = last >= 0
        for shown in ads:
            is_outside &= shown != ad
        if is_outside:
            trial[last] = ad
            outsiders[count] = ad
            worths[count] = worth(scorer, rules, trial) if fits(rules, ads, last, ad) else -np.inf
            count += 1
    return highest(outsiders[:count], worths, count)


@leaf
def usual_breadth(depth: int) -> int:
    """How many outsiders to try in place of each ad. The deeper a list is, the more it costs to score."""
    return max(_FEWEST_TRIED, _REPLACING_STEPS // max(depth, 1) ** 3)


@leaf
def best_replacement(
    scorer: ListScorer,
    rules: Rules,
    ads: np.ndarray,
    out: int,
    outsiders: np.ndarray,
    breadth: int,
    spare: np.ndarray,
) -> float:
    """Finds a good list that has an outsider instead of the ad at `out`. Returns its worth, or -inf.

    It tries `breadth` outsiders, and those of that ad's group. `spare` is (2, depth), and the list is left in
    its first row.
    """
    depth = len(ads)
    last = last_open(rules, depth)
    anywhere = min(breadth, usual_breadth(depth)) // _ANYWHERE
    trial = spare[1]
    best = -np.inf
    count = 0
    for ad in outsiders:
        is_wanted = count < breadth or rules.groups[ad] == rules.groups[ads[out]]
        if not (is_wanted and ad != ads[out] and fits(rules, ads, out, ad)):
            continue
        count += 1
        for into in range(depth):
            may_enter = into == out or count <= anywhere or (count == 1 and into == last)
            if may_enter and rules.pinned[into] == OPEN:
                copy_list(ads, trial)
                trial[out] = ad
                slide(rules, trial, out, into)
                tried = worth(scorer, rules, trial)
                if tried > best:
                    best = tried
                    copy_list(trial, spare[0])
    return best


@leaf
def _reorder(scorer: ListScorer, rules: Rules, ads: np.ndarray, best: float, trial: np.ndarray) -> float:
    """Makes each move that raises the list's worth from `best`, and returns its new worth."""
    for start in range(len(ads)):
        for end in range(len(ads)):
            for swaps in (True, False):
                if not rearrange(rules, ads, start, end, swaps, trial):
                    continue
                tried = worth(scorer, rules, trial)
                if tried > best:
                    best = tried
                    copy_list(trial, ads)
    return best


@kernel
def _contenders(rules: Rules, ads: np.ndarray, outsiders: np.ndarray, count: int) -> np.ndarray:
    """The ads that are still worth trying: the list's own, the best outsiders, and those that it bars."""
    kept = np.empty(len(ads) + len(outsiders), np.int64)
    length = 0
    for position, ad in enumerate(ads):
        kept[length] = ad
        length += rules.pinned[position] == OPEN
    last = last_open(rules, len(ads))
    for place, ad in enumerate(outsiders):
        kept[length] = ad
        length += place < count or not fits(rules, ads, last, ad)
    return kept[:length]


@kernel
def climb(scorer: ListScorer, rules: Rules, ads: np.ndarray, options: np.ndarray, breadth: int) -> float:
    """Replaces ads with `options`, and moves them, while that helps. Returns the list's worth."""
    best = worth(scorer, rules, ads)
    spare = np.empty((2, len(ads)), np.int64)
    for _ in range(_MAX_SWEEPS):
        before = best
        outsiders = rank_outsiders(scorer, rules, ads, options)
        options = _contenders(rules, ads, outsiders, breadth + len(ads) + _RESERVES)
        for out in range(len(ads) - 1, -1, -1):
            tried = best_replacement(scorer, rules, ads, out, outsiders, breadth, spare)
            if tried > best:
                best = tried
                copy_list(spare[0], ads)
        best = _reorder(scorer, rules, ads, best, spare[0])
        if best == before:
            break
    return best

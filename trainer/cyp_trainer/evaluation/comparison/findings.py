"""The paper's claims as paired differences, and the words for a difference."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from cyp_trainer.evaluation import Estimate
from cyp_trainer.evaluation.comparison.methods import LB, LB_FM, SIDES, variant
from cyp_trainer.paper.settings import Loss

Measures = Mapping[str, Mapping[str, Estimate]]  # by method, then by measure
PAPERS_RIVALS = ("PMF", "UBM", "MFCM", "CRF")


class Finding(NamedTuple):
    claim: str
    better: Sequence[str]
    worse: Sequence[str]

    def difference(self, measures: Measures, measure: str) -> Estimate:
        """Between the means of the two groups of methods. It is undefined if one of them was not run."""

        def mean(names: Sequence[str]) -> Estimate:
            each = [measures[name][measure] if name in measures else Estimate() for name in names]
            return Estimate(float(np.mean([e.value for e in each])), np.mean([e.draws for e in each], axis=0))

        return mean(self.better) - mean(self.worse)


def findings(cyp: str, measures: Measures) -> list[Finding]:
    def grid(losses: Sequence[Loss], sides: Sequence[str]) -> list[str]:
        return [variant(loss, side) for loss in losses for side in sides]

    losses = list(Loss)
    sides = [side for side in SIDES if variant(Loss.WARP, side) in measures] or list(SIDES)
    ranking = (Loss.MRC, Loss.WARP)
    regression = (Loss.GAUSSIAN, Loss.HUBER, Loss.SVR)
    return [
        Finding("Ranking losses beat regression", grid(ranking, sides), grid(regression, sides)),
        Finding("CTR regularisation helps", grid(losses, ["CTR"]), grid(losses, ["none"])),
        Finding("Topics help as features (TCF)", grid(losses, ["CTR, TCF"]), grid(losses, ["CTR"])),
        Finding("Topics help as factors (TCL)", grid(losses, ["CTR, TCL"]), grid(losses, ["CTR"])),
        Finding("FM adds to LB", [LB_FM], [LB]),
        Finding("IM adds to LB + FM", [variant(Loss.WARP, "none")], [LB_FM]),
        *(Finding(f"CYP beats {rival}", [cyp], [rival]) for rival in PAPERS_RIVALS),
    ]


def in_words(difference: Estimate, above_zero: str, below_zero: str) -> str:
    if not difference.is_defined:
        return "cannot be tested"
    if difference.interval is None:
        return "too little data to tell"
    if difference.within_noise:
        return "within noise"
    return above_zero if difference.value > 0 else below_zero

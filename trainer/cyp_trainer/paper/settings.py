"""Which variant of the paper's model to fit. The defaults are the paper's best row."""

from dataclasses import dataclass
from enum import StrEnum


class Parts(StrEnum):
    LB = "lb"
    LB_FM = "lb+fm"
    LB_FM_IM = "lb+fm+im"


class Loss(StrEnum):
    GAUSSIAN = "gaussian"
    HUBER = "huber"
    SVR = "svr"
    MRC = "mrc"
    WARP = "warp"


class Penalty(StrEnum):
    L1 = "l1"
    L2 = "l2"


class Topics(StrEnum):
    NONE = "none"
    TCF = "tcf"
    TCL = "tcl"
    TCL_REGULARISED = "tcl-regularised"


@dataclass(frozen=True)
class PaperSettings:
    parts: Parts = Parts.LB_FM_IM
    loss: Loss = Loss.WARP
    penalty: Penalty = Penalty.L2
    ctr_regularisation: bool = True
    topics: Topics = Topics.TCL
    rank: int = 16
    epochs: int = 30
    seed: int = 0
    max_depth: int | None = None

"""Which variant of the paper's model to fit. The defaults are the paper's best row."""

from dataclasses import dataclass, replace
from enum import StrEnum

from cyp_model.errors import CypError

MAX_RANK = 16  # A row of factors must fit `lanes.LANES`.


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
    epochs: int = 40
    seed: int = 0
    max_depth: int | None = None
    learning_rate: float = 0.2
    # The lambdas of the objective, for yields scaled to a mean of 2. See docs/paper.md.
    query_bias_prior: float = 5.0
    ad_bias_prior: float = 6.0
    coefficient_prior: float = 4.0
    l1_weight: float = 2.0
    query_factor_prior: float = 6.0
    ad_factor_prior: float = 16.0
    omega_floor: float = 0.5
    ctr_weight: float = 0.02
    text_weight: float = 2.0

    def __post_init__(self) -> None:
        for name, choices in (("parts", Parts), ("loss", Loss), ("penalty", Penalty), ("topics", Topics)):
            if getattr(self, name) not in list(choices):
                raise CypError(f"{name} cannot be {getattr(self, name)!r}; choose from {', '.join(choices)}")
        if not 1 <= self.rank <= MAX_RANK:
            raise CypError(f"the rank cannot be {self.rank}; choose from 1 to {MAX_RANK}")
        if self.epochs < 1:
            raise CypError(f"epochs cannot be {self.epochs}; choose 1 or more")

    @property
    def ranks(self) -> bool:
        return self.loss in (Loss.MRC, Loss.WARP)

    def applicable(self, has_text: bool) -> "PaperSettings":
        """Without the side information that has nothing to act on: TCF needs FM, and the rest need IM."""
        has_factors = self.parts == Parts.LB_FM_IM
        has_topics = has_text and (self.parts != Parts.LB if self.topics == Topics.TCF else has_factors)
        return replace(
            self,
            ctr_regularisation=self.ctr_regularisation and has_factors,
            topics=self.topics if has_topics else Topics.NONE,
        )

"""How good a model's scores are on a log, and how sure that is. See docs/evaluation.md."""

from cyp_trainer.evaluation.bootstrap import Estimate
from cyp_trainer.evaluation.judge import Judge
from cyp_trainer.evaluation.result_table import Table

__all__ = ["Estimate", "Judge", "Table"]
